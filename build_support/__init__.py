"""What setup.py needs beyond setuptools. Not installed."""
