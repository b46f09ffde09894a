"""What we know of each array library, beyond the protocols. None is ever imported from here."""

from libc.stdint cimport uintptr_t

from fastkern._interop.device_array cimport LEGACY_STREAM, DeviceArray
from fastkern._interop.dlpack cimport DL_CPU, DL_CUDA, allocate_by_exchange, exchange_api_of
from fastkern._interop.torch_tensors cimport WRITE

import sys

import numpy as np

cnp.import_array()

cdef dict FAMILIES = {"torch": TORCH, "cupy": CUPY, "jax": JAX, "jaxlib": JAX}
cdef dict known_types = {}
# Stands for the types whose functions fastkern._dask supplies.
cdef Library DASK = Library.__new__(Library)


cdef int check_jax_array(jax, a, Use use) except -1:
    if isinstance(a, jax.core.Tracer):
        raise TypeError("JAX is tracing, so this array has no values yet; call fastkern outside "
                        "jit, vmap and grad, or through jax.pure_callback")
    if not isinstance(a, jax.Array) or not isinstance(a.dtype, np.dtype):
        raise TypeError(f"a {type(a).__name__} is no dense JAX array of numbers; convert it to one")
    if use == WRITE:
        raise TypeError("a JAX array is immutable, so it cannot be written to")
    if a.is_deleted():
        raise ValueError("this JAX array was deleted or donated; pass one that still has its data")
    if len(a.devices()) != 1:
        raise NotImplementedError("this JAX array is spread over several devices; move it to one "
                                  "with jax.device_put")
    return 0


cdef class Library:
    cdef object prepare(self, a, Use use):
        """Refuses an array that must not be used so, and returns the one to borrow."""
        if self.family == JAX:
            check_jax_array(self.module, a, use)
        return self.tensors.prepare(a, use) if self.family == TORCH else a

    cdef void *current_stream(self, int gpu) except? NULL:
        """The stream on which the library queues its own work, or NULL if it does not tell."""
        cdef void *stream = NULL
        if self.api:
            self.api.current_stream(DL_CUDA, gpu, &stream)
        elif self.family == TORCH:
            stream = <void *><uintptr_t>self.module.cuda.current_stream(gpu).cuda_stream
        elif self.family == CUPY:
            stream = <void *><uintptr_t>self.module.cuda.get_current_stream(gpu).ptr
        else:
            return NULL
        return stream if stream else <void *>LEGACY_STREAM

    cdef object allocate(self, int gpu, cnp.ndarray layout, void **data):
        """An array like `layout` from the library's own allocator, or None if it lends none."""
        if self.family == TORCH:
            return self.tensors.allocate(gpu, layout, data)
        if self.api:
            return allocate_by_exchange(self.api, gpu, layout, data)
        if self.family != CUPY:
            return None
        described = <object>layout
        with self.module.cuda.Device(gpu):
            memory = self.module.cuda.alloc(described.nbytes)
            data[0] = <void *><uintptr_t>memory.ptr
            return self.module.ndarray(described.shape, described.dtype, memory, described.strides)

    cdef object kept_dtype(self, dtype):
        """What a result of this dtype becomes in the library. JAX narrows 64 bits by default."""
        return self.module.dtypes.canonicalize_dtype(dtype) if self.family == JAX else dtype

    cdef object adopt(self, exporter, model):
        """`exporter` as the type of `model`, or None if that type has no `from_dlpack`."""
        if self.family == JAX:
            return self.module.dlpack.from_dlpack(exporter)
        if self.family == TORCH:  # the clone is in PyTorch's own memory
            return self.module.from_dlpack(exporter).clone()
        if self.module is not None:
            return self.module.from_dlpack(exporter)
        if hasattr(model, "__array_namespace__"):
            return model.__array_namespace__().from_dlpack(exporter)
        return None


cdef bint speaks_a_protocol(subject) except -1:
    return hasattr(subject, "__dlpack__") or hasattr(subject, "__cuda_array_interface__")


cdef Library study(type kind):
    """None for a type whose instances are NumPy's to handle."""
    if issubclass(kind, (np.ndarray, np.generic, list, tuple, int, float, type(None))):
        return None
    if hasattr(kind, "__dask_graph__") and hasattr(kind, "map_blocks") and hasattr(kind, "blocks"):
        return DASK
    if hasattr(kind, "__array__") and not speaks_a_protocol(kind):
        return None
    cdef Library library = Library.__new__(Library)
    library.api = exchange_api_of(kind)
    library.family = FASTKERN if kind is DeviceArray else UNKNOWN
    for base in kind.__mro__:
        package = str(base.__module__).partition(".")[0]
        if package in FAMILIES:
            library.family = FAMILIES[package]
            library.module = sys.modules[package.removesuffix("lib")]
    if library.family == TORCH:
        if not issubclass(kind, library.module.Tensor):
            return None
        library.tensors = Tensors(library.module, kind)
    return library


cdef inline Library look_up(type kind):
    found = known_types.get(kind, kind)
    if found is kind:
        if len(known_types) > 256:  # a program may make types without end
            known_types.clear()
        found = known_types[kind] = study(kind)
    return <Library>found


cdef bint is_dask_array(a) except -1:
    return look_up(type(a)) is DASK


cdef const char *why_not_plain(a) except NULL:
    """The reason for a route through NumPy, where an argument is no plain NumPy array."""
    if cnp.PyArray_Check(a):
        return b"a subclass of ndarray may give its own meaning to NumPy's functions"
    if is_dask_array(a):
        return b"fastkern has no lazy form of this call, so NumPy passed it to Dask"
    if isinstance(a, (list, tuple)):
        return b"an argument is a list or tuple, not an array"
    return b"an argument is not a NumPy array"


cdef Library library_of(a):
    """None unless `a` is to be read through DLPack or the CUDA array interface."""
    cdef Library library = look_up(type(a))
    if library is DASK:
        return None
    if library is None or library.family != UNKNOWN or library.api:
        return library
    if hasattr(a, "__array__") and hasattr(a, "__dlpack_device__"):
        if a.__dlpack_device__()[0] == DL_CPU:  # NumPy knows it, and any gaps that it may have
            return None
    return library if speaks_a_protocol(a) else None
