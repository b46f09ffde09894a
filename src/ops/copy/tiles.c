/* A tile is copied as a series of two-dimensional copies. When the arrays are too large for the
 * cache, those copies write to a buffer in scratch memory. The buffer is then flushed with
 * streaming stores while the next tile's source is prefetched. A cast always has the buffer, which
 * holds items of the source's dtype, and converts them as it flushes. */
#include "ops/copy/tiles.h"

#include <string.h>

#include "core/prefetch.h"
#include "ops/copy/kernels.h"

/* The third operand is the target of the two-dimensional copies: the buffer, or else the
 * destination. */
enum { TARGET = 2 };

enum {
    /* A tile's source, its buffer and the next tile's source share L2. */
    TILE_BYTES = 256 << 10,
    /* A smaller tile spends too much of its time starting. */
    SMALL_TILE_BYTES = 16 << 10,
    /* Memory is at full speed in runs of this length. */
    LONG_RUN_BYTES = 2048,
    /* Flushing alternates with prefetching, in portions of about as many cache lines as can be in
       flight. */
    BURST_BYTES = 1024,
    /* An axis shorter than this wastes vector lanes, so the next axis joins it through a table. */
    SHORT_AXIS = 64,
    TABLE_ENTRIES = 8192,
    /* A matrix of fewer items spends more time starting than copying. */
    TINY_MATRIX = 256,
    /* Shorter runs have too many partial cache lines to be worth streaming. */
    BUFFERED_RUN_BYTES = 256,
    /* Streaming stores are at full speed in runs this short, which lets reads be longer. */
    STREAMED_RUN_BYTES = 512,
    /* A line that a run only partly fills is read first; it is asked for this many runs earlier. */
    EDGE_LEAD_RUNS = 8,
};

/* Loops of the tile, innermost first, that act as one axis of a two-dimensional copy or as one run.
 * Only the outermost may be cut, so a tile at the edge uses a prefix of the group. */
typedef struct {
    int count;
    int loops[FK_MAX_DIMS];
    uint64_t members;
    ptrdiff_t items;
} group;

typedef struct {
    const fk_copy_layout *layout;
    fk_isa isa;
    bool has_long_runs; /* in the destination */
    bool is_buffered, stream;
    fk_loops tile_loops;        /* the layout's loops, with the extents of a whole tile */
    int src_order[FK_MAX_DIMS]; /* the loops by the size of their source strides; zero last */
    fk_loops grid;              /* from tile to tile; one loop for each of the box */
    ptrdiff_t alignment_offset; /* the first loop's cuts come this much earlier, at the start of a
                                   cache line */
    group columns, rows, dst_run, src_run;
    ptrdiff_t *src_column_table, *dst_row_table; /* in the caller's scratch, behind its buffer */
} tiling;

static bool is_whole(const tiling *t, int loop) {
    return t->tile_loops.at[loop].extent == t->layout->loops.at[loop].extent;
}

static ptrdiff_t stride_of(const tiling *t, int loop, int operand) {
    return t->tile_loops.at[loop].strides[operand];
}

static ptrdiff_t wider_item(const tiling *t) {
    return fk_max(t->layout->item, t->layout->dst_item);
}

static void order_by_source(tiling *t) {
    for (int i = 0; i < t->tile_loops.count; i++) {
        size_t key = (size_t)fk_abs(stride_of(t, i, FK_SRC)) - 1;
        int j = i;
        for (; j && (size_t)fk_abs(stride_of(t, t->src_order[j - 1], FK_SRC)) - 1 > key; j--)
            t->src_order[j] = t->src_order[j - 1];
        t->src_order[j] = i;
    }
}

/* Widens the tile until it holds `bytes` along the innermost loops of the source or destination. */
static void widen_tile(tiling *t, int side, ptrdiff_t bytes) {
    ptrdiff_t run = side == FK_DST ? t->layout->dst_item : t->layout->item;
    for (int i = 0; i < t->tile_loops.count && run < bytes; i++) {
        int loop = side == FK_DST ? i : t->src_order[i];
        ptrdiff_t extent = t->layout->loops.at[loop].extent, piece = fk_ceil_div(bytes, run);
        /* A narrow remainder would cost almost as much as a whole piece. */
        if (piece + piece / 4 >= extent) piece = extent;
        t->tile_loops.at[loop].extent = fk_max(t->tile_loops.at[loop].extent, piece);
        run *= piece;
    }
}

