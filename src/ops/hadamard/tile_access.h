/* How a tile moves between the arrays and scratch memory, with its conversions and its padding.
 * Only tile.c includes this. */
#ifndef FK_OPS_HADAMARD_TILE_ACCESS_H
#define FK_OPS_HADAMARD_TILE_ACCESS_H

#include <string.h>

#include "core/prefetch.h"
#include "core/thread_pool.h"
#include "ops/copy/kernels.h"
#include "ops/hadamard/tile.h"

/* Scratch memory holds the buffer (at a varying offset below a page), a spare buffer, and room for
 * strided items before or after a conversion. */
enum {
    SPARE_OFFSET = FK_PAGE_BYTES + FK_BUFFER_BYTES,
    RAW_OFFSET = SPARE_OFFSET + FK_SPARE_BYTES,
    RAW_BYTES = FK_MAX_WIDTH * 8,
};
_Static_assert(RAW_OFFSET + RAW_BYTES <= FK_SCRATCH_BYTES, "a tile fits the scratch");

typedef struct {
    const fk_tiling *t;
    const fk_tile *tile;
    ptrdiff_t lines, width;
    fk_view2d input, output; /* in the arrays */
    fk_view2d buffer, spare, current;
    char *raw;
    int steps_left;
    bool overflowed;
} tile_state;

static fk_view2d lines_from(fk_view2d view, ptrdiff_t line) {
    return (fk_view2d){view.data + line * view.pitch, view.pitch};
}

static ptrdiff_t line_stride(const fk_tiling *t, int operand) {
    return (t->span.extent > 1 ? &t->span : &t->groups)->strides[operand];
}

static bool has_lines(const fk_tiling *t, const fk_operand *array, int operand) {
    return t->columns.strides[operand] == array->size;
}

static bool is_direct(const fk_tiling *t, const fk_operand *array, int operand) {
    if (operand == FK_DST && t->streams) return false;
    return array->dtype == t->work && has_lines(t, array, operand);
}

/* Lines without gaps between them are converted as one. */
static void join_lines(fk_view2d dst, ptrdiff_t dst_size, fk_view2d src, ptrdiff_t src_size,
                       ptrdiff_t *lines, ptrdiff_t *width) {
    if (dst.pitch == *width * dst_size && src.pitch == *width * src_size)
        *width *= *lines, *lines = 1;
}

/* The processor's own prefetcher does not follow short lines that lie far apart. */
static void prefetch_later_line(const fk_tiling *t, fk_view2d view, ptrdiff_t line, ptrdiff_t lines,
                                ptrdiff_t bytes) {
    enum { LEAD_BYTES = 4096 };
    line += LEAD_BYTES / bytes;
    if (t->prefetches && line < lines) fk_prefetch_run(view.data, line * view.pitch, bytes);
}

static void widen(const tile_state *p, fk_view2d dst, fk_view2d src, ptrdiff_t lines,
                  ptrdiff_t width) {
    const fk_tiling *t = p->t;
    join_lines(dst, t->kernels->size, src, t->src.size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++) {
        prefetch_later_line(t, src, i, lines, width * t->src.size);
        fk_convert(&t->widening, lines_from(dst, i).data, lines_from(src, i).data, width);
    }
}

/* Integers are divided as they are narrowed, unless signs come between those steps. */
static bool divides_while_narrowing(const fk_tiling *t) {
    return t->work == FK_INT64 && t->dst.dtype == FK_INT32 && !(t->inverse && t->signs);
}

static void narrow(tile_state *p, fk_view2d dst, fk_view2d src, ptrdiff_t lines, ptrdiff_t width) {
    static const fk_divisor ONE = {.value = 1};
    const fk_tiling *t = p->t;
    const fk_divisor *divisor = divides_while_narrowing(t) ? &t->divisor : &ONE;
    join_lines(dst, t->dst.size, src, t->kernels->size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++) {
        char *dst_line = lines_from(dst, i).data, *src_line = lines_from(src, i).data;
        prefetch_later_line(t, dst, i, lines, width * t->dst.size);
        if (t->work == FK_INT64)
            p->overflowed |= !t->kernels->divide_to_int32(dst_line, src_line, width, divisor);
        else
            p->overflowed |= fk_convert(&t->narrowing, dst_line, src_line, width);
    }
}

static void move(const tile_state *p, fk_view2d dst, ptrdiff_t dst_step, fk_view2d src,
                 ptrdiff_t src_step, ptrdiff_t size, ptrdiff_t lines, ptrdiff_t width) {
    fk_run_copy2d(p->t->isa, &(fk_copy2d){dst.data, src.data, lines, width, size, dst.pitch,
                                          dst_step, src.pitch, src_step, NULL, NULL});
}

