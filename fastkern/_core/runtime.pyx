"""The C core's entry point, settings and routes."""

from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c

import os
import sys
import warnings

import numpy as np


cdef extern from "core/layout.h":
    bint fk_may_overlap(const fk_array *a, const fk_array *b)
    bint fk_may_overlap_itself(const fk_array *array)

cdef extern from "core/system.h":
    void fk_prefer_huge_pages(void *start, ptrdiff_t nbytes)

cdef extern from "core/thread_pool.h":
    enum:
        FK_MAX_THREADS

cdef extern from "runtime/dispatch.h" nogil:
    enum:
        FK_GPU_ABI_VERSION, FK_BACKEND_CUDA, FK_BACKEND_NUMPY, FK_BACKEND_DASK, FK_INHERIT

    ctypedef enum fk_isa:
        FK_ISA_COUNT

    ctypedef enum fk_device:
        FK_DEVICE_CPU, FK_DEVICE_CUDA

    ctypedef struct fk_config:
        int threads
        fk_device device
        fk_isa isa

    ctypedef struct fk_overrides:
        int threads, device, isa

    ctypedef struct fk_route:
        int backend, threads
        const char *reason
        double gpu_seconds, cpu_seconds

    ctypedef struct fk_tuning:
        ptrdiff_t grain_bytes, stream_bytes, scatter_bytes, transform_bytes, prefetch_bytes

    ctypedef struct fk_thresholds:
        fk_tuning cpu
        ptrdiff_t offload_bytes, chunk_bytes

    ctypedef struct fk_rates:
        double one_thread[4][5]
        double all_threads[4][5]
        double start_seconds, call_seconds, link_rate, pin_seconds, pin_rate
        double staging_rate, kernel_rate

    ctypedef struct fk_gpu_times:
        double upload, kernel, download

    ctypedef struct fk_thread_state:
        fk_overrides overrides
        fk_route route
        bint times_gpu
        fk_gpu_times gpu_times

    fk_config fk_process_config
    fk_thresholds fk_process_thresholds
    void fk_init()
    bint fk_cpu_has(fk_isa isa)
    c.fk_status fk_run(const fk_call *call)
    c.fk_status fk_run_many(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                            ptrdiff_t *position)
    fk_thread_state *fk_this_thread()
    fk_config fk_current_config()
    void fk_attach_gpu(const fk_gpu_plugin *plugin, const char *why_not)
    bint fk_gpu_is_attached()
    bint fk_gpu_is_started()
    const fk_gpu_plugin *fk_gpu_library()
    const char *fk_gpu_unavailable_reason()
    int fk_start_gpu()
    void fk_set_rates(const fk_rates *rates)


# In the order of the C enumerations.
BACKENDS = ("scalar", "neon", "avx2", "avx512", "cuda", "metal", "numpy", "dask")
DEVICES = ("auto", "cpu", "cuda", "metal")
GPU_ABI_VERSION = FK_GPU_ABI_VERSION
INHERIT = FK_INHERIT
MAX_THREADS = FK_MAX_THREADS

cdef enum:
    # Releasing the GIL and taking it back costs 75 ns: a few per cent of the work on this much.
    GIL_BYTES = 64 << 10

cdef object MEMMAP = np.memmap
# What a tensor of bfloat16 is viewed as where ml_dtypes is not installed. It is known by identity.
cdef object BFLOAT16_STAND_IN = np.dtype("V2", metadata={"holds": "bfloat16"})
cdef object is_finalizing = sys.is_finalizing
cdef object find_gpu_library = None
cdef object prepare_routing = None
cdef bint warned_of_gpu_failure = False

fk_init()


cdef str text_of(const char *message):
    return message.decode("utf-8", "replace")


cpdef int attach_gpu() except -1:
    """Loads the GPU library, which starts no driver."""
    if fk_gpu_is_attached():
        return 0
    address, why_not = find_gpu_library()
    reason = os.fsencode(why_not)
    if not fk_gpu_is_attached():  # another thread may have been quicker
        fk_attach_gpu(<const fk_gpu_plugin *><uintptr_t>address, reason)
    return 0


