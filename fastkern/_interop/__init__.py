"""Imports arrays of other libraries, and returns results in their types."""
