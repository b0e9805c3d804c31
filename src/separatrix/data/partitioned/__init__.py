"""The same rows spooled to disk or on Dask workers."""
