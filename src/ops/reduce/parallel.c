#include "ops/reduce/parallel.h"

#include "core/system.h"
#include "ops/copy/copy2d.h"

typedef struct {
    ptrdiff_t offsets[FK_OPERANDS];
    ptrdiff_t count;
} tile;

static tile tile_at(const fk_reduce_work *w, const fk_cursor *at) {
    tile current = {
        .count = w->reduces_across
                     ? 1
                     : fk_min(w->count, w->across.extent - at->indices[w->across_at] * w->count)};
    for (int k = 0; k < FK_OPERANDS; k++) current.offsets[k] = w->origins[k] + at->offsets[k];
    return current;
}

static fk_ordering ordering_of(const fk_reduce_work *w, int extremum) {
    return (fk_ordering){w->job.dtype, w->job.extrema[extremum].kind, w->job.nan};
}

/* Where a tile's values or indices go for one extremum, and their stride. NULL if they are not
 * wanted.
 */
static char *result_of(const fk_reduce_work *w, const tile *current, int extremum, int operand,
                       ptrdiff_t *step) {
    const fk_array *result =
        (operand == FK_VALUES ? fk_reduce_values : fk_reduce_indices)(w->params, w->out, extremum);
    *step = w->reduces_across ? 0 : w->across.strides[operand + FK_PER_EXTREMUM * extremum];
    return result ? result->data + current->offsets[operand + FK_PER_EXTREMUM * extremum] : NULL;
}

static fk_dtype index_dtype(const fk_reduce_work *w, int extremum) {
    return fk_reduce_indices(w->params, w->out, extremum)->dtype;
}

static void note_all_nan(fk_reduce_work *w) {
    atomic_store_explicit(&w->all_nan, true, memory_order_relaxed);
}

static fk_reduce_job start_job(const fk_reduce_work *w, fk_reduce_scratch *scratch) {
    fk_reduce_job job = w->job;
    for (int e = 0; e < job.n_extrema; e++) {
        job.extrema[e].state = scratch->extrema[e].state;
        job.extrema[e].found = (char *)scratch->extrema[e].found;
    }
    return job;
}

/* Runs a tile's steps from `begin` up to `end` as one job, whose indices count from the first. */
static bool reduce_steps(const fk_reduce_work *w, const tile *current, fk_reduce_job *job,
                         ptrdiff_t begin, ptrdiff_t end, fk_reduce_scratch *scratch) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->steps, begin);
    job->count = current->count;
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->steps)) {
        job->data = w->job.data + current->offsets[FK_INPUT] + at.offsets[FK_INPUT];
        job->length = fk_min(w->length, w->along.extent - at.indices[0] * w->length);
        if (fk_reduce_slices(&w->gather, job, scratch)) return true;
        job->first_index += job->length;
    }
    return false;
}

/* For `counts_steps`: returns the bits of the item that has the given count in a slice, and turns
 * the count into the flat index. */
static int64_t locate_counted(const fk_reduce_work *w, const char *slice, int64_t *index) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->steps, *index / w->along.extent * w->steps.at[0].extent);
    const ptrdiff_t along = *index % w->along.extent;
    *index = at.offsets[FK_FLAT_INDEX] + along * w->along.strides[FK_FLAT_INDEX];
    return fk_read_native_bits(slice + at.offsets[FK_INPUT] + along * w->along.strides[FK_INPUT],
                               w->gather.size, w->gather.is_swapped);
}

/* ---- Tiles that one thread reduces whole ---- */

/* Where the kernel can write a extremum's results directly, or NULL. */
static char *direct_result(const fk_reduce_work *w, const tile *current, int extremum) {
    if (!w->gather.as_rows && current->count < w->gather.kernels->lanes) return NULL;
    ptrdiff_t step;
    char *result =
        result_of(w, current, extremum, w->job.wants_index ? FK_INDICES : FK_VALUES, &step);
    if (!w->job.wants_index) return step == w->gather.size ? result : NULL;
    bool fits = index_dtype(w, extremum) == FK_INT64 && step == 8 && (uintptr_t)result % 8 == 0;
    return fits ? result : NULL;
}

