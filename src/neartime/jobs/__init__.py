"""A job's life: releasing stages, budgets, retries and second copies. No I/O, no clock."""
