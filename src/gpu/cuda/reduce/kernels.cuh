/* Threads look for the best key of each band, a few items in a row of the slice, and remember the
 * first band that holds it. Only the winning band is read again, to find the item. Merging is by
 * (key, position), so the answer does not depend on how the work was split. */
#pragma once

#include "gpu/cuda/reduce/loads.cuh"

/* Blocks that a multiprocessor is asked to hold. Crowding spills registers, which pays only for
 * clusters of rows: they need room for all their blocks at once. */
constexpr int ROOMY_BLOCKS = 4;
#if __CUDA_ARCH__ >= 900
constexpr int CROWDED_BLOCKS = 6;
#else
constexpr int CROWDED_BLOCKS = ROOMY_BLOCKS;
#endif

/* Results may lie at any address. */
__device__ inline void store_bytes(char *to, uint64_t bits, int size) {
    if (size == 8 && uintptr_t(to) % 8 == 0)
        *reinterpret_cast<uint64_t *>(to) = bits;
    else if (size == 4 && uintptr_t(to) % 4 == 0)
        *reinterpret_cast<uint32_t *>(to) = uint32_t(bits);
    else
        for (int i = 0; i < size; i++) to[i] = char(bits >> 8 * i);
}

template <class K>
__device__ void write_results(const Spread &job, int which, const Offsets<KEPT_OPERANDS> &at,
                              typename K::Key key, typename K::Bits winner, int64_t index) {
    const Goal &goal = job.goals[which];
    if (job.met_nan && key == K::LOWEST) *job.met_nan = 1;
    /* Everything is then NaN or the worst infinity, and NumPy lets those tie. */
    if (K::IS_FLOAT && goal.rule.skips_nan && key == -typename K::Key(K::top(goal.rule.infinity)))
        index = 0;
    if (goal.values)
        store_bytes(goal.values + (which ? at.of[VALUES + PER_GOAL] : at.of[VALUES]),
                    goal.rule.is_bool ? winner != 0 : winner, sizeof winner);
    if (goal.indices)
        store_bytes(goal.indices + (which ? at.of[INDICES + PER_GOAL] : at.of[INDICES]),
                    goal.index_type == FK_BOOL ? index != 0 : index, goal.index_size);
}

/* Finds the winner in its band, and writes the results. */
template <class K, class Job>
__device__ void finish_slice(const Job &job, int which, int64_t slice,
                             Candidate<typename K::Key> best) {
    constexpr int SIZE = sizeof(typename K::Bits),
                  MOST = 16 / SIZE > BAND_ROWS ? 16 / SIZE : BAND_ROWS;
    const Goal &goal = job.goals[which];
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    const char *band = job.data + at.of[INPUT];
    for (int i = 0; i < job.reduced.count; i++) {
        const Loop<2> &loop = job.reduced.at[i];
        band += (job.band > 1 ? best.position : best.position / loop.strides[FLAT] % loop.extent) *
                loop.strides[INPUT];
    }
    const int last = job.band > 1 ? int(min(int64_t{job.band}, job.length - best.position)) - 1 : 0;
    typename K::Bits items[MOST], winner = 0;
    int64_t index = 0;
#pragma unroll
    for (int i = 0; i < MOST; i++)
        items[i] = item_at<K>(band + min(i, last) * job.reduced.at[0].strides[INPUT]);
#pragma unroll
    for (int i = MOST - 1; i >= 0; i--)
        if (K::of(items[i], goal.rule) == best.key) winner = items[i], index = best.position + i;
    write_results<K>(job, which, at, best.key, winner, index);
}

/* A thread for each contiguous slice of a few items. Its band is 1 unless every slice is aligned.
 */
template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS, 1)
    reduce_short_rows(const __grid_constant__ PlainReduction job) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int which = job.goal_count == 2 && blockIdx.x % 2, length = int(job.length);
    const int64_t slice =
        int64_t{blockIdx.x >> (job.goal_count - 1)} * REDUCE_THREADS + threadIdx.x;
    wait_for_turn();
    if (slice >= job.slices) return;
    const fk_key_rule rule = job.goals[which].rule;
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    const char *row = job.data + at.of[INPUT];
    typename K::Key best = K::LOWEST;
    int index = 0;
    const int bands = job.band > 1 ? length / COUNT : 0;
    Band<K> winning;
    for (int next = 0; next < bands; next += BANDS_IN_FLIGHT) {
        Band<K> loaded[BANDS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++)
            if (next + i < bands)
                loaded[i] = load<Band<K>>(row + 16 * (next + i), job.in_long_runs);
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT && next + i < bands; i++)
            if (auto key = key_of<K>(loaded[i], rule); key > best || next + i == 0)
                best = key, winning = loaded[i], index = (next + i) * COUNT;
    }
    if (bands) {
        int first = COUNT - 1;
#pragma unroll
        for (int i = COUNT - 2; i >= 0; i--)
            if (K::of(winning.items[i], rule) == best) first = i;
        index += first;
    }
