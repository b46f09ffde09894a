/* Chooses the items that share a tile with one transform, so that a warp reads and writes long
 * runs. */
#include "gpu/cuda/hadamard/tile_bits.cuh"
#include "gpu/cuda/tile_shape.cuh"

namespace {

using BatchLoop = Loop<BATCH_OPERANDS>;
using Batch = Loops<BATCH_OPERANDS>;
constexpr int64_t FAR = INT64_MAX;

TileSide describe_side(const AxisTransform &job, const View &view, const View &dst, bool has_order,
                       bool has_signs) {
    TileSide side = {};
    side.data = view.data, side.dtype = fk_part_dtype(view.dtype);
    side.order = has_order ? job.params.order : FK_NATURAL;
    side.signs = has_signs ? job.params.signs : nullptr;
    const fk_array array = view.array();
    if (view.size())
        side.last_safe = reinterpret_cast<const char *>(fk_span_of(&array).end) - part_bytes(view);
    const int axes[] = {job.axis, job.second_axis};
    for (int i = 0; i < 2; i++) {
        const bool is_padded = axes[i] >= 0 && view.shape[axes[i]] < dst.shape[axes[i]];
        side.axis_strides[i] = axes[i] >= 0 ? view.strides[axes[i]] : 0;
        side.lengths[i] = is_padded ? view.shape[axes[i]] : FAR;
        side.is_padded |= is_padded;
    }
    return side;
}

class Planner {
  public:
    Planner(TilePlan &plan, const AxisTransform &job, const Pass &given, const View &dst,
            const View &src)
        : plan(plan), pass(plan.pass), job(job), size(work_bytes(job.params.work)),
          register_bits(register_bits_for(size)), has_base(given.is_last && job.base.packed_signs),
          item_bytes{part_bytes(dst), part_bytes(src)} {
        const fk_hadamard_params &params = job.params;
        pass.sides[SRC] = describe_side(job, src, dst, given.is_first && params.inverse,
                                        given.is_first && !params.inverse);
        pass.sides[DST] = describe_side(job, dst, dst, given.is_last && !params.inverse,
                                        given.is_last && params.inverse);
        pass.done = given.done, pass.length_bits = floor_log2(job.length);
        pass.row_bits = has_base ? std::min(2, floor_log2(job.base.order)) : 0;
        pass.groups = has_base ? int(job.base.order >> pass.row_bits) : 1;
        pass.axis_bits = given.stages + pass.row_bits, pass.second_bits = job.second_stages;
        pass.matrix = nullptr;
        pass.factor = given.is_last ? params.factor : 1,
        pass.divisor = given.is_last ? params.divisor : 1;
        pass.divisor_bits = pass.divisor & (pass.divisor - 1) ? -1 : floor_log2(pass.divisor);
        pass.overflow = given.is_last ? job.overflow : nullptr;
        plan.has_base = has_base;
        plan.has_usual_dtypes = has_usual_dtypes(params.work, dst, src) && pass.divisor_bits >= 0 &&
                                (!has_base || pass.row_bits == 2);
        gather_batch(dst, src);
    }

    void plan_tile(const DeviceProps &props, const Pass &given, int64_t items) {
        const int block_bits = std::min(register_bits + MAX_THREAD_BITS,
                                        floor_log2(given.tile_bytes / (size * pass.groups)));
        pass.strided = pass.flat.take(choose_strided_loop());
        choose_bits(props, block_bits + given.cluster_bits,
                    given.cluster_bits ? given.run_bytes : RUN_BYTES / 2, items);
        BatchLoop tiles = {ceil_div(pass.strided.extent, 1 << pass.strided_bits), {}};
        for (int k = 0; k < BATCH_OPERANDS; k++)
            tiles.strides[k] =
                (k == STRIDED ? 1 : pass.strided.strides[k]) * (1 << pass.strided_bits);
        pass.flat.add(tiles);
        sort_batch();
        pass.flat_count = pass.flat.size(), pass.tile_bits = tile_bits();
        pass.cluster_bits = std::max(pass.tile_bits - block_bits, 0);

        SideBits sides[2];
        for (const int side : {DST, SRC}) {
            plan.run_bytes[side] = sort_bits(side, sides[side].by_stride);
            sides[side].most_vector_bits = count_vector_bits(side, sides[side].by_stride);
        }
        plan_rounds(plan, size, sides);
        plan.blocks = ceil_div(pass.flat_count, int64_t{1} << pass.flat_bits) << pass.cluster_bits;
        plan.shared_bytes =
            pass.round_count > 1 ? pass.groups * size << (pass.tile_bits - pass.cluster_bits) : 0;
        choose_threads(props);
    }

