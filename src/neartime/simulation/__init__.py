"""The discrete-event driver of the core, and the studies built on it."""