static void choose_tile(tiling *t) {
    const ptrdiff_t item = wider_item(t), whole = fk_loops_size(&t->layout->loops) * item;
    const bool is_large_matrix =
        t->stream && t->tile_loops.count == 2 && t->src_order[0] == 1 && item <= 8 &&
        t->layout->loops.at[1].extent * t->layout->item >= 2 * LONG_RUN_BYTES;
    for (ptrdiff_t run = is_large_matrix ? 2 * LONG_RUN_BYTES : fk_max(LONG_RUN_BYTES, 32 * item);;
         run /= 2) {
        for (int i = 0; i < t->tile_loops.count; i++) t->tile_loops.at[i].extent = 1;
        widen_tile(t, FK_DST, is_large_matrix ? fk_min(run, STREAMED_RUN_BYTES) : run);
        widen_tile(t, FK_SRC, run);
        ptrdiff_t bytes = fk_loops_size(&t->tile_loops) * item;
        if (bytes > TILE_BYTES) continue;
        bool needs_no_tables = t->src_order[0] == 0 || t->tile_loops.count == 2;
        bool is_unbuffered = !t->stream && !t->layout->cast;
        ptrdiff_t least = needs_no_tables && is_unbuffered ? TILE_BYTES / 2 : SMALL_TILE_BYTES;
        while (bytes < fk_min(least, whole)) {
            widen_tile(t, FK_DST, run *= 2);
            bytes = fk_loops_size(&t->tile_loops) * item;
        }
        return;
    }
}

static void lay_out_grid(tiling *t) {
    ptrdiff_t item = t->layout->dst_item;
    bool can_align = !is_whole(t, 0) && stride_of(t, 0, FK_DST) == item &&
                     t->tile_loops.at[0].extent * item > FK_CACHE_LINE;
    t->alignment_offset =
        can_align ? (ptrdiff_t)((uintptr_t)t->layout->dst % FK_CACHE_LINE) / item : 0;
    for (int i = 0; i < t->tile_loops.count; i++) {
        fk_loop whole = t->layout->loops.at[i];
        whole.extent += i ? 0 : t->alignment_offset;
        t->grid.at[i] = fk_loop_of_pieces(whole, t->tile_loops.at[i].extent);
    }
}

static void clear(group *g) { g->count = 0, g->members = 0, g->items = 1; }

static void join(const tiling *t, group *g, int loop) {
    g->loops[g->count++] = loop;
    g->members |= (uint64_t)1 << loop;
    g->items *= t->tile_loops.at[loop].extent;
}

/* Adds the next loop in one operand's order, if that operand's stride carries on through it. */
static bool extend(const tiling *t, group *g, int operand, uint64_t taken, ptrdiff_t max_items) {
    if (g->count == t->tile_loops.count || !is_whole(t, g->loops[g->count - 1])) return false;
    int loop = operand == FK_SRC ? t->src_order[g->count] : g->count;
    if ((taken | g->members) >> loop & 1 || g->items * t->tile_loops.at[loop].extent > max_items)
        return false;
    if (stride_of(t, loop, operand) != g->items * stride_of(t, g->loops[0], operand)) return false;
    join(t, g, loop);
    return true;
}

static void find_run(const tiling *t, group *run, int side) {
    clear(run);
    join(t, run, side == FK_DST ? 0 : t->src_order[0]);
    while (extend(t, run, side, 0, PTRDIFF_MAX)) continue;
}

/* The buffer holds the tile in the destination's order. An odd number of cache lines between runs
 * keeps them from competing for the same cache sets. */
static void lay_out_buffer(tiling *t) {
    ptrdiff_t stride = t->layout->item;
    for (int i = 0; i < t->tile_loops.count; i++) {
        if (i == t->dst_run.count && t->has_long_runs)
            stride = fk_round_up(stride, FK_CACHE_LINE) | FK_CACHE_LINE;
        t->tile_loops.at[i].strides[TARGET] = t->is_buffered ? stride : stride_of(t, i, FK_DST);
        stride *= t->tile_loops.at[i].extent;
    }
}

