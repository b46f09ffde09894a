/* The threads of a block find a bound that about k entries reach, by counting digits of entries.
 *
 * A source of entries is a function that calls its argument with each key and position, in one of
 * the threads. Every thread of the block has to call each function here. */
#pragma once

#include "gpu/cuda/top_k/slice.cuh"

constexpr int BINS_PER_THREAD = 4;

/* Only one number of a block's reduction is in flight, so `slots` has one for each warp. */
template <class Word> __device__ Word block_max(Word value, Word *slots) {
    auto warp_max = [&] {
#pragma unroll
        for (int lane = 1; lane < WARP; lane *= 2)
            value = max(value, __shfl_xor_sync(~0u, value, lane));
    };
    warp_max();
    if (blockDim.x == WARP) return value;
    __syncthreads();
    if (threadIdx.x % WARP == 0) slots[threadIdx.x / WARP] = value;
    __syncthreads();
    value = slots[threadIdx.x & (blockDim.x / WARP - 1)];
    warp_max();
    return value;
}

/* Returns the sum over the threads before this one. */
__device__ inline uint32_t block_prefix_sum(uint32_t value, uint32_t *slots) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    auto sum_up_to_lane = [&](uint32_t sum) {
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            const uint32_t before = __shfl_up_sync(~0u, sum, distance);
            if (lane >= distance) sum += before;
        }
        return sum;
    };
    const uint32_t in_warp = sum_up_to_lane(value);
    if (blockDim.x == WARP) return in_warp - value;
    if (lane == WARP - 1) slots[warp] = in_warp;
    __syncthreads();
    return __shfl_sync(~0u, sum_up_to_lane(lane < warp ? slots[lane] : 0), WARP - 1) + in_warp -
           value;
}

template <class Entry> __device__ int bit_length(Entry value) {
    if constexpr (sizeof(Entry) == 16)
        if (value >> 64) return 128 - __clzll(uint64_t(value >> 64));
    return 64 - __clzll(uint64_t(value));
}

/* What the threads exchange. The bins follow it. */
struct alignas(16) SelectionMemory {
    uint64_t maxima[WARP];
    uint32_t sums[WARP];
    uint32_t bin, above_bin, in_bin; /* of the kth entry */
    uint32_t listed;

    __device__ uint32_t *bins() { return reinterpret_cast<uint32_t *>(this + 1); }
};

/* Returns the least and the greatest entry between which the kth lies. With k threads or more, that
 * many entries reach the least of the threads' maxima. */
template <class Entry, class Source>
__device__ __forceinline__ void find_range(const Slice<Entry> &slice, Source source, int k,
                                           SelectionMemory &shared, Entry &low, Entry &high) {
    using Word = WordOf<Entry>;
    Word least = ~Word{0}, greatest = 0;
    source([&](Word key, Word) { least = min(least, key), greatest = max(greatest, key); });
    Word *const slots = reinterpret_cast<Word *>(shared.maxima);
    low = slice.entry_of(~block_max<Word>(k <= int(blockDim.x) ? ~greatest : ~least, slots),
                         slice.position_mask());
    high = slice.entry_of(block_max(greatest, slots), 0);
}

/* Returns a bound that from k to `limit` entries reach. The source has at least k. */
template <class Entry, class Source>
__device__ __forceinline__ Entry radix_select(const Slice<Entry> &slice, Source source, int k,
                                              int limit, SelectionMemory &shared) {
    using Word = WordOf<Entry>;
    Entry low, high;
    find_range(slice, source, k, shared, low, high);
    const int digit_bits = __ffs(blockDim.x * BINS_PER_THREAD) - 1;
    uint4 &own_bins = reinterpret_cast<uint4 *>(shared.bins())[threadIdx.x];
    for (uint32_t above = 0;;) {
        const Entry range = high - low;
        const int shift = max(bit_length(range) - digit_bits, 0);
        own_bins = {};
        __syncthreads();
        source([&](Word key, Word position) {
            const Entry distance = high - slice.entry_of(key, position);
            if (distance <= range) atomicAdd(shared.bins() + uint32_t(distance >> shift), 1u);
        });
        __syncthreads();
        const uint4 loaded = own_bins;
        const uint32_t counts[] = {loaded.x, loaded.y, loaded.z, loaded.w};
        uint32_t before =
            above + block_prefix_sum(counts[0] + counts[1] + counts[2] + counts[3], shared.sums);
#pragma unroll
        for (int i = 0; i < BINS_PER_THREAD; before += counts[i++])
            if (before < uint32_t(k) && before + counts[i] >= uint32_t(k))
                shared.bin = threadIdx.x * BINS_PER_THREAD + i, shared.above_bin = before,
                shared.in_bin = counts[i];
        __syncthreads();
        above = shared.above_bin;
        high -= Entry{shared.bin} << shift;
        if (high - low >= Entry{1} << shift) low = high - ((Entry{1} << shift) - 1);
        if (above + shared.in_bin <= uint32_t(limit)) return low;
    }
}
