/* The CUDA library's table. Failures are thrown inside, and become statuses here. */
#include "gpu/plugin.h"

#include <cstdio>

#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/memory.cuh"

namespace {

template <class Body> fk_status guarded(char *message, Body body) noexcept {
    cudaError_t error = cudaErrorMemoryAllocation;
    try {
        body();
        return FK_OK;
    } catch (const Failure &failure) {
        error = failure.error;
    } catch (...) { /* the standard library, out of memory */
    }
    cudaGetLastError();
    if (message) snprintf(message, FK_MESSAGE_BYTES, "CUDA: %s", cudaGetErrorString(error));
    return error == cudaErrorMemoryAllocation ? FK_GPU_FULL : FK_GPU_FAILED;
}

/* ---- Calls ---- */

const char *refusal(const fk_call *) { return nullptr; }

View copy_of(const Queue &queue, Scratch &scratch, const View &view) {
    View saved = temporary_like(scratch, view, view.dtype, view.itemsize);
    copy(queue, saved, view);
    return saved;
}

/* Misaligned and overlapping arrays go through a copy, which takes any. */
fk_status run_call(const Queue &queue, const fk_call &call) {
    View in = call.in;
    Scratch input(queue), output(queue);
    if (call.family == FK_COPY) return copy(queue, call.out, in), FK_OK;
    if (call.family == FK_REDUCE)
        return reduce(queue, call.reduce, in.is_aligned() ? in : copy_of(queue, input, in))
                   ? FK_ALL_NAN
                   : FK_OK;
    const View out = call.out;
    if (!in.is_aligned() || (in.may_overlap(out) && !in.is_in_place_of(out)))
        in = copy_of(queue, input, in);
    const View target =
        out.is_aligned() ? out : temporary_like(output, out, out.dtype, out.itemsize);
    if (!transform(queue, call.hadamard, target, in)) return FK_OVERFLOW;
    copy(queue, out, target);
    return FK_OK;
}

fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    for (*done = 0; *done < count; ++*done) {
        fk_status outcome = FK_OK;
        fk_status status =
            guarded(message, [&] { outcome = run_call(Queue(calls[*done].place), calls[*done]); });
        if (status != FK_OK) return status;
        if (outcome != FK_OK) return outcome;
    }
    return FK_OK;
}

/* ---- Devices, memory and streams ---- */

int count_devices(char *message) {
    int count = 0, driver = 0;
    if (guarded(message, [&] { check(cudaGetDeviceCount(&count)); }) == FK_OK) return count;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        snprintf(message, FK_MESSAGE_BYTES, "no NVIDIA driver is installed");
    return 0;
}

void describe_device(int index, fk_gpu_device *device) {
    cudaDeviceProp properties = {};
    guarded(nullptr, [&] { check(cudaGetDeviceProperties(&properties, index)); });
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->memory_bytes = properties.totalGlobalMem;
}

fk_status find_gpu(const void *address, int *gpu, char *message) {
    return guarded(message, [&] {
        if (!address) return check(cudaGetDevice(gpu));
        cudaPointerAttributes attributes;
        check(cudaPointerGetAttributes(&attributes, address));
        if (attributes.type == cudaMemoryTypeUnregistered)
            throw Failure{cudaErrorInvalidDevicePointer};
        *gpu = attributes.device;
    });
}

fk_status allocate(fk_place place, int64_t bytes, void **block, char *message) {
    return guarded(message, [&] {
        if (place.gpu != FK_HOST)
            *block = Queue(place).allocate(bytes);
        else
            check(cudaHostAlloc(block, std::max<int64_t>(bytes, 1),
                                cudaHostAllocPortable | cudaHostAllocMapped));
    });
}

void release(fk_place place, void *block, bool shared) {
    guarded(nullptr, [&] {
        if (place.gpu == FK_HOST) return check(cudaFreeHost(block));
        const Queue queue(place);
        if (shared) check(cudaDeviceSynchronize());
        check(cudaFreeAsync(block, queue.stream));
    });
}

fk_status pin_range(char *start, int64_t bytes, bool *must_unpin, char *message) {
    return guarded(message, [&] { *must_unpin = pin(start, bytes); });
}

void unpin_range(char *start, int64_t bytes) {
    guarded(nullptr, [&] { unpin(start, bytes); });
}

bool is_range_pinned(const char *start, int64_t bytes) {
    bool pinned = false;
    guarded(nullptr, [&] { pinned = is_pinned(start, bytes); });
    return pinned;
}

fk_status transfer_bytes(fk_place place, void *to, const void *from, int64_t bytes, char *message) {
    return guarded(message, [&] { transfer(Queue(place), to, from, bytes); });
}

fk_status wait(fk_place place, char *message) {
    return guarded(message, [&] { check(cudaStreamSynchronize(Queue(place).stream)); });
}

fk_status find_lanes(fk_place lanes[FK_GPU_LANES], char *message) {
    return guarded(message, [&] {
        const Queue queue({FK_HOST, nullptr});
        for (int lane = 0; lane < FK_GPU_LANES; lane++)
            lanes[lane] = {queue.gpu, queue.limits().lanes[lane]};
    });
}

cudaEvent_t record_event(const Queue &queue) {
    cudaEvent_t event;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    cudaError_t error = cudaEventRecord(event, queue.stream);
    if (error) cudaEventDestroy(event);
    return check(error), event;
}

fk_status order(fk_place place, void *later, char *message) {
    return guarded(message, [&] {
        const Queue queue(place);
        cudaEvent_t event = record_event(queue);
        cudaError_t error = cudaStreamWaitEvent(static_cast<cudaStream_t>(later), event);
        cudaEventDestroy(event);
        check(error);
    });
}

fk_status mark(fk_place place, void **event, char *message) {
    return guarded(message, [&] { *event = record_event(Queue(place)); });
}

bool is_reached(void *mark) {
    bool reached = cudaEventQuery(static_cast<cudaEvent_t>(mark)) != cudaErrorNotReady;
    cudaGetLastError();
    return reached;
}

fk_status pass(void *mark, char *message) {
    cudaError_t error = cudaEventSynchronize(static_cast<cudaEvent_t>(mark));
    cudaEventDestroy(static_cast<cudaEvent_t>(mark));
    return guarded(message, [&] { check(error); });
}

} // namespace

const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version) {
    static const fk_gpu_plugin plugin = {FK_GPU_CUDA,    false,      count_devices, describe_device,
                                         refusal,        run,        find_gpu,      allocate,
                                         release,        pin_range,  unpin_range,   is_range_pinned,
                                         transfer_bytes, wait,       order,         find_lanes,
                                         mark,           is_reached, pass};
    return abi_version == FK_GPU_ABI_VERSION ? &plugin : nullptr;
}
