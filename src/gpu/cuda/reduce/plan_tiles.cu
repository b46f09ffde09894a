/* Chooses the tile of a reduction, and how threads and blocks share the work. */
#include "gpu/cuda/reduce/plan.cuh"
#include "gpu/cuda/reduce/tiles.cuh"
#include "gpu/cuda/tile_shape.cuh"

namespace {

/* TILE_BLOCKS_PER_SM tiles of this size fit one multiprocessor of an H100. */
constexpr int MAX_TILE_BYTES = 42 << 10;

/* The shape's loops are the kept loops, and then the reduced ones. */
class Planner {
  public:
    Planner(const DeviceProps &props, const Reduction &job, TileShape &shape)
        : props(props), job(job), shape(shape), first_reduced(job.kept.count) {}

    ReduceTiles plan() {
        choose_shape();
        static_cast<ReduceParams &>(tiles) = job;
        tiles.output_count = int(product(0, first_reduced));
        for (int loop = first_reduced; loop < shape.count; loop++)
            tiles.chunks.add(job.reduced.at[loop - first_reduced], shape.at[loop].piece);
        lay_out_threads();
        tiles.load = shape.plan_load(int(round_up(tiles.thread_count, WARP)));
        tiles.shared_bytes = std::max(int(shape.shared_bytes), tiles.thread_count * MERGED_BYTES);
        choose_parts();
        lay_out_outputs();
        return tiles;
    }

  private:
    const DeviceProps &props;
    const Reduction &job;
    TileShape &shape;
    const int first_reduced;
    ReduceTiles tiles;

    int64_t product(int first_loop, int end) const {
        int64_t items = 1;
        for (int loop = first_loop; loop < end; loop++) items *= shape.at[loop].piece;
        return items;
    }

    int scanned_loop() const {
        auto is_shorter = [](const auto &a, const auto &b) { return a.piece < b.piece; };
        return int(std::max_element(shape.at + first_reduced, shape.at + shape.count, is_shorter) -
                   shape.at);
    }

    int64_t scans() const { return shape.items() / shape.at[scanned_loop()].piece; }

    bool holds_whole_slices() const {
        return job.reduced.count == 1 && job.reduced.at[0].strides[FLAT] == 1 &&
               shape.at[first_reduced].is_whole();
    }

