#include "ops/copy/plan.h"

#include <string.h>

#include "core/compiler.h"
#include "core/layout.h"
#include "core/prefetch.h"
#include "core/slabs.h"
#include "core/system.h"
#include "core/temporary.h"
#include "ops/copy/kernels.h"
#include "ops/copy/tiles.h"

enum {
    /* Source and destination of a matrix this small both fit in L1, so tiling gains nothing. */
    UNTILED_BYTES = 16 << 10,
    /* From here on memcpy uses a string instruction, which is slow to start, and on some processors
     * several times slower still for some pairs of addresses. */
    STRING_MOVE_BYTES = 2 << 10,
    /* Threads share a long run in pieces of this size. */
    PIECE_BYTES = 64 << 10,
    /* A cast converts runs of this length where they lie, and gathers shorter ones into tiles. */
    CAST_RUN_BYTES = 512,
    /* The partly filled lines at the ends of shorter runs make streaming stores slower than others.
     */
    STREAMED_CAST_RUN_BYTES = 8 << 10,
};

static void simplify(fk_copy_layout *layout, const fk_array *dst, const fk_array *src,
                     fk_cast_state *cast) {
    fk_loops *loops = &layout->loops;
    layout->dst = dst->data;
    layout->src = src->data;
    layout->item = src->itemsize, layout->dst_item = dst->itemsize;
    layout->bytes = fk_array_size(dst) * ((src->itemsize + dst->itemsize + 1) / 2);
    layout->cast = cast;
    loops->count = 0;
    for (int axis = dst->ndim - 1; axis >= 0 && layout->bytes; axis--) {
        fk_loop loop = {dst->shape[axis], {dst->strides[axis], src->strides[axis]}};
        if (loop.strides[FK_DST] < 0) {
            layout->dst += (loop.extent - 1) * loop.strides[FK_DST];
            layout->src += (loop.extent - 1) * loop.strides[FK_SRC];
            loop = (fk_loop){loop.extent, {-loop.strides[FK_DST], -loop.strides[FK_SRC]}};
        }
        fk_loops_add(loops, loop);
    }
    fk_loops_simplify(loops, FK_DST);
    const ptrdiff_t *inner = loops->at[0].strides;
    if (loops->count && inner[FK_DST] == layout->dst_item && inner[FK_SRC] == layout->item) {
        const ptrdiff_t run = fk_loops_take(loops, 0).extent;
        layout->item *= run, layout->dst_item *= run;
    }
}

typedef struct {
    const fk_copy_layout *layout;
    const fk_copy_kernels *kernels;
    ptrdiff_t pieces; /* per run */
    bool stream;
} run_job;

/* `start` and `bytes` count the bytes of the run's source, which is prefetched `lead` bytes ahead.
 */
static void cast_part_of_run(const run_job *job, char *dst, const char *src, ptrdiff_t start,
                             ptrdiff_t bytes, ptrdiff_t lead) {
    fk_cast_state *cast = job->layout->cast;
    const int dst_size = cast->conversion.dst_size, src_size = cast->conversion.src_size;
    dst += (start >> fk_log2(src_size)) * dst_size, src += start;
    ptrdiff_t count = bytes >> fk_log2(src_size);
    if (!job->stream) fk_cast_run(cast, dst, src, count);
    for (ptrdiff_t part; job->stream && count; count -= part) {
        part = fk_cast_portion(cast, job->kernels, dst, src, count);
        for (ptrdiff_t at = 0; cast->prefetches && at < part * src_size; at += FK_CACHE_LINE)
            fk_prefetch(src, lead + at);
        dst += part * dst_size, src += part * src_size;
    }
}

