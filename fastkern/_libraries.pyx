"""What we know of each array library, beyond the protocols. None is ever imported from here."""

from libc.stdint cimport uintptr_t

from fastkern._device_array cimport LEGACY_STREAM, DeviceArray
from fastkern._dlpack cimport DL_CPU, DL_CUDA, allocate_by_exchange, exchange_api_of

import sys

import numpy as np

cnp.import_array()

cdef dict FAMILIES = {"torch": TORCH, "cupy": CUPY, "jax": JAX, "jaxlib": JAX}
cdef dict known_types = {}
# Stands for the types whose functions fastkern._dask supplies.
cdef Library DASK = Library.__new__(Library)


cdef class Library:
    cdef object prepare(self, a, bint differentiable, bint to_write):
        """Refuses an array that must not be used so, and returns the one to borrow."""
        if self.family == JAX and to_write:
            raise TypeError("a JAX array is immutable, so it cannot be written to")
        if self.family != TORCH:
            return a
        if a.requires_grad:
            if (differentiable or to_write) and self.module.is_grad_enabled():
                raise RuntimeError("this tensor requires grad, which the result would lose; "
                                   "use fastkern.torch, tensor.detach() or torch.no_grad()")
            a = a.detach()
        if a.is_neg() or a.is_conj():  # DLPack cannot tell of these pending operations
            if to_write:
                raise ValueError("a lazily negated or conjugated tensor cannot be written to")
            a = a.resolve_neg().resolve_conj()
        return a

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
        if self.api:
            return allocate_by_exchange(self.api, gpu, layout, data)
        if self.family != CUPY:
            return None
        described = <object>layout
        with self.module.cuda.Device(gpu):
            memory = self.module.cuda.alloc(described.nbytes)
            data[0] = <void *><uintptr_t>memory.ptr
            return self.module.ndarray(described.shape, described.dtype, memory, described.strides)

    cdef object adopt(self, exporter, model):
        """`exporter` as the type of `model`, or None if that type has no `from_dlpack`."""
        if self.family == JAX:
            return self.module.dlpack.from_dlpack(exporter)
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
