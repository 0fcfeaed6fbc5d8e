"""Steering the graphs that Dask's own clients submit, with the scheduler's one core."""