static void store_values(fk_reduce_work *w, const tile *current, int extremum, const char *found) {
    ptrdiff_t step, size = w->gather.size;
    char *values = result_of(w, current, extremum, FK_VALUES, &step);
    if (values && values != found)
        fk_run_copy2d(w->gather.isa, &(fk_copy2d){values, found, 1, current->count, size,
                                                  .dst_column = step, .src_column = size});
    if (w->job.nan != FK_NAN_WINS && fk_any_nan(found, current->count, w->job.dtype))
        note_all_nan(w);
}

/* Stores the winning items at `dst`, and leaves their flat indices in `found`. */
static void read_winners(const fk_reduce_work *w, const tile *current, int64_t *found, char *dst,
                         ptrdiff_t step) {
    const char *slices = w->job.data + current->offsets[FK_INPUT];
    if (!w->counts_steps) {
        fk_store_winners(dst, step, slices, &w->gather, w->job.dtype, found, current->count);
        return;
    }
    for (ptrdiff_t i = 0; i < current->count; i++)
        fk_store_winner(dst + i * step, w->job.dtype, w->gather.size,
                        locate_counted(w, slices + fk_slice_offset(&w->gather, i), &found[i]));
}

static void store_indices(fk_reduce_work *w, const tile *current, int extremum,
                          const fk_job_extremum *results, char *buffer) {
    int64_t *found = (int64_t *)results->found;
    ptrdiff_t step;
    char *values = result_of(w, current, extremum, FK_VALUES, &step);
    if (results->winners) {
        store_values(w, current, extremum, results->winners);
    } else if (values && w->job.nan == FK_NAN_WINS) {
        read_winners(w, current, found, values, step);
    } else if (w->job.nan != FK_NAN_WINS || w->counts_steps) {
        read_winners(w, current, found, buffer, w->gather.size);
        store_values(w, current, extremum, buffer);
        if (w->params->marks_all_nan) fk_mark_nan(found, buffer, current->count, w->job.dtype);
    }
    char *indices = result_of(w, current, extremum, FK_INDICES, &step);
    if (indices != (const char *)found)
        fk_store_indices(indices, step, index_dtype(w, extremum), found, current->count);
}

static void reduce_tiles(void *argument, ptrdiff_t begin, ptrdiff_t end, char *memory) {
    fk_reduce_work *w = argument;
    fk_reduce_scratch *scratch = (fk_reduce_scratch *)memory;
    ptrdiff_t steps = fk_loops_size(&w->steps);
    const bool gets_winners = w->params->has_values && w->job.wants_index && !w->counts_steps &&
                              !w->gather.as_rows && !w->gather.is_buffered &&
                              fk_kernel_stores_winners(w->gather.kernels, &w->job);
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, begin);
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->tiles)) {
        tile current = tile_at(w, &at);
        fk_reduce_job job = start_job(w, scratch);
        for (int e = 0; e < job.n_extrema; e++) {
            char *direct = direct_result(w, &current, e);
            if (direct) job.extrema[e].found = direct;
            if (gets_winners) job.extrema[e].winners = scratch->extrema[e].winners;
        }
        reduce_steps(w, &current, &job, 0, steps, scratch);
        for (int e = 0; e < job.n_extrema; e++) {
            if (!job.wants_index)
                store_values(w, &current, e, job.extrema[e].found);
            else
                store_indices(w, &current, e, &job.extrema[e], scratch->buffer);
        }
    }
}

/* ---- Tiles in parts ---- */

/* The winner that a job found in one slice. `start` holds the offsets of the job's first item. With
 * `counts_steps`, it holds the offset of the tile and the count of that item. */
