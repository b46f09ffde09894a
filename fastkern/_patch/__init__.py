"""Replaces NumPy's functions, so that a program gets the kernels without edits."""
