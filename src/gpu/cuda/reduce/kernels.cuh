/* Each thread finds the best sort key of each of its vectors, and remembers the first vector that
 * holds that key. A vector is a few consecutive items of a slice. Only the winning vector is read
 * again, to find the item. Partial results are merged by key and then by position, so the result
 * does not depend on how the work was split. */
#pragma once

#include "gpu/cuda/reduce/loads.cuh"

/* The blocks that a multiprocessor is asked to hold. More blocks spill registers. That pays only
 * for clusters of rows, which need room for all their blocks at once. */
constexpr int MIN_BLOCKS_PER_SM = 4;
#if __CUDA_ARCH__ >= 900
constexpr int MIN_BLOCKS_PER_SM_CLUSTER = 6;
#else
constexpr int MIN_BLOCKS_PER_SM_CLUSTER = MIN_BLOCKS_PER_SM;
#endif

/* Results may lie at any address. */
__device__ inline void store_bytes(char *dst, uint64_t bits, int size) {
    if (size == 8 && uintptr_t(dst) % 8 == 0)
        *reinterpret_cast<uint64_t *>(dst) = bits;
    else if (size == 4 && uintptr_t(dst) % 4 == 0)
        *reinterpret_cast<uint32_t *>(dst) = uint32_t(bits);
    else
        for (int i = 0; i < size; i++) dst[i] = char(bits >> 8 * i);
}

template <class K>
__device__ void write_results(const ReduceParams &job, int which, const Offsets<KEPT_OPERANDS> &at,
                              typename K::Key key, typename K::Bits winner, int64_t index) {
    const Extremum &extremum = job.extrema[which];
    if (job.all_nan && key == K::LOWEST) *job.all_nan = 1;
    /* Everything is then NaN or the worst infinity, and NumPy lets those tie. */
    if (K::IS_FLOAT && extremum.rule.nan_ties_infinity &&
        key == -typename K::Key(K::top(extremum.rule.max_non_nan)))
        index = 0;
    if (extremum.values)
        store_bytes(extremum.values + (which ? at.of[VALUES + PER_EXTREMUM] : at.of[VALUES]),
                    extremum.rule.is_bool ? winner != 0 : winner, sizeof winner);
    if (extremum.indices)
        store_bytes(extremum.indices + (which ? at.of[INDICES + PER_EXTREMUM] : at.of[INDICES]),
                    extremum.index_type == FK_BOOL ? index != 0 : index, extremum.index_size);
}

/* Finds the winner in its vector, and writes the results. */
template <class K, class Job>
__device__ void finish_slice(const Job &job, int which, int64_t slice,
                             Partial<typename K::Key> best) {
    constexpr int SIZE = sizeof(typename K::Bits),
                  MAX_ITEMS = 16 / SIZE > VECTOR_ROWS ? 16 / SIZE : VECTOR_ROWS;
    const Extremum &extremum = job.extrema[which];
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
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

/* A thread for each contiguous slice of a few items. Its vector is 1 unless every slice is aligned.
 */
template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS, 1)
    reduce_short_rows(const __grid_constant__ SmallReduction job) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int which = job.n_extrema == 2 && blockIdx.x % 2, length = int(job.length);
    const int64_t slice = int64_t{blockIdx.x >> (job.n_extrema - 1)} * REDUCE_THREADS + threadIdx.x;
    grid_dependency_sync();
    if (slice >= job.slices) return;
    const fk_key_rule rule = job.extrema[which].rule;
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    const char *row = job.data + at.of[INPUT];
    typename K::Key best = K::LOWEST;
    int index = 0;
    const int vectors = job.vector > 1 ? length / COUNT : 0;
    Vector<K> winning;
    for (int next = 0; next < vectors; next += VECTORS_IN_FLIGHT) {
        Vector<K> loaded[VECTORS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT; i++)
            if (next + i < vectors)
                loaded[i] = load<Vector<K>>(row + 16 * (next + i), job.in_long_runs);
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT && next + i < vectors; i++)
            if (auto key = key_of<K>(loaded[i], rule); key > best || next + i == 0)
                best = key, winning = loaded[i], index = (next + i) * COUNT;
    }
    if (vectors) {
        int first = COUNT - 1;
#pragma unroll
        for (int i = COUNT - 2; i >= 0; i--)
            if (K::of(winning.items[i], rule) == best) first = i;
        index += first;
    }
#pragma unroll 4
    for (int i = vectors * COUNT; i < length; i++)
        if (auto key = K::of(item_at<K>(row + i * SIZE), rule); key > best) best = key, index = i;
    write_results<K>(job, which, at, best,
                     job.extrema[which].values ? item_at<K>(row + index * SIZE) : 0, index);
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
                                  IS_CLUSTER ? MIN_BLOCKS_PER_SM_CLUSTER : MIN_BLOCKS_PER_SM)
    reduce_slices(const __grid_constant__ Job job) {
    using Best = Partial<typename K::Key>;
    constexpr int SLICES_PER_OUTPUT = PATTERN == AccessPattern::COLUMNS ? COLUMNS_PER_THREAD<K> : 1,
                  WARP_BITS = 5;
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
            for (int64_t i = first; i < job.parts; i += stride)
                best[0].merge(partials[i * job.slices + slice]);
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