static fk_partial partial_of(const fk_reduce_work *w, const fk_reduce_job *job, int extremum,
                             ptrdiff_t slice, const ptrdiff_t *start) {
    const fk_gather_plan *gather = &w->gather;
    const char *found = job->extrema[extremum].found;
    const char *items = w->job.data + start[FK_INPUT] + fk_slice_offset(gather, slice);
    int64_t bits, index = 0;
    if (!job->wants_index) {
        bits = fk_read_bits(found + slice * gather->size, gather->size);
    } else if (w->counts_steps) {
        index = start[FK_FLAT_INDEX] + ((const int64_t *)found)[slice];
        bits = locate_counted(w, items, &index);
    } else {
        const int64_t along = ((const int64_t *)found)[slice];
        bits = fk_read_native_bits(items + along * gather->between_items, gather->size,
                                   gather->is_swapped);
        index = start[FK_FLAT_INDEX] + along * w->along.strides[FK_FLAT_INDEX] +
                (w->reduces_across ? slice * w->across.strides[FK_FLAT_INDEX] : 0);
    }
    return fk_partial_of(bits, gather->size, index, ordering_of(w, extremum));
}

/* The first slice whose winner is the best of a job, found by the kernel. Without indices, that
 * value replaces the first slice's. */
static ptrdiff_t best_slice(const fk_reduce_work *w, const fk_reduce_job *job, int extremum,
                            fk_reduce_scratch *scratch) {
    const fk_gather_plan *gather = &w->gather;
    int64_t found = 0;
    fk_reduce_job winners = *job;
    winners.extrema[0] = job->extrema[extremum];
    winners.data = winners.extrema[0].found;
    if (job->wants_index) {
        fk_store_winners(scratch->buffer, gather->size, job->data, gather, job->dtype,
                         (const int64_t *)winners.data, job->count);
        winners.data = scratch->buffer;
        winners.extrema[0].found = (char *)&found;
    }
    winners.length = job->count;
    winners.count = winners.n_extrema = 1;
    gather->kernels->rows(&winners);
    return found;
}

/* Leaves one partial result per extremum. */
static void reduce_across_steps(const fk_reduce_work *w, const tile *current, ptrdiff_t begin,
                                ptrdiff_t end, fk_partial *best, fk_reduce_scratch *scratch) {
    fk_reduce_job job = start_job(w, scratch);
    fk_cursor at;
    fk_cursor_seek(&at, &w->steps, begin);
    at.offsets[FK_INPUT] += current->offsets[FK_INPUT];
    bool slices_are_in_order = w->across.strides[FK_FLAT_INDEX] >= w->along.strides[FK_FLAT_INDEX];
    for (int e = 0; e < job.n_extrema; e++) best[e] = FK_NO_PARTIAL;
    for (; begin < end; begin++, fk_cursor_advance(&at, &w->steps)) {
        job.data = w->job.data + at.offsets[FK_INPUT];
        job.length = fk_min(w->length, w->along.extent - at.indices[0] * w->length);
        job.count = fk_min(w->count, w->across.extent - at.indices[1] * w->count);
        fk_reduce_slices(&w->gather, &job, scratch);
        for (int e = 0; e < job.n_extrema; e++) {
            ptrdiff_t first = 0, end = job.count;
            if (slices_are_in_order) first = best_slice(w, &job, e, scratch), end = first + 1;
            for (ptrdiff_t slice = first; slice < end; slice++)
                fk_merge_partial(&best[e], partial_of(w, &job, e, slice, at.offsets));
        }
    }
}

static ptrdiff_t slices_per_tile(const fk_reduce_work *w) {
    return w->reduces_across ? 1 : w->count;
}

static fk_partial *partials_of(const fk_reduce_work *w, ptrdiff_t tile_index, ptrdiff_t part) {
    return w->partials + (tile_index * w->parts + part) * w->job.n_extrema * slices_per_tile(w);
}

