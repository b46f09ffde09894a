/* Chooses a reduction's access pattern, and divides it among threads and blocks. */
#include "gpu/cuda/reduce/plan.cuh"

#include <cmath>

#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/reduce/tiles.cuh"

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

/* Whether threads can read several adjacent slices each, in aligned vectors. */
bool has_aligned_columns(const Reduction &job, int size) {
    const int columns = columns_per_thread(size);
    return job.kept.count && job.kept.at[0].strides[INPUT] == size &&
           job.kept.at[0].extent % columns == 0 &&
           (address_bits(job, 1) | job.reduced.at[0].strides[INPUT]) % (columns * size) == 0;
}

/* With fewer threads, too few loads are in flight. */
constexpr int64_t SHORT_COLUMNS_PER_MULTIPROCESSOR = 384;

/* Too few slices are cut into as many parts as nearly fill the GPU's threads. */
int count_short_column_parts(const DeviceProps &props, const Reduction &job) {
    constexpr int64_t THREADS_PER_MULTIPROCESSOR = 1024;
    if (job.slices >= props.multiprocessors * SHORT_COLUMNS_PER_MULTIPROCESSOR) return 1;
    return int(props.multiprocessors * THREADS_PER_MULTIPROCESSOR / job.slices);
}

bool suits_short_columns(const DeviceProps &props, const Reduction &job, int size) {
    /* Shorter slices would repeat many loads, and shorter parts would cost more to merge than tiles
     * lose. Aligned columns are faster in vectors than in many parts. */
    constexpr int64_t LEAST_GROUPS = 3, LEAST_GROUPS_IN_PART = 16, FEW_PARTS = 3;
    constexpr int64_t NARROWEST_BYTES = 128, LONGEST = 4096;
    if (size < LEAST_SHORT_COLUMN_ITEM || !job.kept.count ||
        job.kept.at[0].strides[INPUT] != size || job.kept.at[0].extent * size < NARROWEST_BYTES)
        return false;
    const int parts = count_short_column_parts(props, job);
    return (parts <= FEW_PARTS || !has_aligned_columns(job, size)) &&
           job.length <= LONGEST * parts &&
           job.length * size / SHORT_COLUMN_GROUP_BYTES >=
               (parts > 1 ? parts * LEAST_GROUPS_IN_PART : LEAST_GROUPS);
}

int64_t blocks_for(const Reduction &job, int64_t outputs) {
    return ceil_div(outputs, REDUCE_THREADS >> job.rank_bits) * job.n_extrema;
}

/* Neighbouring threads read neighbouring memory. They share an output if memory runs along the
 * slice, and otherwise take different outputs. */
