/* Each thread finds the best sort key of each of its vectors, and remembers the first vector that
 * holds that key. A vector is a few consecutive items of a slice. Only the winning vector is read
 * again, to find the item. Partial results are merged by key and then by position, so the result
 * does not depend on how the work was split. */
#include "gpu/cuda/reduce/loads.cuh"
#include "gpu/cuda/reduce/plan.cuh"
#include "gpu/cuda/reduce/results.cuh"

namespace {

/* Spilling registers pays only for clusters of rows, which need room for all their blocks at once.
 */
#if __CUDA_ARCH__ >= 900
constexpr int CLUSTER_BLOCKS_PER_SM = 6;
#else
constexpr int CLUSTER_BLOCKS_PER_SM = SLICE_BLOCKS_PER_SM;
#endif

/* Finds the winner in its vector, and writes the results. */
template <class K, class Job>
__device__ void finish_slice(const Job &job, int which, int64_t slice,
                             Partial<typename K::Key> best) {
    constexpr int SIZE = sizeof(typename K::Bits),
                  MAX_ITEMS = 16 / SIZE > VECTOR_ROWS ? 16 / SIZE : VECTOR_ROWS;
    const Extremum &extremum = job.extrema[which];
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    if (job.wants_index ? job.vector == 1 && !job.wants_values
                        : K::has_one_item(best.key, extremum.rule))
        return write_results<K>(job, which, at, best.key, K::item_of(best.key, extremum.rule),
                                best.position);
    const char *vector = job.data + at.of[INPUT];
    for (int i = 0; i < job.reduced.count; i++) {
        const Loop<2> &loop = job.reduced.at[i];
        vector +=
            (job.vector > 1 ? best.position : best.position / loop.strides[FLAT] % loop.extent) *
            loop.strides[INPUT];
    }
    const int last =
        job.vector > 1 ? int(min(int64_t{job.vector}, job.length - best.position)) - 1 : 0;
    typename K::Bits items[MAX_ITEMS], winner = 0;
    int64_t index = 0;
#pragma unroll
    for (int i = 0; i < MAX_ITEMS; i++)
        items[i] = item_at<K>(vector + min(i, last) * job.reduced.at[0].strides[INPUT]);
#pragma unroll
    for (int i = MAX_ITEMS - 1; i >= 0; i--)
        if (K::of(items[i], extremum.rule) == best.key)
            winner = items[i], index = best.position + i;
    write_results<K>(job, which, at, best.key, winner, index);
}

/* Each block of the cluster has left its winners in `winners`, and finishes a share of them. */
template <class K, class Job>
__device__ void finish_in_cluster([[maybe_unused]] const Job &job, [[maybe_unused]] int which,
                                  [[maybe_unused]] int64_t first_slice, [[maybe_unused]] int count,
                                  [[maybe_unused]] Partial<typename K::Key> *winners) {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive(), __cluster_barrier_wait();
    for (int i = threadIdx.x * job.parts + __clusterRelativeBlockRank(); i < count;
         i += REDUCE_THREADS * job.parts) {
        auto winner = winners[i];
#pragma unroll
        for (int part = 0; part < CLUSTER_BLOCKS; part++)
            winner.merge(*static_cast<decltype(winners)>(
                __cluster_map_shared_rank(winners + i, min(part, job.parts - 1))));
        finish_slice<K>(job, which, first_slice + i, winner);
    }
    __cluster_barrier_arrive(),
        __cluster_barrier_wait(); /* others may still read this block's memory */
#endif
}

/* The block index counts extrema first, so that the second extremum finds the data in L2. It then
 * counts outputs, and then parts. The parts of a cluster come before all of those. */
template <class K, AccessPattern PATTERN, class Job, bool IS_CLUSTER = false>
__global__ void __launch_bounds__(REDUCE_THREADS,
                                  IS_CLUSTER ? CLUSTER_BLOCKS_PER_SM : SLICE_BLOCKS_PER_SM)
    reduce_slices(const __grid_constant__ Job job) {
    using Best = Partial<typename K::Key>;
    constexpr int SLICES_PER_OUTPUT = PATTERN == AccessPattern::COLUMNS ? COLUMNS_PER_THREAD<K> : 1;
    const int low = job.first_rank_bit, high = low + job.rank_bits,
              outputs = REDUCE_THREADS >> job.rank_bits;
    const int parts = PATTERN == AccessPattern::PARTS ? 1 : job.parts;
    const unsigned cluster = job.is_clustered ? blockIdx.x / parts : blockIdx.x;
    const unsigned groups = gridDim.x / job.n_extrema / parts, block = cluster / job.n_extrema;
    const int which = cluster % job.n_extrema,
              part = job.is_clustered ? blockIdx.x % parts : block / groups;
    const int rank = threadIdx.x >> low & ((1 << job.rank_bits) - 1);
    const int output = low ? threadIdx.x & (outputs - 1) : threadIdx.x >> high;
    const int64_t first_slice = int64_t{block % groups} * outputs * SLICES_PER_OUTPUT,
                  slice = first_slice + output * SLICES_PER_OUTPUT;
    Best *const partials =
        static_cast<Best *>(job.partials) + int64_t{which} * job.parts * job.slices;

    grid_dependency_sync();
    Best best[SLICES_PER_OUTPUT];
    for (int c = 0; c < SLICES_PER_OUTPUT; c++) best[c] = {K::LOWEST, INT64_MAX};
    if (slice < job.slices) {
        const fk_key_rule rule = job.extrema[which].rule;
        const char *data = job.data + job.kept.offsets(slice).of[INPUT];
        const int64_t first = (int64_t{part} << job.rank_bits) + rank,
                      stride = int64_t{parts} << job.rank_bits;
        if constexpr (PATTERN == AccessPattern::ITEMS)
            read_items<K>(job, rule, data, first, stride, best[0]);
        if constexpr (PATTERN == AccessPattern::ROWS)
            read_row<K>(job, rule, data, first, stride, best[0]);
        if constexpr (PATTERN == AccessPattern::COLUMNS)
            read_columns<K>(job, rule, data, first, stride, best);
        if constexpr (PATTERN == AccessPattern::PARTS)
            read_parts(partials + slice, job.slices, job.parts, int(first), int(stride), best[0]);
    }

    /* The threads of an output merge by shuffles inside each warp, and then across warps in shared
     * memory. */
    for (int bit = low; bit < min(high, WARP_BITS); bit++)
        for (int c = 0; c < SLICES_PER_OUTPUT; c++)
            best[c].merge({__shfl_xor_sync(~0u, best[c].key, 1 << bit),
                           __shfl_xor_sync(~0u, best[c].position, 1 << bit)});
    __shared__ Best exchanged[SLICES_PER_OUTPUT][REDUCE_THREADS];
    for (int c = 0; c < SLICES_PER_OUTPUT; c++) exchanged[c][threadIdx.x] = best[c];
    __syncthreads();
    __shared__ Best winners[REDUCE_THREADS];
    const int count = int(min(int64_t{outputs} * SLICES_PER_OUTPUT, job.slices - first_slice));
    for (int i = threadIdx.x; i < count; i += REDUCE_THREADS) {
        const Best *output_threads =
            exchanged[i % SLICES_PER_OUTPUT] + (i / SLICES_PER_OUTPUT << (low ? 0 : high));
        Best winner = output_threads[0];
        for (int other = 1 << max(low, WARP_BITS); other < 1 << high;
             other += 1 << max(low, WARP_BITS))
            winner.merge(output_threads[other]);
        if (job.is_clustered)
            winners[i] = winner;
        else if (parts > 1)
            partials[part * job.slices + first_slice + i] = winner;
        else
            finish_slice<K>(job, which, first_slice + i, winner);
    }
    if (job.is_clustered) finish_in_cluster<K>(job, which, first_slice, count, winners);
}

} // namespace

void launch_slices(const StreamGuard &stream, const Reduction &job, AccessPattern pattern,
                   Grid grid) {
    with_keys(job.dtype, [&](auto keys) {
        using K = decltype(keys);
        if (pattern == AccessPattern::ITEMS || pattern == AccessPattern::PARTS)
            return stream.launch(pattern == AccessPattern::ITEMS
                                     ? reduce_slices<K, AccessPattern::ITEMS, Reduction>
                                     : reduce_slices<K, AccessPattern::PARTS, Reduction>,
                                 grid, REDUCE_THREADS, 0, job);
        stream.launch(pattern == AccessPattern::COLUMNS
                          ? reduce_slices<K, AccessPattern::COLUMNS, SmallReduction>
                      : job.is_clustered
                          ? reduce_slices<K, AccessPattern::ROWS, SmallReduction, true>
                          : reduce_slices<K, AccessPattern::ROWS, SmallReduction>,
                      grid, REDUCE_THREADS, 0, with_few_loops(job));
    });
}
