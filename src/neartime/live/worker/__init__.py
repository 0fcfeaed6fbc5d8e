"""The part that runs in each Dask worker's process."""
