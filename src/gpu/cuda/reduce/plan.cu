/* Which walk a reduction takes, and how it is spread over the GPU. */
#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/reduce/kernels.cuh"

namespace {

/* With fewer, a lane spends more time on meeting the others than on its own bands. */
constexpr int BANDS_PER_LANE = 4;

void gather_loops(Reduction &job, const fk_reduce_args &args, const View &in) {
    int64_t flat = 1;
    for (int axis = in.ndim - 1; axis >= 0; axis--) {
        int64_t extent = in.shape[axis], stride = in.strides[axis];
        if (args.axes >> axis & 1) {
            /* Of an item that is repeated, the first copy wins. */
            if (stride) job.reduced.add({extent, {stride, job.wants_index ? flat : 0}});
            flat *= extent;
            continue;
        }
        Loop<KEPT_OPERANDS> loop = {extent, {stride}};
        for (int g = 0; g < args.goal_count; g++) {
            const fk_goal &goal = args.goals[g];
            if (goal.values.data) loop.strides[VALUES + PER_GOAL * g] = goal.values.strides[axis];
            if (goal.indices.data)
                loop.strides[INDICES + PER_GOAL * g] = goal.indices.strides[axis];
        }
        job.kept.add(loop);
    }
    job.reduced.at[job.reduced.count] = {1, {}};
    job.reduced.simplify();
    job.kept.simplify();
    /* Where no one sees the index, it counts in the order of memory. */
    for (int64_t i = 0, items = 1; i < job.reduced.count && !job.wants_index;
         items *= job.reduced.at[i++].extent)
        job.reduced.at[i].strides[FLAT] = items;
    job.slices = job.kept.size();
    job.length = job.reduced.size();
}

/* As aligned as every address that the kept loops from `first_loop` on lead to. */
uintptr_t address_bits(const Reduction &job, int first_loop) {
    uintptr_t bits = uintptr_t(job.data);
    for (int i = first_loop; i < job.kept.count; i++) bits |= job.kept.at[i].strides[INPUT];
    return bits;
}

Walk choose_walk(const Reduction &job, int64_t size, int64_t columns) {
    const Loop<2> &along = job.reduced.at[0];
    if (job.reduced.count != 1 || job.kept.count > FEW_LOOPS || along.strides[FLAT] != 1)
        return Walk::ITEMS;
    if (along.strides[INPUT] == size) return Walk::ROWS;
    if (!job.kept.count || job.kept.at[0].strides[INPUT] != size || job.kept.at[0].extent % columns)
        return Walk::ITEMS;
    uintptr_t bits = address_bits(job, 1) | along.strides[INPUT];
    return bits % (columns * size) ? Walk::ITEMS : Walk::COLUMNS;
}

int64_t blocks_for(const Reduction &job, int64_t slots) {
    return ceil_div(slots, REDUCE_THREADS >> job.lane_bits) * job.goal_count;
}

/* Neighbouring threads take neighbouring memory: lanes if that lies along the slice, else slots. */
void arrange_threads(Reduction &job, int64_t slots, int64_t bands, bool lanes_are_inner,
                     int64_t wanted_blocks) {
    constexpr int WARP_BITS = 5, FEWEST_SLOT_BITS = 3;
    int most = lanes_are_inner ? REDUCE_THREAD_BITS
                               : REDUCE_THREAD_BITS - std::min(WARP_BITS, ceil_log2(slots));
    job.lane_bits = std::min(most, ceil_log2(ceil_div(bands, BANDS_PER_LANE)));
    /* A small problem gets more lanes, rather than a second launch. */
    most = std::min(lanes_are_inner ? most : std::max(most, REDUCE_THREAD_BITS - FEWEST_SLOT_BITS),
                    ceil_log2(bands));
    bool is_small = bands <= int64_t{BANDS_PER_LANE} << most;
    while (is_small && job.lane_bits < most && blocks_for(job, slots) < wanted_blocks)
        job.lane_bits++;
    /* With rows to spare, a block takes several, and finishes them side by side. */
    while (lanes_are_inner && job.lane_bits > WARP_BITS &&
           blocks_for(job, slots) >= 4 * wanted_blocks)
        job.lane_bits--;
    /* Clusters of half as wide blocks still fill the GPU where the others would not. */
    if (!is_small && job.lane_bits < most &&
        blocks_for(job, slots) * CLUSTER_BLOCKS * 8 <= wanted_blocks)
        job.lane_bits++;
    job.first_lane_bit = lanes_are_inner ? 0 : REDUCE_THREAD_BITS - job.lane_bits;
}

PlainReduction with_few_loops(const Reduction &job) {
    PlainReduction plain;
    static_cast<Spread &>(plain) = job;
    plain.reduced.count = job.reduced.count, plain.kept.count = job.kept.count;
    std::copy_n(job.reduced.at, job.reduced.count, plain.reduced.at);
    std::copy_n(job.kept.at, job.kept.count, plain.kept.at);
    return plain;
}

/* Cuts the slices into parts where they are too few to fill the GPU. A `trip` is one wait for
 * memory by every lane. */
void choose_parts(Reduction &job, const Limits &limits, int64_t blocks, int64_t wanted_blocks,
                  int64_t trips, bool fits_cluster) {
    /* A second launch costs as much as this many trips. */
    constexpr int64_t TRIPS_PER_LAUNCH = 4;
    /* Beyond these, the few blocks of a cluster lose more than the launch that they save. */
    constexpr int64_t MOST_TRIPS_PER_CLUSTER = 128, MOST_TRIPS_IN_ALL = 4096;
    job.parts = int(std::clamp<int64_t>(wanted_blocks / blocks, 1, std::max<int64_t>(trips, 1)));
    job.is_clustered = limits.architecture >= 90 && fits_cluster && job.parts > 1 &&
                       trips <= MOST_TRIPS_PER_CLUSTER && trips * blocks <= MOST_TRIPS_IN_ALL;
    if (job.is_clustered)
        job.parts = std::min(job.parts, CLUSTER_BLOCKS);
    else if (trips <= TRIPS_PER_LAUNCH)
        job.parts = 1;
}

/* Columns that are not tall are done soonest by narrow blocks that take them whole, if enough of
 * those fill the GPU: there is nothing to merge, and the launch may start early. */
bool take_columns_whole(Reduction &job, const Limits &limits, int64_t slots, int64_t bands) {
    /* Blocks are 128 or 64 bytes wide; memory is slow for narrower ones. */
    constexpr int FEWEST_LANE_BITS = 5, MOST_LANE_BITS = 6;
    /* The more blocks share a multiprocessor, the better they hide each other's trips. */
    constexpr int64_t TRIPS_PER_BLOCK = 24, MOST_BLOCKS = 4;
    /* Beyond these, wider blocks gain more than merging costs. */
    constexpr int64_t MOST_TRIPS = 32;
    const int64_t places = limits.multiprocessors;
    for (int bits = FEWEST_LANE_BITS; bits <= MOST_LANE_BITS; bits++) {
        const int64_t blocks = ceil_div(slots, REDUCE_THREADS >> bits) * job.goal_count,
                      trips = bands >> bits;
        if (blocks < places - places / 8 || blocks > MOST_BLOCKS * places) continue;
        if (trips <= BANDS_PER_LANE ||
            trips > std::min(MOST_TRIPS, TRIPS_PER_BLOCK * blocks / places))
            continue;
        job.lane_bits = bits, job.first_lane_bit = REDUCE_THREAD_BITS - bits;
        job.parts = 1, job.is_clustered = false;
        return true;
    }
    return false;
}

/* Whether the slices lie side by side, with no gaps, for long enough that fetching past either end
 * wastes little. */
bool has_long_runs(const Reduction &job, int64_t slice_bytes) {
    constexpr int64_t LONG_RUN_BYTES = 2048;
    const Loop<KEPT_OPERANDS> &across = job.kept.at[0];
    return job.kept.count && across.strides[INPUT] == slice_bytes &&
           across.extent * slice_bytes >= LONG_RUN_BYTES;
}

template <class K> void launch_reduction(const Queue &queue, Reduction &job) {
    constexpr int64_t SIZE = sizeof(typename K::Bits), SHORT_ROW_BYTES = 128;
    const Walk walk = choose_walk(job, SIZE, COLUMNS_PER_THREAD<K>);
    /* Whole multiples of the blocks that run at once, so that no wave is half empty. */
    const int64_t wanted_blocks = queue.limits().multiprocessors * (walk == Walk::ROWS ? 4 : 8);
    job.in_long_runs = has_long_runs(job, walk == Walk::ROWS ? job.length * SIZE : SIZE);
    job.band = walk == Walk::ROWS ? 16 / SIZE : walk == Walk::COLUMNS ? BAND_ROWS : 1;
    if (walk == Walk::ROWS && job.length * SIZE <= SHORT_ROW_BYTES) {
        if (address_bits(job, 0) % 16) job.band = 1;
        return queue.launch(reduce_short_rows<K>,
                            Grid(ceil_div(job.slices, REDUCE_THREADS) * job.goal_count, 1, true),
                            REDUCE_THREADS, 0, with_few_loops(job));
    }
    const int64_t per_slot = walk == Walk::COLUMNS ? COLUMNS_PER_THREAD<K> : 1,
                  slots = job.slices / per_slot, bands = ceil_div(job.length, job.band);
    const bool lanes_are_inner = !job.kept.count || std::abs(job.reduced.at[0].strides[INPUT]) <=
                                                        std::abs(job.kept.at[0].strides[INPUT]);
    if (walk != Walk::COLUMNS || !take_columns_whole(job, queue.limits(), slots, bands)) {
        arrange_threads(job, slots, bands,
                        walk == Walk::ROWS || (walk == Walk::ITEMS && lanes_are_inner),
                        wanted_blocks);
        const int64_t trips =
            (bands >> job.lane_bits) / (walk == Walk::COLUMNS ? 1 : BANDS_IN_FLIGHT);
        choose_parts(job, queue.limits(), blocks_for(job, slots), wanted_blocks, trips,
                     per_slot <= 1 << job.lane_bits);
    }
    const bool needs_merge = job.parts > 1 && !job.is_clustered;
    Scratch candidates(queue);
    if (needs_merge)
        job.candidates = candidates.allocate(job.goal_count * job.parts * job.slices *
                                             sizeof(Candidate<typename K::Key>));
    /* Clusters that start early are spread unevenly over the multiprocessors. */
    const Grid grid(blocks_for(job, slots) * job.parts, job.is_clustered ? job.parts : 1,
                    !job.is_clustered);
    if (walk == Walk::ITEMS)
        queue.launch(reduce_slices<K, Walk::ITEMS, Reduction>, grid, REDUCE_THREADS, 0, job);
    else
        queue.launch(walk == Walk::COLUMNS ? reduce_slices<K, Walk::COLUMNS, PlainReduction>
                     : job.is_clustered    ? reduce_slices<K, Walk::ROWS, PlainReduction, true>
                                           : reduce_slices<K, Walk::ROWS, PlainReduction>,
                     grid, REDUCE_THREADS, 0, with_few_loops(job));
    if (!needs_merge) return;
    arrange_threads(job, job.slices, job.parts, false, wanted_blocks);
    queue.launch(reduce_slices<K, Walk::PARTS, Reduction>,
                 Grid(blocks_for(job, job.slices), 1, true), REDUCE_THREADS, 0, job);
}

void launch_for_dtype(const Queue &queue, Reduction &job, const View &in) {
    switch (in.dtype) {
    case FK_FLOAT16: return launch_reduction<Keys<uint16_t, true, __half2>>(queue, job);
    case FK_BFLOAT16: return launch_reduction<Keys<uint16_t, true, __nv_bfloat162>>(queue, job);
    case FK_FLOAT32: return launch_reduction<Keys<uint32_t, true>>(queue, job);
    case FK_FLOAT64: return launch_reduction<Keys<uint64_t, true>>(queue, job);
    default: break;
    }
    switch (in.itemsize) {
    case 1: return launch_reduction<Keys<uint8_t, false>>(queue, job);
    case 2: return launch_reduction<Keys<uint16_t, false>>(queue, job);
    case 4: return launch_reduction<Keys<uint32_t, false>>(queue, job);
    default: return launch_reduction<Keys<uint64_t, false>>(queue, job);
    }
}

} // namespace

