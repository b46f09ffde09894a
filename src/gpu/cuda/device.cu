#include "gpu/cuda/device.cuh"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace {

/* A kernel's arguments are copied when it is queued or captured, which a memcpy's source is not. */
struct InlineUpload {
    char bytes[4000];
};

__global__ void unpack(char *dst, const __grid_constant__ InlineUpload bytes_to_upload, int count) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) dst[i] = bytes_to_upload.bytes[i];
}

} // namespace

StreamGuard::StreamGuard(fk_device_stream place) : handle(static_cast<cudaStream_t>(place.stream)) {
    check(cudaGetDevice(&previous));
    gpu = place.gpu == FK_HOST ? previous : place.gpu;
    if (gpu != previous) check(cudaSetDevice(gpu));
}

StreamGuard::~StreamGuard() {
    if (gpu != previous) cudaSetDevice(previous);
}

const DeviceProps &StreamGuard::props() const {
    if (cached_props) return *cached_props;
    /* What the pool keeps between calls. Above this, memory returns to the other libraries. */
    uint64_t kept_bytes = 256 << 20;
    static std::mutex lock;
    static auto &known =
        *new std::map<int, DeviceProps>; /* never destroyed: threads may outlive main */
    std::lock_guard<std::mutex> held(lock);
    if (auto found = known.find(gpu); found != known.end()) return *(cached_props = &found->second);

    DeviceProps props;
    check(cudaDeviceGetAttribute(&props.multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
    check(
        cudaDeviceGetAttribute(&props.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu));
    cudaFuncAttributes code;
    check(cudaFuncGetAttributes(&code, unpack));
    props.architecture = code.ptxVersion;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu};
    check(cudaMemPoolCreate(&props.pool, &properties));
    check(cudaMemPoolSetAttribute(props.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    for (cudaStream_t &lane : props.lanes)
        check(cudaStreamCreateWithFlags(&lane, cudaStreamNonBlocking));
    return known[gpu] = props;
}

void *StreamGuard::allocate(int64_t bytes) const {
    void *block;
    check(cudaMallocFromPoolAsync(&block, std::max<int64_t>(bytes, 1), props().pool, handle));
    return block;
}

void StreamGuard::upload(void *dst, const void *src, int64_t bytes) const {
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(handle, &capture));
    cudaPointerAttributes source;
    check(cudaPointerGetAttributes(&source, src));
    /* The driver has read pageable memory by the time that it returns. */
    if (capture == cudaStreamCaptureStatusNone && source.type == cudaMemoryTypeUnregistered)
        return check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyHostToDevice, handle));
    InlineUpload bytes_to_upload;
    for (int64_t done = 0; done < bytes; done += sizeof bytes_to_upload) {
        int count = int(std::min<int64_t>(sizeof bytes_to_upload, bytes - done));
        memcpy(bytes_to_upload.bytes, static_cast<const char *>(src) + done, count);
        launch(unpack, 1, 256, 0, static_cast<char *>(dst) + done, bytes_to_upload, count);
    }
}
