"""The part that runs in the Dask scheduler's process, around the one core."""
