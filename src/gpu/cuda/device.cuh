/* A GPU and a stream to work on, errors, and memory that lasts for one call. */
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "gpu/plugin.h"

/* Thrown inside the library, and caught at its boundary. */
struct Failure {
    cudaError_t error;
};

inline void check(cudaError_t error) {
    if (error != cudaSuccess) throw Failure{error};
}

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int floor_log2(int64_t a) { return 63 - __builtin_clzll(a); }
inline int ceil_log2(int64_t a) { return a > 1 ? floor_log2(a - 1) + 1 : 0; }

struct Limits {
    int multiprocessors, shared_bytes; /* the most that one block can ask for */
    int architecture; /* that the running code was compiled for, such as 90; the GPU may be newer */
    cudaMemPool_t pool;
    cudaStream_t lanes[FK_GPU_LANES];
};

struct Grid {
    Grid(int64_t blocks, int cluster_blocks = 1, bool starts_early = false)
        : blocks(blocks), cluster_blocks(cluster_blocks), starts_early(starts_early) {}
    int64_t blocks;
    int cluster_blocks;
    /* It may start while the kernel before it still runs, and so must begin with wait_for_turn. */
    bool starts_early;
};

__device__ inline void wait_for_turn() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/* Makes a GPU current for as long as it lives, and then restores the caller's. */
class Queue {
  public:
    explicit Queue(fk_place place);
    ~Queue();
    Queue(const Queue &) = delete;

    const Limits &limits() const;
    void *allocate(int64_t bytes) const;

    /* Queues a copy of host memory that may be freed at once. It can be captured in a graph. */
    void put(void *to, const void *from, int64_t bytes) const;

    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), Grid grid, int threads, int shared_bytes,
                const Arguments &...arguments) const {
        constexpr int UNASKED_SHARED_BYTES = 48 << 10;
        if (grid.blocks > INT32_MAX) throw Failure{cudaErrorInvalidConfiguration};
        if (shared_bytes > UNASKED_SHARED_BYTES)
            check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       limits().shared_bytes));
        cudaLaunchAttribute attributes[2] = {}, *next = attributes;
        if (grid.cluster_blocks > 1) {
            next->id = cudaLaunchAttributeClusterDimension;
            next++->val.clusterDim = {unsigned(grid.cluster_blocks), 1, 1};
        }
        if (grid.starts_early && limits().architecture >= 90) {
            next->id = cudaLaunchAttributeProgrammaticStreamSerialization;
            next++->val.programmaticStreamSerializationAllowed = 1;
        }
        const cudaLaunchConfig_t config = {
            dim3(unsigned(grid.blocks)), dim3(threads), size_t(shared_bytes), stream, attributes,
            unsigned(next - attributes)};
        check(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    const cudaStream_t stream;
    int gpu;

  private:
    int previous;
    mutable const Limits *found_limits = nullptr;
};

/* Device memory that is released, in the stream's order, when this goes out of scope. */
class Scratch {
  public:
    explicit Scratch(const Queue &queue) : queue(queue) {}
    ~Scratch() {
        if (block) cudaFreeAsync(block, queue.stream);
    }
    Scratch(const Scratch &) = delete;

    /* Call it once. */
    char *allocate(int64_t bytes) { return block = static_cast<char *>(queue.allocate(bytes)); }

  private:
    const Queue &queue;
    char *block = nullptr;
};