cdef int attend_to(c.fk_status status) except -1:
    """Supplies what a call needs, warns that it ran on the CPU after all, or raises its failure."""
    global warned_of_gpu_failure
    if status == c.FK_NEED_RATES and is_finalizing():  # the providers' modules may be gone
        fk_this_thread().overrides.device = FK_DEVICE_CPU
        return 0
    if status == c.FK_NEED_RATES:
        prepare_routing()
        return 0
    if status == c.FK_NEED_GPU_LIBRARY:
        return attach_gpu()
    if status == c.FK_NO_MEMORY:
        raise MemoryError("fastkern could not allocate its working memory")
    reason = text_of(fk_this_thread().route.reason)
    if status == c.FK_GPU_OUT_OF_MEMORY:
        raise MemoryError(reason)
    if status == c.FK_GPU_PARTIAL_WRITE:
        raise RuntimeError(f"{reason}; the output is partly written")
    if status != c.FK_GPU_FELL_BACK:
        raise RuntimeError(reason)
    if not warned_of_gpu_failure:
        warned_of_gpu_failure = True
        warnings.warn(f"{reason}; fastkern used the CPU instead", RuntimeWarning, stacklevel=1)
    return 0


cdef int run(const fk_call *call, ptrdiff_t nbytes) except -1:
    """Returns FK_OK, FK_ALL_NAN or FK_OVERFLOW, or raises. `nbytes` is the size of the work."""
    cdef c.fk_status status
    while True:
        if nbytes < GIL_BYTES and call.place.gpu == c.FK_HOST:
            status = fk_run(call)
        else:
            with nogil:
                status = fk_run(call)
        if status == c.FK_OK or status == c.FK_ALL_NAN or status == c.FK_OVERFLOW:
            return status
        attend_to(status)
        if status == c.FK_GPU_FELL_BACK:
            return c.FK_OK


cdef int run_many(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                  ptrdiff_t *position) except -1:
    """Leaves no call pending, or raises for the one at `position`."""
    cdef c.fk_status status
    while True:
        with nogil:
            status = fk_run_many(calls, statuses, count, position)
        if status == c.FK_OK:
            return 0
        attend_to(status)


cdef int count_gpus() except -1:
    cdef int count
    attach_gpu()
    with nogil:
        count = fk_start_gpu()
    return count


cdef const fk_gpu_plugin *gpu_for_arrays() except NULL:
    """The started GPU library, or a RuntimeError that says why there is none."""
    if not fk_gpu_is_started():
        count_gpus()
    if fk_gpu_unavailable_reason():
        raise RuntimeError(f"the GPU cannot be used: {text_of(fk_gpu_unavailable_reason())}")
    return fk_gpu_library()


cdef int check_gpu(fk_status status, const char *message) except -1:
    if status != c.FK_OK:
        raise (MemoryError if status == c.FK_GPU_OUT_OF_MEMORY else RuntimeError)(text_of(message))
    return 0


cdef void record_numpy_route(const char *reason) noexcept:
    fk_this_thread().route = fk_route(FK_BACKEND_NUMPY, 1, reason, 0, 0)


cdef void record_dask_route() noexcept:
    fk_this_thread().route = fk_route(
        FK_BACKEND_DASK, 1, b"the result is a lazy Dask array, whose tasks will run the kernels",
        0, 0)


cdef void record_idle_route(bint on_gpu, const char *reason) noexcept:
    """For a call with nothing to do: the backend is that which would have done it."""
    cdef fk_config config = fk_current_config()
    cdef int backend = config.isa
    if config.device >= FK_DEVICE_CUDA:
        backend = FK_BACKEND_CUDA + config.device - FK_DEVICE_CUDA
    if on_gpu:
        backend = FK_BACKEND_CUDA + (fk_gpu_library().kind if fk_gpu_library() else 0)
    fk_this_thread().route = fk_route(backend, 1, reason, 0, 0)