static bool lengthen(tiling *t, bool rows) {
    group *g = rows ? &t->rows : &t->columns, *other = rows ? &t->columns : &t->rows;
    return g->items < SHORT_AXIS &&
           extend(t, g, rows ? FK_SRC : TARGET, other->members, TABLE_ENTRIES);
}

/* Columns follow the destination and rows the source, which makes the matrix a transpose. */
static bool choose_transposed_matrix(tiling *t) {
    if (t->src_order[0] == 0) return false;
    join(t, &t->rows, t->src_order[0]);
    /* A loop that could extend either axis goes to the shorter one. */
    for (;;) {
        bool rows_first = t->rows.items < t->columns.items;
        if (!lengthen(t, rows_first) && !lengthen(t, !rows_first)) break;
    }
    return t->rows.items * t->columns.items >= fk_max(TINY_MATRIX / t->layout->item, SHORT_AXIS);
}

static void choose_matrix(tiling *t) {
    clear(&t->rows), clear(&t->columns);
    join(t, &t->columns, 0);
    if (choose_transposed_matrix(t)) return;
    clear(&t->rows);
    while (extend(t, &t->columns, TARGET, 0, TINY_MATRIX)) continue;
    if (t->columns.count < t->tile_loops.count) join(t, &t->rows, t->columns.count);
}

static void fill_table(const tiling *t, const group *g, int operand, ptrdiff_t *table) {
    if (g->count < 2) return;
    table[0] = 0;
    for (ptrdiff_t i = 0, filled = 1; i < g->count; i++) {
        const fk_loop *loop = &t->tile_loops.at[g->loops[i]];
        for (ptrdiff_t entry = filled; entry < filled * loop->extent; entry++)
            table[entry] = table[entry - filled] + loop->strides[operand];
        filled *= loop->extent;
    }
}

/* ---- One tile ---- */

typedef struct {
    char *dst;
    const char *src;
    ptrdiff_t extents[FK_MAX_DIMS];
} tile;

static void locate(const tiling *t, const fk_cursor *cursor, tile *current) {
    ptrdiff_t back = cursor->indices[0] ? t->alignment_offset : 0;
    current->dst = t->layout->dst + (cursor->offsets[FK_DST] - back * stride_of(t, 0, FK_DST));
    current->src = t->layout->src + (cursor->offsets[FK_SRC] - back * stride_of(t, 0, FK_SRC));
    for (int i = 0; i < t->tile_loops.count; i++) {
        ptrdiff_t piece = t->tile_loops.at[i].extent,
                  start = cursor->indices[i] * piece - (i ? 0 : t->alignment_offset);
        current->extents[i] =
            fk_min(start + piece, t->layout->loops.at[i].extent) - fk_max(start, 0);
    }
}

static ptrdiff_t items_in(const tile *current, const group *g) {
    ptrdiff_t items = 1;
    for (int i = 0; i < g->count; i++) items *= current->extents[g->loops[i]];
    return items;
}

/* Starts an iteration over the tile's loops that are not in `inner`, and returns its number of
 * steps. */
static ptrdiff_t iterate_outside(const tiling *t, const tile *current, uint64_t inner,
                                 fk_loops *loops, fk_cursor *cursor) {
    loops->count = 0;
    for (int i = 0; i < t->tile_loops.count; i++) {
        fk_loop loop = t->tile_loops.at[i];
        loop.extent = current->extents[i];
        if (!(inner >> i & 1)) fk_loops_add(loops, loop);
    }
    fk_cursor_seek(cursor, loops, 0);
    return fk_loops_size(loops);
}

static void copy_matrices(const tiling *t, const tile *current, char *target) {
    int row_loop = t->rows.count ? t->rows.loops[0] : 0;
    fk_copy2d matrix = {
        .rows = items_in(current, &t->rows),
        .columns = items_in(current, &t->columns),
        .item = t->layout->item,
        .dst_row = stride_of(t, row_loop, TARGET),
        .dst_column = stride_of(t, 0, TARGET),
        .src_row = stride_of(t, row_loop, FK_SRC),
        .src_column = stride_of(t, 0, FK_SRC),
        .dst_row_table = t->rows.count > 1 ? t->dst_row_table : NULL,
        .src_column_table = t->columns.count > 1 ? t->src_column_table : NULL,
    };
    fk_loops loops;
    fk_cursor cursor;
    ptrdiff_t matrices =
        iterate_outside(t, current, t->rows.members | t->columns.members, &loops, &cursor);
    for (; matrices--; fk_cursor_advance(&cursor, &loops)) {
        matrix.dst = target + cursor.offsets[TARGET];
        matrix.src = current->src + cursor.offsets[FK_SRC];
        fk_run_copy2d(t->isa, &matrix);
    }
}

