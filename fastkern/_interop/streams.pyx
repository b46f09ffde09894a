"""Orders work on GPU streams, and keeps memory alive until the GPU no longer needs it."""

from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c
from fastkern._core.runtime cimport check_gpu, require_gpu

import sys
from collections import deque

# (event, objects). A framework whose stream is unknown could reuse an input's memory while a kernel
# still reads it, so its arrays are kept until a later call finds that the kernel has finished.
cdef object awaiting_events = deque()
# Memory that was dropped during a graph capture, which freeing it would have invalidated.
cdef list awaiting_capture = []
cdef dict loaded_modules = sys.modules
cdef object is_finalizing = sys.is_finalizing


cdef int device_of(const void *address) except -1:
    """Returns the GPU that holds the address, or the current GPU for NULL."""
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef int gpu = 0
    check_gpu(require_gpu().device_of(address, &gpu, message), message)
    return gpu


cdef int memcpy_and_sync(fk_device_stream place, void *dst, const void *src,
                         ptrdiff_t nbytes) except -1:
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef const c.fk_gpu_plugin *plugin = require_gpu()
    with nogil:
        status = plugin.memcpy_async(place, dst, src, nbytes, message) if nbytes else c.FK_OK
        if status == c.FK_OK:
            status = plugin.stream_sync(place, message)
    return check_gpu(status, message)


cdef int stream_sync(fk_device_stream place) except -1:
    return memcpy_and_sync(place, NULL, NULL, 0)


cdef int stream_wait(fk_device_stream place, void *waiting_stream) except -1:
    """Makes `waiting_stream` wait for the work that has been queued at `place` so far."""
    cdef char message[c.FK_MESSAGE_BYTES]
    if waiting_stream == place.stream:
        return 0
    return check_gpu(require_gpu().stream_wait(place, waiting_stream, message), message)


cdef bint is_capturing(fk_device_stream place) except -1:
    return require_gpu().is_capturing(place)


cdef bint is_any_framework_capturing() except -1:
    """CUDA cannot tell whether some stream is being captured, but the frameworks know theirs."""
    if is_finalizing():
        return False
    torch_cuda = loaded_modules.get("torch.cuda")
    if hasattr(torch_cuda, "is_initialized") and torch_cuda.is_initialized():
        if torch_cuda.is_current_stream_capturing():
            return True
    cupy_cuda = loaded_modules.get("cupy.cuda")
    if not hasattr(cupy_cuda, "get_current_stream"):
        return False
    stream = cupy_cuda.get_current_stream()
    return stream.ptr > LEGACY_STREAM and stream.is_capturing()


cdef int keep_alive_until_done(fk_device_stream place, objects) except -1:
    """During a capture nothing runs, and the graph's user has to keep its inputs alive."""
    cdef char message[c.FK_MESSAGE_BYTES]
    cdef void *event = NULL
    if not is_capturing(place):
        check_gpu(require_gpu().event_record(place, &event, message), message)
        awaiting_events.append((<uintptr_t>event, objects))
    return 0


cdef int keep_alive_until_capture_ends(memory) except -1:
    if is_any_framework_capturing():
        awaiting_capture.append(memory)
    else:
        awaiting_capture.clear()
    return 0


cdef int release_completed(fk_device_stream place) except -1:
    """Each entry leaves the queue before it is examined, so no two threads ever have the same."""
    cdef char message[c.FK_MESSAGE_BYTES]
    if not (awaiting_events or awaiting_capture) or is_capturing(place):
        return 0
    if awaiting_capture and not is_any_framework_capturing():
        awaiting_capture.clear()
    while True:
        try:
            entry = awaiting_events.popleft()
        except IndexError:
            return 0
        if not require_gpu().event_query(<void *><uintptr_t>entry[0]):
            awaiting_events.appendleft(entry)
            return 0
        require_gpu().event_sync_destroy(<void *><uintptr_t>entry[0], message)
