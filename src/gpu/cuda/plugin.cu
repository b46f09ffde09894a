/* The CUDA library's table. Errors are thrown inside the library, and become statuses here. */
#include "gpu/plugin.h"

#include <cstdio>
#include <memory>

#include "gpu/cuda/driver.cuh"
#include "gpu/cuda/memory.cuh"
#include "gpu/cuda/ops.cuh"

namespace {

constexpr fk_device_stream CURRENT_GPU = {FK_HOST, nullptr};

/* While any stream is being captured, CUDA by default treats calls such as an event query as errors
 * that invalidate the capture. This library makes such calls only on work outside the capture. */
class RelaxedCaptureMode {
  public:
    RelaxedCaptureMode() { cudaThreadExchangeStreamCaptureMode(&other); }
    ~RelaxedCaptureMode() { cudaThreadExchangeStreamCaptureMode(&other); }

  private:
    cudaStreamCaptureMode other = cudaStreamCaptureModeRelaxed;
};

template <class Body> fk_status catch_errors(char *message, Body body) noexcept {
    cudaError_t error = cudaErrorMemoryAllocation;
    try {
        body();
        return FK_OK;
    } catch (const CudaError &failure) {
        error = failure.error;
    } catch (...) { /* The standard library is out of memory. */
    }
    cudaGetLastError();
    if (message) snprintf(message, FK_MESSAGE_BYTES, "CUDA: %s", cudaGetErrorString(error));
    return error == cudaErrorMemoryAllocation ? FK_GPU_OUT_OF_MEMORY : FK_GPU_FAILED;
}

/* Calls body(stream) with the place's GPU current. Without that, CUDA would create a context on GPU
 * 0 for a thread that has none. */
template <class Body> fk_status on_gpu(fk_device_stream place, char *message, Body body) noexcept {
    return catch_errors(message, [&] {
        StreamGuard stream(place);
        const RelaxedCaptureMode relaxed;
        body(stream);
    });
}

/* ---- Calls ---- */

const char *unsupported_reason(const fk_call *call) {
    if (fk_swaps_bytes(call)) return "CUDA takes only items in native byte order";
    return function_for(call->op) ? nullptr : "CUDA has no kernel for this operation";
}

fk_status run_call(const fk_call &call, char *message) {
    fk_status outcome = FK_OK;
    bool has_written = false;
    const fk_status status = on_gpu(call.place, message, [&](StreamGuard &stream) {
        stream.call = &call, stream.has_written_output = &has_written;
        outcome = function_for(call.op)(stream, call);
    });
    return status == FK_OK ? outcome : has_written ? FK_GPU_PARTIAL_WRITE : status;
}

fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    for (*done = 0; *done < count; ++*done)
        if (fk_status status = run_call(calls[*done], message); status != FK_OK) return status;
    return FK_OK;
}

/* ---- Devices ---- */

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

fk_status device_of(const void *address, int *gpu, char *message) {
    return on_gpu(CURRENT_GPU, message, [&](StreamGuard &stream) {
        *gpu = stream.gpu;
        if (!address) return;
        cudaPointerAttributes attributes;
        check(cudaPointerGetAttributes(&attributes, address));
        if (attributes.type == cudaMemoryTypeUnregistered)
            throw CudaError{cudaErrorInvalidDevicePointer};
        *gpu = attributes.device;
    });
}

/* ---- Streams and events ---- */

struct Event {
    explicit Event(const StreamGuard &stream) : gpu(stream.gpu) {
        check(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
    }
    ~Event() { cudaEventDestroy(handle); }
    Event(const Event &) = delete;

    const int gpu;
    cudaEvent_t handle;
};

fk_status stream_sync(fk_device_stream place, char *message) {
    return on_gpu(place, message,
                  [](StreamGuard &stream) { check(cudaStreamSynchronize(stream.handle)); });
}

fk_status stream_wait(fk_device_stream place, void *waiting_stream, char *message) {
    return on_gpu(place, message, [&](StreamGuard &stream) {
        const Event event(stream);
        check(cudaEventRecord(event.handle, stream.handle));
        check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiting_stream), event.handle));
    });
}

