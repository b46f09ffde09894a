/* An entry is an unsigned integer that holds an item's sort key above its inverted position. The
 * entries of a slice all differ and none is 0, and the greater of two is the better item. */
#pragma once

#include "gpu/cuda/top_k/params.cuh"

using WideEntry = unsigned __int128;

template <class Entry> using WordOf = std::conditional_t<sizeof(Entry) == 16, uint64_t, uint32_t>;

/* Only the kernels of wide entries have the code for a slice of several loops. */
inline int entry_bytes(const TopK &job) {
    if (job.along.count > 1) return 16;
    const int bits = 8 * job.size + job.position_bits;
    return bits <= 32 ? 4 : bits <= 64 && job.position_bits < 32 ? 8 : 16;
}

/* Calls `body` with an entry of the narrowest type that suits the job. */
template <class Body> void with_entry_type(const TopK &job, Body body) {
    const int bytes = entry_bytes(job);
    bytes == 4 ? body(uint32_t{}) : bytes == 8 ? body(uint64_t{}) : body(WideEntry{});
}

/* Turns items into unsigned sort keys, with NaN as 0. Both are at the top of their words, and the
 * bits below a key mean nothing. */
template <class Word, int COUNT>
__device__ __forceinline__ void make_keys(Word (&words)[COUNT], const fk_key_rule &rule) {
    constexpr int SHIFT = 64 - 8 * sizeof(Word);
    constexpr Word SIGN = Word{1} << (63 - SHIFT);
    const Word flip = Word(rule.flip >> SHIFT), max_non_nan = Word(rule.max_non_nan >> SHIFT);
    if (rule.max_non_nan) {
#pragma unroll
        for (Word &word : words) {
            const Word flipped = word ^ flip;
            word = (word & ~SIGN) > max_non_nan ? 0 : flipped & SIGN ? -flipped : flipped | SIGN;
        }
        return;
    }
    const Word most = rule.is_bool ? SIGN >> 7 : ~Word{0}, bias = SHIFT ? 0 : Word(rule.bias);
#pragma unroll
    for (Word &word : words) word = (min(word, most) ^ flip ^ SIGN) + bias;
}

/* The same for two 16-bit floats in one word, in half the instructions. */
__device__ inline uint32_t keys_of_float_pair(uint32_t pair, const fk_key_rule &rule) {
    constexpr uint32_t ONES = 0x00010001, SIGNS = ONES << 15;
    auto where_top_bit = [](uint32_t bits) {
#if __CUDA_ARCH__ >= 750
        asm("prmt.b32 %0, %0, 0, 0xbb99;" : "+r"(bits));
        return bits;
#else
        return ((bits & SIGNS) >> 15) * 0xffff;
#endif
    };
    const uint32_t flipped = pair ^ uint32_t(rule.flip >> 48) * ONES,
                   is_negative = where_top_bit(flipped);
    const uint32_t keys = (flipped ^ (is_negative | SIGNS)) + (is_negative & ONES);
    return keys &
           ~where_top_bit((pair & ~SIGNS) + (0x7fff - uint32_t(rule.max_non_nan >> 48)) * ONES);
}

/* Wide entries are exchanged word by word. The compiler would otherwise compare them twice, once
 * for a maximum and once for a minimum. */
template <class Entry> __device__ __forceinline__ void put_in_order(Entry &first, Entry &second) {
    const bool is_in_order = first > second;
    uint32_t a[sizeof(Entry) / 4], b[sizeof(Entry) / 4];
    memcpy(a, &first, sizeof a), memcpy(b, &second, sizeof b);
#pragma unroll
    for (unsigned i = 0; i < sizeof(Entry) / 4; i++) {
        const uint32_t of_first = a[i];
        a[i] = is_in_order ? of_first : b[i], b[i] = is_in_order ? b[i] : of_first;
    }
    memcpy(&first, a, sizeof a), memcpy(&second, b, sizeof b);
}

/* The steps of a bitonic merge from `DISTANCE` down, on entries in registers. */
template <int DISTANCE, class Entry, int COUNT>
__device__ __forceinline__ void merge_in_registers(Entry (&entries)[COUNT]) {
    if constexpr (DISTANCE > 0) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (!(i & DISTANCE)) put_in_order(entries[i], entries[i | DISTANCE]);
        merge_in_registers<DISTANCE / 2>(entries);
    }
}

/* Merges pairs of sorted runs into runs of `RUN` entries. */
template <int RUN, class Entry, int COUNT>
__device__ __forceinline__ void merge_runs_in_registers(Entry (&entries)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (!(i & RUN / 2)) put_in_order(entries[i], entries[i ^ (RUN - 1)]);
    merge_in_registers<RUN / 4>(entries);
}

/* Sorts each run of `RUN` entries, from the greatest down. */
template <int RUN, class Entry, int COUNT>
__device__ __forceinline__ void sort_in_registers(Entry (&entries)[COUNT]) {
    if constexpr (RUN > 1) {
        sort_in_registers<RUN / 2>(entries);
        merge_runs_in_registers<RUN>(entries);
    }
}
