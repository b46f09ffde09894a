"""Runs call frames in the C core, and gives Python its settings, routes and GPU library."""

cimport cython
from cpython.contextvars cimport get_value_no_default
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c

import os
import sys
import warnings
from contextvars import ContextVar

from fastkern._core import cost_model, gpu_loader
from fastkern._core.errors import GpuUnsupportedError
from fastkern._core.fork_lock import fork_lock


cdef extern from "core/layout.h":
    bint fk_may_overlap(const fk_array *a, const fk_array *b)
    bint fk_may_overlap_itself(const fk_array *array)
    fk_byte_range fk_span_of(const fk_array *array)

cdef extern from "core/system.h":
    void fk_prefer_huge_pages(void *start, ptrdiff_t nbytes)

cdef extern from "runtime/cost_model.h":
    enum:
        FK_WORKLOAD_COUNT, FK_RATED_SIZES

    ctypedef struct fk_rates:
        double one_thread[FK_WORKLOAD_COUNT][FK_RATED_SIZES]
        double all_threads[FK_WORKLOAD_COUNT][FK_RATED_SIZES]
        double start_seconds, call_seconds, link_rate, pin_seconds, pin_rate
        double staging_rate, kernel_rate

    const char *fk_workload_names[]
    void fk_set_rates(const fk_rates *rates)

cdef extern from "runtime/gpu_library.h" nogil:
    enum:
        FK_GPU_ABI_VERSION

    void fk_attach_gpu(const fk_gpu_plugin *plugin, const char *why_not)
    bint fk_gpu_is_started()
    const fk_gpu_plugin *fk_gpu_library()
    const char *fk_gpu_unavailable_reason()
    int fk_start_gpu()
    bint fk_gpu_is_faulty()

cdef extern from "runtime/dispatch.h" nogil:
    enum:
        FK_BACKEND_CUDA, FK_BACKEND_NUMPY, FK_BACKEND_DASK, FK_BACKEND_JAX, FK_BACKEND_COUNT
        FK_MAX_THREADS

    struct fk_atomic_config:
        int threads, device, isa

    ctypedef struct fk_route:
        int backend, threads
        const char *reason
        double gpu_seconds, cpu_seconds

    ctypedef struct fk_tuning:
        ptrdiff_t grain_bytes, stream_bytes, scatter_bytes, transform_bytes, prefetch_bytes
        ptrdiff_t cast_stream_bytes, spread_bytes, lead_bytes

    ctypedef struct fk_thresholds:
        fk_tuning cpu
        ptrdiff_t offload_bytes, chunk_bytes

    ctypedef struct fk_gpu_times:
        double upload, kernel, download

    ctypedef struct fk_thread_state:
        fk_route route
        bint times_gpu
        fk_gpu_times gpu_times

    const char *fk_backend_names[]
    const char *fk_device_names[]
    fk_atomic_config fk_process_config
    fk_thresholds fk_process_thresholds
    void fk_init()
    bint fk_cpu_has(c.fk_isa isa)
    fk_thread_state *fk_this_thread()
    void fk_apply_config(fk_call *frame, c.fk_config config)
    bint fk_requires_gpu(const fk_call *frame)
    bint fk_may_use_gpu(const fk_call *frame, ptrdiff_t nbytes)
    fk_status fk_run(const fk_call *frame)
    fk_status fk_run_without_gpu(const fk_call *frame)
    fk_status fk_check(const fk_call *frame)
    fk_status fk_run_batch(const fk_call *frames, fk_status *statuses, ptrdiff_t count,
                           ptrdiff_t *position)


cdef enum:
    # Releasing the GIL and taking it back costs 75 ns, a few per cent of the work on this much.
    GIL_BYTES = 64 << 10
    # A batch looks for signals, such as Ctrl-C, after this many calls or this much work.
    WINDOW_CALLS = 4096
    WINDOW_BYTES = 256 << 20
    # In a set of overrides: the process's setting applies.
    NOT_SET = -1


cdef str text_of(const char *message):
    return message.decode("utf-8", "replace")


fk_init()
BACKENDS = tuple([text_of(fk_backend_names[i]) for i in range(FK_BACKEND_COUNT)])
DEVICES = tuple([text_of(fk_device_names[i]) for i in range(<int>c.FK_DEVICE_COUNT)])
WORKLOADS = tuple([text_of(fk_workload_names[i]) for i in range(FK_WORKLOAD_COUNT)])
MAX_THREADS = FK_MAX_THREADS


