/* Divides the stages of a transform into passes. A tile that holds more stages saves passes, but it
 * is narrower or takes more shared memory, and both of those slow each pass. */
#include <cmath>
#include <iterator>

#include "gpu/cuda/hadamard/tiles.cuh"

namespace {

/* Each choice makes a pass so many times slower. The figures are those of an H200. */
struct TileChoice {
    int bytes, cluster_bits;
    double slowdown;
};

struct RunChoice {
    int bytes;
    double slowdown;
};

/* At the first four sizes, three or more, three, two and one blocks fit a multiprocessor. */
constexpr TileChoice TILES[] = {{36 << 10, 0, 1},    {74 << 10, 0, 1.1}, {112 << 10, 0, 1.25},
                                {200 << 10, 0, 1.6}, {32 << 10, 3, 1.4}, {64 << 10, 3, 1.6}};
constexpr RunChoice RUNS[] = {{128, 1}, {64, 1.12}, {32, 1.75}, {16, 3}, {8, 5}, {1, 10}};
/* Blocks exchange float32 values, which are twice the bytes of a 16-bit array. */
constexpr double CLUSTER_SLOWDOWN_FOR_16_BITS = 1.7;
/* A further pass costs this much more than its bytes alone. */
constexpr double PASS_SLOWDOWN = 1.1;

/* Scratch memory is avoided at any cost for a transform of at most this many stages. */
constexpr int MOST_STAGES_WITHOUT_SCRATCH = 12;

/* The bits that a tile needs beside its stages, to hold runs of `run_bytes` of an array in which
 * `stride` bytes lie between the items of one transform. */
int bits_beside(int64_t stride, int64_t item_bytes, int run_bytes) {
    return ceil_log2(std::min<int64_t>(stride, run_bytes) / item_bytes);
}

int64_t finest_stride(const AxisTransform &job, const View &view) {
    const int64_t stride = std::abs(view.strides[job.axis]);
    return job.second_axis < 0 ? stride : std::min(stride, std::abs(view.strides[job.second_axis]));
}

/* Shorter transforms fit one block. Longer ones need so many rounds that two passes are faster. */
bool suits_clusters(const DeviceProps &props, const AxisTransform &job, const View &dst,
                    const View &src) {
    constexpr int LEAST_STAGES = 10, MOST_STAGES = 16;
    const fk_hadamard_params &params = job.params;
    return props.architecture >= 90 && has_usual_dtypes(params.work, dst, src) &&
           params.divisor == lowest_bit(params.divisor) && !job.base.packed_signs &&
           job.second_axis < 0 && params.order == FK_NATURAL && job.stages >= LEAST_STAGES &&
           job.stages + fk_is_complex(dst.dtype) <= MOST_STAGES;
}

/* Returns false if the stages do not fit so many passes. */
bool try_splitting(Passes &passes, const AxisTransform &job, const View &dst, const View &src,
                   TileChoice tile, int run_bytes) {
    const int tile_bytes = tile.bytes;
    const int size = work_bytes(job.params.work),
              most_bits = register_bits_for(size) + MAX_THREAD_BITS;
    const int whole = std::min(most_bits, floor_log2(tile_bytes / size)),
              with_base = std::min(most_bits - (job.base.packed_signs ? 2 : 0),
                                   floor_log2(tile_bytes / (size * job.base.order)));
    const bool is_single = passes.count == 1,
               reads_in_order = !is_single && job.params.inverse && job.params.order != FK_NATURAL;
    const int64_t written_bytes = is_single ? part_bytes(dst) : size;
    const int beside_first =
        std::max(bits_beside(reads_in_order ? run_bytes : finest_stride(job, src), part_bytes(src),
                             run_bytes),
                 bits_beside(finest_stride(job, dst) / part_bytes(dst) * written_bytes,
                             written_bytes, run_bytes));
    int room[Passes::MOST], total = 0;
    for (int i = 0; i < passes.count; i++) {
        const bool is_last = i + 1 == passes.count;
        room[i] =
            (is_last ? with_base : whole) + tile.cluster_bits - job.second_stages -
            (i ? bits_beside(run_bytes, is_last ? std::min<int64_t>(size, part_bytes(dst)) : size,
                             run_bytes)
               : beside_first);
        if (room[i] < 0) return false;
        total += room[i];
    }
    if (total < job.stages) return false;
    for (int spare = total - job.stages; spare; spare--)
        --*std::max_element(room, room + passes.count);
    for (int i = 0, done = 0; i < passes.count; done += room[i++])
        passes.at[i] = {done,       room[i],   i == 0,           i + 1 == passes.count,
                        tile_bytes, run_bytes, tile.cluster_bits};
    return true;
}

double slowdown_of_runs(int64_t bytes) {
    return std::find_if(std::begin(RUNS), std::end(RUNS),
                        [&](RunChoice run) { return run.bytes <= bytes; })
        ->slowdown;
}

/* Corrects the cost for the runs that the first pass's tiles really have. */
Passes with_real_cost(Passes passes, const DeviceProps &props, const AxisTransform &job,
                      const View &dst, const View &src) {
    if (!passes.count) return passes;
    const TilePlan first = plan_tile_pass(props, job, passes.at[0], dst, src);
    const double real = slowdown_of_runs(std::min(first.run_bytes[SRC], first.run_bytes[DST]));
    passes.cost += std::max(real - slowdown_of_runs(passes.at[0].run_bytes), 0.0);
    return passes;
}

Passes cheapest_passes(const DeviceProps &props, const AxisTransform &job, const View &dst,
                       const View &src) {
    const Passes planned = split_into_passes(props, job, dst, src),
                 real = with_real_cost(planned, props, job, dst, src);
    if (real.cost == planned.cost) return real;
    const Passes more = with_real_cost(split_into_passes(props, job, dst, src, real.count + 1),
                                       props, job, dst, src);
    return more.cost < real.cost ? more : real;
}

} // namespace

