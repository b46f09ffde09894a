#include "gpu/cuda/device.cuh"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "gpu/cuda/driver.cuh"

namespace {

/* A kernel's arguments are copied when it is queued or captured, which a memcpy's source is not. */
struct InlineUpload {
    char bytes[4000];
};

__global__ void unpack(char *dst, const __grid_constant__ InlineUpload bytes_to_upload, int count) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) dst[i] = bytes_to_upload.bytes[i];
}

cudaMemPool_t create_pool(int gpu) {
    /* The pool keeps this much between calls. The rest goes back to the driver. */
    uint64_t kept_bytes = 256 << 20;
    int has_pools;
    check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, gpu));
    if (!has_pools) return nullptr;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu};
    cudaMemPool_t pool;
    check(cudaMemPoolCreate(&pool, &properties));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    return pool;
}

} // namespace

StreamGuard::StreamGuard(fk_device_stream place)
    : handle(static_cast<cudaStream_t>(place.stream)), previous_context(current_context()) {
    int current = FK_HOST;
    if (previous_context) check(cudaGetDevice(&current));
    gpu = place.gpu != FK_HOST ? place.gpu : previous_context ? current : first_active_gpu();
    has_switched = gpu != current;
    if (has_switched) check(cudaSetDevice(gpu));
}

/* cudaSetDevice would create a context on the previous GPU, if the thread had none. */
StreamGuard::~StreamGuard() {
    if (has_switched) set_current_context(previous_context);
}

const DeviceProps &StreamGuard::props() const {
    if (cached_props) return *cached_props;
    static std::mutex lock;
    static auto &known = *new std::map<int, DeviceProps>; /* Threads may outlive main. */
    std::lock_guard<std::mutex> held(lock);
    if (auto found = known.find(gpu); found != known.end()) return *(cached_props = &found->second);

    DeviceProps props;
    check(cudaDeviceGetAttribute(&props.multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
    check(
        cudaDeviceGetAttribute(&props.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu));
    cudaFuncAttributes code;
    check(cudaFuncGetAttributes(&code, unpack));
    props.architecture = code.ptxVersion;
    props.pool = create_pool(gpu);
    for (cudaStream_t &stream : props.offload_streams)
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&props.release_stream, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&props.upload_stream, cudaStreamNonBlocking));
    return known[gpu] = props;
}

bool StreamGuard::is_capturing() const {
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(handle, &capture));
    return capture != cudaStreamCaptureStatusNone;
}

void *StreamGuard::allocate(int64_t bytes) const {
    void *block;
    bytes = std::max<int64_t>(bytes, 1);
    if (!props().pool && is_capturing()) throw CudaError{cudaErrorStreamCaptureUnsupported};
    check(props().pool ? cudaMallocFromPoolAsync(&block, bytes, props().pool, handle)
                       : cudaMalloc(&block, bytes));
    return block;
}

/* cudaFree waits for the GPU. */
void StreamGuard::release(void *block) const {
    props().pool ? cudaFreeAsync(block, handle) : cudaFree(block);
}

void StreamGuard::note_write(const void *data) const {
    for (int k = 0; k < call->n_out; k++) *has_written_output |= data == call->out[k].data;
}

void StreamGuard::upload(void *dst, const void *src, int64_t bytes) const {
    cudaPointerAttributes source;
    check(cudaPointerGetAttributes(&source, src));
    /* The driver has read pageable memory by the time that it returns. */
    if (!is_capturing() && source.type == cudaMemoryTypeUnregistered)
        return check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyHostToDevice, handle));
    InlineUpload bytes_to_upload;
    for (int64_t done = 0; done < bytes; done += sizeof bytes_to_upload) {
        int count = int(std::min<int64_t>(sizeof bytes_to_upload, bytes - done));
        memcpy(bytes_to_upload.bytes, static_cast<const char *>(src) + done, count);
        launch(unpack, 1, 256, 0, static_cast<char *>(dst) + done, bytes_to_upload, count);
    }
}

/* A framework's cache may hold nearly all of the GPU, so scratch comes from the caller's allocator.
 * Calling that takes longer than a small kernel, so small blocks try the library's pool first. */
char *DeviceBuffer::allocate(int64_t bytes) {
    constexpr int64_t SMALL_BYTES = 1 << 20;
    const fk_allocator *callers = stream.call->allocator;
    if (!callers || (bytes <= SMALL_BYTES && stream.props().pool)) {
        try {
            return static_cast<char *>(block = stream.allocate(bytes));
        } catch (const CudaError &failure) {
            if (!callers || failure.error != cudaErrorMemoryAllocation) throw;
            cudaGetLastError();
        }
    }
    owner = callers;
    block = callers->allocate(callers->context, std::max<int64_t>(bytes, 1));
    if (!block) throw CudaError{cudaErrorMemoryAllocation};
    return static_cast<char *>(block);
}

DeviceBuffer::~DeviceBuffer() {
    if (block) owner ? owner->release(owner->context, block) : stream.release(block);
}

int *DeviceFlag::allocate() {
    address = reinterpret_cast<int *>(buffer.allocate(sizeof(int)));
    check(cudaMemsetAsync(address, 0, sizeof(int), stream.handle));
    return address;
}

bool DeviceFlag::is_set() const {
    int value = 0;
    if (!address) return false;
    check(cudaMemcpyAsync(&value, address, sizeof value, cudaMemcpyDeviceToHost, stream.handle));
    check(cudaStreamSynchronize(stream.handle));
    return value;
}
