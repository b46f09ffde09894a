"""Checks and times fastkern beside NumPy, its peers and the memory limit, on this machine."""
