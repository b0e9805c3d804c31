"""Rows in many parts: in memory, spooled to disk, or on a Dask cluster's workers."""