#pragma unroll 4
    for (int i = bands * COUNT; i < length; i++)
        if (auto key = K::of(item_at<K>(row + i * SIZE), rule); key > best) best = key, index = i;
    write_results<K>(job, which, at, best,
                     job.goals[which].values ? item_at<K>(row + index * SIZE) : 0, index);
}

/* Each block of the cluster has left its winners in `winners`, and finishes a share of them. */
template <class K, class Job>
__device__ void finish_in_cluster([[maybe_unused]] const Job &job, [[maybe_unused]] int which,
                                  [[maybe_unused]] int64_t first_slice, [[maybe_unused]] int count,
                                  [[maybe_unused]] Candidate<typename K::Key> *winners) {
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

/* Blocks count goals first, so that a second goal finds the data in L2; then slots; then parts.
 * Only a cluster's parts come before all those. */
template <class K, Walk WALK, class Job, bool CROWDED = false>
__global__ void __launch_bounds__(REDUCE_THREADS, CROWDED ? CROWDED_BLOCKS : ROOMY_BLOCKS)
    reduce_slices(const __grid_constant__ Job job) {
    using Best = Candidate<typename K::Key>;
    constexpr int PER_SLOT = WALK == Walk::COLUMNS ? COLUMNS_PER_THREAD<K> : 1, WARP_BITS = 5;
    const int low = job.first_lane_bit, high = low + job.lane_bits,
              slots = REDUCE_THREADS >> job.lane_bits;
    const int parts = WALK == Walk::PARTS ? 1 : job.parts;
    const unsigned cluster = job.is_clustered ? blockIdx.x / parts : blockIdx.x;
    const unsigned groups = gridDim.x / job.goal_count / parts, block = cluster / job.goal_count;
    const int which = cluster % job.goal_count,
              part = job.is_clustered ? blockIdx.x % parts : block / groups;
    const int lane = threadIdx.x >> low & ((1 << job.lane_bits) - 1);
    const int slot = low ? threadIdx.x & (slots - 1) : threadIdx.x >> high;
    const int64_t first_slice = int64_t{block % groups} * slots * PER_SLOT,
                  slice = first_slice + slot * PER_SLOT;
    Best *const candidates =
        static_cast<Best *>(job.candidates) + int64_t{which} * job.parts * job.slices;

    wait_for_turn();
    Best best[PER_SLOT];
    for (int c = 0; c < PER_SLOT; c++) best[c] = {K::LOWEST, INT64_MAX};
    if (slice < job.slices) {
        const fk_key_rule rule = job.goals[which].rule;
        const char *data = job.data + job.kept.offsets(slice).of[INPUT];
        const int64_t first = (int64_t{part} << job.lane_bits) + lane,
                      stride = int64_t{parts} << job.lane_bits;
        if constexpr (WALK == Walk::ITEMS) walk_items<K>(job, rule, data, first, stride, best[0]);
        if constexpr (WALK == Walk::ROWS) walk_row<K>(job, rule, data, first, stride, best[0]);
        if constexpr (WALK == Walk::COLUMNS) walk_columns<K>(job, rule, data, first, stride, best);
        if constexpr (WALK == Walk::PARTS)
            for (int64_t i = first; i < job.parts; i += stride)
                best[0].merge(candidates[i * job.slices + slice]);
    }

    /* Lanes meet inside each warp by shuffles, and then across warps in shared memory. */
    for (int bit = low; bit < min(high, WARP_BITS); bit++)
        for (int c = 0; c < PER_SLOT; c++)
            best[c].merge({__shfl_xor_sync(~0u, best[c].key, 1 << bit),
                           __shfl_xor_sync(~0u, best[c].position, 1 << bit)});
    __shared__ Best met[PER_SLOT][REDUCE_THREADS];
    for (int c = 0; c < PER_SLOT; c++) met[c][threadIdx.x] = best[c];
    __syncthreads();
    __shared__ Best winners[REDUCE_THREADS];
    const int count = int(min(int64_t{slots} * PER_SLOT, job.slices - first_slice));
    for (int i = threadIdx.x; i < count; i += REDUCE_THREADS) {
        const Best *lanes = met[i % PER_SLOT] + (i / PER_SLOT << (low ? 0 : high));
        Best winner = lanes[0];
        for (int other = 1 << max(low, WARP_BITS); other < 1 << high;
             other += 1 << max(low, WARP_BITS))
            winner.merge(lanes[other]);
        if (job.is_clustered)
            winners[i] = winner;
        else if (parts > 1)
            candidates[part * job.slices + first_slice + i] = winner;
        else
            finish_slice<K>(job, which, first_slice + i, winner);
    }
    if (job.is_clustered) finish_in_cluster<K>(job, which, first_slice, count, winners);
}
