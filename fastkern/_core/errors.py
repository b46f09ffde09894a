"""The exception types that fastkern's own code tells apart. Users catch their base classes."""


class GpuUnsupportedError(RuntimeError):
    """A call has to run on a GPU, and there is no GPU that can take it."""


class TracedArrayError(NotImplementedError):
    """The array's framework has to see the call. The driver then hands the call to that framework,
    so this reaches the user only where that cannot be done."""