# ---- Settings ----

@cython.final
cdef class Overrides:
    """The settings of the enclosing `config` blocks. An instance never changes."""

    cdef int threads, device, isa


cdef object overrides_variable = ContextVar("fastkern.config")
# Most programs have no `config` block, and their calls are spared reading the variable.
cdef bint has_had_overrides = False


cdef inline int read_config(c.fk_config *config) except -1:
    config.threads = fk_process_config.threads
    config.device = <c.fk_device>fk_process_config.device
    config.isa = <c.fk_isa>fk_process_config.isa
    return apply_overrides(config) if has_had_overrides else 0


cdef int apply_overrides(c.fk_config *config) except -1:
    cdef Overrides overrides = <Overrides>get_value_no_default(overrides_variable)
    if overrides is None:
        return 0
    if overrides.threads != NOT_SET:
        config.threads = overrides.threads
    if overrides.device != NOT_SET:
        config.device = <c.fk_device>overrides.device
    if overrides.isa != NOT_SET:
        config.isa = <c.fk_isa>overrides.isa
    return 0


def push_overrides(threads=None, device=None, isa=None):
    """Overrides valid settings in this context. Returns the value for restore_overrides."""
    global has_had_overrides
    has_had_overrides = True
    cdef Overrides outer = overrides_variable.get(None), inner = Overrides.__new__(Overrides)
    inner.threads = inner.device = inner.isa = NOT_SET
    if outer is not None:
        inner.threads, inner.device, inner.isa = outer.threads, outer.device, outer.isa
    if threads is not None:
        inner.threads = threads
    if device is not None:
        inner.device = DEVICES.index(device)
    if isa is not None:
        inner.isa = BACKENDS.index(isa)
    overrides_variable.set(inner)
    return outer


def restore_overrides(Overrides outer):
    overrides_variable.set(outer)


def set_process_config(threads=None, device=None, isa=None):
    if threads is not None:
        fk_process_config.threads = threads
    if device is not None:
        fk_process_config.device = DEVICES.index(device)
    if isa is not None:
        fk_process_config.isa = BACKENDS.index(isa)


def current_config():
    cdef c.fk_config config
    read_config(&config)
    return config.threads, DEVICES[config.device], BACKENDS[config.isa]


def process_threads():
    return <int>fk_process_config.threads


def available_isas():
    return tuple([BACKENDS[isa] for isa in range(<int>c.FK_ISA_COUNT) if fk_cpu_has(<c.fk_isa>isa)])


def swap_thresholds(changes):
    """For tests: changes some fields of fk_thresholds, process-wide, and returns all old ones."""
    cdef dict previous = fk_process_thresholds
    previous |= previous.pop("cpu")
    updated = previous | changes
    fk_process_thresholds.cpu = updated
    fk_process_thresholds.offload_bytes = updated["offload_bytes"]
    fk_process_thresholds.chunk_bytes = updated["chunk_bytes"]
    return previous


# ---- The GPU library ----

cdef object is_finalizing = sys.is_finalizing
# Each of these is set once, under fork_lock.
cdef bint is_gpu_attached = False, has_failed_to_load = False, has_rates = False
cdef bint has_warned_of_fallback = False


def set_rates(dict rates):
    """Gives the cost model the rates of a calibration, in place of the stored ones."""
    global has_rates
    cdef fk_rates converted
    cdef int workload, size
    for workload, name in enumerate(WORKLOADS):
        for size in range(FK_RATED_SIZES):
            converted.one_thread[workload][size] = rates["one_thread"][name][size]
            converted.all_threads[workload][size] = rates["all_threads"][name][size]
    converted.start_seconds, converted.call_seconds = rates["start_seconds"], rates["call_seconds"]
    converted.pin_seconds, converted.pin_rate = rates["pin_seconds"], rates["pin_rate"]
    converted.link_rate, converted.staging_rate = rates["link_rate"], rates["staging_rate"]
    converted.kernel_rate = rates["kernel_rate"]
    with fork_lock:
        fk_set_rates(&converted)
        has_rates = True


cdef int attach_gpu() except -1:
    """Loads the GPU library, which starts no driver."""
    global is_gpu_attached, has_failed_to_load
    with fork_lock:
        if not is_gpu_attached:
            address, why_not = gpu_loader.open_library(FK_GPU_ABI_VERSION)
            fk_attach_gpu(<const fk_gpu_plugin *><uintptr_t>address, os.fsencode(why_not))
            has_failed_to_load = not address and why_not != gpu_loader.NOT_BUILT
            is_gpu_attached = True
    return 0