static void reduce_part(fk_reduce_work *w, ptrdiff_t tile_index, ptrdiff_t part,
                        fk_reduce_scratch *scratch) {
    ptrdiff_t steps = fk_loops_size(&w->steps);
    ptrdiff_t begin = fk_share_start(steps, w->parts, part),
              end = fk_share_start(steps, w->parts, part + 1);
    fk_partial *best = partials_of(w, tile_index, part);
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, tile_index);
    tile current = tile_at(w, &at);
    if (w->reduces_across) {
        reduce_across_steps(w, &current, begin, end, best, scratch);
        return;
    }
    fk_reduce_job job = start_job(w, scratch);
    bool needed = part < atomic_load(&w->early_exit_part);
    if (needed && reduce_steps(w, &current, &job, begin, end, scratch) &&
        fk_loops_size(&w->tiles) == 1)
        atomic_store(&w->early_exit_part, part);
    fk_cursor_seek(&at, &w->steps, begin);
    if (w->counts_steps) {
        at.offsets[FK_INPUT] = 0;
        at.offsets[FK_FLAT_INDEX] =
            begin / w->steps.at[0].extent * w->along.extent + at.indices[0] * w->length;
    }
    at.offsets[FK_INPUT] += current.offsets[FK_INPUT];
    for (int e = 0; e < job.n_extrema; e++)
        for (ptrdiff_t slice = 0; slice < current.count; slice++)
            best[e * w->count + slice] =
                needed ? partial_of(w, &job, e, slice, at.offsets) : FK_NO_PARTIAL;
}

static void reduce_parts(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    fk_reduce_work *w = argument;
    for (; begin < end; begin++)
        reduce_part(w, begin / w->parts, begin % w->parts, (fk_reduce_scratch *)scratch);
}

static void store_partial(fk_reduce_work *w, const tile *current, int extremum, ptrdiff_t slice,
                          fk_partial best) {
    if (w->job.nan != FK_NAN_WINS && fk_is_nan(best.bits, w->job.dtype, w->gather.size)) {
        note_all_nan(w);
        if (w->params->marks_all_nan) best.index = -1;
    }
    ptrdiff_t step;
    char *values = result_of(w, current, extremum, FK_VALUES, &step);
    if (values) fk_store_winner(values + slice * step, w->job.dtype, w->gather.size, best.bits);
    char *indices = result_of(w, current, extremum, FK_INDICES, &step);
    if (indices)
        fk_store_indices(indices + slice * step, 0, index_dtype(w, extremum), &best.index, 1);
}

/* Merging is parallel too, since a wide tile has many partial results. */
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
        tile current = tile_at(w, &at);
        ptrdiff_t count = fk_min(MERGED_SLICES, current.count - first);
        for (int e = 0; e < w->job.n_extrema; e++) {
            ptrdiff_t place = e * slices_per_tile(w) + first;
            fk_partial *best = partials_of(w, tile_index, 0) + place;
            for (ptrdiff_t part = 1; part < w->parts; part++) {
                const fk_partial *others = partials_of(w, tile_index, part) + place;
                for (ptrdiff_t i = 0; i < count; i++) fk_merge_partial(&best[i], others[i]);
            }
            for (ptrdiff_t i = 0; i < count; i++) store_partial(w, &current, e, first + i, best[i]);
        }
    }
    (void)scratch;
}

bool fk_run_reduce_work(fk_cpu_context *cpu, fk_reduce_work *w, ptrdiff_t bytes) {
    ptrdiff_t tiles = fk_loops_size(&w->tiles);
    atomic_init(&w->all_nan, false);
    atomic_init(&w->early_exit_part, w->parts);
    if (w->parts == 1 && !w->reduces_across) {
        fk_parallel_for(cpu, reduce_tiles, w, tiles, bytes);
        return true;
    }
    fk_partial few[64];
    ptrdiff_t needed =
        tiles * w->parts * w->job.n_extrema * slices_per_tile(w) * (ptrdiff_t)sizeof *few;
    w->partials = needed <= (ptrdiff_t)sizeof few ? few : fk_allocate(needed);
    if (!w->partials) return false;
    fk_parallel_for(cpu, reduce_parts, w, tiles * w->parts, bytes);
    fk_parallel_for(cpu, merge_parts, w, tiles * merges_per_tile(w), w->parts > 1 ? bytes : 0);
    if (w->partials != few) fk_free(w->partials);
    w->partials = NULL;
    return true;
}
