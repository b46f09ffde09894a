"""Runs any operation on NumPy arrays, on other libraries' arrays, on Dask arrays and in batches."""
