"""GPU memory of our own, and host memory that the GPU can reach."""

cimport cython
from libc.stdint cimport uintptr_t
from posix.unistd cimport getpid

from fastkern._core cimport call as c
from fastkern._interop.dlpack cimport DL_CPU, DL_CUDA, export_capsule
from fastkern._core.ndarray cimport array_over, byte_range, bytes_of_view, holds_bytes, new_array
from fastkern._core.runtime cimport check_gpu, gpu_for_arrays

import numpy as np

cnp.import_array()

cdef enum:
    PAGE_BYTES = 4096


cdef int find_gpu(const void *address) except -1:
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef int gpu = 0
    check_gpu(gpu_for_arrays().find_gpu(address, &gpu, message), message)
    return gpu


cdef int transfer(fk_device_stream place, void *to, const void *source, ptrdiff_t nbytes) except -1:
    """It waits for the copy, and so for the stream, even if there are no bytes."""
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef const fk_gpu_plugin *plugin = gpu_for_arrays()
    with nogil:
        status = plugin.transfer(place, to, source, nbytes, message) if nbytes else c.FK_OK
        if status == c.FK_OK:
            status = plugin.wait(place, message)
    return check_gpu(status, message)


cdef int order(fk_device_stream place, void *later) except -1:
    cdef char message[c.FK_MESSAGE_BYTES]
    if later == place.stream:
        return 0
    return check_gpu(gpu_for_arrays().order(place, later, message), message)


@cython.no_gc
cdef class DeviceArray:
    """An array on a GPU, from `to_device`, `wrap`, or a fastkern function of such an array.

    Its work is queued on CUDA's legacy default stream. PyTorch and CuPy adopt it with no copy,
    through DLPack or the CUDA array interface. On Metal, whose memory is the host's, DLPack shows
    it as a CPU array.

    Attributes
    ----------
    shape, dtype, strides, ndim
        As for a NumPy array.
    device : str
        Such as ``"cuda:0"``.
    """

    def __init__(self, *args, **kwargs):
        raise TypeError("make a DeviceArray with fastkern.to_device or fastkern.wrap")

    def __dealloc__(self):
        if (self.block or self.pinned) and self.process == getpid():  # a forked child has no GPU
            with nogil:
                if self.block:
                    self.plugin.release(self.place, self.block, self.is_shared)
                if self.pinned:
                    self.plugin.unpin(self.pinned, self.pinned_bytes)

    @property
    def shape(self):
        return (<object>self.layout).shape

    @property
    def strides(self):
        return (<object>self.layout).strides

    @property
    def ndim(self):
        return (<object>self.layout).ndim

    @property
    def dtype(self):
        return self.layout.dtype

    @property
    def device(self):
        return f"{'metal' if self.plugin.shares_memory else 'cuda'}:{self.place.gpu}"

    def __repr__(self):
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def to_numpy(self):
        """Wait for the array's work, and return a copy on the host."""
        if self.wraps_host:
            transfer(self.place, NULL, NULL, 0)
            return np.array(self.layout)
        cdef cnp.ndarray host = new_array(
            self.layout.descr, cnp.PyArray_NDIM(self.layout),
            <ptrdiff_t *>cnp.PyArray_DIMS(self.layout),
            <ptrdiff_t *>cnp.PyArray_STRIDES(self.layout))
        transfer(self.place, cnp.PyArray_DATA(host), cnp.PyArray_DATA(self.layout), host.nbytes)
        return host

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a DeviceArray is never copied to the host silently; use its to_numpy()")

    def __dlpack_device__(self):
        return <int>(DL_CPU if self.plugin.shares_memory else DL_CUDA), self.place.gpu

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported only where it is, and with no copy")
        if stream is not None and stream != -1:
            order(self.place, <void *><uintptr_t>(stream or <int>LEGACY_STREAM))
        self.is_shared = True
        versioned = max_version is not None and max_version[0] >= 1
        gpu = c.FK_HOST if self.plugin.shares_memory else self.place.gpu
        return export_capsule(self.layout, self, gpu, versioned)

    @property
    def __cuda_array_interface__(self):
        if self.plugin.shares_memory:
            raise AttributeError("a Metal array has no CUDA array interface")
        self.is_shared = True
        host_form = self.layout.__array_interface__
        address, read_only = host_form["data"]
        return {**host_form, "version": 3, "stream": <uintptr_t>self.place.stream,
                "data": (address if cnp.PyArray_SIZE(self.layout) else 0, read_only)}