void arrange_threads(Reduction &job, int64_t outputs, int64_t vectors, bool ranks_are_inner,
                     int64_t wanted_blocks) {
    constexpr int MIN_OUTPUT_BITS = 3;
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

/* Cuts the slices into parts where they are too few to fill the GPU. An iteration is one round of
 * loads by every thread. */
void choose_parts(Reduction &job, const DeviceProps &props, int64_t blocks, int64_t wanted_blocks,
                  int64_t iterations, bool fits_cluster) {
    /* A second launch costs as much as this many iterations. */
    constexpr int64_t ITERATIONS_PER_LAUNCH = 4;
    /* Beyond these, the few blocks of a cluster lose more than the launch that they save. */
    constexpr int64_t MAX_CLUSTER_ITERATIONS = 128, MAX_TOTAL_ITERATIONS = 4096;
    const bool is_large = iterations * blocks > MAX_TOTAL_ITERATIONS;
    job.parts =
        is_large
            ? choose_parts_by_waves(blocks, props.multiprocessors * SLICE_BLOCKS_PER_SM,
                                    iterations / ITERATIONS_PER_LAUNCH, job)
            : int(std::clamp<int64_t>(wanted_blocks / blocks, 1, std::max<int64_t>(iterations, 1)));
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

/* Whole multiples of the blocks that run at once, so that no wave is half empty. */
int64_t wanted_blocks_for(const DeviceProps &props, AccessPattern pattern) {
    return props.multiprocessors * (pattern == AccessPattern::ROWS ? 4 : 8);
}

/* A thread takes a few rounds of loads, unless there are too few rows to fill the GPU. */
void run_short_rows(const StreamGuard &stream, Reduction &job) {
    constexpr int64_t VECTORS_PER_RANK = 6 * VECTORS_IN_FLIGHT, THREADS_PER_MULTIPROCESSOR = 1024;
    const int64_t vectors =
        ceil_div(job.length * fk_dtype_size(job.dtype), VECTOR_BYTES) + !job.are_rows_aligned;
    job.rank_bits = std::min(WARP_BITS, ceil_log2(ceil_div(vectors, VECTORS_PER_RANK)));
    while (job.rank_bits < WARP_BITS && vectors > VECTORS_IN_FLIGHT << job.rank_bits &&
           job.slices << job.rank_bits <
               stream.props().multiprocessors * THREADS_PER_MULTIPROCESSOR)
        job.rank_bits++;
    job.vector = int(std::min<int64_t>(ceil_div(vectors, 1 << job.rank_bits), VECTORS_IN_FLIGHT));
    launch_short_rows(stream, job, Grid(blocks_for(job, job.slices), 1, true));
}

Grid divide_slices(const DeviceProps &props, Reduction &job, AccessPattern pattern) {
    const int size = fk_dtype_size(job.dtype);
    const int64_t wanted_blocks = wanted_blocks_for(props, pattern);
    job.vector = pattern == AccessPattern::ROWS      ? VECTOR_BYTES / size
                 : pattern == AccessPattern::COLUMNS ? VECTOR_ROWS
                                                     : 1;
    const int64_t slices_per_output =
                      pattern == AccessPattern::COLUMNS ? columns_per_thread(size) : 1,
                  outputs = job.slices / slices_per_output,
                  vectors = ceil_div(job.length, job.vector);
    const bool ranks_are_inner = !job.kept.count || std::abs(job.reduced.at[0].strides[INPUT]) <=
                                                        std::abs(job.kept.at[0].strides[INPUT]);
    if (pattern != AccessPattern::COLUMNS || !take_columns_whole(job, props, outputs, vectors)) {
        arrange_threads(job, outputs, vectors,
                        pattern == AccessPattern::ROWS ||
                            (pattern == AccessPattern::ITEMS && ranks_are_inner),
                        wanted_blocks);
        const int64_t iterations = (vectors >> job.rank_bits) /
                                   (pattern == AccessPattern::COLUMNS ? 1 : VECTORS_IN_FLIGHT);
        choose_parts(job, props, blocks_for(job, outputs), wanted_blocks, iterations,
                     slices_per_output <= 1 << job.rank_bits);
    }
    /* A programmatic launch spreads clusters unevenly over the multiprocessors. */
    return Grid(blocks_for(job, outputs) * job.parts, job.is_clustered ? job.parts : 1,
                !job.is_clustered);
}

void run_reduction(const StreamGuard &stream, Reduction &job) {
    const DeviceProps &props = stream.props();
    const int size = fk_dtype_size(job.dtype);
    AccessPattern pattern = choose_pattern(props, job);
    job.in_long_runs =
        has_long_runs(job, pattern == AccessPattern::COLUMNS ? size : job.length * size);
    if (pattern == AccessPattern::SHORT_ROWS) return run_short_rows(stream, job);

    DeviceBuffer partials(stream);
    auto allocate_partials = [&] {
        const bool needs_merge = job.parts > 1 && !job.is_clustered;
        return needs_merge ? partials.allocate(job.n_extrema * job.parts * job.slices *
                                               sizeof(Partial<int64_t>))
                           : nullptr;
    };
    if (pattern == AccessPattern::SHORT_COLUMNS) {
        job.parts = count_short_column_parts(props, job);
        job.partials = allocate_partials();
        launch_short_columns(stream, job);
    } else if (auto tiles =
                   pattern == AccessPattern::TILES ? plan_reduce_tiles(props, job) : std::nullopt) {
        job.parts = tiles->parts;
        tiles->partials = job.partials = allocate_partials();
        launch_tiles(stream, *tiles);
    } else {
        if (pattern == AccessPattern::TILES) pattern = AccessPattern::ITEMS;
        const Grid grid = divide_slices(props, job, pattern);
        job.partials = allocate_partials();
        launch_slices(stream, job, pattern, grid);
    }
    if (!job.partials) return;
    /* The merge waits for memory only once if each thread has all its loads in flight together. */
    job.rank_bits = std::min(REDUCE_THREAD_BITS, ceil_log2(ceil_div(job.parts, PARTS_IN_FLIGHT)));
    job.first_rank_bit = REDUCE_THREAD_BITS - job.rank_bits;
    launch_slices(stream, job, AccessPattern::PARTS, Grid(blocks_for(job, job.slices), 1, true));
}

} // namespace

int choose_parts_by_waves(int64_t blocks, int64_t room, int64_t most, const Reduction &job) {
    /* A wave of few blocks cannot keep memory busy, and takes at least this share of a full one's
     * time. */
    constexpr double SHORTEST_WAVE = 0.6, COST_OF_WAVE = 0.005, COST_OF_MERGE = 0.06;
    constexpr int MOST_WAVES = 6;
    constexpr int64_t MOST_SCRATCH_BYTES = 4 << 20, PARTIAL_BYTES = sizeof(Partial<int64_t>);
    /* Each part writes a partial result for each slice, which the merge then reads. */
    const double cost_of_part = 2.0 * PARTIAL_BYTES / double(job.length * fk_dtype_size(job.dtype));
    most = std::min(most, MOST_SCRATCH_BYTES / (job.slices * job.n_extrema * PARTIAL_BYTES));
    double least_cost = INFINITY;
    int64_t best = 1;
    for (int wanted = 0; wanted <= MOST_WAVES; wanted++) {
        const int64_t parts = std::max<int64_t>(std::min(most, wanted * room / blocks), 1);
        const double waves = double(blocks * parts) / double(room), full = std::ceil(waves) - 1;
        const double cost = (full + SHORTEST_WAVE + (1 - SHORTEST_WAVE) * (waves - full)) / waves +
                            COST_OF_WAVE * waves +
                            (parts > 1 ? COST_OF_MERGE + cost_of_part * double(parts) : 0);
        if (cost < least_cost) least_cost = cost, best = parts;
    }
    return int(best);
}

AccessPattern choose_pattern(const DeviceProps &props, const Reduction &job) {
    /* Tiles gain nothing for a smaller array. */
    constexpr int64_t SMALL_BYTES = 16 << 10;
    /* Below these, the ends of rows or the merging of columns would cost more than the reading. */
    constexpr int64_t SHORTEST_ROW_BYTES = 512, NARROWEST_COLUMNS_BYTES = 128,
                      SHORTEST_COLUMN = 1024;
    /* A warp takes a row of up to this length, or a much longer one if there are enough for all. */
    constexpr int64_t SHORT_ROW_BYTES = 2 << 10, LONGEST_SHORT_ROW_BYTES = 1 << 20,
                      ROWS_PER_MULTIPROCESSOR = 128;
    constexpr int64_t LONGEST_ROW_IN_TILES = 256;
    const int size = fk_dtype_size(job.dtype);
    const int64_t slice_bytes = job.length * size;
    const bool is_small = job.slices * slice_bytes <= SMALL_BYTES;
    const AccessPattern general = is_small ? AccessPattern::ITEMS : AccessPattern::TILES;
    const Loop<2> &along = job.reduced.at[0];
    if (job.reduced.count != 1 || job.kept.count > FEW_LOOPS || along.strides[FLAT] != 1)
        return general;
    if (along.strides[INPUT] == size) {
        const bool are_many = job.slices >= props.multiprocessors * ROWS_PER_MULTIPROCESSOR;
        if (slice_bytes > (are_many ? LONGEST_SHORT_ROW_BYTES : SHORT_ROW_BYTES))
            return AccessPattern::ROWS;
        /* The threads of a tile would all read the same banks if rows were whole vectors apart. */
        const bool suits_tiles = are_many && slice_bytes < SHORTEST_ROW_BYTES &&
                                 job.length < LONGEST_ROW_IN_TILES &&
                                 job.kept.at[0].strides[INPUT] % VECTOR_BYTES;
        return suits_tiles ? general : AccessPattern::SHORT_ROWS;
    }
    if (suits_short_columns(props, job, size)) return AccessPattern::SHORT_COLUMNS;
    if (!has_aligned_columns(job, size)) return general;
    const bool fits_one_wave = job.slices * slice_bytes <= props.multiprocessors * (32 << 10);
    const bool suits_columns =
        job.kept.at[0].extent * size >= NARROWEST_COLUMNS_BYTES && job.length >= SHORTEST_COLUMN;
    return fits_one_wave || suits_columns ? AccessPattern::COLUMNS : general;
}

Reduction describe_reduction(const fk_reduce_params &params, const fk_array *out, const View &in) {
    const fk_array input = in.array();
    const fk_byte_range span = fk_span_of(&input);
    Reduction job;
    static_cast<ReduceParams &>(job) = {};
    job.data = in.data, job.dtype = in.dtype;
    job.span = {reinterpret_cast<const char *>(span.start),
                reinterpret_cast<const char *>(span.end)};
    job.n_extrema = params.n_extrema, job.wants_values = params.has_values,
    job.wants_index = params.has_indices, job.marks_all_nan = params.marks_all_nan;
    job.has_usual_outputs = true;
    job.parts = job.vector = 1;
    for (int e = 0; e < params.n_extrema; e++) {
        const fk_array *values = fk_reduce_values(&params, out, e),
                       *indices = fk_reduce_indices(&params, out, e);
        job.extrema[e] = {fk_key_rule_for({in.dtype, params.extrema[e], params.nan}),
                          values ? values->data : nullptr, indices ? indices->data : nullptr,
                          indices ? indices->dtype : FK_INT64,
                          indices ? int(indices->itemsize) : 0};
        job.has_usual_outputs &= (!values || fk_is_aligned(values)) &&
                                 (!indices || (fk_is_aligned(indices) && indices->itemsize >= 4));
    }
    gather_loops(job, params, out, in);
    job.are_rows_aligned = (address_bits(job, 0) | job.length * in.itemsize) % VECTOR_BYTES == 0;
    return job;
}

void reduce(const StreamGuard &stream, const fk_reduce_params &params, const fk_array *out,
            const View &in, int *all_nan) {
    Reduction job = describe_reduction(params, out, in);
    job.all_nan = all_nan;
    run_reduction(stream, job);
}

fk_status run_reduce(const StreamGuard &stream, const fk_call &call) {
    if (fk_array_size(call.in) == 0) return FK_OK;
    const fk_reduce_params &params = call.params.reduce;
    DeviceBuffer aligned(stream);
    const View in =
        fk_is_aligned(call.in) ? View(call.in[0]) : temporary_copy(stream, aligned, call.in[0]);
    DeviceFlag all_nan(stream);
    const bool reports_all_nan = params.nan != FK_NAN_WINS && call.sync_for_nan;
    reduce(stream, params, call.out, in, reports_all_nan ? all_nan.allocate() : nullptr);
    stream.note_write(call.out->data);
    return all_nan.is_set() ? FK_ALL_NAN : FK_OK;
}