cdef int prepare_for_gpu(fk_call *frame) except -1:
    """Does what the C core needs before its first call that may use a GPU."""
    if is_finalizing() and not fk_requires_gpu(frame):  # The modules below may be gone.
        frame.config.device = c.FK_DEVICE_CPU
        return 0
    attach_gpu()
    with fork_lock:
        if not has_rates:
            set_rates(cost_model.DEFAULTS)  # They apply even if the warning below is raised.
            set_rates(cost_model.load_rates(gpu_loader.chosen_name(), process_threads()))
    return 0


cdef int count_gpus() except -1:
    cdef int count
    attach_gpu()
    with nogil:
        count = fk_start_gpu()
    return count


cdef const fk_gpu_plugin *require_gpu() except NULL:
    """Returns the GPU library with its driver started, or raises the reason why there is none."""
    if not fk_gpu_is_started():
        count_gpus()
    if fk_gpu_unavailable_reason():
        raise GpuUnsupportedError(f"the GPU cannot be used: {text_of(fk_gpu_unavailable_reason())}")
    return fk_gpu_library()


cdef int check_gpu(fk_status status, const char *message) except -1:
    """Raises the failure of one of the GPU library's functions."""
    if status == c.FK_GPU_OUT_OF_MEMORY:
        raise MemoryError(text_of(message))
    if status != c.FK_OK:
        raise RuntimeError(text_of(message))
    return 0


def start_gpu():
    """Returns each usable GPU's (backend, name, bytes of memory), and why there are none."""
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


def gpu_fault():
    """Returns why a GPU library that is present is unusable through a fault of its own, or ""."""
    if count_gpus() or not (fk_gpu_is_faulty() or has_failed_to_load):
        return ""
    return text_of(fk_gpu_unavailable_reason())


# ---- Calls ----

cdef int handle_status(const fk_call *frame, fk_status status) except -1:
    """Raises a call's failure, or warns once that the CPU took over from a GPU."""
    global has_warned_of_fallback
    if status == c.FK_NO_MEMORY:
        raise MemoryError("fastkern could not allocate its working memory")
    reason = text_of(fk_this_thread().route.reason)
    if status == c.FK_GPU_UNSUPPORTED:
        raise GpuUnsupportedError(reason)
    if status == c.FK_GPU_OUT_OF_MEMORY and frame.allocator:
        raise (<object>frame.allocator.context).memory_error(reason)
    if status == c.FK_GPU_OUT_OF_MEMORY:
        raise MemoryError(reason)
    if status == c.FK_GPU_PARTIAL_WRITE:
        raise RuntimeError(f"{reason}; the output is partly written")
    if status != c.FK_GPU_FELL_BACK:
        raise RuntimeError(reason)
    with fork_lock:
        is_first, has_warned_of_fallback = not has_warned_of_fallback, True
    if is_first:
        warnings.warn(f"{reason}; fastkern used the CPU instead", RuntimeWarning, stacklevel=1)
    return 0


cdef int run_without_gil(fk_call *frame, ptrdiff_t nbytes) except -1:
    if not (has_rates and is_gpu_attached) and fk_may_use_gpu(frame, nbytes):
        prepare_for_gpu(frame)
    with nogil:
        status = fk_run(frame)
    return status


cdef int run_frame(fk_call *frame) except -1:
    """Adds the current settings to a frame and runs it. Returns FK_OK, FK_ALL_NAN or FK_OVERFLOW.
    The context of the frame's allocator, if it has one, is an object with a `memory_error` method.
    """
    cdef c.fk_config config
    read_config(&config)
    fk_apply_config(frame, config)
    cdef ptrdiff_t nbytes = c.fk_call_bytes(frame)
    cdef bint is_small = nbytes < GIL_BYTES and not fk_may_use_gpu(frame, nbytes)
    cdef int status = fk_run_without_gpu(frame) if is_small else run_without_gil(frame, nbytes)
    if c.fk_is_complete(<fk_status>status):
        return status
    handle_status(frame, <fk_status>status)
    return c.FK_OK