  private:
    TilePlan &plan;
    TilePass &pass;
    const AxisTransform &job;
    const int size, register_bits;
    const bool has_base;
    const int64_t item_bytes[2];

    int tile_bits() const {
        return pass.axis_bits + pass.second_bits + pass.strided_bits + pass.flat_bits;
    }

    /* How far a step moves in one side's memory. Sequency order has the distances of dyadic order.
     */
    int64_t distance(int side, int64_t bytes, int64_t position, int axis = 0) const {
        const TileSide &array = pass.sides[side];
        const int bits = axis ? pass.second_bits : pass.length_bits;
        const int64_t place =
            array.order == FK_NATURAL ? position : place_in_order(position, bits, FK_DYADIC);
        return std::abs(bytes + place * array.axis_strides[axis]);
    }

    int64_t distance(int side, const int64_t (&strides)[BATCH_OPERANDS], int64_t steps = 1) const {
        return distance(side, strides[side] * steps, strides[POSITION] * steps);
    }

    int64_t strided_distance(int side, int bit) const {
        return int64_t{1} << bit < pass.strided.extent
                   ? distance(side, pass.strided.strides, int64_t{1} << bit)
                   : FAR;
    }

    int64_t flat_distance(int side, int bit) const {
        return int64_t{1} << bit < pass.flat.size()
                   ? distance(side, pass.flat.offsets(int64_t{1} << bit).of)
                   : FAR;
    }

    void sort_batch() {
        pass.flat.simplify([&](const BatchLoop &loop) {
            return std::min(distance(DST, loop.strides), distance(SRC, loop.strides));
        });
    }

    /* A loop along the axis counts positions only if the kernel needs them. It can otherwise be
     * joined to other loops. */
    void add_along_axis(int64_t extent, int64_t positions) {
        const TileSide &dst = pass.sides[DST], &src = pass.sides[SRC];
        const int64_t period = job.params.signs_length,
                      signs = (dst.signs || src.signs) && positions < period ? positions : 0;
        if (signs && extent * positions > period)
            return add_along_axis(period / positions, positions),
                   add_along_axis(extent * positions / period, period);
        if (src.is_padded || src.order != FK_NATURAL || dst.order != FK_NATURAL)
            pass.flat.add({extent, {0, 0, positions, signs}});
        else
            pass.flat.add(
                {extent,
                 {positions * dst.axis_strides[0], positions * src.axis_strides[0], 0, signs}});
    }

    void gather_batch(const View &dst, const View &src) {
        if (fk_is_complex(dst.dtype)) pass.flat.add({2, {item_bytes[DST], item_bytes[SRC]}});
        for (int axis = 0; axis < dst.ndim; axis++)
            if (axis != job.axis && axis != job.second_axis)
                pass.flat.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
        const int64_t covered = int64_t{pass.groups} << (pass.done + pass.axis_bits);
        int64_t end = job.length;
        /* In an ordered source, the highest bits of a position are neighbours, from the top down.
         */
        const bool has_ordered_rows =
            pass.sides[SRC].order != FK_NATURAL && std::abs(src.strides[job.axis]) < RUN_BYTES;
        for (int bit = 0; has_ordered_rows && bit < WARP_BITS + 1 && end > covered; bit++)
            add_along_axis(2, end /= 2);
        add_along_axis(int64_t{1} << pass.done, 1);
        add_along_axis(end / covered, covered);
        add_along_axis(dst.shape[job.axis] / job.length, job.length);
        sort_batch();
    }

