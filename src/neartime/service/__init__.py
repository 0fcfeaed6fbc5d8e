"""The long-lived HTTP front."""
