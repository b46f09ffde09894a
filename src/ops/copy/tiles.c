/* A tile is copied plane by plane. When the arrays are too large for the cache, the planes go to a
 * stage in scratch, which is then drained in long runs while the next tile's source is fetched. */
#include "ops/copy/tiles.h"

#include <string.h>

#include "ops/copy/kernels.h"
#include "core/prefetch.h"

/* The third operand is where the planes write: the stage, or else the destination. */
enum { TARGET = 2 };

enum {
    /* A tile's source, its stage and the next tile's source share L2. */
    TILE_BYTES = 256 << 10,
    /* A smaller tile spends too much of its time starting. */
    SMALL_TILE_BYTES = 16 << 10,
    /* Memory is at full speed in runs of this length. */
    LONG_RUN_BYTES = 2048,
    /* The drain alternates with fetching in portions of about as many lines as can be in flight. */
    BURST_BYTES = 1024,
    /* An axis shorter than this wastes vector lanes, so the next axis joins it through a table. */
    SHORT_AXIS = 64,
    TABLE_ENTRIES = 8192,
    /* A plane of fewer items spends more time starting than copying. */
    TINY_PLANE = 256,
    /* Shorter runs have too many partial lines to be worth draining. */
    DRAINED_RUN_BYTES = 256,
    /* Streaming stores are at full speed in runs this short, which lets reads be longer. */
    STREAMED_RUN_BYTES = 512,
    /* A line that a run only partly fills is read first; it is asked for this many runs earlier. */
    EDGE_LEAD_RUNS = 8,
};

/* Loops of the box, innermost first, that act as one axis of a plane or as one run. Only the
 * outermost may be cut, so a tile at the edge uses a prefix of the group. */
typedef struct {
    int count;
    int loops[FK_MAX_DIMS];
    uint64_t members;
    ptrdiff_t items;
} group;

typedef struct {
    const fk_copy_layout *layout;
    fk_isa isa;
    bool staged, stream;
    fk_loops box;               /* the layout's loops, with the extents of a whole tile */
    int src_order[FK_MAX_DIMS]; /* the loops by the size of their source strides; zero last */
    fk_loops grid;              /* from tile to tile; one loop for each of the box */
    ptrdiff_t lead; /* the first loop's cuts come this much earlier, at the start of a cache line */
    group columns, rows, dst_run, src_run;
    ptrdiff_t *src_column_table, *dst_row_table; /* in the caller's scratch, behind its stage */
} tiling;

static bool is_whole(const tiling *t, int loop) {
    return t->box.at[loop].extent == t->layout->loops.at[loop].extent;
}

static ptrdiff_t stride_of(const tiling *t, int loop, int operand) {
    return t->box.at[loop].strides[operand];
}

static void order_by_source(tiling *t) {
    for (int i = 0; i < t->box.count; i++) {
        size_t key = (size_t)fk_abs(stride_of(t, i, FK_SRC)) - 1;
        int j = i;
        for (; j && (size_t)fk_abs(stride_of(t, t->src_order[j - 1], FK_SRC)) - 1 > key; j--)
            t->src_order[j] = t->src_order[j - 1];
        t->src_order[j] = i;
    }
}

/* Widens the box until it holds `bytes` along one side's innermost loops. */
static void widen_box(tiling *t, int side, ptrdiff_t bytes) {
    ptrdiff_t run = t->layout->item;
    for (int i = 0; i < t->box.count && run < bytes; i++) {
        int loop = side == FK_DST ? i : t->src_order[i];
        ptrdiff_t extent = t->layout->loops.at[loop].extent, piece = fk_ceil_div(bytes, run);
        /* A sliver at the edge would cost almost as much as a whole piece. */
        if (piece + piece / 4 >= extent) piece = extent;
        t->box.at[loop].extent = fk_max(t->box.at[loop].extent, piece);
        run *= piece;
    }
}

static void choose_box(tiling *t) {
    const ptrdiff_t item = t->layout->item;
    const bool is_large_matrix = t->stream && t->box.count == 2 && t->src_order[0] == 1 &&
                                 item <= 8 &&
                                 t->layout->loops.at[1].extent * item >= 2 * LONG_RUN_BYTES;
    for (ptrdiff_t run = is_large_matrix ? 2 * LONG_RUN_BYTES : fk_max(LONG_RUN_BYTES, 32 * item);;
         run /= 2) {
        for (int i = 0; i < t->box.count; i++) t->box.at[i].extent = 1;
        widen_box(t, FK_DST, is_large_matrix ? fk_min(run, STREAMED_RUN_BYTES) : run);
        widen_box(t, FK_SRC, run);
        ptrdiff_t bytes = fk_loops_size(&t->box) * item;
        if (bytes > TILE_BYTES) continue;
        bool needs_no_tables = t->src_order[0] == 0 || t->box.count == 2;
        ptrdiff_t least = needs_no_tables && !t->stream ? TILE_BYTES / 2 : SMALL_TILE_BYTES;
        while (bytes < fk_min(least, t->layout->bytes)) {
            widen_box(t, FK_DST, run *= 2);
            bytes = fk_loops_size(&t->box) * item;
        }
        return;
    }
}