bool is_capturing(fk_device_stream place) {
    bool captures = false;
    on_gpu(place, nullptr, [&](StreamGuard &stream) { captures = stream.is_capturing(); });
    return captures;
}

fk_status streams(fk_device_stream found[FK_GPU_STREAMS], char *message) {
    return on_gpu(CURRENT_GPU, message, [&](StreamGuard &stream) {
        for (int i = 0; i < FK_GPU_STREAMS; i++)
            found[i] = {stream.gpu, stream.props().offload_streams[i]};
    });
}

fk_status event_record(fk_device_stream place, void **recorded, char *message) {
    return on_gpu(place, message, [&](StreamGuard &stream) {
        auto event = std::make_unique<Event>(stream);
        check(cudaEventRecord(event->handle, stream.handle));
        *recorded = event.release();
    });
}

bool event_query(void *recorded) {
    const Event *event = static_cast<Event *>(recorded);
    bool is_complete = true;
    on_gpu({event->gpu, nullptr}, nullptr, [&](StreamGuard &) {
        is_complete = cudaEventQuery(event->handle) != cudaErrorNotReady;
        cudaGetLastError();
    });
    return is_complete;
}

fk_status event_sync_destroy(void *recorded, char *message) {
    return on_gpu({static_cast<Event *>(recorded)->gpu, nullptr}, message, [&](StreamGuard &) {
        const std::unique_ptr<Event> event(static_cast<Event *>(recorded));
        check(cudaEventSynchronize(event->handle));
    });
}

/* ---- Memory ---- */

fk_status allocate(fk_device_stream place, int64_t bytes, void **block, char *message) {
    return on_gpu(place, message, [&](StreamGuard &stream) {
        if (place.gpu != FK_HOST)
            *block = stream.allocate(bytes);
        else
            check(cudaHostAlloc(block, std::max<int64_t>(bytes, 1),
                                cudaHostAllocPortable | cudaHostAllocMapped));
    });
}

/* The block is freed on a stream of its own, so that no other work waits for the unknown streams.
 */
void release_exported(const StreamGuard &stream, void *block) {
    const StreamGuard release_stream({stream.gpu, stream.props().release_stream});
    const Event event(stream);
    check(record_context_event(event.handle)
              ? cudaStreamWaitEvent(release_stream.handle, event.handle)
              : cudaDeviceSynchronize());
    release_stream.release(block);
}

void release(fk_device_stream place, void *block, bool was_exported) {
    on_gpu(place, nullptr, [&](StreamGuard &stream) {
        if (place.gpu == FK_HOST) return check(cudaFreeHost(block));
        was_exported ? release_exported(stream, block) : stream.release(block);
    });
}

fk_status pin_range(char *start, int64_t bytes, bool *must_unpin, char *message) {
    return on_gpu(CURRENT_GPU, message, [&](StreamGuard &) { *must_unpin = pin(start, bytes); });
}

void unpin_range(char *start, int64_t bytes) {
    on_gpu(CURRENT_GPU, nullptr, [&](StreamGuard &) { unpin(start, bytes); });
}

bool is_range_pinned(const char *start, int64_t bytes) {
    bool pinned = false;
    on_gpu(CURRENT_GPU, nullptr, [&](StreamGuard &) { pinned = is_pinned(start, bytes); });
    return pinned;
}

fk_status memcpy_async(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                       char *message) {
    return on_gpu(place, message, [&](StreamGuard &stream) { transfer(stream, dst, src, bytes); });
}

} // namespace

const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version) {
    static const fk_gpu_plugin plugin = {
        .kind = FK_GPU_CUDA,
        .shares_memory = false,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .unsupported_reason = unsupported_reason,
        .run = run,
        .device_of = device_of,
        .allocate = allocate,
        .release = release,
        .pin = pin_range,
        .unpin = unpin_range,
        .is_pinned = is_range_pinned,
        .memcpy_async = memcpy_async,
        .stream_sync = stream_sync,
        .stream_wait = stream_wait,
        .is_capturing = is_capturing,
        .streams = streams,
        .event_record = event_record,
        .event_query = event_query,
        .event_sync_destroy = event_sync_destroy,
    };
    return abi_version == FK_GPU_ABI_VERSION ? &plugin : nullptr;
}
