"""Copies, layout changes and transfers to a GPU."""
