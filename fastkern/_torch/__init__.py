"""The functions of fastkern.torch."""
