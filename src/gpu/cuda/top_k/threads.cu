/* Each thread keeps the best K entries of one slice in registers, in order. It sorts K new entries
 * at a time, and merges them with those. */
#include "gpu/cuda/reduce/loads.cuh"
#include "gpu/cuda/top_k/entries.cuh"
#include "gpu/cuda/top_k/plan.cuh"

namespace {

constexpr int THREADS = 128;

/* The items that a thread loads together. */
template <class Bits, int K> union Batch {
    static constexpr int SIZE = sizeof(Bits), BYTES = SIZE == 1 ? 32 : 64;
    static constexpr int ITEMS = BYTES / SIZE > K ? BYTES / SIZE : K,
                         PER_VECTOR = VECTOR_BYTES / SIZE;
    Bits items[ITEMS];
    uint32_t words[ITEMS * SIZE / 4];
    uint4 vectors[ITEMS / PER_VECTOR];

    /* `first` is aligned, and may lie before the slice. `left` of the items from there on are not
     * past its end. */
    __device__ __forceinline__ void load_vectors(const char *first, int left, Span span) {
        const bool is_safe = first >= span.start && first + sizeof *this <= span.end;
#pragma unroll
        for (int i = 0; i < ITEMS / PER_VECTOR; i++) {
            const char *const address = first + i * VECTOR_BYTES;
            if (i * PER_VECTOR >= left)
                vectors[i] = {};
            else if (is_safe)
                vectors[i] =
                    __builtin_bit_cast(uint4, load<Vector<Keys<uint32_t, false>>>(address, true));
            else
                vectors[i] = load_near_edge(address, span);
        }
    }

    __device__ __forceinline__ void load_items(const char *address, int left, int64_t stride) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++, address += stride)
            items[i] = i < left ? *reinterpret_cast<const Bits *>(address) : 0;
    }

    /* The keys of the items from `first` on, as the function of this name gives them. */
    template <class Word, int COUNT>
    __device__ __forceinline__ void make_keys(Word (&keys)[COUNT], int first,
                                              const fk_key_rule &rule) const {
        if (SIZE == 2 && rule.max_non_nan) {
#pragma unroll
            for (int i = 0; i < COUNT; i += 2)
                keys[i + 1] = keys_of_float_pair(words[(first + i) * SIZE / 4], rule),
                         keys[i] = keys[i + 1] << 16;
            return;
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            keys[i] = Word{items[first + i]} << 8 * (sizeof(Word) - SIZE);
        ::make_keys(keys, rule);
    }
};

template <class Bits, int K>
__global__ void __launch_bounds__(THREADS) select_in_threads(const __grid_constant__ TopK job) {
    constexpr int SIZE = sizeof(Bits);
    using Entry =
        std::conditional_t<SIZE <= 2, uint32_t, std::conditional_t<SIZE == 4, uint64_t, WideEntry>>;
    using Word = WordOf<Entry>;
    constexpr int POSITION_BITS = 4 * sizeof(Entry), BELOW_ITEM = 8 * (sizeof(Word) - SIZE);
    constexpr int RUN = K < 8 ? 8 : K; /* of entries that are made together */
    constexpr uint32_t POSITION_MASK = 0xffff;
    const int64_t slice = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    const int64_t stride = job.along.at[0].strides[ITEMS];
    const Offsets<TOP_K_OPERANDS> at = job.kept.offsets(slice);
    const char *const items = global(job.levels[0].data) + at.of[ITEMS];
    const int length = int(job.length());
    grid_dependency_sync();
    if (slice >= job.slices) return;

    Entry best[K] = {};
    Batch<Bits, K> batch;
#pragma unroll 1
    for (int start = stride == SIZE ? -int(uintptr_t(items) % VECTOR_BYTES / SIZE) : 0;
         start < length; start += batch.ITEMS) {
        if (stride == SIZE)
            batch.load_vectors(items + start * SIZE, length - start, job.span);
        else
            batch.load_items(items + start * stride, length - start, stride);
#pragma unroll
        for (int first = 0; first < batch.ITEMS; first += RUN) {
            const int position = start + first;
            if (position >= length) break;
            Word keys[RUN];
            batch.make_keys(keys, first, job.rule);
            Entry entries[RUN];
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                const uint32_t inverted = POSITION_MASK - position - i;
                entries[i] = SIZE == 2 ? __byte_perm(inverted, uint32_t(keys[i]), 0x7610)
                                       : Entry{keys[i] >> BELOW_ITEM} << POSITION_BITS | inverted;
            }
            if (position < 0 || position + RUN > length) {
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    if (uint32_t(position + i) >= uint32_t(length)) entries[i] = 0;
            }
            sort_in_registers<K>(entries);
#pragma unroll
            for (int end = K; end <= RUN; end += K) {
#pragma unroll
                for (int i = 0; i < K; i++) put_in_order(best[i], entries[end - 1 - i]);
                merge_in_registers<K / 2>(best);
            }
        }
    }
    Bits values[K];
#pragma unroll
    for (int i = 0; i < K; i++)
        if (i < job.k)
            values[i] = *reinterpret_cast<const Bits *>(
                items + (~uint32_t(best[i]) & POSITION_MASK) * stride);
#pragma unroll
    for (int i = 0; i < K; i++) {
        if (i >= job.k) break;
        as<Bits>(global(job.values) + at.of[TOP_VALUES] + i * job.value_stride) = values[i];
        as<int64_t>(global(job.indices) + at.of[TOP_INDICES] + i * job.index_stride) =
            ~uint32_t(best[i]) & POSITION_MASK;
    }
}

template <class Bits> auto kernel_for(int64_t k) {
    return k <= 2   ? select_in_threads<Bits, 2>
           : k <= 4 ? select_in_threads<Bits, 4>
           : k <= 8 ? select_in_threads<Bits, 8>
                    : select_in_threads<Bits, MAX_K_OF_THREADS>;
}

} // namespace

void launch_threads(const StreamGuard &stream, const TopK &job) {
    stream.launch(job.size == 1   ? kernel_for<uint8_t>(job.k)
                  : job.size == 2 ? kernel_for<uint16_t>(job.k)
                  : job.size == 4 ? kernel_for<uint32_t>(job.k)
                                  : kernel_for<uint64_t>(job.k),
                  Grid(ceil_div(job.slices, THREADS), 1, true), THREADS, 0, job);
}
