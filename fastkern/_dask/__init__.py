"""Lazy results for Dask arrays. Imported when the first one is met."""
