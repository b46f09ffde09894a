/* The threads of a block write the best k entries of a list in order. They first share the entries
 * among the bins of the histogram, by value. An entry's place then follows from a count of the
 * greater entries in its own bin. */
#pragma once

#include "gpu/cuda/top_k/block_sort.cuh"
#include "gpu/cuda/top_k/histogram.cuh"
#include "gpu/cuda/top_k/slice.cuh"

/* The entries from `begin` up to `end` are those of the entry's bin. */
template <class Entry>
__device__ __forceinline__ void write_by_counting(const Slice<Entry> &slice, const Entry *entries,
                                                  Entry entry, int begin, int end, int k) {
    int place = begin;
#pragma unroll 4
    for (int other = begin; other < end; other++) place += entries[other] > entry;
    if (place < k) slice.write(place, entry);
}

/* Every entry reaches `bound`. `spare` has room for a SharedList of the entries. The block is
 * synchronised before. */
template <class Entry>
__device__ __forceinline__ void write_in_order(const Slice<Entry> &slice, const Entry *list,
                                               int count, int k, Entry bound, Entry *spare) {
    /* This few need no bins. Many equal keys make a bin so full that a network is faster. */
    constexpr int FEW = 32;
    constexpr uint32_t FULLEST_BIN = 160;
    auto for_each = [&](const Entry *entries, auto body) {
#pragma unroll 1
        for (int i = threadIdx.x; i < count; i += blockDim.x) body(entries[i]);
    };
    if (count <= FEW)
        return for_each(list,
                        [&](Entry entry) { write_by_counting(slice, list, entry, 0, count, k); });

    WordOf<Entry> greatest = 0;
    for_each(list, [&](Entry entry) { greatest = max(greatest, slice.key_of(entry)); });
    const Entry top = slice.entry_of(block_max(greatest), 0);
    const int shift = shift_to_bins(top - bound);
    auto bin_of = [&](Entry entry) { return bins() + uint32_t((top - entry) >> shift); };
    own_bins() = {};
    __syncthreads();
    for_each(list, [&](Entry entry) { atomicAdd(bin_of(entry), 1u); });
    __syncthreads();
    const uint4 own = own_bins();
    const uint32_t start = sum_of_earlier_bins(own);
    own_bins() = {start, start + own.x, start + own.x + own.y, start + own.x + own.y + own.z};
    if (__syncthreads_or(max(max(own.x, own.y), max(own.z, own.w)) > FULLEST_BIN)) {
        const SharedList<Entry> sorted = {spare};
        for (int i = threadIdx.x; i < count; i += blockDim.x) sorted[i] = list[i];
        __syncthreads();
        sorted.sort(count);
        for (int place = threadIdx.x; place < k; place += blockDim.x)
            slice.write(place, sorted[place]);
        return;
    }
    for_each(list, [&](Entry entry) { spare[atomicAdd(bin_of(entry), 1u)] = entry; });
    __syncthreads();
    for_each(spare, [&](Entry entry) {
        const uint32_t *const end = bin_of(entry);
        write_by_counting(slice, spare, entry, end == bins() ? 0 : end[-1], *end, k);
    });
}
