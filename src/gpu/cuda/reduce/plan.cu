/* Chooses a reduction's access pattern, and divides it among threads and blocks. */
#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/reduce/kernels.cuh"

namespace {

/* With fewer vectors, a thread spends more time merging than reading. */
constexpr int VECTORS_PER_THREAD = 4;

void gather_loops(Reduction &job, const fk_reduce_params &params, const fk_array *out,
                  const View &in) {
    int64_t flat = 1;
    for (int axis = in.ndim - 1; axis >= 0; axis--) {
        int64_t extent = in.shape[axis], stride = in.strides[axis];
        if (params.axes >> axis & 1) {
            /* Of an item that is repeated, the first copy wins. */
            if (stride) job.reduced.add({extent, {stride, job.wants_index ? flat : 0}});
            flat *= extent;
            continue;
        }
        Loop<KEPT_OPERANDS> loop = {extent, {stride}};
        for (int e = 0; e < params.n_extrema; e++) {
            if (const fk_array *values = fk_reduce_values(&params, out, e))
                loop.strides[VALUES + PER_EXTREMUM * e] = values->strides[axis];
            if (const fk_array *indices = fk_reduce_indices(&params, out, e))
                loop.strides[INDICES + PER_EXTREMUM * e] = indices->strides[axis];
        }
        job.kept.add(loop);
    }
    job.reduced.at[job.reduced.count] = {1, {}};
    job.reduced.simplify();
    job.kept.simplify();
    /* If no index is returned, positions count in the order of memory. */
    for (int64_t i = 0, items = 1; i < job.reduced.count && !job.wants_index;
         items *= job.reduced.at[i++].extent)
        job.reduced.at[i].strides[FLAT] = items;
    job.slices = job.kept.size();
    job.length = job.reduced.size();
}

/* Returns the OR of the address and of the kept loops' strides from `first_loop` on, to test
 * alignment. */
uintptr_t address_bits(const Reduction &job, int first_loop) {
    uintptr_t bits = uintptr_t(job.data);
    for (int i = first_loop; i < job.kept.count; i++) bits |= job.kept.at[i].strides[INPUT];
    return bits;
}

AccessPattern choose_pattern(const Reduction &job, int64_t size, int64_t columns) {
    const Loop<2> &along = job.reduced.at[0];
    if (job.reduced.count != 1 || job.kept.count > FEW_LOOPS || along.strides[FLAT] != 1)
        return AccessPattern::ITEMS;
    if (along.strides[INPUT] == size) return AccessPattern::ROWS;
    if (!job.kept.count || job.kept.at[0].strides[INPUT] != size || job.kept.at[0].extent % columns)
        return AccessPattern::ITEMS;
    uintptr_t bits = address_bits(job, 1) | along.strides[INPUT];
    return bits % (columns * size) ? AccessPattern::ITEMS : AccessPattern::COLUMNS;
}

int64_t blocks_for(const Reduction &job, int64_t outputs) {
    return ceil_div(outputs, REDUCE_THREADS >> job.rank_bits) * job.n_extrema;
}

/* Neighbouring threads read neighbouring memory. They share an output if memory runs along the
 * slice, and otherwise take different outputs. */
void arrange_threads(Reduction &job, int64_t outputs, int64_t vectors, bool ranks_are_inner,
                     int64_t wanted_blocks) {
    constexpr int WARP_BITS = 5, MIN_OUTPUT_BITS = 3;
    int limit = ranks_are_inner ? REDUCE_THREAD_BITS
                                : REDUCE_THREAD_BITS - std::min(WARP_BITS, ceil_log2(outputs));
    job.rank_bits = std::min(limit, ceil_log2(ceil_div(vectors, VECTORS_PER_THREAD)));
    /* A small problem gets more threads per output, rather than a second launch. */
    limit =
        std::min(ranks_are_inner ? limit : std::max(limit, REDUCE_THREAD_BITS - MIN_OUTPUT_BITS),
                 ceil_log2(vectors));
    bool is_small = vectors <= int64_t{VECTORS_PER_THREAD} << limit;
    while (is_small && job.rank_bits < limit && blocks_for(job, outputs) < wanted_blocks)
        job.rank_bits++;
    /* With rows to spare, a block takes several, and finishes them side by side. */
    while (ranks_are_inner && job.rank_bits > WARP_BITS &&
           blocks_for(job, outputs) >= 4 * wanted_blocks)
        job.rank_bits--;
    /* Clusters of half as wide blocks still fill the GPU where the others would not. */
    if (!is_small && job.rank_bits < limit &&
        blocks_for(job, outputs) * CLUSTER_BLOCKS * 8 <= wanted_blocks)
        job.rank_bits++;
    job.first_rank_bit = ranks_are_inner ? 0 : REDUCE_THREAD_BITS - job.rank_bits;
}

SmallReduction with_few_loops(const Reduction &job) {
    SmallReduction small;
    static_cast<ReduceParams &>(small) = job;
    small.reduced.count = job.reduced.count, small.kept.count = job.kept.count;
    std::copy_n(job.reduced.at, job.reduced.count, small.reduced.at);
    std::copy_n(job.kept.at, job.kept.count, small.kept.at);
    return small;
}

/* Cuts the slices into parts where they are too few to fill the GPU. An iteration is one round of
 * loads by every thread. */
void choose_parts(Reduction &job, const DeviceProps &props, int64_t blocks, int64_t wanted_blocks,
                  int64_t iterations, bool fits_cluster) {
    /* A second launch costs as much as this many iterations. */
    constexpr int64_t ITERATIONS_PER_LAUNCH = 4;
    /* Beyond these, the few blocks of a cluster lose more than the launch that they save. */
    constexpr int64_t MAX_CLUSTER_ITERATIONS = 128, MAX_TOTAL_ITERATIONS = 4096;
    job.parts =
        int(std::clamp<int64_t>(wanted_blocks / blocks, 1, std::max<int64_t>(iterations, 1)));
    job.is_clustered = props.architecture >= 90 && fits_cluster && job.parts > 1 &&
                       iterations <= MAX_CLUSTER_ITERATIONS &&
                       iterations * blocks <= MAX_TOTAL_ITERATIONS;
    if (job.is_clustered)
        job.parts = std::min(job.parts, CLUSTER_BLOCKS);
    else if (iterations <= ITERATIONS_PER_LAUNCH)
        job.parts = 1;
}

/* Short columns are reduced fastest by narrow blocks that take them whole, if enough such blocks
 * fill the GPU. There is then nothing to merge, and the launch can be programmatic. */
bool take_columns_whole(Reduction &job, const DeviceProps &props, int64_t outputs,
                        int64_t vectors) {
    /* Blocks are 128 or 64 bytes wide; memory is slow for narrower ones. */
    constexpr int MIN_RANK_BITS = 5, MAX_RANK_BITS = 6;
    /* The more blocks share a multiprocessor, the better they hide each other's memory latency. */
    constexpr int64_t ITERATIONS_PER_BLOCK = 24, MAX_BLOCKS = 4;
    /* Beyond these, wider blocks gain more than merging costs. */
    constexpr int64_t MAX_ITERATIONS = 32;
    const int64_t multiprocessors = props.multiprocessors;
    for (int bits = MIN_RANK_BITS; bits <= MAX_RANK_BITS; bits++) {
        const int64_t blocks = ceil_div(outputs, REDUCE_THREADS >> bits) * job.n_extrema,
                      iterations = vectors >> bits;
        if (blocks < multiprocessors - multiprocessors / 8 || blocks > MAX_BLOCKS * multiprocessors)
            continue;
        if (iterations <= VECTORS_PER_THREAD ||
            iterations > std::min(MAX_ITERATIONS, ITERATIONS_PER_BLOCK * blocks / multiprocessors))
            continue;
        job.rank_bits = bits, job.first_rank_bit = REDUCE_THREAD_BITS - bits;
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

template <class K> void launch_reduction(const StreamGuard &stream, Reduction &job) {
    constexpr int64_t SIZE = sizeof(typename K::Bits), SHORT_ROW_BYTES = 128;
    const AccessPattern pattern = choose_pattern(job, SIZE, COLUMNS_PER_THREAD<K>);
    /* Whole multiples of the blocks that run at once, so that no wave is half empty. */
    const int64_t wanted_blocks =
        stream.props().multiprocessors * (pattern == AccessPattern::ROWS ? 4 : 8);
    job.in_long_runs =
        has_long_runs(job, pattern == AccessPattern::ROWS ? job.length * SIZE : SIZE);
    job.vector = pattern == AccessPattern::ROWS      ? 16 / SIZE
                 : pattern == AccessPattern::COLUMNS ? VECTOR_ROWS
                                                     : 1;
    if (pattern == AccessPattern::ROWS && job.length * SIZE <= SHORT_ROW_BYTES) {
        if (address_bits(job, 0) % 16) job.vector = 1;
        return stream.launch(reduce_short_rows<K>,
                             Grid(ceil_div(job.slices, REDUCE_THREADS) * job.n_extrema, 1, true),
                             REDUCE_THREADS, 0, with_few_loops(job));
    }
    const int64_t slices_per_output = pattern == AccessPattern::COLUMNS ? COLUMNS_PER_THREAD<K> : 1,
                  outputs = job.slices / slices_per_output,
                  vectors = ceil_div(job.length, job.vector);
    const bool ranks_are_inner = !job.kept.count || std::abs(job.reduced.at[0].strides[INPUT]) <=
                                                        std::abs(job.kept.at[0].strides[INPUT]);
    if (pattern != AccessPattern::COLUMNS ||
        !take_columns_whole(job, stream.props(), outputs, vectors)) {
        arrange_threads(job, outputs, vectors,
                        pattern == AccessPattern::ROWS ||
                            (pattern == AccessPattern::ITEMS && ranks_are_inner),
                        wanted_blocks);
        const int64_t iterations = (vectors >> job.rank_bits) /
                                   (pattern == AccessPattern::COLUMNS ? 1 : VECTORS_IN_FLIGHT);
        choose_parts(job, stream.props(), blocks_for(job, outputs), wanted_blocks, iterations,
                     slices_per_output <= 1 << job.rank_bits);
    }
    const bool needs_merge = job.parts > 1 && !job.is_clustered;
    DeviceBuffer partials(stream);
    if (needs_merge)
        job.partials = partials.allocate(job.n_extrema * job.parts * job.slices *
                                         sizeof(Partial<typename K::Key>));
    /* A programmatic launch spreads clusters unevenly over the multiprocessors. */
    const Grid grid(blocks_for(job, outputs) * job.parts, job.is_clustered ? job.parts : 1,
                    !job.is_clustered);
    if (pattern == AccessPattern::ITEMS)
        stream.launch(reduce_slices<K, AccessPattern::ITEMS, Reduction>, grid, REDUCE_THREADS, 0,
                      job);
    else
        stream.launch(pattern == AccessPattern::COLUMNS
                          ? reduce_slices<K, AccessPattern::COLUMNS, SmallReduction>
                      : job.is_clustered
                          ? reduce_slices<K, AccessPattern::ROWS, SmallReduction, true>
                          : reduce_slices<K, AccessPattern::ROWS, SmallReduction>,
                      grid, REDUCE_THREADS, 0, with_few_loops(job));
    if (!needs_merge) return;
    arrange_threads(job, job.slices, job.parts, false, wanted_blocks);
    stream.launch(reduce_slices<K, AccessPattern::PARTS, Reduction>,
                  Grid(blocks_for(job, job.slices), 1, true), REDUCE_THREADS, 0, job);
}

template <fk_dtype DTYPE>
void launch_if_ordered([[maybe_unused]] const StreamGuard &stream,
                       [[maybe_unused]] Reduction &job) {
    if constexpr (fk_is_ordered(DTYPE)) launch_reduction<typename KeysOf<DTYPE>::Type>(stream, job);
}

void launch_for_dtype(const StreamGuard &stream, Reduction &job, fk_dtype dtype) {
    switch (dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: return launch_if_ordered<FK_##id>(stream, job);
#include "core/dtypes.def"
    }
}

} // namespace

fk_status run_reduce(const StreamGuard &stream, const fk_call &call) {
    if (fk_array_size(call.in) == 0) return FK_OK;
    const fk_reduce_params &params = call.params.reduce;
    DeviceBuffer aligned(stream);
    const View in =
        fk_is_aligned(call.in) ? View(call.in[0]) : temporary_copy(stream, aligned, call.in[0]);
    DeviceFlag all_nan(stream);
    Reduction job;
    job.data = in.data, job.partials = nullptr;
    job.all_nan = params.nan != FK_NAN_WINS && call.sync_for_nan ? all_nan.allocate() : nullptr;
    job.n_extrema = params.n_extrema;
    job.wants_index = params.has_indices;
    for (int e = 0; e < params.n_extrema; e++) {
        const fk_array *values = fk_reduce_values(&params, call.out, e),
                       *indices = fk_reduce_indices(&params, call.out, e);
        job.extrema[e] = {fk_key_rule_for({in.dtype, params.extrema[e], params.nan}),
                          values ? values->data : nullptr, indices ? indices->data : nullptr,
                          indices ? indices->dtype : FK_INT64,
                          indices ? int(indices->itemsize) : 0};
    }
    gather_loops(job, params, call.out, in);
    launch_for_dtype(stream, job, in.dtype);
    stream.note_write(call.out->data);
    return all_nan.is_set() ? FK_ALL_NAN : FK_OK;
}