cdef int run_window(const fk_call *frames, fk_status *statuses, ptrdiff_t start, ptrdiff_t end,
                    ptrdiff_t *position) except -1:
    cdef fk_status status = c.FK_PENDING
    cdef ptrdiff_t failed = 0
    while status != c.FK_OK:  # A call that fell back to the CPU leaves the later ones pending.
        with nogil:
            status = fk_run_batch(frames + start, statuses + start, end - start, &failed)
        if status != c.FK_OK:
            position[0] = start + failed
            handle_status(&frames[start + failed], status)
    return PyErr_CheckSignals()


cdef int run_batch(fk_call *frames, fk_status *statuses, ptrdiff_t count,
                   ptrdiff_t *position) except -1:
    """Runs the pending frames, after checking that the GPU takes all that need it. If one fails,
    `position` is its index."""
    cdef c.fk_config config
    cdef fk_call *frame
    cdef ptrdiff_t i, call_bytes, start = 0, nbytes = 0, total_bytes = 0
    read_config(&config)
    for i in range(count):
        if statuses[i] != c.FK_PENDING:
            continue
        frame, position[0] = &frames[i], i
        fk_apply_config(frame, config)
        call_bytes = c.fk_call_bytes(frame)
        total_bytes += call_bytes
        if not fk_may_use_gpu(frame, call_bytes):
            continue
        if not (has_rates and is_gpu_attached):
            prepare_for_gpu(frame)
        if fk_requires_gpu(frame) and fk_check(frame) != c.FK_OK:
            handle_status(frame, c.FK_GPU_UNSUPPORTED)
    if count <= WINDOW_CALLS and total_bytes < WINDOW_BYTES:
        return run_window(frames, statuses, 0, count, position)
    for i in range(count):
        if statuses[i] == c.FK_PENDING and frames[i].place.gpu == c.FK_HOST:
            nbytes += c.fk_call_bytes(&frames[i])
        if i + 1 == count or i + 1 - start == WINDOW_CALLS or nbytes >= WINDOW_BYTES:
            run_window(frames, statuses, start, i + 1, position)
            start, nbytes = i + 1, 0
    return 0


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


# ---- Routes ----

cdef void record_numpy_route(const char *reason) noexcept:
    fk_this_thread().route = fk_route(FK_BACKEND_NUMPY, 1, reason, 0, 0)


cdef void record_dask_route() noexcept:
    fk_this_thread().route = fk_route(
        FK_BACKEND_DASK, 1, b"the result is a lazy Dask array, whose tasks will run the kernels",
        0, 0)


def record_jax_route():
    fk_this_thread().route = fk_route(
        FK_BACKEND_JAX, 1, b"XLA will run the kernels, on a thread that it chooses", 0, 0)


cdef int record_noop_route(bint on_gpu, const char *reason) except -1:
    """For a call that ran no kernel. The backend is that of the device that holds the data."""
    cdef c.fk_config config
    read_config(&config)
    cdef int backend = config.isa
    if on_gpu:
        backend = FK_BACKEND_CUDA + (fk_gpu_library().kind if fk_gpu_library() else 0)
    fk_this_thread().route = fk_route(backend, 1, reason, 0, 0)
    return 0


def last_route():
    cdef fk_route route = fk_this_thread().route
    if route.reason == NULL:
        return None
    return BACKENDS[route.backend], route.threads, text_of(route.reason), (
        (route.gpu_seconds, route.cpu_seconds) if route.cpu_seconds else None)


# ---- The floating-point environment ----

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass

    const fenv_t *FE_DFL_ENV
    int fegetenv(fenv_t *environment)
    int fesetenv(const fenv_t *environment)


def call_with_default_floats(function, *args):
    """Calls the function with rounding to nearest, and with subnormal numbers."""
    cdef fenv_t outer
    fegetenv(&outer)
    fesetenv(FE_DFL_ENV)
    try:
        return function(*args)
    finally:
        fesetenv(&outer)


# ---- Layouts ----

cdef bint may_overlap(const fk_array *a, const fk_array *b) noexcept:
    return fk_may_overlap(a, b)


cdef bint may_overlap_itself(const fk_array *array) noexcept:
    return fk_may_overlap_itself(array)


cdef fk_byte_range span_of(const fk_array *array) noexcept:
    """From the lowest byte of any item to the highest. The range is empty if the array is."""
    return fk_span_of(array) if c.fk_array_size(array) else fk_byte_range(0, 0)


cdef void prefer_huge_pages(void *start, ptrdiff_t nbytes) noexcept:
    fk_prefer_huge_pages(start, nbytes)
