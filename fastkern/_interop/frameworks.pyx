"""What fastkern knows of each array framework, beyond the protocols. It imports none of them."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t

from fastkern._core.call cimport FK_BFLOAT16, fk_array_bytes
from fastkern._core.dtypes cimport dtype_of_code, numpy_dtype
from fastkern._interop.device_array cimport DeviceArray
from fastkern._interop.dlpack cimport allocate_by_exchange, exchange_api_of, kDLCPU, kDLCUDA
from fastkern._interop.streams cimport LEGACY_STREAM
from fastkern._interop.torch_tensors cimport WRITE

import sys

import numpy as np

from fastkern._core.errors import TracedArrayError

cnp.import_array()

cdef dict KINDS_BY_PACKAGE = {"torch": TORCH, "cupy": CUPY, "jax": JAX, "jaxlib": JAX}
# Each access is a single dict operation, and a race only detects a type twice.
cdef dict known_types = {}
# These stand for Dask's array types, which have no memory to import, and for MLX's.
cdef Framework DASK = Framework.__new__(Framework), MLX = Framework.__new__(Framework)


cdef int check_jax_array(jax, a, Use use) except -1:
    if isinstance(a, jax.core.Tracer):
        raise TracedArrayError(
            "JAX is tracing, so this array has no values yet; give a JAX array as the input of a "
            "function that returns arrays, and leave out `out`")
    if not isinstance(a, jax.Array) or not isinstance(a.dtype, np.dtype):
        raise TypeError(f"a {type(a).__name__} is no dense JAX array of numbers; convert it to one")
    if use == WRITE:
        raise TypeError("a JAX array is immutable, so it cannot be written to")
    if a.is_deleted():
        raise ValueError("this JAX array was deleted or donated; pass one that still has its data")
    if len(a.devices()) != 1:
        raise TracedArrayError("this JAX array is spread over several devices; move it to one with "
                               "jax.device_put")
    return 0


@cython.final
cdef class XlaBuffer:
    """One of the buffers that XLA gives to a callback. `stream` is 0 on the CPU."""

    def __init__(self, uintptr_t stream, buffer):
        self.stream, self.buffer = <void *>stream, buffer

    @property
    def dtype(self):
        return self.buffer.dtype


cdef class Framework:
    cdef object prepare(self, a, Use use):
        """Refuses an array that must not be used so, and returns the one to import."""
        if self.kind == JAX:
            check_jax_array(self.module, a, use)
        return self.tensors.prepare(a, use) if self.kind == TORCH else a

    cdef void *current_stream(self, int gpu) except? NULL:
        """The stream on which the framework queues its own work, or NULL if it does not tell."""
        cdef void *stream = NULL
        if self.api:
            self.api.current_work_stream(kDLCUDA, gpu, &stream)
        elif self.kind == TORCH:
            stream = <void *><uintptr_t>self.module.cuda.current_stream(gpu).cuda_stream
        elif self.kind == CUPY:
            stream = <void *><uintptr_t>self.module.cuda.get_current_stream(gpu).ptr
        else:
            return NULL
        return stream if stream else <void *>LEGACY_STREAM

    cdef object allocate(self, int gpu, ArrayView view):
        """Returns a new array with the layout of `view`, and points `view` to its memory. Returns
        None if the framework offers no allocator."""
        if self.kind == TORCH:
            return self.tensors.allocate(gpu, view)
        if self.api:
            return allocate_by_exchange(self.api, gpu, view)
        if self.kind != CUPY:
            return None
        with self.module.cuda.Device(gpu):
            memory = self.module.cuda.alloc(fk_array_bytes(&view.array))
            if memory.ptr:
                view.array.data = <char *><uintptr_t>memory.ptr
            return self.module.ndarray(view.shape, numpy_dtype(view.dtype), memory, view.strides)

    cdef object from_dlpack(self, exporter, model):
        """`exporter` as the type of `model`, or None if that type has no `from_dlpack`."""
        if self.kind == JAX:
            return self.module.dlpack.from_dlpack(exporter)
        if self.kind == TORCH:  # The clone is in PyTorch's own memory.
            return self.module.from_dlpack(exporter).clone()
        if self.module is not None:
            return self.module.from_dlpack(exporter)
        if hasattr(model, "__array_namespace__"):
            return model.__array_namespace__().from_dlpack(exporter)
        return None


cdef bint has_array_protocol(subject) except -1:
    return hasattr(subject, "__dlpack__") or hasattr(subject, "__cuda_array_interface__")


cdef Framework detect_framework(type cls):
    """None for a type whose instances are NumPy's to handle."""
    if issubclass(cls, (np.ndarray, np.generic, list, tuple, int, float, type(None))):
        return None
    if hasattr(cls, "__dask_graph__") and hasattr(cls, "map_blocks") and hasattr(cls, "blocks"):
        return DASK
    if cls.__module__ == "mlx.core" and hasattr(cls, "__array__"):
        return MLX
    if hasattr(cls, "__array__") and not has_array_protocol(cls):
        return None
    cdef Framework framework = Framework.__new__(Framework)
    framework.api = exchange_api_of(cls)
    framework.kind = FASTKERN if cls is DeviceArray else XLA if cls is XlaBuffer else UNKNOWN
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        if package in KINDS_BY_PACKAGE:
            framework.kind = KINDS_BY_PACKAGE[package]
            framework.module = sys.modules[package.removesuffix("lib")]
    if framework.kind == TORCH:
        if not issubclass(cls, framework.module.Tensor):
            return None
        framework.tensors = TorchTensors(framework.module, cls)
    return framework


cdef inline Framework look_up(type cls):
    found = known_types.get(cls, cls)
    if found is cls:
        if len(known_types) > 256:  # A program may make types without end.
            known_types.clear()
        found = known_types[cls] = detect_framework(cls)
    return <Framework>found


cdef bint is_dask_array(a) except -1:
    return look_up(type(a)) is DASK


cdef object unless_mlx(a):
    """Returns an array of MLX as a NumPy array over its memory, and any other value as it is. The
    buffer protocol, which also works on a Mac's GPU, has no bfloat16."""
    if look_up(type(a)) is not MLX:
        return a
    core = sys.modules["mlx.core"]
    if a.dtype != core.bfloat16:
        return np.asarray(a)
    return np.asarray(a.view(core.uint16)).view(numpy_dtype(dtype_of_code(FK_BFLOAT16)))


cdef const char *why_not_plain(a) except NULL:
    """The reason for a route through NumPy, where an argument is no plain NumPy array."""
    if cnp.PyArray_Check(a):
        return b"a subclass of ndarray may give its own meaning to NumPy's functions"
    if is_dask_array(a):
        return b"fastkern has no lazy form of this call, so NumPy passed it to Dask"
    if isinstance(a, (list, tuple)):
        return b"an argument is a list or tuple, not an array"
    return b"an argument is not a NumPy array"


cdef Framework framework_of(a):
    """None unless `a` is to be read through DLPack or the CUDA array interface."""
    cdef Framework framework = look_up(type(a))
    if framework is DASK or framework is MLX:
        return None
    if framework is None or framework.kind != UNKNOWN or framework.api:
        return framework
    if hasattr(a, "__array__") and hasattr(a, "__dlpack_device__"):
        if a.__dlpack_device__()[0] == kDLCPU:  # NumPy also knows of any missing values.
            return None
    return framework if has_array_protocol(a) else None