    /* If each array has its own innermost loop, the tile needs both, and one has to be the strided
     * loop. Otherwise that is a long loop, whose last tile wastes little. */
    int choose_strided_loop() const {
        constexpr int64_t LONG_LOOP = 256;
        const BatchLoop *const loops = pass.flat.at;
        auto is_innermost = [&](int loop, int side) {
            return distance(side, loops[loop].strides) == item_bytes[side];
        };
        if (pass.flat.count < 2) return 0;
        if ((is_innermost(0, DST) && is_innermost(1, SRC)) ||
            (is_innermost(0, SRC) && is_innermost(1, DST)))
            return loops[1].extent > loops[0].extent;
        if (loops[0].extent >= LONG_LOOP) return 0;
        return int(std::max_element(loops, loops + pass.flat.count,
                                    [](auto &a, auto &b) { return a.extent < b.extent; }) -
                   loops);
    }

    /* Lists the tile's bits by their distances on one side, and returns the length of its runs
     * there. */
    int64_t sort_bits(int side, BitList &sorted) const {
        int64_t distances[MAX_TILE_BITS], *next = distances;
        for (int bit = 0; bit < pass.axis_bits; bit++)
            *next++ = distance(side, 0, int64_t{1} << (pass.done + bit));
        for (int bit = 0; bit < pass.second_bits; bit++)
            *next++ = distance(side, 0, int64_t{1} << bit, 1);
        for (int bit = 0; bit < pass.strided_bits; bit++) *next++ = strided_distance(side, bit);
        for (int bit = 0; bit < pass.flat_bits; bit++) *next++ = flat_distance(side, bit);
        sorted.count = 0;
        for (int bit = 0; bit < next - distances; bit++) {
            int place = sorted.count++;
            for (; place && distances[sorted.at[place - 1]] > distances[bit]; place--)
                sorted.at[place] = sorted.at[place - 1];
            sorted.at[place] = bit;
        }
        int64_t run = item_bytes[side];
        for (const int bit : sorted) {
            if (!continues(distances[bit], run)) break;
            run += distances[bit] * (bit == pass.axis_bits - 1 ? 2 * pass.groups - 1 : 1);
        }
        return run;
    }

    /* A run may have gaps as long as its items, as the real parts of a complex array have. */
    static bool continues(int64_t distance, int64_t run) { return distance <= 2 * run; }

    /* The step in one side's memory of a bit that is not part of the flat index. */
    int64_t step_of(int side, int bit) const {
        const TileSide &array = pass.sides[side];
        if (bit < pass.axis_bits) return array.axis_strides[0] * (int64_t{1} << (pass.done + bit));
        if ((bit -= pass.axis_bits) < pass.second_bits)
            return array.axis_strides[1] * (int64_t{1} << bit);
        return loop_step(side, pass.strided) * (int64_t{1} << (bit - pass.second_bits));
    }

    int64_t loop_step(int side, const BatchLoop &loop) const {
        return loop.strides[side] + loop.strides[POSITION] * pass.sides[side].axis_strides[0];
    }

    int count_vector_bits(int side, const BitList &sorted) const {
        const int not_flat = pass.tile_bits - pass.flat_bits;
        if (!plan.has_usual_dtypes || pass.sides[side].order != FK_NATURAL) return 0;
        auto is_row = [&](int bit) {
            return bit < pass.axis_bits && bit >= pass.axis_bits - pass.row_bits;
        };
        int bits = 0;
        while (item_bytes[side] << bits < VECTOR_BYTES && sorted.at[bits] < not_flat &&
               !is_row(sorted.at[bits]) &&
               step_of(side, sorted.at[bits]) == item_bytes[side] << bits)
            bits++;
        for (; bits; bits--) {
            int64_t others = intptr_t(pass.sides[side].data) |
                             (pass.groups > 1 ? step_of(side, pass.axis_bits - 1) : 0);
            for (int i = 0; i < pass.flat.count; i++) others |= loop_step(side, pass.flat.at[i]);
            for (int bit = 0; bit < not_flat; bit++)
                others |= sorted.mask_of_first(bits) >> bit & 1 ? 0 : step_of(side, bit);
            if (others % (item_bytes[side] << bits) == 0) break;
        }
        return bits;
    }