bool needs_scratch_between_passes(const AxisTransform &job, const View &dst) {
    return !has_working_type(dst, job.params.work) || job.params.order != FK_NATURAL;
}

Passes split_into_passes(const DeviceProps &props, const AxisTransform &job, const View &dst,
                         const View &src, int least_count) {
    const bool is_single =
        job.second_axis >= 0 || (job.stages <= MOST_STAGES_WITHOUT_SCRATCH &&
                                 !job.base.packed_signs && needs_scratch_between_passes(job, dst));
    const double added_by_pass =
        PASS_SLOWDOWN * 2 * work_bytes(job.params.work) / double(part_bytes(dst) + part_bytes(src));
    const bool may_use_clusters = suits_clusters(props, job, dst, src);
    Passes best = {0, {}, INFINITY}, tried = best;
    for (tried.count = least_count; tried.count <= (is_single ? 1 : Passes::MOST); tried.count++) {
        for (const RunChoice &run : RUNS) {
            for (TileChoice tile : TILES) {
                if (tile.cluster_bits && (tried.count > 1 || !may_use_clusters)) continue;
                if (tile.cluster_bits && part_bytes(dst) == 2)
                    tile.slowdown *= CLUSTER_SLOWDOWN_FOR_16_BITS;
                tile.bytes = std::min(tile.bytes, props.shared_bytes);
                tried.cost = (1 + (tried.count - 1) * added_by_pass) * run.slowdown * tile.slowdown;
                if (tried.cost < best.cost && try_splitting(tried, job, dst, src, tile, run.bytes))
                    best = tried;
            }
        }
    }
    return best;
}

View start_of(const View &dst, const View &src) {
    View start = dst;
    std::copy_n(src.shape, src.ndim, start.shape);
    return start;
}

Route choose_route(const DeviceProps &props, const AxisTransform &job, const View &dst,
                   const View &src) {
    constexpr double COST_OF_COPY = 1.15;
    /* A smaller array takes less time than a search for its best route. */
    constexpr int64_t LEAST_BYTES_PER_MULTIPROCESSOR = 32 << 10;
    const View start = start_of(dst, src);
    if (src.is_laid_out_like(start) ||
        src.size() * src.itemsize < props.multiprocessors * LEAST_BYTES_PER_MULTIPROCESSOR)
        return {false, split_into_passes(props, job, dst, src)};
    const Passes direct = cheapest_passes(props, job, dst, src);
    const bool dst_holds_src = job.params.work != WIDE_WORK &&
                               (src.dtype == dst.dtype || has_working_type(dst, job.params.work));
    if (src.data == dst.data || !dst_holds_src || direct.cost <= 1 + COST_OF_COPY)
        return {false, direct};
    const Passes in_place = cheapest_passes(props, job, dst, start);
    const bool needs_more_scratch =
        in_place.count > 1 && direct.count == 1 && needs_scratch_between_passes(job, dst);
    return COST_OF_COPY + in_place.cost < direct.cost && !needs_more_scratch ? Route{true, in_place}
                                                                             : Route{false, direct};
}