/* The state of prefetching a tile's source in small portions. */
typedef struct {
    const char *src;
    ptrdiff_t start, run_bytes, runs_left, done;
    fk_loops loops;
    fk_cursor cursor;
} prefetcher;

static void start_prefetcher(prefetcher *f, const tiling *t, const tile *next) {
    ptrdiff_t step = stride_of(t, t->src_order[0], FK_SRC);
    ptrdiff_t reach = (items_in(next, &t->src_run) - 1) * step;
    f->src = next->src;
    f->start = fk_min(reach, 0);
    f->run_bytes = fk_abs(reach) + t->layout->item;
    f->done = 0;
    f->runs_left = iterate_outside(t, next, t->src_run.members, &f->loops, &f->cursor);
    if (fk_abs(step) > 2 * t->layout->item || f->run_bytes < FK_CACHE_LINE) f->runs_left = 0;
}

static void prefetch(prefetcher *f, ptrdiff_t bytes) {
    while (bytes > 0 && f->runs_left) {
        ptrdiff_t part = fk_min(bytes, f->run_bytes - f->done);
        fk_prefetch_run(f->src, f->cursor.offsets[FK_SRC] + f->start + f->done, part);
        bytes -= part;
        if ((f->done += part) < f->run_bytes) return;
        f->done = 0;
        f->runs_left--;
        fk_cursor_advance(&f->cursor, &f->loops);
    }
}

static void prefetch_partial_line(const char *base, ptrdiff_t edge) {
    if (((uintptr_t)base + (uintptr_t)edge) % FK_CACHE_LINE) fk_prefetch(base, edge);
}

static void stream_run(const tiling *t, char *dst, const char *src, ptrdiff_t bytes,
                       prefetcher *source) {
    for (ptrdiff_t at = 0, part; at < bytes; at += part) {
        part = fk_min(BURST_BYTES - (ptrdiff_t)((uintptr_t)(dst + at) % FK_CACHE_LINE), bytes - at);
        prefetch(source, part);
        fk_copy_tables[t->isa].stream(dst + at, src + at, part);
    }
}

/* `bytes` counts the buffer's bytes. */
static void cast_run(const tiling *t, char *dst, const char *src, ptrdiff_t bytes,
                     prefetcher *source) {
    fk_cast_state *cast = t->layout->cast;
    const int dst_size = cast->conversion.dst_size, src_size = cast->conversion.src_size;
    ptrdiff_t count = bytes >> fk_log2(src_size);
    if (!t->stream) fk_cast_run(cast, dst, src, count);
    for (ptrdiff_t part; t->stream && count; count -= part) {
        part = fk_cast_portion(cast, &fk_copy_tables[t->isa], dst, src, count);
        prefetch(source, part * src_size);
        dst += part * dst_size, src += part * src_size;
    }
}

static void flush_runs(const tiling *t, const tile *current, const char *buffer, const tile *next) {
    prefetcher source;
    start_prefetcher(&source, t, next);
    fk_loops loops;
    fk_cursor cursor;
    ptrdiff_t runs = iterate_outside(t, current, t->dst_run.members, &loops, &cursor);
    ptrdiff_t items = items_in(current, &t->dst_run);
    ptrdiff_t later = loops.count ? EDGE_LEAD_RUNS * loops.at[0].strides[FK_DST] : 0;
    for (; runs--; fk_cursor_advance(&cursor, &loops)) {
        char *dst = current->dst + cursor.offsets[FK_DST];
        const char *src = buffer + cursor.offsets[TARGET];
        prefetch_partial_line(dst, later);
        prefetch_partial_line(dst, later + items * t->layout->dst_item);
        if (t->layout->cast)
            cast_run(t, dst, src, items * t->layout->item, &source);
        else
            stream_run(t, dst, src, items * t->layout->item, &source);
    }
}

