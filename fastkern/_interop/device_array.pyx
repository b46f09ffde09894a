"""fastkern's own arrays on a GPU, and host memory that a GPU can access."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c
from fastkern._core.arrays cimport (
    as_ndarray, describe, dtype_of, has_order, is_trivially_copyable, new_ndarray, view_over)
from fastkern._core.dtypes cimport numpy_dtype, optional_numpy_dtype
from fastkern._core.runtime cimport check_gpu, require_gpu, span_of
from fastkern._interop.dlpack cimport export_capsule, kDLCPU, kDLCUDA
from fastkern._interop.streams cimport (
    LEGACY_STREAM, device_of, keep_alive_until_capture_ends, memcpy_and_sync, stream_sync,
    stream_wait)

import os

import numpy as np

cnp.import_array()

cdef enum:
    PAGE_BYTES = 4096

cdef object getpid = os.getpid


@cython.final
@cython.no_gc
cdef class GpuMemory:
    """The memory of a DeviceArray, which is released when this object is freed."""

    def __dealloc__(self):
        if (self.block or self.pinned) and self.process == getpid():  # A forked child has no GPU.
            with nogil:
                if self.block:
                    self.plugin.release(self.place, self.block, self.was_exported)
                if self.pinned:
                    self.plugin.unpin(self.pinned, self.pinned_bytes)


@cython.no_gc
cdef class DeviceArray:
    """An array on a GPU, from `to_device`, `wrap`, or a fastkern function of such an array.

    Its work is queued on CUDA's legacy default stream. PyTorch and CuPy import it with no copy,
    through DLPack or the CUDA array interface. On Metal, whose memory is the host's, DLPack shows
    it as a CPU array.

    Attributes
    ----------
    shape, dtype, strides, ndim
        As for a NumPy array.
    device : str
        The GPU that holds the array, such as ``"cuda:0"``.

    See Also
    --------
    to_device, wrap

    Examples
    --------
    >>> if fk.info().gpus:
    ...     assert fk.to_device([[1, 2, 3]]).shape == (1, 3)
    """

    def __init__(self, *args, **kwargs):
        raise TypeError("make a DeviceArray with fastkern.to_device or fastkern.wrap")

    def __dealloc__(self):
        cdef GpuMemory memory = self.memory
        if memory is not None and (memory.was_exported or memory.pinned):
            if memory.process == getpid():
                keep_alive_until_capture_ends(memory)

    cdef ArrayView view(self):
        """Returns a new view, which keeps this array alive."""
        source = self.memory.host_array if self.layout is None else self.layout
        cdef ArrayView view = view_over(source, dtype_of(source))
        view.owner, view.is_on_gpu = self, True
        return view

    @property
    def shape(self):
        return self.view().shape

    @property
    def strides(self):
        return self.view().strides

    @property
    def ndim(self):
        return self.view().ndim

    @property
    def dtype(self):
        dtype = self.view().dtype
        found = optional_numpy_dtype(dtype)
        return dtype if found is None else found

    @property
    def device(self):
        return f"{'metal' if self.memory.plugin.shares_memory else 'cuda'}:{self.memory.place.gpu}"

    def __repr__(self):
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def to_numpy(self):
        """Wait for the array's work, and copy the array to the host.

        Returns
        -------
        ndarray
            A new array with the same values.

        See Also
        --------
        to_device, copyto

        Examples
        --------
        >>> if fk.info().gpus:
        ...     assert fk.to_device([1, 2, 3]).to_numpy().tolist() == [1, 2, 3]
        """
        if self.layout is None:
            stream_sync(self.memory.place)
            return np.array(self.memory.host_array)
        cdef const c.fk_array *array = &self.layout.array
        cdef cnp.ndarray host = new_ndarray(
            numpy_dtype(self.layout.dtype), array.ndim, array.shape, array.strides)
        memcpy_and_sync(self.memory.place, cnp.PyArray_DATA(host), array.data, host.nbytes)
        return host

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a DeviceArray is never copied to the host silently; use its to_numpy()")

    def __dlpack_device__(self):
        return <int>(kDLCPU if self.memory.plugin.shares_memory else kDLCUDA), self.memory.place.gpu

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported only where it is, and with no copy")
        if stream != -1:
            stream_wait(self.memory.place, <void *><uintptr_t>(stream or <int>LEGACY_STREAM))
        self.memory.was_exported = True
        versioned = max_version is not None and max_version[0] >= 1
        gpu = c.FK_HOST if self.memory.plugin.shares_memory else self.memory.place.gpu
        return export_capsule(self.view(), gpu, versioned)

    @property
    def __cuda_array_interface__(self):
        if self.memory.plugin.shares_memory:
            raise AttributeError("a Metal array has no CUDA array interface")
        self.memory.was_exported = True
        cdef ArrayView view = self.view()
        dtype = optional_numpy_dtype(view.dtype)
        empty = np.empty(0, f"V{view.array.itemsize}" if dtype is None else dtype)
        address = <uintptr_t>view.array.data if c.fk_array_size(&view.array) else 0
        return {**empty.__array_interface__, "version": 3, "shape": view.shape,
                "strides": None if has_order(&view.array, False) else view.strides,
                "data": (address, not view.is_writable),
                "stream": <uintptr_t>self.memory.place.stream}


cdef DeviceArray start_array(fk_device_stream place):
    cdef GpuMemory memory = GpuMemory.__new__(GpuMemory)
    memory.place, memory.plugin, memory.process = place, require_gpu(), getpid()
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.memory = memory
    return array


cdef DeviceArray new_device_array(fk_device_stream place, ArrayView layout):
    """The array takes over `layout`, a new dense view that has no memory yet."""
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef DeviceArray array = start_array(place)
    cdef GpuMemory memory = array.memory
    check_gpu(memory.plugin.allocate(
        place, c.fk_array_bytes(&layout.array), &memory.block, message), message)
    layout.array.data, layout.is_on_gpu = <char *>memory.block, True
    array.layout = layout
    return array


def wrap(a):
    """Make a host array accessible to the GPU, with no copy.

    The array's memory is pinned, and kept alive, for as long as the wrapper lives. Writes on either
    side are seen by the other, because a fastkern call on a wrapper returns when its work is done.

    Parameters
    ----------
    a : ndarray
        An array of any layout, and of any dtype that holds no objects.

    Returns
    -------
    DeviceArray
        An array on the current GPU that shares the memory of `a`.

    Raises
    ------
    RuntimeError
        If there is no usable GPU. The message gives the reason.

    See Also
    --------
    to_device : Copies an array into the GPU's own memory.
    pinned_empty : Allocates an array that is pinned from the start.

    Examples
    --------
    >>> a = np.ones(4, np.float32)
    >>> if fk.info().gpus:
    ...     wrapped = fk.wrap(a)
    ...     assert fk.fwht(wrapped, out=wrapped) is wrapped and a.tolist() == [4, 0, 0, 0]
    """
    if not is_trivially_copyable(a):
        raise TypeError(f"wrap takes a NumPy array that holds no objects, not {type(a).__name__}")
    cdef DeviceArray array = start_array(fk_device_stream(device_of(NULL), <void *>LEGACY_STREAM))
    cdef GpuMemory memory = array.memory
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef c.c_bool must_unpin = False
    cdef c.fk_array described = describe(a)
    cdef c.fk_byte_range span = span_of(&described)
    memory.host_array = a
    if span.start == span.end:
        return array
    with nogil:
        status = memory.plugin.pin(<char *>span.start, span.end - span.start, &must_unpin, message)
    check_gpu(status, message)
    if must_unpin:
        memory.pinned, memory.pinned_bytes = <char *>span.start, span.end - span.start
    return array


def pinned_empty(shape, dtype=float):
    """Return an uninitialised NumPy array in pinned memory, which a GPU reads fastest.

    Parameters
    ----------
    shape : int or tuple of ints
        The shape of the array.
    dtype : dtype, optional
        Any dtype that holds no objects. The default is float64.

    Returns
    -------
    ndarray
        An array in C order. Without a usable GPU, its memory is not pinned.

    See Also
    --------
    wrap : Pins an existing array.

    Examples
    --------
    >>> fk.pinned_empty((2, 3), np.float32).shape
    (2, 3)
    """
    ordinary = np.empty(shape, dtype)
    if not is_trivially_copyable(ordinary):
        raise TypeError(f"pinned_empty cannot hold {ordinary.dtype}, whose items point elsewhere")
    try:
        require_gpu()
    except RuntimeError:
        return ordinary
    # The driver's own pinned memory would be shared with forked children, so ordinary pages are
    # pinned instead. No other array lies in those pages.
    nbytes = ordinary.nbytes + -ordinary.nbytes % PAGE_BYTES
    block = np.empty(nbytes + PAGE_BYTES, np.uint8)
    pages = block[-<uintptr_t>cnp.PyArray_DATA(block) % <uintptr_t>PAGE_BYTES:][:nbytes]
    cdef ArrayView view = view_over(ordinary, ordinary.dtype)
    view.array.data, view.owner = cnp.PyArray_BYTES(pages), wrap(pages)
    return as_ndarray(view)
