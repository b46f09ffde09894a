/* The threads of a block find a bound that about k entries reach, by counting the digits of keys,
 * and then those of the positions of tied keys.
 *
 * A source is a function that calls its argument with each quad and its position, in one of the
 * threads. Every thread of the block has to call each function here. */
#pragma once

#include "gpu/cuda/top_k/histogram.cuh"
#include "gpu/cuda/top_k/slice.cuh"

/* The least and the greatest key that one thread has seen. */
template <class Word> struct KeyRange {
    Word least = ~Word{0}, greatest = 0;

    __device__ void add(const Quad<Word> &quad) {
        for (const Word key : quad.keys) least = min(least, key), greatest = max(greatest, key);
    }
};

/* The kth entry has a number from `low` to `high`, and `above` entries are better than all those.
 */
template <class Word> struct Interval {
    Word low, high;
    uint32_t above;
};

/* Narrows the interval until at most `limit` entries are in it or above it, and returns true, or
 * until it is one number. number_of(key, position) gives an item's number. */
template <class Word, class Source, class NumberOf>
__device__ __forceinline__ bool narrow(Interval<Word> &interval, Source source, NumberOf number_of,
                                       uint32_t k, uint32_t limit) {
    auto &[low, high, above] = interval;
    Exchange &shared = exchange();
    while (low < high) {
        const Word range = high - low, top = high;
        const int shift = shift_to_bins(range);
        own_bins() = {};
        __syncthreads();
        source([&](const Quad<Word> &quad, Word position) {
#pragma unroll
            for (int i = 0; i < QUAD; i++)
                if (const Word distance = top - number_of(quad.keys[i], position + i);
                    distance <= range)
                    atomicAdd(bins() + uint32_t(distance >> shift), 1u);
        });
        __syncthreads();
        const uint4 own = own_bins();
        const uint32_t counts[] = {own.x, own.y, own.z, own.w};
        uint32_t before = above + sum_of_earlier_bins(own);
#pragma unroll
        for (int i = 0; i < BINS_PER_THREAD; before += counts[i++]) {
            if (before >= k || before + counts[i] < k) continue;
            shared.bin = threadIdx.x * BINS_PER_THREAD + i;
            shared.above_bin = before, shared.in_bin = counts[i];
        }
        __syncthreads();
        above = shared.above_bin;
        high -= Word{shared.bin} << shift;
        low = high - min(high - low, (Word{1} << shift) - 1);
        if (above + shared.in_bin <= limit) return true;
    }
    return false;
}

/* Returns a bound that from k to `limit` entries reach. `seen` is the range of the keys that this
 * thread has in the source, which holds at least k. */
template <class Entry, class Source, class Word = WordOf<Entry>>
__device__ __forceinline__ Entry radix_select(const Slice<Entry> &slice, Source source,
                                              KeyRange<Word> seen, int k, int limit) {
    /* With k threads or more, k keys reach the least of the threads' greatest. */
    const Word low = ~block_max<Word>(k <= int(blockDim.x) ? ~seen.greatest : ~seen.least);
    Interval<Word> keys = {low, block_max(seen.greatest), 0};
    if (narrow(keys, source, [](Word key, Word) { return key; }, k, limit))
        return slice.entry_of(keys.low, slice.position_mask());
    const Word tied = keys.low, mask = slice.position_mask();
    Interval<Word> positions = {1, mask, keys.above};
    narrow(
        positions, source,
        [&](Word key, Word position) { return key == tied ? mask - position : 0; }, k, limit);
    return slice.entry_of(tied, mask - positions.low);
}