/* For a destination without long runs, the whole buffer is cast into a second one. A tile at an
 * edge leaves gaps in the buffer, which are cleared because an old value could be out of range. */
static void cast_and_scatter(const tiling *t, const tile *current, char *buffer) {
    fk_cast_state *cast = t->layout->cast;
    const int dst_size = cast->conversion.dst_size, src_bits = fk_log2(cast->conversion.src_size);
    const ptrdiff_t bytes = fk_loops_size(&t->tile_loops) * t->layout->item;
    char *converted = buffer + TILE_BYTES;
    fk_loops loops;
    fk_cursor cursor;
    if (iterate_outside(t, current, 0, &loops, &cursor) < fk_loops_size(&t->tile_loops))
        memset(buffer, 0, (size_t)bytes);
    copy_matrices(t, current, buffer);
    fk_cast_run(cast, converted, buffer, bytes >> src_bits);
    const fk_loop columns = fk_loops_take(&loops, 0), rows = fk_loops_take(&loops, 0);
    fk_copy2d matrix = {.rows = rows.extent,
                        .columns = columns.extent,
                        .item = t->layout->dst_item,
                        .dst_row = rows.strides[FK_DST],
                        .dst_column = columns.strides[FK_DST],
                        .src_row = (rows.strides[TARGET] >> src_bits) * dst_size,
                        .src_column = (columns.strides[TARGET] >> src_bits) * dst_size};
    for (ptrdiff_t left = fk_loops_size(&loops); left--; fk_cursor_advance(&cursor, &loops)) {
        matrix.dst = current->dst + cursor.offsets[FK_DST];
        matrix.src = converted + (cursor.offsets[TARGET] >> src_bits) * dst_size;
        fk_run_copy2d(t->isa, &matrix);
    }
}

static void copy_tile_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const tiling *t = argument;
    fk_cursor cursor;
    tile tiles[2];
    fk_cursor_seek(&cursor, &t->grid, begin);
    locate(t, &cursor, &tiles[begin % 2]);
    for (ptrdiff_t index = begin; index < end; index++) {
        tile *current = &tiles[index % 2], *next = &tiles[1 - index % 2];
        fk_cursor_advance(&cursor, &t->grid);
        locate(t, &cursor, next);
        if (t->is_buffered && !t->has_long_runs) {
            cast_and_scatter(t, current, scratch);
            continue;
        }
        copy_matrices(t, current, t->is_buffered ? scratch : current->dst);
        if (t->is_buffered) flush_runs(t, current, scratch, next);
    }
    if (t->is_buffered && t->stream) fk_copy_tables[t->isa].fence();
}

void fk_copy_tiles(fk_cpu_context *cpu, const fk_copy_layout *layout, bool stream) {
    tiling t;
    t.layout = layout;
    t.isa = cpu->isa;
    t.stream = stream;
    t.dst_row_table = (ptrdiff_t *)(cpu->scratch + FK_SCRATCH_BYTES) - TABLE_ENTRIES;
    t.src_column_table = t.dst_row_table - TABLE_ENTRIES;
    t.tile_loops.count = t.grid.count = layout->loops.count;
    memcpy(t.tile_loops.at, layout->loops.at, t.tile_loops.count * sizeof(fk_loop));
    order_by_source(&t);
    choose_tile(&t);
    lay_out_grid(&t);
    find_run(&t, &t.dst_run, FK_DST);
    find_run(&t, &t.src_run, FK_SRC);
    t.has_long_runs = stride_of(&t, 0, FK_DST) == layout->dst_item &&
                      t.dst_run.items * wider_item(&t) >= BUFFERED_RUN_BYTES;
    /* Lines of short runs cannot be prefetched from within the run, so they are always streamed. */
    if (layout->cast && t.dst_run.items * layout->dst_item <= FK_LEAD_BYTES)
        layout->cast->streams = true;
    t.is_buffered = layout->cast || (stream && t.has_long_runs);
    lay_out_buffer(&t);
    choose_matrix(&t);
    fill_table(&t, &t.columns, FK_SRC, t.src_column_table);
    fill_table(&t, &t.rows, TARGET, t.dst_row_table);
    fk_parallel_for(cpu, copy_tile_range, &t, fk_loops_size(&t.grid), layout->bytes);
}
