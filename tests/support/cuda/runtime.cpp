/* The functions of CUDA's runtime that the library calls. Memory is the host's, and all work is
 * done by the time that it has been queued. */
#include <cstdlib>

namespace {

int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

cudaError_t allocate(void **block, size_t bytes) {
    constexpr int ALIGNMENT = 256, UNWRITTEN = 0x7b;
    if (posix_memalign(block, ALIGNMENT, bytes)) return cudaErrorMemoryAllocation;
    return memset(*block, UNWRITTEN, bytes), cudaSuccess;
}

} // namespace

int emulated_architecture() { return setting("EMULATOR_ARCHITECTURE", 80); }

/* With few multiprocessors, small arrays take the plans of large ones. */
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    *value = attribute == cudaDevAttrMultiProcessorCount ? setting("EMULATOR_MULTIPROCESSORS", 2)
             : attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin
                 ? setting("EMULATOR_SHARED_KIB", 227) << 10
                 : 1;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
    properties->totalGlobalMem = size_t{4} << 30;
    return strcpy(properties->name, "Emulated GPU"), cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *address) {
    *attributes = {};
    attributes->type = cudaMemoryTypeHost, attributes->devicePointer = const_cast<void *>(address);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
    return memcpy(dst, src, bytes), cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *dst, int byte, size_t bytes, cudaStream_t) {
    return memset(dst, byte, bytes), cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus *status) {
    return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaMalloc(void **block, size_t bytes) { return allocate(block, bytes); }
cudaError_t cudaHostAlloc(void **block, size_t bytes, unsigned) { return allocate(block, bytes); }
cudaError_t cudaMallocFromPoolAsync(void **block, size_t bytes, cudaMemPool_t, cudaStream_t) {
    return allocate(block, bytes);
}
cudaError_t cudaFree(void *block) { return free(block), cudaSuccess; }
cudaError_t cudaFreeHost(void *block) { return cudaFree(block); }
cudaError_t cudaFreeAsync(void *block, cudaStream_t) { return cudaFree(block); }
cudaError_t cudaGetDevice(int *gpu) { return *gpu = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version) { return *version = CUDART_VERSION, cudaSuccess; }
const char *cudaGetErrorString(cudaError_t) { return "an error in the emulator"; }

/* The handles are not NULL, and are never looked at. */
cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *) {
    return *pool = cudaMemPool_t(pool), cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    return *stream = cudaStream_t(stream), cudaSuccess;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return *event = cudaEvent_t(event), cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaHostRegister(void *, size_t, unsigned) { return cudaSuccess; }
cudaError_t cudaHostUnregister(void *) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void *) { return cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *) { return cudaSuccess; }
