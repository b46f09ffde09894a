/* Contiguous slices that are each reduced by at most one warp. Every load is an aligned vector. The
 * items of the first and last vectors that lie outside the row are replaced by the row's first
 * item, which cannot change the result. */
#include "gpu/cuda/reduce/loads.cuh"
#include "gpu/cuda/reduce/plan.cuh"
#include "gpu/cuda/reduce/results.cuh"

namespace {

/* A row as whole vectors. Places count bytes from the start of the first vector. */
template <class K> struct RowOfVectors {
    const char *vectors;
    int start, end;

    __device__ int last_place() const { return (end - 1) & -VECTOR_BYTES; }

    __device__ Vector<K> load_end(int place, Span span) const {
        const char *const address = vectors + place;
        const uint4 words = is_inside(address, span) ? *reinterpret_cast<const uint4 *>(address)
                                                     : load_near_edge(address, span);
        Vector<K> vector;
        vector.words[0] = words.x, vector.words[1] = words.y, vector.words[2] = words.z,
        vector.words[3] = words.w;
        return vector;
    }

    __device__ void fill_outside(Vector<K> &vector, int place) const {
        Vector<K> fill;
        for (auto &copy : fill.items) copy = item_at<K>(vectors + start);
#pragma unroll
        for (int word = 0; word < 4; word++) {
            const uint32_t kept = bits_from(start - place, word) & ~bits_from(end - place, word);
            vector.words[word] = (vector.words[word] & kept) | (fill.words[word] & ~kept);
        }
    }
};

template <class K> struct BestVector {
    typename K::Key key;
    int place;
    Vector<K> items;

    __device__ __forceinline__ void take_if(bool is_better, typename K::Key other_key,
                                            int other_place, const Vector<K> &other) {
        key = is_better ? other_key : key, place = is_better ? other_place : place;
        for (int word = 0; word < 4; word++)
            items.words[word] = is_better ? other.words[word] : items.words[word];
    }
};

/* In a row that is not aligned, the even ranks take the first vector, the odd ranks take the last,
 * and a rank that is alone takes both. All ranks share the whole vectors. */
template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS, 4)
    reduce_short_rows(const __grid_constant__ SmallReduction job) {
    constexpr int SIZE = sizeof(typename K::Bits);
    const int which = blockIdx.x & (job.n_extrema - 1), ranks = 1 << job.rank_bits,
              rank = threadIdx.x & (ranks - 1);
    const int64_t slice =
        (int64_t{blockIdx.x >> (job.n_extrema - 1)} * REDUCE_THREADS + threadIdx.x) >>
        job.rank_bits;
    const fk_key_rule rule = job.extrema[which].rule;
    const char *const first = job.data + job.kept.offsets(min(slice, job.slices - 1)).of[INPUT];
    const int start = uintptr_t(first) % VECTOR_BYTES, step = ranks * VECTOR_BYTES;
    const RowOfVectors<K> row = {first - start, start, start + int(job.length) * SIZE};
    const int last = row.last_place(), own_end = rank % 2 ? last : 0;

    grid_dependency_sync();
    Vector<K> ends[2] = {};
    if (!job.are_rows_aligned) {
        ends[0] = row.load_end(own_end, job.span);
        if (ranks == 1) ends[1] = row.load_end(last, job.span);
    }
    /* It reads backwards and lets the later of two equal keys win, so even the lowest key is taken.
     */
    const int lowest = job.are_rows_aligned ? 0 : VECTOR_BYTES, highest = last - lowest;
    BestVector<K> best = {K::LOWEST, INT32_MAX, {}};
    for (int next = max(highest - rank * VECTOR_BYTES, lowest); next >= lowest && highest >= lowest;
         next -= VECTORS_IN_FLIGHT * step) {
        Vector<K> loaded[VECTORS_IN_FLIGHT];
        int places[VECTORS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT; i++) {
            places[i] = max(next - i * step, lowest);
            if (i < job.vector)
                loaded[i] = load<Vector<K>>(row.vectors + uint32_t(places[i]), job.in_long_runs);
        }
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT && i < job.vector; i++) {
            const auto key = K::of_vector(loaded[i], rule);
            best.take_if(key >= best.key, key, places[i], loaded[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (job.are_rows_aligned || (i && ranks > 1)) break;
        const int place = i ? last : own_end;
        row.fill_outside(ends[i], place);
        const auto key = K::of_vector(ends[i], rule);
        best.take_if(key > best.key || (key == best.key && place < best.place), key, place,
                     ends[i]);
    }

    auto key = best.key;
    int index = (best.place - start) / SIZE + K::find(best.items, key, rule);
#pragma unroll 1
    for (int partner = 1; partner < ranks; partner *= 2) {
        const auto other_key = __shfl_xor_sync(~0u, key, partner);
        const int other_index = __shfl_xor_sync(~0u, index, partner);
        if (other_key > key || (other_key == key && other_index < index))
            key = other_key, index = other_index;
    }
    if (rank || slice >= job.slices) return;
    index = max(index, 0);
    write_results<K>(job, which, job.kept.offsets(slice), key,
                     job.wants_values ? item_at<K>(first + index * SIZE) : 0, index);
}

} // namespace

void launch_short_rows(const StreamGuard &stream, const Reduction &job, Grid grid) {
    with_keys(job.dtype, [&](auto keys) {
        stream.launch(reduce_short_rows<decltype(keys)>, grid, REDUCE_THREADS, 0,
                      with_few_loops(job));
    });
}
