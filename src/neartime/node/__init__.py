"""The JSON message node."""
