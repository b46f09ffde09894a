/* Chooses the tile of a copy or cast, and how threads share it. */
#include <numeric>

#include "gpu/cuda/copy/tiles.cuh"
#include "gpu/cuda/tile_shape.cuh"

namespace {

/* Five blocks with this much for their tiles fit one multiprocessor of an H100. */
constexpr int MAX_TILE_BYTES = 37 << 10;
constexpr int MAX_ROWS = 256;

/* The leading loops that are contiguous in the destination make a tile's columns. The last of them
 * may give only a part of its piece, and then also counts rows. */
struct Columns {
    int loops;
    int64_t last_length, count;

    int64_t length_of(const TileShape &shape, int loop) const {
        return loop + 1 < loops ? shape.at[loop].piece : loop + 1 == loops ? last_length : 1;
    }
};

Columns find_columns(const TileShape &shape, const Loops<2> &loops, int dst_size) {
    Columns columns = {0, 1, 1};
    for (int loop = 0; loop < shape.count; loop++) {
        if (loop && (loops.at[0].strides[DST] != dst_size ||
                     loops.at[loop].strides[DST] != columns.count * dst_size))
            break;
        const int64_t piece = shape.at[loop].piece,
                      room = max_vectors(dst_size) * VECTOR_BYTES / dst_size / columns.count;
        const int64_t unit =
            std::min(lowest_bit(piece | VECTOR_BYTES), int64_t{1} << floor_log2(room));
        const int64_t length = round_up(ceil_div(piece, ceil_div(piece, room / unit * unit)), unit);
        columns = {loop + 1, length, columns.count * length};
        if (length != loops.at[loop].extent) break;
    }
    return columns;
}

bool has_whole_sectors(const char *dst, const Loops<2> &loops) {
    int64_t bits = intptr_t(dst);
    for (int i = 0; i < loops.count; i++)
        if (std::abs(loops.at[i].strides[DST]) >= RUN_BYTES) bits |= loops.at[i].strides[DST];
    return bits % SECTOR_BYTES == 0;
}

/* Lengthens the shorter of the runs on the two sides, until the tile is large enough. */
void choose_shape(TileShape &shape, const DeviceProps &props, const Loops<2> &loops,
                  const char *dst, int dst_size) {
    /* Smaller tiles start too slowly, but a small array needs them to fill the GPU. */
    constexpr int64_t USUAL_BYTES = 32 << 10, LEAST_BYTES = 8 << 10, BLOCKS_PER_MULTIPROCESSOR = 4;
    const int sizes[] = {dst_size, shape.item_bytes};
    const int64_t moved = sizes[DST] + sizes[SRC];
    const int64_t wanted_bytes =
        std::clamp(loops.size() * moved / (props.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
                   LEAST_BYTES, USUAL_BYTES);
    const int64_t wanted_run = wanted_bytes == USUAL_BYTES ? RUN_BYTES : RUN_BYTES / 4;
    int dst_order[MAX_TILE_LOOPS];
    std::iota(dst_order, dst_order + shape.count, 0);
    const std::function<bool()> fits = [&] {
        return shape.shared_bytes <= std::min(MAX_TILE_BYTES, props.largest_tile()) &&
               shape.items() <= MAX_ROWS * find_columns(shape, loops, dst_size).count;
    };
    /* A row that starts inside a sector costs more than a segment does, so such rows are made
     * longer. */
    const int weight = has_whole_sectors(dst, loops) ? 1 : 4;
    for (bool is_stuck[2] = {}; !(is_stuck[DST] && is_stuck[SRC]);) {
        const std::pair<int, int64_t> runs[] = {shape.find_run(dst_order),
                                                shape.find_run(shape.source_order)};
        const int side = is_stuck[DST] ||
                         (!is_stuck[SRC] &&
                          runs[SRC].second * sizes[SRC] * weight < runs[DST].second * sizes[DST]);
        const auto [loop, items] = runs[side];
        const int64_t run = items * sizes[side];
        if (loop < 0 || (run >= wanted_run && shape.items() * moved >= wanted_bytes)) break;
        is_stuck[side] = !shape.grow(loop, run < RUN_BYTES / 2, fits);
    }
}

/* Tiles that share sectors of memory run at nearly the same time, so that L2 still holds those. The
 * two loops that cut the runs therefore come first, and the one with fewer pieces before the other.
 */
void lay_out_grid(CopyTiles &job, const TileShape &shape, const Loops<2> &loops) {
    int order[MAX_TILE_LOOPS];
    std::iota(order, order + shape.count, 0);
    int first = shape.find_run(order).first, second = shape.find_run(shape.source_order).first;
    if (first < 0) return;
    auto pieces = [&](int loop) { return ceil_div(shape.at[loop].extent, shape.at[loop].piece); };
    if (pieces(second) < pieces(first)) std::swap(first, second);
    job.grid.add(loops.at[first], shape.at[first].piece);
    if (second != first) job.grid.add(loops.at[second], shape.at[second].piece);
    for (int loop = 0; loop < shape.count; loop++)
        if (loop != first && loop != second) job.grid.add(loops.at[loop], shape.at[loop].piece);
}

/* Neighbouring rows are neighbours in shared memory, and so lie in different banks. Short rows
 * follow the destination, so that a warp's stores are near each other. */
void lay_out_rows(CopyTiles &job, const TileShape &shape, const Loops<2> &loops) {
    constexpr int SHORT_ROW_BYTES = 64;
    const Columns columns = find_columns(shape, loops, job.cast.to.size);
    job.column_count = int(columns.count), job.column_bias = 0;
    job.column_step = loops.at[0].strides[DST];
    const bool are_short = columns.count * job.cast.to.size < SHORT_ROW_BYTES;
    for (int i = 0; i < shape.count; i++) {
        const int64_t length = columns.length_of(shape, i), stride = shape.at[i].shared_stride;
        job.columns.add({length, {stride}});
        job.column_bias -= int(std::min<int64_t>(stride, 0) * (length - 1));
        const int loop = are_short ? i : shape.source_order[i];
        job.rows.add(
            {shape.at[loop].piece, {loops.at[loop].strides[DST], shape.at[loop].shared_stride}},
            columns.length_of(shape, loop));
    }
    job.row_count = int(job.rows.size);
}

/* Every row has the same number of vectors, which is the least that any alignment leaves. */
void count_vectors(CopyTiles &job) {
    const int size = job.cast.to.size, width = VECTOR_BYTES / size;
    const int64_t alignment = lowest_bit(intptr_t(job.dst) | job.grid.offset_bits(DST) |
                                         job.rows.offset_bits(DST) | VECTOR_BYTES);
    const int longest_head = int(VECTOR_BYTES - alignment) / size;
    job.vectors =
        job.column_step == size ? std::max(job.column_count - longest_head, 0) / width : 0;
    const int single_items = job.column_count - job.vectors * width;
    job.single_items = std::max(single_items, 1);
    job.single_rows_apart = std::clamp(TILE_THREADS / std::max(single_items, 1), 1, job.row_count);
    job.single_tasks = single_items * job.single_rows_apart;
}

void group_vectors(CopyTiles &job, int group) {
    const int groups = int(ceil_div(std::max(job.vectors, 1), group));
    job.rows_apart = std::min(TILE_THREADS / (groups * group), job.row_count);
    job.vector_threads = groups * group * job.rows_apart;
    job.threads = {};
    job.threads.add({group, {1, 0}}), job.threads.add({job.rows_apart, {0, 1}}),
        job.threads.add({groups, {group, 0}});
}

/* Where the threads of the first warp find one of their items, before any swizzle. */
void locate_warp(const CopyTiles &job, uint32_t (&offsets)[WARP]) {
    const int size = job.cast.to.size;
    for (uint32_t lane = 0; lane < WARP; lane++) {
        const Offsets<2> own = job.threads.offsets(lane);
        const Offsets<2> row = job.rows.offsets(uint32_t(own.of[1]));
        const uint32_t vector = uint32_t(own.of[0] % job.vectors);
        const uint32_t head_bytes = -uintptr_t(job.dst + row.of[DST]) % VECTOR_BYTES;
        offsets[lane] =
            uint32_t(job.load.first_item(job.src) + row.of[SRC] +
                     job.columns.offsets((head_bytes + vector * VECTOR_BYTES) / size).of[0]);
    }
}

/* The most different words that the warp reads from one bank. */
int count_accesses(const uint32_t (&offsets)[WARP], Swizzle swizzle) {
    uint32_t words[WARP][WARP];
    int counts[WARP] = {};
    for (const uint32_t offset : offsets) {
        const uint32_t word = swizzle(offset) / 4, bank = word % WARP;
        if (!std::count(words[bank], words[bank] + counts[bank], word))
            words[bank][counts[bank]++] = word;
    }
    return *std::max_element(counts, counts + WARP);
}

/* Tries the ways to group vectors and to swizzle, until shared memory keeps up with memory. */
void avoid_bank_conflicts(CopyTiles &job, bool is_small) {
    constexpr int VECTORS_PER_BANK_ROW = BANK_BYTES / VECTOR_BYTES;
    constexpr Swizzle SWIZZLES[] = {{0, 0},    {3, 0x10}, {3, 0x30}, {3, 0x70}, {4, 0x70},
                                    {5, 0x70}, {6, 0x70}, {7, 0x70}, {8, 0x70}, {9, 0x70}};
    const int vectors = std::max(job.vectors, 1),
              affordable = is_small ? VECTORS_PER_BANK_ROW : job.cast.to.size + job.cast.from.size;
    int best_group = vectors, fewest = job.vectors ? WARP + 1 : 0;
    for (const int group :
         {vectors, int(ceil_div(vectors, ceil_div(vectors, VECTORS_PER_BANK_ROW)))}) {
        if (fewest <= affordable) break;
        uint32_t offsets[WARP];
        group_vectors(job, group), locate_warp(job, offsets);
        for (const Swizzle swizzle : SWIZZLES) {
            if (const int accesses = count_accesses(offsets, swizzle); accesses < fewest)
                fewest = accesses, best_group = group, job.load.swizzle = swizzle;
            if (fewest <= affordable) break;
        }
    }
    group_vectors(job, best_group);
}

} // namespace

int count_gather_accesses(const CopyTiles &job) {
    uint32_t offsets[WARP];
    locate_warp(job, offsets);
    return count_accesses(offsets, job.load.swizzle);
}

std::optional<CopyTiles> plan_tiles(const DeviceProps &props, const Cast &cast, char *dst,
                                    const char *src, const Loops<2> &loops) {
    if (loops.count > MAX_TILE_LOOPS) return std::nullopt;
    TileShape::Axis axes[MAX_TILE_LOOPS];
    for (int i = 0; i < loops.count; i++) axes[i] = {loops.at[i].extent, loops.at[i].strides[SRC]};
    TileShape shape(src, cast.from.size, axes, loops.count);
    if (!shape.is_dense_enough()) return std::nullopt;
    choose_shape(shape, props, loops, dst, cast.to.size);

    CopyTiles job;
    job.dst = dst, job.src = src, job.cast = cast;
    job.load = shape.plan_load(TILE_THREADS), job.tile_bytes = int(shape.shared_bytes);
    lay_out_grid(job, shape, loops);
    lay_out_rows(job, shape, loops);
    count_vectors(job);
    avoid_bank_conflicts(job, job.grid.size <= props.multiprocessors);
    return job;
}