static void lay_out_grid(tiling *t) {
    ptrdiff_t item = t->layout->item;
    bool can_align = !is_whole(t, 0) && stride_of(t, 0, FK_DST) == item &&
                     t->box.at[0].extent * item > FK_CACHE_LINE;
    t->lead = can_align ? (ptrdiff_t)((uintptr_t)t->layout->dst % FK_CACHE_LINE) / item : 0;
    for (int i = 0; i < t->box.count; i++) {
        fk_loop whole = t->layout->loops.at[i];
        whole.extent += i ? 0 : t->lead;
        t->grid.at[i] = fk_loop_of_pieces(whole, t->box.at[i].extent);
    }
}

static void clear(group *g) { g->count = 0, g->members = 0, g->items = 1; }

static void join(const tiling *t, group *g, int loop) {
    g->loops[g->count++] = loop;
    g->members |= (uint64_t)1 << loop;
    g->items *= t->box.at[loop].extent;
}

/* Adds the next loop in one operand's order, if that operand's stride carries on through it. */
static bool extend(const tiling *t, group *g, int operand, uint64_t taken, ptrdiff_t most_items) {
    if (g->count == t->box.count || !is_whole(t, g->loops[g->count - 1])) return false;
    int loop = operand == FK_SRC ? t->src_order[g->count] : g->count;
    if ((taken | g->members) >> loop & 1 || g->items * t->box.at[loop].extent > most_items)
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

/* The stage holds the box in the destination's order. An odd number of cache lines between runs
 * keeps them from competing for the same cache sets. */
static void lay_out_stage(tiling *t) {
    ptrdiff_t stride = t->layout->item;
    for (int i = 0; i < t->box.count; i++) {
        if (i == t->dst_run.count) stride = fk_round_up(stride, FK_CACHE_LINE) | FK_CACHE_LINE;
        t->box.at[i].strides[TARGET] = t->staged ? stride : stride_of(t, i, FK_DST);
        stride *= t->box.at[i].extent;
    }
}

static bool lengthen(tiling *t, bool rows) {
    group *g = rows ? &t->rows : &t->columns, *other = rows ? &t->columns : &t->rows;
    return g->items < SHORT_AXIS &&
           extend(t, g, rows ? FK_SRC : TARGET, other->members, TABLE_ENTRIES);
}

/* Columns follow the destination and rows the source, which makes the plane a transpose. */
static bool choose_transposed_plane(tiling *t) {
    if (t->src_order[0] == 0) return false;
    join(t, &t->rows, t->src_order[0]);
    /* The shorter axis has the first claim on a loop that both could take. */
    for (;;) {
        bool rows_first = t->rows.items < t->columns.items;
        if (!lengthen(t, rows_first) && !lengthen(t, !rows_first)) break;
    }
    return t->rows.items * t->columns.items >= fk_max(TINY_PLANE / t->layout->item, SHORT_AXIS);
}

static void choose_plane(tiling *t) {
    clear(&t->rows), clear(&t->columns);
    join(t, &t->columns, 0);
    if (choose_transposed_plane(t)) return;
    clear(&t->rows);
    while (extend(t, &t->columns, TARGET, 0, TINY_PLANE)) continue;
    if (t->columns.count < t->box.count) join(t, &t->rows, t->columns.count);
}

static void fill_table(const tiling *t, const group *g, int operand, ptrdiff_t *table) {
    if (g->count < 2) return;
    table[0] = 0;
    for (ptrdiff_t i = 0, filled = 1; i < g->count; i++) {
        const fk_loop *loop = &t->box.at[g->loops[i]];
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

static void locate(const tiling *t, const fk_cursor *cursor, tile *here) {
    ptrdiff_t back = cursor->indices[0] ? t->lead : 0;
    here->dst = t->layout->dst + (cursor->offsets[FK_DST] - back * stride_of(t, 0, FK_DST));
    here->src = t->layout->src + (cursor->offsets[FK_SRC] - back * stride_of(t, 0, FK_SRC));
    for (int i = 0; i < t->box.count; i++) {
        ptrdiff_t piece = t->box.at[i].extent,
                  start = cursor->indices[i] * piece - (i ? 0 : t->lead);
        here->extents[i] = fk_min(start + piece, t->layout->loops.at[i].extent) - fk_max(start, 0);
    }
}

static ptrdiff_t items_in(const tile *here, const group *g) {
    ptrdiff_t items = 1;
    for (int i = 0; i < g->count; i++) items *= here->extents[g->loops[i]];
    return items;
}

/* Starts a walk over the tile's loops that are not `inner`, and returns its number of steps. */
static ptrdiff_t walk_outside(const tiling *t, const tile *here, uint64_t inner, fk_loops *loops,
                              fk_cursor *cursor) {
    loops->count = 0;
    for (int i = 0; i < t->box.count; i++) {
        fk_loop loop = t->box.at[i];
        loop.extent = here->extents[i];
        if (!(inner >> i & 1)) fk_loops_add(loops, loop);
    }
    fk_cursor_seek(cursor, loops, 0);
    return fk_loops_size(loops);
}

static void copy_planes(const tiling *t, const tile *here, char *target) {
    int row_loop = t->rows.count ? t->rows.loops[0] : 0;
    fk_plane plane = {
        .rows = items_in(here, &t->rows),
        .columns = items_in(here, &t->columns),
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
    ptrdiff_t planes = walk_outside(t, here, t->rows.members | t->columns.members, &loops, &cursor);
    for (; planes--; fk_cursor_advance(&cursor, &loops)) {
        plane.dst = target + cursor.offsets[TARGET];
        plane.src = here->src + cursor.offsets[FK_SRC];
        fk_copy_plane(t->isa, &plane);
    }
}

/* Hands out a tile's source to the prefetcher, a little at a time. */
typedef struct {
    const char *src;
    ptrdiff_t start, run_bytes, runs_left, done;
    fk_loops loops;
    fk_cursor cursor;
} fetcher;

static void start_fetching(fetcher *f, const tiling *t, const tile *next) {
    ptrdiff_t step = stride_of(t, t->src_order[0], FK_SRC);
    ptrdiff_t reach = (items_in(next, &t->src_run) - 1) * step;
    f->src = next->src;
    f->start = fk_min(reach, 0);
    f->run_bytes = fk_abs(reach) + t->layout->item;
    f->done = 0;
    f->runs_left = walk_outside(t, next, t->src_run.members, &f->loops, &f->cursor);
    if (fk_abs(step) > 2 * t->layout->item || f->run_bytes < FK_CACHE_LINE) f->runs_left = 0;
}

static void fetch(fetcher *f, ptrdiff_t bytes) {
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

static void drain(const tiling *t, const tile *here, const char *stage, const tile *next) {
    const fk_copy_kernels *kernels = &fk_copy_tables[t->isa];
    fetcher source;
    start_fetching(&source, t, next);
    fk_loops loops;
    fk_cursor cursor;
    ptrdiff_t runs = walk_outside(t, here, t->dst_run.members, &loops, &cursor);
    ptrdiff_t run_bytes = items_in(here, &t->dst_run) * t->layout->item;
    ptrdiff_t later = loops.count ? EDGE_LEAD_RUNS * loops.at[0].strides[FK_DST] : 0;
    for (; runs--; fk_cursor_advance(&cursor, &loops)) {
        char *dst = here->dst + cursor.offsets[FK_DST];
        const char *src = stage + cursor.offsets[TARGET];
        prefetch_partial_line(dst, later), prefetch_partial_line(dst, later + run_bytes);
        for (ptrdiff_t at = 0, part; at < run_bytes; at += part) {
            part = fk_min(BURST_BYTES - (ptrdiff_t)((uintptr_t)(dst + at) % FK_CACHE_LINE),
                          run_bytes - at);
            fetch(&source, part);
            kernels->stream(dst + at, src + at, part);
        }
    }
}

static void copy_tile_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const tiling *t = argument;
    fk_cursor cursor;
    tile tiles[2];
    fk_cursor_seek(&cursor, &t->grid, begin);
    locate(t, &cursor, &tiles[begin % 2]);
    for (ptrdiff_t index = begin; index < end; index++) {
        tile *here = &tiles[index % 2], *next = &tiles[1 - index % 2];
        fk_cursor_advance(&cursor, &t->grid);
        locate(t, &cursor, next);
        copy_planes(t, here, t->staged ? scratch : here->dst);
        if (t->staged) drain(t, here, scratch, next);
    }
    if (t->staged) fk_copy_tables[t->isa].fence();
}

void fk_copy_tiles(fk_team *team, const fk_copy_layout *layout, bool stream) {
    tiling t;
    t.layout = layout;
    t.isa = team->isa;
    t.stream = stream;
    t.dst_row_table = (ptrdiff_t *)(team->scratch + FK_SCRATCH_BYTES) - TABLE_ENTRIES;
    t.src_column_table = t.dst_row_table - TABLE_ENTRIES;
    t.box.count = t.grid.count = layout->loops.count;
    memcpy(t.box.at, layout->loops.at, t.box.count * sizeof(fk_loop));
    order_by_source(&t);
    choose_box(&t);
    lay_out_grid(&t);
    find_run(&t, &t.dst_run, FK_DST);
    find_run(&t, &t.src_run, FK_SRC);
    t.staged = stream && stride_of(&t, 0, FK_DST) == layout->item &&
               t.dst_run.items * layout->item >= DRAINED_RUN_BYTES;
    lay_out_stage(&t);
    choose_plane(&t);
    fill_table(&t, &t.columns, FK_SRC, t.src_column_table);
    fill_table(&t, &t.rows, TARGET, t.dst_row_table);
    fk_team_run(team, copy_tile_range, &t, fk_loops_size(&t.grid), layout->bytes);
}
