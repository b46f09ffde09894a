/* How one thread reads its share of a slice, and finds the best vector in it. */
#pragma once

#include "gpu/cuda/reduce/keys.cuh"
#include "gpu/cuda/reduce/params.cuh"

template <class K> constexpr int COLUMNS_PER_THREAD = columns_per_thread(sizeof(typename K::Bits));

template <class K> __device__ typename K::Bits item_at(const char *address) {
    return *reinterpret_cast<const typename K::Bits *>(address);
}

template <class K> using Vector = Items<K, 16 / sizeof(typename K::Bits)>;

/* Memory is at full speed in runs of 256 bytes. Where a warp reads shorter ones and other warps
 * want the rest, `in_long_runs` has L2 fetch it all at once. */
template <class Loaded>
__device__ Loaded load(const void *src, [[maybe_unused]] bool in_long_runs) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Loaded) == 16) {
        if (in_long_runs) {
            Loaded loaded;
            uint32_t *words = loaded.words;
            asm volatile("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(src));
            return loaded;
        }
    }
#endif
    return *static_cast<const Loaded *>(src);
}

/* In each access pattern, a thread reads every `stride`th vector from vector `first` on. */

template <class K>
__device__ void read_items(const Reduction &job, const fk_key_rule &rule, const char *slice,
                           int64_t first, int64_t stride, Partial<typename K::Key> &best) {
#pragma unroll 2
    for (int64_t index = first; index < job.length; index += stride) {
        Offsets<2> at = job.reduced.offsets(index);
        best.merge({K::of(item_at<K>(slice + at.of[INPUT]), rule), at.of[FLAT]});
    }
}

template <class K>
__device__ void read_row(const SmallReduction &job, const fk_key_rule &rule, const char *row,
                         int64_t first, int64_t stride, Partial<typename K::Key> &best) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int64_t head = min(job.length, int64_t(-uintptr_t(row) % 16 / SIZE)),
                  vectors = (job.length - head) / COUNT;
    const auto *aligned = reinterpret_cast<const Vector<K> *>(row + head * SIZE);
    typename K::Key best_key = K::LOWEST;
    int64_t best_vector = first;
    for (int64_t next = first; next < vectors; next += VECTORS_IN_FLIGHT * stride) {
        Vector<K> loaded[VECTORS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT; i++) /* a vector that is seen again cannot win */
            loaded[i] = aligned[next + i * stride < vectors ? next + i * stride : next];
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT; i++)
            if (auto key = K::of_vector(loaded[i], rule); key > best_key)
                best_key = key, best_vector = next + i * stride;
    }
    if (first < vectors) best = {best_key, head + best_vector * COUNT};
    for (int64_t unaligned = first; unaligned < job.length - vectors * COUNT; unaligned += stride) {
        int64_t index = unaligned < head ? unaligned : unaligned + vectors * COUNT;
        best.merge({K::of(item_at<K>(row + index * SIZE), rule), index});
    }
}

template <class K, int COUNT>
__device__ void read_columns(const SmallReduction &job, const fk_key_rule &rule, const char *top,
                             int64_t first, int64_t stride,
                             Partial<typename K::Key> (&best)[COUNT]) {
    const int64_t row_bytes = job.reduced.at[0].strides[INPUT];
    typename K::Key keys[COUNT];
    unsigned best_iterations[COUNT] = {}, iteration = 0;
    for (int c = 0; c < COUNT; c++) keys[c] = K::LOWEST;
    for (int64_t row = first * VECTOR_ROWS; row < job.length;
         row += stride * VECTOR_ROWS, iteration++) {
        Items<K, COUNT> loaded[VECTOR_ROWS];
#pragma unroll
        for (int r = 0; r < VECTOR_ROWS; r++)
            loaded[r] = load<Items<K, COUNT>>(top + min(row + r, job.length - 1) * row_bytes,
                                              job.in_long_runs);
        typename K::Key vector[COUNT];
#pragma unroll
        for (int c = 0; c < COUNT; c++) {
            if constexpr (K::HAS_PAIRS) {
                uint32_t words[VECTOR_ROWS];
                for (int r = 0; r < VECTOR_ROWS; r++) words[r] = loaded[r].words[c / 2];
                const uint32_t pair = K::best_pair(words, rule);
                vector[c] = K::float_key(c % 2 ? pair & 0xffff0000 : pair << 16, rule);
            } else {
                typename K::Bits column[VECTOR_ROWS];
                for (int r = 0; r < VECTOR_ROWS; r++) column[r] = loaded[r].items[c];
                vector[c] = K::of_best(column, rule);
            }
            if (vector[c] > keys[c]) keys[c] = vector[c], best_iterations[c] = iteration;
        }
    }
    for (int c = 0; c < COUNT && iteration; c++)
        best[c] = {keys[c], (first + best_iterations[c] * stride) * VECTOR_ROWS};
}

template <class Key>
__device__ void read_parts(const Partial<Key> *partials, int64_t slices, int parts, int first,
                           int stride, Partial<Key> &best) {
    for (int next = first; next < parts; next += PARTS_IN_FLIGHT * stride) {
        Partial<Key> loaded[PARTS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < PARTS_IN_FLIGHT; i++)
            loaded[i] = partials[min(next + i * stride, parts - 1) * slices];
#pragma unroll
        for (int i = 0; i < PARTS_IN_FLIGHT; i++) best.merge(loaded[i]);
    }
}
