"""Python functions as work, run in child processes that can be paused and stopped."""
