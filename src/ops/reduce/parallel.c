#include "ops/reduce/parallel.h"

#include "ops/copy/copy2d.h"
#include "core/system.h"

typedef struct {
    ptrdiff_t offsets[FK_OPERANDS];
    ptrdiff_t count;
} tile;

static tile tile_at(const fk_reduce_work *w, const fk_cursor *at) {
    tile here = {.count = w->folds ? 1
                                   : fk_min(w->count, w->across.extent -
                                                          at->indices[w->across_at] * w->count)};
    for (int k = 0; k < FK_OPERANDS; k++) here.offsets[k] = w->origins[k] + at->offsets[k];
    return here;
}

static fk_ordering ordering_of(const fk_reduce_work *w, int goal) {
    return (fk_ordering){w->scan.dtype, w->scan.goals[goal].extreme, w->scan.nan};
}

/* Where a tile's values or indices go for one goal, and their stride. NULL if they are not wanted.
 */
static char *result_of(const fk_reduce_work *w, const tile *here, int goal, int operand,
                       ptrdiff_t *step) {
    const fk_goal *results = &w->args->goals[goal];
    char *data = (operand == FK_VALUES ? &results->values : &results->indices)->data;
    *step = w->folds ? 0 : w->across.strides[operand + FK_PER_GOAL * goal];
    return data ? data + here->offsets[operand + FK_PER_GOAL * goal] : NULL;
}

static void note_nan(fk_reduce_work *w) {
    atomic_store_explicit(&w->met_nan, true, memory_order_relaxed);
}

static fk_scan start_scan(const fk_reduce_work *w, fk_reduce_scratch *scratch) {
    fk_scan scan = w->scan;
    for (int g = 0; g < scan.goal_count; g++) {
        scan.goals[g].state = scratch->goals[g].state;
        scan.goals[g].found = (char *)scratch->goals[g].found;
    }
    return scan;
}

/* Runs a tile's steps from `begin` up to `end` as one scan, whose indices count from the first. */
static bool scan_steps(const fk_reduce_work *w, const tile *here, fk_scan *scan, ptrdiff_t begin,
                       ptrdiff_t end, fk_reduce_scratch *scratch) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->steps, begin);
    scan->count = here->count;
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->steps)) {
        scan->data = w->scan.data + here->offsets[FK_INPUT] + at.offsets[FK_INPUT];
        scan->length = fk_min(w->length, w->along.extent - at.indices[0] * w->length);
        if (fk_feed_slices(&w->feed, scan, scratch)) return true;
        scan->first_index += scan->length;
    }
    return false;
}

/* ---- A tile that one thread has to itself ---- */

/* Where the kernel can write a goal's results directly, or NULL. */
static char *direct_result(const fk_reduce_work *w, const tile *here, int goal) {
    if (!w->feed.as_rows && here->count < w->feed.kernels->lanes) return NULL;
    ptrdiff_t step;
    char *result = result_of(w, here, goal, w->scan.wants_index ? FK_INDICES : FK_VALUES, &step);
    if (!w->scan.wants_index) return step == w->feed.size ? result : NULL;
    bool fits =
        w->args->goals[goal].indices.dtype == FK_INT64 && step == 8 && (uintptr_t)result % 8 == 0;
    return fits ? result : NULL;
}

static void deliver_values(fk_reduce_work *w, const tile *here, int goal, const char *found) {
    ptrdiff_t step, size = w->feed.size;
    char *values = result_of(w, here, goal, FK_VALUES, &step);
    if (values && values != found)
        fk_copy_plane(w->feed.isa, &(fk_plane){values, found, 1, here->count, size,
                                               .dst_column = step, .src_column = size});
    if (w->scan.nan != FK_NAN_WINS && fk_any_nan(found, here->count, w->scan.dtype)) note_nan(w);
}

static void deliver_indices(fk_reduce_work *w, const tile *here, int goal, const int64_t *found,
                            char *room) {
    ptrdiff_t step, size = w->feed.size;
    char *indices = result_of(w, here, goal, FK_INDICES, &step);
    if (indices != (const char *)found)
        fk_store_indices(indices, step, w->args->goals[goal].indices.dtype, found, here->count);
    char *values = result_of(w, here, goal, FK_VALUES, &step);
    if (!values && w->scan.nan == FK_NAN_WINS) return;
    fk_store_winners(values ? values : room, values ? step : size,
                     w->scan.data + here->offsets[FK_INPUT], w->feed.between_slices,
                     w->feed.between_items, size, found, here->count);
    if (!values && fk_any_nan(room, here->count, w->scan.dtype)) note_nan(w);
}