static void copy_run_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const run_job *job = argument;
    const fk_copy_layout *layout = job->layout;
    /* A short run ends before the lead, so a later run is prefetched. */
    const bool is_short = layout->cast && layout->item < 4 * FK_LEAD_BYTES;
    fk_cursor cursor, later;
    fk_cursor_seek(&cursor, &layout->loops, begin / job->pieces);
    fk_cursor_seek(&later, &layout->loops,
                   is_short ? begin + fk_ceil_div(FK_LEAD_BYTES, layout->item) : 0);
    for (ptrdiff_t run = begin - begin % job->pieces; run < end; run += job->pieces) {
        ptrdiff_t start = fk_max(begin - run, 0) * PIECE_BYTES;
        ptrdiff_t bytes = fk_min((end - run) * PIECE_BYTES, layout->item) - start;
        char *dst = layout->dst + cursor.offsets[FK_DST];
        const char *src = layout->src + cursor.offsets[FK_SRC];
        if (layout->cast)
            cast_part_of_run(job, dst, src, start, bytes,
                             is_short ? later.offsets[FK_SRC] - cursor.offsets[FK_SRC]
                                      : FK_LEAD_BYTES);
        else if (job->stream)
            job->kernels->stream(dst + start, src + start, bytes);
        else
            memcpy(dst + start, src + start, bytes);
        fk_cursor_advance(&cursor, &layout->loops);
        if (is_short) fk_cursor_advance(&later, &layout->loops);
    }
    if (job->stream) job->kernels->fence();
    (void)scratch;
}

static void copy_runs(fk_cpu_context *cpu, const fk_copy_layout *layout, bool stream) {
    run_job job = {layout, &fk_copy_tables[cpu->isa], fk_ceil_div(layout->item, PIECE_BYTES),
                   stream};
    fk_parallel_for(cpu, copy_run_range, &job, job.pieces * fk_loops_size(&layout->loops),
                    layout->bytes);
}

static void copy_one_matrix(fk_isa isa, fk_copy_layout *layout) {
    fk_loop columns = fk_loops_take(&layout->loops, 0), rows = fk_loops_take(&layout->loops, 0);
    fk_run_copy2d(isa, &(fk_copy2d){.dst = layout->dst,
                                    .src = layout->src,
                                    .rows = rows.extent,
                                    .columns = columns.extent,
                                    .item = layout->item,
                                    .dst_row = rows.strides[FK_DST],
                                    .dst_column = columns.strides[FK_DST],
                                    .src_row = rows.strides[FK_SRC],
                                    .src_column = columns.strides[FK_SRC]});
}

/* Whether a tile writes to many places at once, as a transpose does. */
static bool is_scattered(const fk_copy_layout *layout) {
    const fk_loops *loops = &layout->loops;
    int finest = fk_loops_finest(loops, FK_SRC);
    if (finest < 1) return false;
    return loops->count > 2 ||
           fk_min(loops->at[0].extent, loops->at[finest].extent) > FK_MAX_CHANNELS;
}

static void copy_no_overlap(fk_cpu_context *cpu, fk_copy_layout *layout) {
    bool has_runs = layout->loops.count == 0 || layout->item > FK_MAX_TILED_ITEM ||
                    (layout->cast && fk_max(layout->item, layout->dst_item) >= CAST_RUN_BYTES);
    bool stream = layout->bytes >= (!has_runs && is_scattered(layout) ? cpu->tuning.scatter_bytes
                                                                      : cpu->tuning.stream_bytes);
    bool is_plain_and_serial = !layout->cast && !stream && fk_thread_count(cpu, layout->bytes) == 1;
    int loops = layout->loops.count;
    if (layout->cast && has_runs && layout->dst_item < STREAMED_CAST_RUN_BYTES)
        layout->cast->streams = false;
    if (is_plain_and_serial && loops == 0)
        memcpy(layout->dst, layout->src, layout->item);
    else if (has_runs)
        copy_runs(cpu, layout, stream);
    else if (is_plain_and_serial && (loops == 1 || (loops == 2 && layout->bytes <= UNTILED_BYTES)))
        copy_one_matrix(cpu->isa, layout);
    else
        fk_copy_tiles(cpu, layout, stream);
}

/* One line moved along itself needs no temporary, only the right direction: each piece is saved in
 * scratch before anything can overwrite it. */
static bool shift_line(fk_cpu_context *cpu, const fk_copy_layout *layout) {
    const fk_loop *line = &layout->loops.at[0];
    if (layout->loops.count != 1 || line->strides[FK_DST] != line->strides[FK_SRC]) return false;
    ptrdiff_t item = layout->item, step = line->strides[FK_DST];
    ptrdiff_t piece = fk_max(1, UNTILED_BYTES / item);
    for (ptrdiff_t done = 0; done < line->extent; done += piece) {
        ptrdiff_t count = fk_min(piece, line->extent - done);
        ptrdiff_t at = (layout->dst < layout->src ? done : line->extent - done - count) * step;
        if (count == 1) {
            memmove(layout->dst + at, layout->src + at, item);
            continue;
        }
        fk_copy2d move = {.dst = cpu->scratch,
                          .src = layout->src + at,
                          .rows = 1,
                          .columns = count,
                          .item = item,
                          .dst_column = item,
                          .src_column = step};
        fk_run_copy2d(cpu->isa, &move);
        move.dst = layout->dst + at, move.dst_column = step;
        move.src = cpu->scratch, move.src_column = item;
        fk_run_copy2d(cpu->isa, &move);
    }
    return true;
}

