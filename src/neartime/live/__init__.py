"""The Dask driver of the core: real processes and real files."""
