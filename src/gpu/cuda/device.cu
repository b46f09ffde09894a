#include "gpu/cuda/device.cuh"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace {

/* A kernel's arguments are copied when it is queued or captured, which a memcpy's source is not. */
struct Parcel {
    char bytes[4000];
};

__global__ void unpack(char *to, const __grid_constant__ Parcel parcel, int count) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = parcel.bytes[i];
}

} // namespace

Queue::Queue(fk_place place) : stream(static_cast<cudaStream_t>(place.stream)) {
    check(cudaGetDevice(&previous));
    gpu = place.gpu == FK_HOST ? previous : place.gpu;
    if (gpu != previous) check(cudaSetDevice(gpu));
}

Queue::~Queue() {
    if (gpu != previous) cudaSetDevice(previous);
}

const Limits &Queue::limits() const {
    if (found_limits) return *found_limits;
    /* What the pool keeps between calls. Above this, memory returns to the other libraries. */
    uint64_t kept_bytes = 256 << 20;
    static std::mutex lock;
    static auto &known = *new std::map<int, Limits>; /* never destroyed: threads may outlive main */
    std::lock_guard<std::mutex> held(lock);
    if (auto found = known.find(gpu); found != known.end()) return *(found_limits = &found->second);

    Limits limits;
    check(cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
    check(
        cudaDeviceGetAttribute(&limits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu));
    cudaFuncAttributes code;
    check(cudaFuncGetAttributes(&code, unpack));
    limits.architecture = code.ptxVersion;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu};
    check(cudaMemPoolCreate(&limits.pool, &properties));
    check(cudaMemPoolSetAttribute(limits.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    for (cudaStream_t &lane : limits.lanes)
        check(cudaStreamCreateWithFlags(&lane, cudaStreamNonBlocking));
    return known[gpu] = limits;
}

void *Queue::allocate(int64_t bytes) const {
    void *block;
    check(cudaMallocFromPoolAsync(&block, std::max<int64_t>(bytes, 1), limits().pool, stream));
    return block;
}

void Queue::put(void *to, const void *from, int64_t bytes) const {
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(stream, &capture));
    cudaPointerAttributes source;
    check(cudaPointerGetAttributes(&source, from));
    /* The driver has read pageable memory by the time that it returns. */
    if (capture == cudaStreamCaptureStatusNone && source.type == cudaMemoryTypeUnregistered)
        return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream));
    Parcel parcel;
    for (int64_t done = 0; done < bytes; done += sizeof parcel) {
        int count = int(std::min<int64_t>(sizeof parcel, bytes - done));
        memcpy(parcel.bytes, static_cast<const char *>(from) + done, count);
        launch(unpack, 1, 256, 0, static_cast<char *>(to) + done, parcel, count);
    }
}
