"""Durable job state."""