static fk_status copy_through_temporary(fk_cpu_context *cpu, const fk_array *dst,
                                        const fk_array *src, fk_cast_state *cast) {
    fk_temporary saved;
    fk_copy_layout layout;
    if (!fk_temporary_like(&saved, dst, dst->dtype, dst->itemsize)) return FK_NO_MEMORY;
    simplify(&layout, &saved.array, src, cast);
    copy_no_overlap(cpu, &layout);
    fk_copy(cpu, dst, &saved.array);
    fk_free(saved.array.data);
    return FK_OK;
}

FK_NOINLINE fk_status copy_planned(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src) {
    fk_copy_layout layout;
    simplify(&layout, dst, src, NULL);
    if (layout.bytes == 0 || fk_same_layout(dst, src)) return FK_OK;
    if (!fk_may_overlap(dst, src))
        copy_no_overlap(cpu, &layout);
    else if (layout.loops.count == 0)
        memmove(layout.dst, layout.src, layout.item);
    else if (!shift_line(cpu, &layout))
        return copy_through_temporary(cpu, dst, src, NULL);
    return FK_OK;
}

fk_status fk_copy(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src) {
    bool one_run =
        dst->ndim == 1 && dst->strides[0] == dst->itemsize && src->strides[0] == dst->itemsize;
    ptrdiff_t bytes = one_run ? dst->shape[0] * dst->itemsize : 0;
    if (!one_run || bytes >= cpu->tuning.grain_bytes) return copy_planned(cpu, dst, src);
    bool are_disjoint = fk_abs((intptr_t)dst->data - (intptr_t)src->data) >= bytes;
    if (bytes > STRING_MOVE_BYTES && bytes <= UNTILED_BYTES && are_disjoint)
        fk_copy_tables[cpu->isa].move(dst->data, src->data, bytes);
    else
        memmove(dst->data, src->data, bytes);
    return FK_OK;
}

void fk_copy_padded(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src, int axis) {
    static const char ZERO[16];
    static const ptrdiff_t NO_STRIDES[FK_MAX_DIMS];
    fk_view part;
    fk_copy(cpu, fk_view_of(&part, dst, src->shape), src);
    part.shape[axis] = dst->shape[axis] - src->shape[axis];
    if (!part.shape[axis]) return;
    part.array.data += src->shape[axis] * dst->strides[axis];
    fk_copy(
        cpu, &part.array,
        &(fk_array){(char *)ZERO, part.shape, NO_STRIDES, dst->itemsize, dst->ndim, dst->dtype});
}

fk_status fk_cast(fk_cpu_context *cpu, const fk_copy_params *params, const fk_array *dst,
                  const fk_array *src) {
    fk_cast_state cast = {fk_plan_conversion(cpu->isa, dst->dtype, src->dtype, params->saturates),
                          .out_of_range = false};
    cast.conversion.swaps_src = params->src_is_swapped;
    cast.conversion.swaps_dst = params->dst_is_swapped;
    fk_copy_layout layout;
    simplify(&layout, dst, src, &cast);
    cast.streams = layout.bytes >= cpu->tuning.cast_stream_bytes;
    cast.prefetches = layout.bytes >= cpu->tuning.prefetch_bytes;
    if (layout.bytes == 0) return FK_OK;
    if (fk_may_overlap(dst, src)) {
        if (copy_through_temporary(cpu, dst, src, &cast) != FK_OK) return FK_NO_MEMORY;
    } else if (layout.loops.count == 0 && layout.bytes < cpu->tuning.grain_bytes) {
        fk_cast_run(&cast, layout.dst, layout.src, layout.item >> fk_log2(src->itemsize));
    } else {
        copy_no_overlap(cpu, &layout);
    }
    return atomic_load(&cast.out_of_range) ? FK_OVERFLOW : FK_OK;
}
