#include "gpu/cuda/tile_shape.cuh"

#include <numeric>

namespace {

/* Returns the length of the fewest equal pieces that are about as long as `wanted`. If the extent
 * and `most_unit` are multiples of some power of two, the length is too. */
int64_t equal_piece(int64_t extent, int64_t wanted, int64_t most_unit) {
    constexpr int64_t MANY_PIECES = 16;
    const int64_t pieces = ceil_div(extent, wanted);
    const int64_t unit = std::min(lowest_bit(extent | most_unit), int64_t{1} << floor_log2(wanted));
    return pieces > MANY_PIECES ? wanted / unit * unit : round_up(ceil_div(extent, pieces), unit);
}

} // namespace

TileShape::TileShape(const char *data, int item_bytes, const Axis *loops, int count)
    : item_bytes(item_bytes), count(count), data(data) {
    std::copy_n(loops, count, at);
    std::iota(source_order, source_order + count, 0);
    for (int i = 1; i < count; i++)
        for (int *loop = source_order + i;
             loop != source_order && std::abs(at[*loop].stride) < std::abs(at[loop[-1]].stride);
             loop--)
            std::swap(*loop, loop[-1]);
    lay_out();
}

bool TileShape::is_dense_enough() const {
    for (int i = 0; i < count; i++)
        if (const int64_t stride = std::abs(at[source_order[i]].stride))
            return stride <= item_bytes + SECTOR_BYTES;
    return false;
}

int64_t TileShape::items() const {
    int64_t items = 1;
    for (int loop = 0; loop < count; loop++) items *= at[loop].piece;
    return items;
}

std::pair<int, int64_t> TileShape::find_run(const int *order) const {
    int64_t items = 1;
    for (int i = 0; i < count; i++) {
        items *= at[order[i]].piece;
        if (!at[order[i]].is_whole()) return {order[i], items};
    }
    return {-1, items};
}

bool TileShape::is_even(int loop, int64_t piece, bool is_urgent) const {
    const int64_t extent = at[loop].extent;
    return piece > at[loop].piece &&
           (round_up(extent, piece) - extent) * (is_urgent ? 3 : 12) <= extent;
}

bool TileShape::grow(int loop, bool is_urgent, const std::function<bool()> &fits) {
    const int64_t extent = at[loop].extent, old = at[loop].piece,
                  step = std::max<int64_t>(old / 4, 1);
    auto fits_with = [&](int64_t piece) {
        at[loop].piece = piece, lay_out();
        if (fits()) return true;
        at[loop].piece = old, lay_out();
        return false;
    };
    auto try_growing = [&](int unit, bool allows_overlap) {
        int64_t wanted = std::min(2 * old, extent);
        while (!is_even(loop, equal_piece(extent, wanted, unit), allows_overlap)) wanted += step;
        for (int64_t tried = 0; wanted > old; wanted -= step) {
            const int64_t piece = equal_piece(extent, wanted, unit);
            if (piece != tried && is_even(loop, piece, allows_overlap) && fits_with(tried = piece))
                return true;
        }
        return false;
    };
    /* Pieces keep vectors aligned if they can. Losing that is worth it only to grow much further.
     */
    if (try_growing(VECTOR_BYTES, false)) return true;
    constexpr int SMALL_TILE_BYTES = 20 << 10;
    const bool has_room = shared_bytes <= SMALL_TILE_BYTES;
    return ((is_urgent || has_room) && try_growing(1, false)) ||
           (is_urgent && try_growing(VECTOR_BYTES, true));
}

void TileShape::lay_out() {
    segment_start = 0, segment_bytes = item_bytes;
    for (segment_loops = 0; segment_loops < count; segment_loops++) {
        Axis &axis = at[source_order[segment_loops]];
        if (std::abs(axis.stride) > segment_bytes + SECTOR_BYTES) break;
        axis.shared_stride = axis.stride;
        segment_start += std::min<int64_t>(axis.stride, 0) * (axis.piece - 1);
        segment_bytes += std::abs(axis.stride) * (axis.piece - 1);
    }
    int64_t start_bits = intptr_t(data) + segment_start;
    for (int i = 0; i < count; i++) {
        const Axis &axis = at[source_order[i]];
        if (i >= segment_loops)
            start_bits |= axis.stride;
        else if (!axis.is_whole())
            start_bits |= axis.stride * (axis.piece | axis.extent);
    }
    /* Two segments never share a vector. */
    const int64_t alignment = lowest_bit(start_bits | VECTOR_BYTES);
    shared_bytes = padded_segment_bytes =
        round_up(segment_bytes, alignment) + VECTOR_BYTES - alignment;
    for (int i = segment_loops; i < count; i++) {
        Axis &axis = at[source_order[i]];
        axis.shared_stride = shared_bytes + ((axis.stride - shared_bytes) & (VECTOR_BYTES - 1));
        shared_bytes += axis.shared_stride * (axis.piece - 1);
    }
    shared_bytes = round_up(shared_bytes + VECTOR_BYTES - alignment, BANK_BYTES);
}

TileLoad TileShape::plan_load(int threads) const {
    constexpr int INSTRUCTIONS_PER_VECTOR = 15;
    TileLoad load;
    load.span = {data, data + item_bytes}, load.tile_start = 0, load.tile_end = item_bytes;
    for (const Axis *axis = at; axis < at + count; axis++) {
        (axis->stride < 0 ? load.span.start : load.span.end) += axis->stride * (axis->extent - 1);
        (axis->stride < 0 ? load.tile_start : load.tile_end) += axis->stride * (axis->piece - 1);
    }
    load.segment_start = int(segment_start), load.segment_bytes = int(segment_bytes);
    Loop<3> loops[MAX_TILE_LOOPS + 1], *next = loops;
    *next++ = {ceil_div(padded_segment_bytes, VECTOR_BYTES),
               {VECTOR_BYTES, VECTOR_BYTES, -VECTOR_BYTES}};
    for (int i = segment_loops; i < count; i++)
        if (const Axis &axis = at[source_order[i]]; axis.piece > 1)
            *next++ = {axis.piece, {axis.stride, axis.shared_stride, 0}};
    load.vectors = Walk<3>(loops, int(next - loops), threads, INSTRUCTIONS_PER_VECTOR);
    return load;
}
