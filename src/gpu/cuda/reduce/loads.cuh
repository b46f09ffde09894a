/* How one thread reads its share of a slice, and finds the best band in it. */
#pragma once

#include "gpu/cuda/reduce/keys.cuh"
#include "gpu/cuda/reduce/params.cuh"

template <class K>
constexpr int COLUMNS_PER_THREAD =
    sizeof(typename K::Bits) == 1 ? 8 : 16 / sizeof(typename K::Bits);

template <class K> __device__ typename K::Bits item_at(const char *address) {
    return *reinterpret_cast<const typename K::Bits *>(address);
}

template <class K, int COUNT> union alignas(COUNT * sizeof(typename K::Bits)) Items {
    typename K::Bits items[COUNT];
    uint32_t words[COUNT * sizeof(typename K::Bits) / 4];
};

template <class K> using Band = Items<K, 16 / sizeof(typename K::Bits)>;

template <class K> __device__ typename K::Key key_of(const Band<K> &band, const fk_key_rule &rule) {
    if constexpr (K::HAS_PAIRS) {
        typename K::Key low, high;
        K::of_pairs(band.words, rule, low, high);
        return max(low, high);
    } else {
        return K::of_best(band.items, rule);
    }
}

/* Memory is at full speed in runs of 256 bytes. Where a warp reads shorter ones and other warps
 * want the rest, `in_long_runs` has L2 fetch it all at once. */
template <class Loaded>
__device__ Loaded load(const void *from, [[maybe_unused]] bool in_long_runs) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Loaded) == 16) {
        if (in_long_runs) {
            Loaded loaded;
            uint32_t *words = loaded.words;
            asm volatile("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(from));
            return loaded;
        }
    }
#endif
    return *static_cast<const Loaded *>(from);
}

/* In each of the walks, a thread takes every `stride`th band from band `first` on. */

template <class K>
__device__ void walk_items(const Reduction &job, const fk_key_rule &rule, const char *slice,
                           int64_t first, int64_t stride, Candidate<typename K::Key> &best) {
#pragma unroll 2
    for (int64_t index = first; index < job.length; index += stride) {
        Offsets<2> at = job.reduced.offsets(index);
        best.merge({K::of(item_at<K>(slice + at.of[INPUT]), rule), at.of[FLAT]});
    }
}

template <class K>
__device__ void walk_row(const PlainReduction &job, const fk_key_rule &rule, const char *row,
                         int64_t first, int64_t stride, Candidate<typename K::Key> &best) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int64_t head = min(job.length, int64_t(-uintptr_t(row) % 16 / SIZE)),
                  bands = (job.length - head) / COUNT;
    const auto *aligned = reinterpret_cast<const Band<K> *>(row + head * SIZE);
    typename K::Key best_key = K::LOWEST;
    int64_t best_band = first;
    for (int64_t next = first; next < bands; next += BANDS_IN_FLIGHT * stride) {
        Band<K> loaded[BANDS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++) /* a band that is seen again cannot win */
            loaded[i] = aligned[next + i * stride < bands ? next + i * stride : next];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++)
            if (auto key = key_of<K>(loaded[i], rule); key > best_key)
                best_key = key, best_band = next + i * stride;
    }
    if (first < bands) best = {best_key, head + best_band * COUNT};
    for (int64_t loose = first; loose < job.length - bands * COUNT; loose += stride) {
        int64_t index = loose < head ? loose : loose + bands * COUNT;
        best.merge({K::of(item_at<K>(row + index * SIZE), rule), index});
    }
}

template <class K, int COUNT>
__device__ void walk_columns(const PlainReduction &job, const fk_key_rule &rule, const char *top,
                             int64_t first, int64_t stride,
                             Candidate<typename K::Key> (&best)[COUNT]) {
    const int64_t row_bytes = job.reduced.at[0].strides[INPUT];
    typename K::Key keys[COUNT];
    unsigned turns[COUNT] = {}, turn = 0;
    for (int c = 0; c < COUNT; c++) keys[c] = K::LOWEST;
    for (int64_t row = first * BAND_ROWS; row < job.length; row += stride * BAND_ROWS, turn++) {
        Items<K, COUNT> loaded[BAND_ROWS];
#pragma unroll
        for (int r = 0; r < BAND_ROWS; r++)
            loaded[r] = load<Items<K, COUNT>>(top + min(row + r, job.length - 1) * row_bytes,
                                              job.in_long_runs);
        typename K::Key band[COUNT];
#pragma unroll
        for (int c = 0; c < COUNT; c++) {
            if constexpr (K::HAS_PAIRS) {
                uint32_t words[BAND_ROWS];
                for (int r = 0; r < BAND_ROWS; r++) words[r] = loaded[r].words[c / 2];
                if (c % 2 == 0) K::of_pairs(words, rule, band[c], band[c | 1]);
            } else {
                typename K::Bits column[BAND_ROWS];
                for (int r = 0; r < BAND_ROWS; r++) column[r] = loaded[r].items[c];
                band[c] = K::of_best(column, rule);
            }
            if (band[c] > keys[c]) keys[c] = band[c], turns[c] = turn;
        }
    }
    for (int c = 0; c < COUNT && turn; c++)
        best[c] = {keys[c], (first + turns[c] * stride) * BAND_ROWS};
}
