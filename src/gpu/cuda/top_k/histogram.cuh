/* Sums and maxima over the threads of a block, and its histogram. Every thread of the block has to
 * call each function here. A block's size is a power of two. */
#pragma once

#include "gpu/cuda/device.cuh"

constexpr int BINS_PER_THREAD = 4;

/* What the threads exchange, at the start of shared memory. The bins follow it. */
struct alignas(16) Exchange {
    uint64_t maxima[WARP];
    uint32_t sums[WARP];
    uint32_t bin, above_bin, in_bin; /* of the kth entry */
    uint32_t listed;
};

__device__ inline Exchange &exchange() { return *dynamic_shared<Exchange>(); }
__device__ inline uint32_t *bins() { return reinterpret_cast<uint32_t *>(&exchange() + 1); }
__device__ inline uint4 &own_bins() { return reinterpret_cast<uint4 *>(bins())[threadIdx.x]; }

/* The shift that turns every number up to `range` into that of a bin. */
template <class Number> __device__ int shift_to_bins(Number range) {
    int length = 64 - __clzll(uint64_t(range));
    if constexpr (sizeof(Number) == 16)
        if (range >> 64) length = 128 - __clzll(uint64_t(range >> 64));
    return max(length - (__ffs(blockDim.x * BINS_PER_THREAD) - 1), 0);
}

template <class Word> __device__ Word warp_max(Word value) {
#pragma unroll
    for (int lane = 1; lane < WARP; lane *= 2)
        value = max(value, __shfl_xor_sync(~0u, value, lane));
    return value;
}

#if __CUDA_ARCH__ >= 800
__device__ inline uint32_t warp_max(uint32_t value) { return __reduce_max_sync(~0u, value); }
#endif

template <class Word> __device__ Word block_max(Word value) {
    value = warp_max(value);
    if (blockDim.x == WARP) return value;
    __syncthreads();
    if (threadIdx.x % WARP == 0) exchange().maxima[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_max(Word(exchange().maxima[threadIdx.x & (blockDim.x / WARP - 1)]));
}

__device__ inline uint32_t sum_up_to_lane(uint32_t sum) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const uint32_t before = __shfl_up_sync(~0u, sum, distance);
        if (int(threadIdx.x % WARP) >= distance) sum += before;
    }
    return sum;
}

/* Returns the sum of all bins before this thread's own, whose counts are given. */
__device__ inline uint32_t sum_of_earlier_bins(uint4 counts) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const uint32_t own = counts.x + counts.y + counts.z + counts.w, in_warp = sum_up_to_lane(own);
    if (blockDim.x == WARP) return in_warp - own;
    if (lane == WARP - 1) exchange().sums[warp] = in_warp;
    __syncthreads();
    const uint32_t of_warp = lane < warp ? exchange().sums[lane] : 0;
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(~0u, of_warp) + in_warp - own;
#else
    return __shfl_sync(~0u, sum_up_to_lane(of_warp), WARP - 1) + in_warp - own;
#endif
}