cdef object bfloat16_stand_in():
    return BFLOAT16_STAND_IN


cdef int refuse_stand_in() except -1:
    raise TypeError("this call on bfloat16 is left to NumPy, which needs the ml_dtypes package for "
                    "that type; install ml_dtypes, or convert the tensor with PyTorch")


cdef bint is_memmap(a) noexcept:
    return type(a) is MEMMAP


cdef bint may_overlap(const fk_array *a, const fk_array *b) noexcept:
    return fk_may_overlap(a, b)


cdef bint may_overlap_itself(const fk_array *array) noexcept:
    return fk_may_overlap_itself(array)


cdef void prefer_huge_pages(void *start, ptrdiff_t nbytes) noexcept:
    fk_prefer_huge_pages(start, nbytes)


def set_providers(finder, preparer):
    """`finder()` returns the address of a plug-in's table, or 0 and why there is none.
    `preparer()` calls set_rates, before the first choice between the CPU and a GPU."""
    global find_gpu_library, prepare_routing
    find_gpu_library, prepare_routing = finder, preparer


def set_rates(fk_rates rates):
    fk_set_rates(&rates)


def start_gpu():
    """Each usable GPU's (backend, name, bytes of memory), and the reason if there are none."""
    cdef c.fk_gpu_device device
    cdef int count = count_gpus()
    if count == 0:
        return [], text_of(fk_gpu_unavailable_reason())
    cdef const fk_gpu_plugin *plugin = fk_gpu_library()
    backend, gpus = BACKENDS[FK_BACKEND_CUDA + plugin.kind], []
    for index in range(count):
        plugin.describe_device(index, &device)
        gpus.append((backend, text_of(device.name), device.memory_bytes))
    return gpus, ""


def available_isas():
    return tuple([BACKENDS[isa] for isa in range(FK_ISA_COUNT) if fk_cpu_has(<fk_isa>isa)])


def current_config():
    cdef fk_config config = fk_current_config()
    return config.threads, DEVICES[config.device], BACKENDS[config.isa]


def process_threads():
    return fk_process_config.threads


def set_process_config(int threads, int device, int isa):
    if threads != FK_INHERIT:
        fk_process_config.threads = threads
    if device != FK_INHERIT:
        fk_process_config.device = <fk_device>device
    if isa != FK_INHERIT:
        fk_process_config.isa = <fk_isa>isa


def get_overrides():
    cdef fk_overrides overrides = fk_this_thread().overrides
    return overrides.threads, overrides.device, overrides.isa


def set_overrides(int threads, int device, int isa):
    fk_this_thread().overrides = fk_overrides(threads, device, isa)


def last_route():
    cdef fk_route route = fk_this_thread().route
    if route.reason == NULL:
        return None
    return BACKENDS[route.backend], route.threads, text_of(route.reason), (
        (route.gpu_seconds, route.cpu_seconds) if route.cpu_seconds else None)


def time_gpu(call):
    """Runs `call()`, and returns the seconds that it spent on upload, kernel and download."""
    cdef fk_thread_state *thread = fk_this_thread()
    thread.gpu_times = fk_gpu_times(0, 0, 0)
    thread.times_gpu = True
    try:
        call()
    finally:
        thread.times_gpu = False
    return thread.gpu_times.upload, thread.gpu_times.kernel, thread.gpu_times.download


def swap_thresholds(changes):
    """For tests: changes some fields of fk_thresholds, process-wide, and returns all old ones."""
    cdef dict previous = fk_process_thresholds
    previous |= previous.pop("cpu")
    updated = previous | changes
    fk_process_thresholds.cpu = updated
    fk_process_thresholds.offload_bytes = updated["offload_bytes"]
    fk_process_thresholds.chunk_bytes = updated["chunk_bytes"]
    return previous