    /* Long runs come first, and then long scans, which leave less to merge. */
    void choose_shape() {
        constexpr int64_t USUAL_BYTES = 28 << 10, LEAST_BYTES = 4 << 10,
                          BLOCKS_PER_MULTIPROCESSOR = 2;
        const int64_t size = shape.item_bytes,
                      wanted_bytes =
                          std::clamp(job.slices * job.length * size /
                                         (props.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
                                     LEAST_BYTES, USUAL_BYTES);
        /* Narrow tiles make more blocks, which is better than parts if it fills the GPU. */
        const bool has_many_slices =
            job.slices * size >= RUN_BYTES * props.multiprocessors * (TILE_BLOCKS_PER_SM - 1);
        const int64_t wanted_run = wanted_bytes < USUAL_BYTES ? RUN_BYTES / 4
                                   : has_many_slices          ? RUN_BYTES
                                                              : 2 * RUN_BYTES;
        const std::function<bool()> fits = [&] {
            return shape.shared_bytes <= std::min(MAX_TILE_BYTES, props.largest_tile()) &&
                   (scans() <= REDUCE_THREADS || holds_whole_slices());
        };
        for (;;) {
            const auto [loop, items] = shape.find_run(shape.source_order);
            if (loop < 0 || items * size >= wanted_run * 3 / 4 ||
                !shape.grow(loop, items * size < RUN_BYTES / 2, fits))
                break;
        }
        auto is_small = [&] { return shape.items() * size < wanted_bytes; };
        for (int loop = first_reduced; loop < shape.count; loop++) {
            const TileShape::Axis &axis = shape.at[loop];
            while (!axis.is_whole() && (is_small() || axis.extent <= 2 * axis.piece) &&
                   shape.grow(loop, false, fits))
                continue;
        }
        for (int loop = 0; loop < first_reduced; loop++)
            while (!shape.at[loop].is_whole() && is_small() && shape.grow(loop, false, fits))
                continue;
    }

    /* Neighbouring threads read neighbouring places in shared memory. */
    void lay_out_threads() {
        const int scanned = scanned_loop();
        tiles.scan_length = int(shape.at[scanned].piece),
        tiles.scan_stride = int(shape.at[scanned].shared_stride);
        tiles.scan_flat_stride = job.reduced.at[scanned - first_reduced].strides[FLAT];
        tiles.shares_slices = !holds_whole_slices() || tiles.output_count <= REDUCE_THREADS / 4;
        const int64_t ranks = tiles.shares_slices
                                  ? std::min<int64_t>(REDUCE_THREADS / scans(), tiles.scan_length)
                                  : 1;
        tiles.ranks = ranks;
        tiles.thread_count = int(std::min<int64_t>(scans() * ranks, REDUCE_THREADS));
        int64_t slot_stride = tiles.output_count;
        for (int i = 0; i < shape.count && tiles.shares_slices; i++) {
            const int loop = shape.source_order[i];
            const TileShape::Axis &axis = shape.at[loop];
            if (loop < first_reduced) {
                tiles.threads.add({axis.piece, {axis.shared_stride, 0, product(0, loop), 0}});
                continue;
            }
            const int64_t extent = loop == scanned ? ranks : axis.piece;
            tiles.threads.add(
                {extent,
                 {axis.shared_stride, job.reduced.at[loop - first_reduced].strides[FLAT],
                  slot_stride, loop == scanned}});
            slot_stride *= extent;
        }
    }

    void choose_parts() {
        /* A second launch costs as much as this many chunks. */
        constexpr int64_t CHUNKS_PER_LAUNCH = 2;
        int64_t blocks = job.n_extrema;
        for (int loop = 0; loop < first_reduced; loop++)
            blocks *= ceil_div(shape.at[loop].extent, shape.at[loop].piece);
        const int64_t room =
            props.multiprocessors *
            std::clamp<int64_t>(
                props.shared_bytes / (tiles.shared_bytes + RESERVED_SHARED_BYTES), 1,
                TILE_BLOCKS_PER_SM * REDUCE_THREADS / round_up(tiles.thread_count, WARP));
        tiles.parts = tiles.chunks.size <= CHUNKS_PER_LAUNCH
                          ? 1
                          : choose_parts_by_waves(blocks, room, tiles.chunks.size, job);
    }

    void lay_out_outputs() {
        const int step_cost = 40 + 4 * tiles.scan_length;
        Loop<3> outputs[2][MAX_TILE_LOOPS] = {{{1, {}}}, {{1, {}}}};
        int64_t slices = 1;
        for (int i = 0; i < first_reduced; i++) {
            Loop<KEPT_OPERANDS> loop = job.kept.at[i];
            for (int which = 0; which < job.n_extrema; which++) {
                int64_t *const strides = loop.strides + which * PER_EXTREMUM;
                if (tiles.parts > 1) strides[VALUES] = slices;
                outputs[which][i] = {
                    shape.at[i].piece,
                    {shape.at[i].shared_stride, strides[VALUES], strides[INDICES]}};
            }
            tiles.grid.add(loop, shape.at[i].piece);
            slices *= loop.extent;
        }
        for (int which = 0; which < job.n_extrema; which++)
            tiles.outputs[which] = Walk<3>(outputs[which], std::max(first_reduced, 1),
                                           int(round_up(tiles.thread_count, WARP)), step_cost);
    }
};

} // namespace

std::optional<ReduceTiles> plan_reduce_tiles(const DeviceProps &props, const Reduction &job) {
    if (!job.reduced.count || job.kept.count + job.reduced.count > MAX_TILE_LOOPS)
        return std::nullopt;
    TileShape::Axis axes[MAX_TILE_LOOPS], *next = axes;
    for (int i = 0; i < job.kept.count; i++)
        *next++ = {job.kept.at[i].extent, job.kept.at[i].strides[INPUT]};
    for (int i = 0; i < job.reduced.count; i++)
        *next++ = {job.reduced.at[i].extent, job.reduced.at[i].strides[INPUT]};
    TileShape shape(job.data, fk_dtype_size(job.dtype), axes, int(next - axes));
    if (!shape.is_dense_enough()) return std::nullopt;
    return Planner(props, job, shape).plan();
}