/* Short lines are converted faster once a copy has joined them. */
static bool converts_in_array(const tile_state *p, fk_view2d lines, ptrdiff_t step, ptrdiff_t size,
                              ptrdiff_t count) {
    enum { SHORT_LINE = 32 };
    const bool can_join = p->buffer.pitch == p->width * p->t->kernels->size;
    return step == size &&
           (count >= SHORT_LINE || !can_join || (count == p->width && lines.pitch == count * size));
}

/* Loads `count` items of each line, and clears the others. */
static void load(const tile_state *p, ptrdiff_t first, ptrdiff_t lines, ptrdiff_t count) {
    const fk_tiling *t = p->t;
    const ptrdiff_t size = t->src.size, step = t->columns.strides[FK_SRC];
    fk_view2d buffer = lines_from(p->buffer, first), input = lines_from(p->input, first);
    if (t->src.dtype == t->work || converts_in_array(p, input, step, size, count)) {
        if (count < p->width) {
            const ptrdiff_t bytes = count * t->kernels->size;
            memset(buffer.data + bytes, 0, lines * buffer.pitch - bytes);
        }
        if (t->src.dtype == t->work)
            move(p, buffer, size, input, step, size, lines, count);
        else
            widen(p, buffer, input, lines, count);
        return;
    }
    fk_view2d raw = {p->raw, p->width * size};
    const ptrdiff_t limit = RAW_BYTES / raw.pitch;
    if (count < p->width) memset(raw.data, 0, fk_min(limit, lines) * raw.pitch);
    for (ptrdiff_t line = 0; line < lines; line += limit) {
        const ptrdiff_t part = fk_min(limit, lines - line);
        move(p, raw, size, lines_from(input, line), step, size, part, count);
        widen(p, lines_from(buffer, line), raw, part, p->width);
    }
}

static void store(tile_state *p) {
    const fk_tiling *t = p->t;
    ptrdiff_t size = t->dst.size, step = t->columns.strides[FK_DST];
    if (t->streams) {
        fk_copy_tables[t->isa].stream(p->output.data, p->current.data, p->lines * t->pitch);
        return;
    }
    if (t->dst.dtype == t->work) {
        move(p, p->output, step, p->current, size, size, p->lines, p->width);
        return;
    }
    if (converts_in_array(p, p->output, step, size, p->width)) {
        narrow(p, p->output, p->current, p->lines, p->width);
        return;
    }
    fk_view2d raw = {p->raw, p->width * size};
    const ptrdiff_t limit = RAW_BYTES / raw.pitch;
    for (ptrdiff_t line = 0; line < p->lines; line += limit) {
        const ptrdiff_t part = fk_min(limit, p->lines - line);
        narrow(p, raw, lines_from(p->current, line), part, p->width);
        move(p, lines_from(p->output, line), step, raw, size, size, part, p->width);
    }
}

/* The positions along the axis from a line's first item to its last. */
static ptrdiff_t reach_of_line(const tile_state *p) {
    return ((p->width - 1) >> p->t->along_first) * p->t->columns.strides[FK_POSITION];
}

/* Loads lines whose positions along the axis are evenly spaced. The input has `left` positions from
 * the start of the first line on. */
static void load_padded_lines(const tile_state *p, ptrdiff_t first, ptrdiff_t lines,
                              ptrdiff_t left) {
    const ptrdiff_t along = p->t->columns.strides[FK_POSITION],
                    between = line_stride(p->t, FK_POSITION);
    const ptrdiff_t end = first + lines, reach = reach_of_line(p);
    while (first < end && left > 0) {
        const ptrdiff_t count =
            left > reach ? p->width : fk_ceil_div(left, along) << p->t->along_first;
        const ptrdiff_t alike = !between ? end - first
                                : left > reach
                                    ? fk_min(end - first, fk_ceil_div(left - reach, between))
                                    : 1;
        load(p, first, alike, count);
        first += alike, left -= alike * between;
    }
    memset(lines_from(p->buffer, first).data, 0, (end - first) * p->buffer.pitch);
}

/* Returns false, and loads nothing, if the tile lies inside the input. */
static bool load_padded(const tile_state *p) {
    const fk_tiling *t = p->t;
    if (t->available == PTRDIFF_MAX) return false;
    const ptrdiff_t left = t->available - p->tile->offsets[FK_POSITION],
                    between = t->groups.strides[FK_POSITION];
    if (left > (p->tile->groups - 1) * between +
                   (t->span.extent - 1) * t->span.strides[FK_POSITION] + reach_of_line(p))
        return false;
    const ptrdiff_t lines = t->span.extent > 1 ? t->span.extent : p->lines;
    for (ptrdiff_t group = 0; group * lines < p->lines; group++)
        load_padded_lines(p, group * lines, lines, left - group * between);
    return true;
}

static void load_tile(tile_state *p) {
    const fk_tiling *t = p->t;
    p->current = p->buffer;
    if (load_padded(p)) return;
    if (is_direct(t, &t->src, FK_SRC))
        p->current = p->input;
    else
        load(p, 0, p->lines, p->width);
}

#endif