static void reduce_tiles(void *argument, ptrdiff_t begin, ptrdiff_t end, char *memory) {
    fk_reduce_work *w = argument;
    fk_reduce_scratch *scratch = (fk_reduce_scratch *)memory;
    ptrdiff_t steps = fk_loops_size(&w->steps);
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, begin);
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->tiles)) {
        tile here = tile_at(w, &at);
        fk_scan scan = start_scan(w, scratch);
        for (int g = 0; g < scan.goal_count; g++) {
            char *direct = direct_result(w, &here, g);
            if (direct) scan.goals[g].found = direct;
        }
        scan_steps(w, &here, &scan, 0, steps, scratch);
        for (int g = 0; g < scan.goal_count; g++) {
            if (!scan.wants_index)
                deliver_values(w, &here, g, scan.goals[g].found);
            else
                deliver_indices(w, &here, g, (int64_t *)scan.goals[g].found, scratch->stage);
        }
    }
}

/* ---- Tiles in parts ---- */

/* The winner that a scan found in one slice. `start` holds the offsets of the scan's first item. */
static fk_candidate candidate_of(const fk_reduce_work *w, const fk_scan *scan, int goal,
                                 ptrdiff_t slice, const ptrdiff_t *start) {
    const fk_feed *feed = &w->feed;
    const char *found = scan->goals[goal].found;
    if (!scan->wants_index)
        return fk_candidate_of(found + slice * feed->size, feed->size, 0, ordering_of(w, goal));
    int64_t index = ((const int64_t *)found)[slice];
    const char *item =
        w->scan.data + start[FK_INPUT] + slice * feed->between_slices + index * feed->between_items;
    index = start[FK_FLAT_INDEX] + index * w->along.strides[FK_FLAT_INDEX];
    return fk_candidate_of(item, feed->size,
                           index + (w->folds ? slice * w->across.strides[FK_FLAT_INDEX] : 0),
                           ordering_of(w, goal));
}

/* The first slice whose winner is the best of a scan, found by the kernel. Without indices, that
 * value replaces the first slice's. */
static ptrdiff_t best_slice(const fk_reduce_work *w, const fk_scan *scan, int goal,
                            fk_reduce_scratch *scratch) {
    const fk_feed *feed = &w->feed;
    int64_t found = 0;
    fk_scan winners = *scan;
    winners.goals[0] = scan->goals[goal];
    winners.data = winners.goals[0].found;
    if (scan->wants_index) {
        fk_store_winners(scratch->stage, feed->size, scan->data, feed->between_slices,
                         feed->between_items, feed->size, (const int64_t *)winners.data,
                         scan->count);
        winners.data = scratch->stage;
        winners.goals[0].found = (char *)&found;
    }
    winners.length = scan->count;
    winners.count = winners.goal_count = 1;
    feed->kernels->rows(&winners);
    return found;
}

/* Leaves one candidate per goal. */
static void fold_steps(const fk_reduce_work *w, ptrdiff_t begin, ptrdiff_t end, fk_candidate *best,
                       fk_reduce_scratch *scratch) {
    fk_scan scan = start_scan(w, scratch);
    fk_cursor at;
    fk_cursor_seek(&at, &w->steps, begin);
    bool slices_are_in_order = w->across.strides[FK_FLAT_INDEX] >= w->along.strides[FK_FLAT_INDEX];
    for (int g = 0; g < scan.goal_count; g++) best[g] = FK_NO_CANDIDATE;
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->steps)) {
        scan.data = w->scan.data + at.offsets[FK_INPUT];
        scan.length = fk_min(w->length, w->along.extent - at.indices[0] * w->length);
        scan.count = fk_min(w->count, w->across.extent - at.indices[1] * w->count);
        fk_feed_slices(&w->feed, &scan, scratch);
        for (int g = 0; g < scan.goal_count; g++) {
            ptrdiff_t first = 0, end = scan.count;
            if (slices_are_in_order) first = best_slice(w, &scan, g, scratch), end = first + 1;
            for (ptrdiff_t slice = first; slice < end; slice++)
                fk_merge_candidate(&best[g], candidate_of(w, &scan, g, slice, at.offsets));
        }
    }
}

static ptrdiff_t slices_per_tile(const fk_reduce_work *w) { return w->folds ? 1 : w->count; }

static fk_candidate *candidates_of(const fk_reduce_work *w, ptrdiff_t tile_index, ptrdiff_t part) {
    return w->candidates + (tile_index * w->parts + part) * w->scan.goal_count * slices_per_tile(w);
}

