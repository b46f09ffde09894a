/* A GPU and a stream to work on, errors, and memory that lasts for one call. */
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "gpu/plugin.h"

/* For a loop in a function that the host's compiler also sees. */
#ifdef __CUDA_ARCH__
#define UNROLL(...) _Pragma(FK_TEXT_OF(unroll __VA_ARGS__))
#define FK_TEXT_OF(words) #words
#else
#define UNROLL(...)
#endif

/* Thrown inside the library, and caught at its boundary. */
struct CudaError {
    cudaError_t error;
};

inline void check(cudaError_t error) {
    if (error != cudaSuccess) throw CudaError{error};
}

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t unit) { return ceil_div(a, unit) * unit; }
inline int64_t lowest_bit(int64_t a) { return a & -a; }
inline int floor_log2(int64_t a) { return 63 - __builtin_clzll(a); }
inline int ceil_log2(int64_t a) { return a > 1 ? floor_log2(a - 1) + 1 : 0; }

constexpr int WARP_BITS = 5, WARP = 1 << WARP_BITS;
constexpr int RESERVED_SHARED_BYTES = 1 << 10; /* by the GPU's driver, for each block */

/* For __launch_bounds__. A multiprocessor of a Turing GPU holds only 1024 threads. */
constexpr int blocks_that_fit(int wanted, int threads) {
#if __CUDA_ARCH__ < 800
    return std::min(wanted, 1024 / threads);
#else
    return std::min(wanted, 1536 / threads);
#endif
}

struct DeviceProps {
    int multiprocessors, shared_bytes; /* the most that one block can ask for */
    int architecture; /* that the running code was compiled for, such as 90; the GPU may be newer */
    cudaMemPool_t pool; /* NULL on a GPU that has no memory pools, such as a virtual one */
    cudaStream_t offload_streams[FK_GPU_STREAMS], release_stream, upload_stream;

    /* A multiprocessor needs a few blocks, so that some load while others compute. */
    int largest_tile() const { return shared_bytes / 3 - RESERVED_SHARED_BYTES; }
};

struct Grid {
    Grid(int64_t blocks, int cluster_blocks = 1, bool programmatic_launch = false)
        : blocks(blocks), cluster_blocks(cluster_blocks), programmatic_launch(programmatic_launch) {
    }
    int64_t blocks;
    int cluster_blocks;
    /* It may start while the kernel before it still runs, and so must begin with
     * grid_dependency_sync. */
    bool programmatic_launch;
};

__device__ inline void grid_dependency_sync() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

constexpr int L2_LINE_BYTES = 128;

__device__ inline void prefetch_to_l2([[maybe_unused]] const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

/* The shared memory that the launch asked for. */
template <class T = char> __device__ T *dynamic_shared() {
    extern __shared__ __align__(128) char dynamic_shared_bytes[];
    return reinterpret_cast<T *>(dynamic_shared_bytes);
}

/* A kernel that keeps whole addresses in shared memory is spared an addition at each access. In a
 * launch without clusters, they are offsets from the start of the block's shared memory. */
__device__ inline uint32_t dynamic_shared_address() {
    return uint32_t(__cvta_generic_to_shared(dynamic_shared()));
}

template <class T> __device__ T &shared_at(uint32_t address) {
    return *static_cast<T *>(__cvta_shared_to_generic(address));
}

/* Tells the compiler that a pointer, whose origin it cannot see, is not one into shared memory. */
template <class T> __device__ T *global(T *pointer) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(pointer));
#endif
    return pointer;
}

/* A stream to queue work on. Its GPU is current for as long as this object lives, and the caller's
 * context is then restored. FK_HOST stands for the thread's current GPU, or else for the first GPU
 * that the process uses. */
class StreamGuard {
  public:
    explicit StreamGuard(fk_device_stream place);
    ~StreamGuard();
    StreamGuard(const StreamGuard &) = delete;

    const DeviceProps &props() const;
    bool is_capturing() const;

    /* The library's own memory, which is valid in the stream's order. */
    void *allocate(int64_t bytes) const;
    void release(void *block) const;

    /* An operation calls this after queueing work that writes the array at `data`. If that is an
     * output of the call, a later failure is reported as a partial write. */
    void note_write(const void *data) const;

    /* Queues a copy of host memory that may be freed at once. It can be captured in a graph. */
    void upload(void *dst, const void *src, int64_t bytes) const;

    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), Grid grid, int threads, int shared_bytes,
                const Arguments &...arguments) const {
        constexpr int UNASKED_SHARED_BYTES = 48 << 10;
        if (grid.blocks > INT32_MAX) throw CudaError{cudaErrorInvalidConfiguration};
        if (shared_bytes > UNASKED_SHARED_BYTES)
            check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       props().shared_bytes));
        cudaLaunchAttribute attributes[2] = {}, *next = attributes;
        if (grid.cluster_blocks > 1) {
            next->id = cudaLaunchAttributeClusterDimension;
            next++->val.clusterDim = {unsigned(grid.cluster_blocks), 1, 1};
        }
        if (grid.programmatic_launch && props().architecture >= 90) {
            next->id = cudaLaunchAttributeProgrammaticStreamSerialization;
            next++->val.programmaticStreamSerializationAllowed = 1;
        }
        const cudaLaunchConfig_t config = {
            dim3(unsigned(grid.blocks)), dim3(threads), size_t(shared_bytes), handle, attributes,
            unsigned(next - attributes)};
        check(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    const cudaStream_t handle;
    int gpu;
    /* These are set while a call runs. */
    const fk_call *call = nullptr;
    bool *has_written_output = nullptr;

  private:
    void *previous_context;
    bool has_switched;
    mutable const DeviceProps *cached_props = nullptr;
};

/* Scratch memory for a call. It is released, in the stream's order, when this goes out of scope. */
class DeviceBuffer {
  public:
    explicit DeviceBuffer(const StreamGuard &stream) : stream(stream) {}
    ~DeviceBuffer();
    DeviceBuffer(const DeviceBuffer &) = delete;

    /* Call it once. */
    char *allocate(int64_t bytes);

  private:
    const StreamGuard &stream;
    const fk_allocator *owner = nullptr; /* NULL for the library's own memory */
    void *block = nullptr;
};

/* A flag that kernels can set, and that the host then waits for. */
class DeviceFlag {
  public:
    explicit DeviceFlag(const StreamGuard &stream) : stream(stream), buffer(stream) {}

    /* Call it once. Returns the flag's address on the GPU, where it is 0. */
    int *allocate();

    /* Synchronises the stream, unless the flag was never allocated. */
    bool is_set() const;

  private:
    const StreamGuard &stream;
    DeviceBuffer buffer;
    int *address = nullptr;
};