cdef DeviceArray start_array(fk_device_stream place):
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.place, array.plugin = place, gpu_for_arrays()
    return array


cdef DeviceArray new_device_array(fk_device_stream place, cnp.ndarray layout):
    """With the dtype, shape and strides of `layout`, which has no gaps."""
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef DeviceArray array = start_array(place)
    array.process = getpid()
    check_gpu(array.plugin.allocate(place, cnp.PyArray_NBYTES(layout), &array.block, message),
              message)
    array.layout = array_over(array.block, layout.descr, cnp.PyArray_NDIM(layout),
                              <ptrdiff_t *>cnp.PyArray_DIMS(layout),
                              <ptrdiff_t *>cnp.PyArray_STRIDES(layout), True)
    return array


def wrap(a):
    """Show a host array to the GPU, with no copy.

    The array's memory is page-locked, and kept alive, for as long as the wrapper lives. Writes on
    either side are seen by the other: a fastkern call on a wrapper returns when its work is done.

    Parameters
    ----------
    a : ndarray
        Of any layout, and any dtype that holds no objects.

    Returns
    -------
    DeviceArray

    Raises
    ------
    RuntimeError
        If there is no usable GPU, with the reason.

    Examples
    --------
    >>> a = np.ones(4, np.float32)
    >>> if fk.info().gpus:
    ...     wrapped = fk.wrap(a)
    ...     assert fk.fwht(wrapped, out=wrapped) is wrapped and a[0] == 4
    """
    if not holds_bytes(a):
        raise TypeError(f"wrap takes a NumPy array that holds no objects, not {type(a).__name__}")
    cdef DeviceArray array = start_array(fk_device_stream(find_gpu(NULL), <void *>LEGACY_STREAM))
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef c.c_bool must_unpin = False
    array.layout, array.wraps_host = a, True
    cdef byte_range memory = bytes_of_view(array.layout)
    cdef char *start = <char *>memory.start
    cdef ptrdiff_t nbytes = memory.end - memory.start
    if nbytes == 0:
        return array
    with nogil:
        status = array.plugin.pin(start, nbytes, &must_unpin, message)
    check_gpu(status, message)
    if must_unpin:
        array.pinned, array.pinned_bytes, array.process = start, nbytes, getpid()
    return array


def pinned_empty(shape, dtype=float):
    """Return an uninitialised NumPy array in page-locked memory, which a GPU reads fastest.

    Without a usable GPU it is an ordinary array.

    Examples
    --------
    >>> fk.pinned_empty((2, 3), np.float32).shape
    (2, 3)
    """
    cdef cnp.ndarray ordinary = np.empty(shape, dtype)
    if not holds_bytes(ordinary):
        raise TypeError(f"pinned_empty cannot hold {ordinary.dtype}, whose items point elsewhere")
    try:
        gpu_for_arrays()
    except RuntimeError:
        return ordinary
    # The driver's own page-locked memory would be shared with forked children, so ordinary pages
    # are locked instead. No other array lies in them.
    cdef ptrdiff_t nbytes = ordinary.nbytes + -ordinary.nbytes % PAGE_BYTES
    cdef cnp.ndarray room = np.empty(nbytes + PAGE_BYTES, np.uint8)
    cdef ptrdiff_t skipped = -<uintptr_t>cnp.PyArray_DATA(room) % <uintptr_t>PAGE_BYTES
    cdef cnp.ndarray array = array_over(
        cnp.PyArray_BYTES(room) + skipped, ordinary.descr, cnp.PyArray_NDIM(ordinary),
        <ptrdiff_t *>cnp.PyArray_DIMS(ordinary), NULL, True)
    cnp.set_array_base(array, wrap(room[skipped:skipped + nbytes]))
    return array