static void reduce_part(fk_reduce_work *w, ptrdiff_t tile_index, ptrdiff_t part,
                        fk_reduce_scratch *scratch) {
    ptrdiff_t steps = fk_loops_size(&w->steps);
    ptrdiff_t begin = fk_share_start(steps, w->parts, part),
              end = fk_share_start(steps, w->parts, part + 1);
    fk_candidate *best = candidates_of(w, tile_index, part);
    if (w->folds) {
        fold_steps(w, begin, end, best, scratch);
        return;
    }
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, tile_index);
    tile here = tile_at(w, &at);
    fk_scan scan = start_scan(w, scratch);
    bool needed = part < atomic_load(&w->settled_part);
    if (needed && scan_steps(w, &here, &scan, begin, end, scratch) && fk_loops_size(&w->tiles) == 1)
        atomic_store(&w->settled_part, part);
    fk_cursor_seek(&at, &w->steps, begin);
    at.offsets[FK_INPUT] += here.offsets[FK_INPUT];
    for (int g = 0; g < scan.goal_count; g++)
        for (ptrdiff_t slice = 0; slice < here.count; slice++)
            best[g * w->count + slice] =
                needed ? candidate_of(w, &scan, g, slice, at.offsets) : FK_NO_CANDIDATE;
}

static void reduce_parts(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    fk_reduce_work *w = argument;
    for (; begin < end; begin++)
        reduce_part(w, begin / w->parts, begin % w->parts, (fk_reduce_scratch *)scratch);
}

static void deliver_candidate(fk_reduce_work *w, const tile *here, int goal, ptrdiff_t slice,
                              fk_candidate best) {
    ptrdiff_t step;
    char *values = result_of(w, here, goal, FK_VALUES, &step);
    if (values) fk_write_bits(values + slice * step, w->feed.size, best.bits);
    char *indices = result_of(w, here, goal, FK_INDICES, &step);
    if (indices)
        fk_store_indices(indices + slice * step, 0, w->args->goals[goal].indices.dtype, &best.index,
                         1);
    if (w->scan.nan != FK_NAN_WINS && fk_is_nan(best.bits, w->scan.dtype, w->feed.size))
        note_nan(w);
}

/* Merging is shared out too, since a wide tile has many candidates. */
enum { MERGED_SLICES = 64 };

static ptrdiff_t merges_per_tile(const fk_reduce_work *w) {
    return fk_ceil_div(slices_per_tile(w), MERGED_SLICES);
}

static void merge_parts(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    fk_reduce_work *w = argument;
    for (; begin < end; begin++) {
        ptrdiff_t tile_index = begin / merges_per_tile(w),
                  first = begin % merges_per_tile(w) * MERGED_SLICES;
        fk_cursor at;
        fk_cursor_seek(&at, &w->tiles, tile_index);
        tile here = tile_at(w, &at);
        ptrdiff_t count = fk_min(MERGED_SLICES, here.count - first);
        for (int g = 0; g < w->scan.goal_count; g++) {
            ptrdiff_t place = g * slices_per_tile(w) + first;
            fk_candidate *best = candidates_of(w, tile_index, 0) + place;
            for (ptrdiff_t part = 1; part < w->parts; part++) {
                const fk_candidate *others = candidates_of(w, tile_index, part) + place;
                for (ptrdiff_t i = 0; i < count; i++) fk_merge_candidate(&best[i], others[i]);
            }
            for (ptrdiff_t i = 0; i < count; i++)
                deliver_candidate(w, &here, g, first + i, best[i]);
        }
    }
    (void)scratch;
}

bool fk_do_reduce_work(fk_team *team, fk_reduce_work *w, ptrdiff_t bytes) {
    ptrdiff_t tiles = fk_loops_size(&w->tiles);
    atomic_init(&w->met_nan, false);
    atomic_init(&w->settled_part, w->parts);
    if (w->parts == 1 && !w->folds) {
        fk_team_run(team, reduce_tiles, w, tiles, bytes);
        return true;
    }
    fk_candidate few[64];
    ptrdiff_t needed =
        tiles * w->parts * w->scan.goal_count * slices_per_tile(w) * (ptrdiff_t)sizeof *few;
    w->candidates = needed <= (ptrdiff_t)sizeof few ? few : fk_allocate(needed);
    if (!w->candidates) return false;
    fk_team_run(team, reduce_parts, w, tiles * w->parts, bytes);
    fk_team_run(team, merge_parts, w, tiles * merges_per_tile(w), w->parts > 1 ? bytes : 0);
    if (w->candidates != few) fk_free(w->candidates);
    w->candidates = NULL;
    return true;
}
