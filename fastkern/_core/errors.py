"""The exception types that fastkern's own code tells apart. Users catch their base classes."""


class GpuUnsupportedError(RuntimeError):
    """A call has to run on a GPU, and there is no GPU that can take it."""
