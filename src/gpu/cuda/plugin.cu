/* The CUDA library's table. Failures are thrown inside, and become statuses here. */
#include "gpu/plugin.h"

#include <cstdio>

#include "gpu/cuda/memory.cuh"
#include "gpu/cuda/ops.cuh"

namespace {

template <class Body> fk_status catch_errors(char *message, Body body) noexcept {
    cudaError_t error = cudaErrorMemoryAllocation;
    try {
        body();
        return FK_OK;
    } catch (const CudaError &failure) {
        error = failure.error;
    } catch (...) { /* the standard library, out of memory */
    }
    cudaGetLastError();
    if (message) snprintf(message, FK_MESSAGE_BYTES, "CUDA: %s", cudaGetErrorString(error));
    return error == cudaErrorMemoryAllocation ? FK_GPU_OUT_OF_MEMORY : FK_GPU_FAILED;
}

/* ---- Calls ---- */

const char *refusal(const fk_call *) { return nullptr; }

View copy_of(const StreamGuard &stream, DeviceBuffer &scratch, const View &view) {
    View saved = temporary_like(scratch, view, view.dtype, view.itemsize);
    copy(stream, saved, view);
    return saved;
}

/* Misaligned and overlapping arrays go through a copy, which takes any. */
fk_status run_call(const StreamGuard &stream, const fk_call &call) {
    View in = call.in;
    DeviceBuffer input(stream), output(stream);
    if (call.op == FK_COPY) return copy(stream, call.out, in), FK_OK;
    if (call.op == FK_REDUCE)
        return reduce(stream, call.reduce, in.is_aligned() ? in : copy_of(stream, input, in))
                   ? FK_ALL_NAN
                   : FK_OK;
    const View out = call.out;
    if (!in.is_aligned() || (in.may_overlap(out) && !in.is_in_place_of(out)))
        in = copy_of(stream, input, in);
    const View target =
        out.is_aligned() ? out : temporary_like(output, out, out.dtype, out.itemsize);
    if (!transform(stream, call.hadamard, target, in)) return FK_OVERFLOW;
    copy(stream, out, target);
    return FK_OK;
}

fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    for (*done = 0; *done < count; ++*done) {
        fk_status outcome = FK_OK;
        fk_status status = catch_errors(
            message, [&] { outcome = run_call(StreamGuard(calls[*done].place), calls[*done]); });
        if (status != FK_OK) return status;
        if (outcome != FK_OK) return outcome;
    }
    return FK_OK;
}

/* ---- Devices, memory and streams ---- */

int count_devices(char *message) {
    int count = 0, driver = 0;
    if (catch_errors(message, [&] { check(cudaGetDeviceCount(&count)); }) == FK_OK) return count;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        snprintf(message, FK_MESSAGE_BYTES, "no NVIDIA driver is installed");
    return 0;
}

void describe_device(int index, fk_gpu_device *device) {
    cudaDeviceProp properties = {};
    catch_errors(nullptr, [&] { check(cudaGetDeviceProperties(&properties, index)); });
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->memory_bytes = properties.totalGlobalMem;
}

fk_status find_gpu(const void *address, int *gpu, char *message) {
    return catch_errors(message, [&] {
        if (!address) return check(cudaGetDevice(gpu));
        cudaPointerAttributes attributes;
        check(cudaPointerGetAttributes(&attributes, address));
        if (attributes.type == cudaMemoryTypeUnregistered)
            throw CudaError{cudaErrorInvalidDevicePointer};
        *gpu = attributes.device;
    });
}

fk_status allocate(fk_device_stream place, int64_t bytes, void **block, char *message) {
    return catch_errors(message, [&] {
        if (place.gpu != FK_HOST)
            *block = StreamGuard(place).allocate(bytes);
        else
            check(cudaHostAlloc(block, std::max<int64_t>(bytes, 1),
                                cudaHostAllocPortable | cudaHostAllocMapped));
    });
}

void release(fk_device_stream place, void *block, bool shared) {
    catch_errors(nullptr, [&] {
        if (place.gpu == FK_HOST) return check(cudaFreeHost(block));
        const StreamGuard stream(place);
        if (shared) check(cudaDeviceSynchronize());
        check(cudaFreeAsync(block, stream.handle));
    });
}

fk_status pin_range(char *start, int64_t bytes, bool *must_unpin, char *message) {
    return catch_errors(message, [&] { *must_unpin = pin(start, bytes); });
}

void unpin_range(char *start, int64_t bytes) {
    catch_errors(nullptr, [&] { unpin(start, bytes); });
}

bool is_range_pinned(const char *start, int64_t bytes) {
    bool pinned = false;
    catch_errors(nullptr, [&] { pinned = is_pinned(start, bytes); });
    return pinned;
}

fk_status transfer_bytes(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                         char *message) {
    return catch_errors(message, [&] { transfer(StreamGuard(place), dst, src, bytes); });
}

fk_status wait(fk_device_stream place, char *message) {
    return catch_errors(message, [&] { check(cudaStreamSynchronize(StreamGuard(place).handle)); });
}

fk_status find_lanes(fk_device_stream lanes[FK_GPU_STREAMS], char *message) {
    return catch_errors(message, [&] {
        const StreamGuard stream({FK_HOST, nullptr});
        for (int lane = 0; lane < FK_GPU_STREAMS; lane++)
            lanes[lane] = {stream.gpu, stream.props().lanes[lane]};
    });
}

cudaEvent_t record_event(const StreamGuard &stream) {
    cudaEvent_t event;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    cudaError_t error = cudaEventRecord(event, stream.handle);
    if (error) cudaEventDestroy(event);
    return check(error), event;
}

fk_status order(fk_device_stream place, void *later, char *message) {
    return catch_errors(message, [&] {
        const StreamGuard stream(place);
        cudaEvent_t event = record_event(stream);
        cudaError_t error = cudaStreamWaitEvent(static_cast<cudaStream_t>(later), event);
        cudaEventDestroy(event);
        check(error);
    });
}

fk_status mark(fk_device_stream place, void **event, char *message) {
    return catch_errors(message, [&] { *event = record_event(StreamGuard(place)); });
}

bool is_reached(void *mark) {
    bool reached = cudaEventQuery(static_cast<cudaEvent_t>(mark)) != cudaErrorNotReady;
    cudaGetLastError();
    return reached;
}

fk_status pass(void *mark, char *message) {
    cudaError_t error = cudaEventSynchronize(static_cast<cudaEvent_t>(mark));
    cudaEventDestroy(static_cast<cudaEvent_t>(mark));
    return catch_errors(message, [&] { check(error); });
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
