"""A node's files: listing and serving its own, and fetching others' into a bounded cache."""