    /* Threads that can take several tasks are so few that three blocks share a multiprocessor. */
    void choose_threads(const DeviceProps &props) {
        const bool has_loop = has_base || !plan.has_usual_dtypes;
        const int fitting = props.shared_bytes / std::max(plan.shared_bytes, 1),
                  most = max_tile_threads(has_loop);
        plan.threads = pass.groups << (pass.tile_bits - pass.cluster_bits - register_bits);
        while (has_loop && plan.threads > std::max(most / std::clamp(fitting, 1, 3), pass.groups) &&
               plan.threads % 2 == 0)
            plan.threads /= 2;
    }

    bool wastes_little(int strided_bits, int share) const {
        const int64_t extent = pass.strided.extent;
        return (round_up(extent, 1 << strided_bits) - extent) * share <= extent;
    }

    bool try_lengthening(int side, int64_t run) {
        const bool may_stride = wastes_little(pass.strided_bits + 1, run < RUN_BYTES / 4 ? 1 : 8);
        const int64_t strided = may_stride ? strided_distance(side, pass.strided_bits) : FAR,
                      flat = flat_distance(side, pass.flat_bits);
        if (run >= RUN_BYTES || !continues(std::min(strided, flat), run)) return false;
        return ++(strided <= flat ? pass.strided_bits : pass.flat_bits);
    }

    /* Long runs come first. Then come enough bits for the registers beside a warp's, and then
     * enough threads for a block. */
    void choose_bits(const DeviceProps &props, int most, int wanted_run, int64_t items) {
        constexpr int USUAL_BYTES = 36 << 10, BLOCKS_PER_MULTIPROCESSOR = 2;
        const int64_t wanted_items =
            std::clamp<int64_t>(items / (props.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
                                WARP << register_bits, USUAL_BYTES / size);
        pass.strided_bits = std::max(register_bits - pass.axis_bits - pass.second_bits, 0),
        pass.flat_bits = 0;
        while (tile_bits() < most) {
            BitList sorted[2];
            const int64_t runs[] = {sort_bits(DST, sorted[DST]), sort_bits(SRC, sorted[SRC])};
            const int side = runs[SRC] < runs[DST] ? SRC : DST;
            const bool is_small = int64_t{pass.groups} << tile_bits() <= wanted_items / 2;
            if ((is_small || runs[side] < wanted_run) &&
                (try_lengthening(side, runs[side]) || try_lengthening(!side, runs[!side])))
                continue;
            const uint32_t not_flat = bits_between(0, tile_bits() - pass.flat_bits);
            const int registers =
                std::min(__builtin_popcount(not_flat & ~sorted[DST].mask_of_first(WARP_BITS)),
                         __builtin_popcount(not_flat & ~sorted[SRC].mask_of_first(WARP_BITS)));
            const bool may_stride = wastes_little(pass.strided_bits + 1, 8);
            if (!is_small && (registers >= register_bits || !may_stride)) break;
            const bool strides =
                registers < register_bits ||
                strided_distance(side, pass.strided_bits) <= flat_distance(side, pass.flat_bits);
            ++(may_stride && strides ? pass.strided_bits : pass.flat_bits);
        }
    }
};

} // namespace

TilePlan plan_tile_pass(const DeviceProps &props, const AxisTransform &job, const Pass &pass,
                        const View &dst, const View &src) {
    TilePlan plan;
    Planner(plan, job, pass, dst, src)
        .plan_tile(props, pass, dst.size() << fk_is_complex(dst.dtype));
    return plan;
}
