"""The dashboard: a shell, and the parts that it fetches every second."""