bool reduce(const Queue &queue, const fk_reduce_args &args, const View &in) {
    if (in.size() == 0) return false;
    Reduction job;
    job.data = in.data, job.candidates = job.met_nan = nullptr;
    job.goal_count = args.goal_count;
    job.wants_index = args.goals[0].indices.data;
    const bool is_float = in.dtype >= FK_FLOAT16 && in.dtype <= FK_FLOAT64;
    const bool skips_nan = args.skip_nan && (is_float || !job.wants_index);
    for (int g = 0; g < args.goal_count; g++) {
        const fk_goal &goal = args.goals[g];
        job.goals[g] = {fk_key_rule_for(in.dtype, goal.extreme, skips_nan), goal.values.data,
                        goal.indices.data, goal.indices.dtype, int(goal.indices.itemsize)};
    }
    gather_loops(job, args, in);

    Scratch flag(queue);
    int met_nan = 0;
    if (skips_nan && args.waits_for_nan && (is_float || in.dtype == FK_TIME)) {
        job.met_nan = reinterpret_cast<int *>(flag.allocate(sizeof(int)));
        check(cudaMemsetAsync(job.met_nan, 0, sizeof(int), queue.stream));
    }
    launch_for_dtype(queue, job, in);
    if (!job.met_nan) return false;
    check(
        cudaMemcpyAsync(&met_nan, job.met_nan, sizeof(int), cudaMemcpyDeviceToHost, queue.stream));
    check(cudaStreamSynchronize(queue.stream));
    return met_nan;
}
