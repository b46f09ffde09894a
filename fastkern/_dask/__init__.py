"""Lazy results for Dask arrays. Dask itself is never imported from here."""
