/* Each step reads the lines that the step before wrote. The first step reads the input and the last
 * writes the output directly, where those hold contiguous lines of the working type. */
#include "ops/hadamard/tile.h"

#include <string.h>

#include "core/compiler.h"
#include "core/thread_pool.h"
#include "ops/copy/kernels.h"
#include "ops/hadamard/radix_plan.h"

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

/* Starts a step. Returns the lines that the step should write, which become the current ones. */
static fk_view2d start_step(tile_state *p) {
    bool to_output = --p->steps_left == 0 && is_direct(p->t, &p->t->dst, FK_DST);
    return p->current = to_output ? p->output : p->buffer;
}

/* ---- Between the arrays and the buffer ---- */

/* Lines without gaps between them are converted as one. */
static void join_lines(fk_view2d dst, ptrdiff_t dst_size, fk_view2d src, ptrdiff_t src_size,
                       ptrdiff_t *lines, ptrdiff_t *width) {
    if (dst.pitch == *width * dst_size && src.pitch == *width * src_size)
        *width *= *lines, *lines = 1;
}

static void widen(const tile_state *p, fk_view2d dst, fk_view2d src, ptrdiff_t lines,
                  ptrdiff_t width) {
    const fk_tiling *t = p->t;
    join_lines(dst, t->kernels->size, src, t->src.size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++)
        fk_convert(&t->widening, lines_from(dst, i).data, lines_from(src, i).data, width);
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

static void load(const tile_state *p, ptrdiff_t first, ptrdiff_t lines, ptrdiff_t width) {
    const fk_tiling *t = p->t;
    ptrdiff_t size = t->src.size, step = t->columns.strides[FK_SRC];
    fk_view2d buffer = lines_from(p->buffer, first), input = lines_from(p->input, first);
    if (t->src.dtype == t->work) {
        move(p, buffer, size, input, step, size, lines, width);
        return;
    }
    fk_view2d raw = {p->raw, width * size};
    ptrdiff_t limit = step == size ? lines : RAW_BYTES / raw.pitch;
    for (ptrdiff_t line = 0; line < lines; line += limit) {
        ptrdiff_t count = fk_min(limit, lines - line);
        if (step != size) move(p, raw, size, lines_from(input, line), step, size, count, width);
        widen(p, lines_from(buffer, line), step == size ? input : raw, count, width);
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
    fk_view2d raw = {p->raw, p->width * size};
    ptrdiff_t limit = step == size ? p->lines : RAW_BYTES / raw.pitch;
    for (ptrdiff_t line = 0; line < p->lines; line += limit) {
        ptrdiff_t count = fk_min(limit, p->lines - line);
        narrow(p, step == size ? p->output : raw, lines_from(p->current, line), count, p->width);
        if (step != size)
            move(p, lines_from(p->output, line), step, raw, size, size, count, p->width);
    }
}

/* How many items at the start of a line lie inside the input. */
static ptrdiff_t available_in(const tile_state *p, ptrdiff_t line) {
    const fk_tiling *t = p->t;
    ptrdiff_t left = t->available - p->tile->offsets[FK_POSITION] -
                     line / t->span.extent * t->groups.strides[FK_POSITION] -
                     line % t->span.extent * t->span.strides[FK_POSITION];
    ptrdiff_t step = t->columns.strides[FK_POSITION];
    return left <= 0 ? 0 : step ? fk_min(p->width, fk_ceil_div(left, step)) : p->width;
}

static void load_padded(const tile_state *p) {
    ptrdiff_t size = p->t->kernels->size;
    for (ptrdiff_t line = 0; line < p->lines; line++) {
        ptrdiff_t count = available_in(p, line);
        if (count) load(p, line, 1, count);
        memset(lines_from(p->buffer, line).data + count * size, 0, (p->width - count) * size);
    }
}

static void load_tile(tile_state *p) {
    const fk_tiling *t = p->t;
    p->current = p->buffer;
    if (t->available != PTRDIFF_MAX && available_in(p, p->lines - 1) < p->width)
        load_padded(p);
    else if (is_direct(t, &t->src, FK_SRC))
        p->current = p->input;
    else
        load(p, 0, p->lines, p->width);
}

/* ---- The steps ---- */

static void apply_signs(tile_state *p) {
    const fk_tiling *t = p->t;
    fk_view2d src = p->current, dst = start_step(p);
    fk_view2d signs = {(char *)t->signs + p->tile->offsets[FK_SIGN], line_stride(t, FK_SIGN)};
    ptrdiff_t lines = t->span.extent > 1 ? t->span.extent : p->lines;
    for (ptrdiff_t line = 0; line < p->lines; line += lines) {
        t->kernels->multiply(lines_from(dst, line), lines_from(src, line), signs,
                             t->columns.strides[FK_SIGN], lines, p->width);
        signs.data += t->groups.strides[FK_SIGN];
    }
}

FK_INLINE void gather(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                      const uint16_t *sources, ptrdiff_t count, ptrdiff_t bytes) {
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(dst + i * dst_step, src + sources[i] * src_step, bytes);
}

/* A reordered transform lies either inside each line, or across a span of whole lines. */
static void reorder(tile_state *p) {
    const fk_tiling *t = p->t;
    const uint16_t *sources = t->order_sources;
    fk_view2d src = p->current, free_buffer = p->spare;
    p->spare = p->buffer;
    p->buffer = free_buffer;
    fk_view2d dst = start_step(p);
    ptrdiff_t count = p->width >> t->along_first, bytes = t->kernels->size << t->along_first;
    for (ptrdiff_t line = 0; line < p->lines; line += t->span.extent) {
        char *dst_line = lines_from(dst, line).data, *src_line = lines_from(src, line).data;
        if (t->across_stages)
            gather(dst_line, dst.pitch, src_line, src.pitch, sources, t->span.extent,
                   p->width * t->kernels->size);
        else if (bytes == 4)
            gather(dst_line, 4, src_line, 4, sources, count, 4);
        else if (bytes == 8)
            gather(dst_line, 8, src_line, 8, sources, count, 8);
        else if (bytes == 16)
            gather(dst_line, 16, src_line, 16, sources, count, 16);
        else
            gather(dst_line, bytes, src_line, bytes, sources, count, bytes);
    }
}

static fk_prefetch_range prefetch_range_of(const tile_state *p, int operand, ptrdiff_t offset) {
    const fk_operand *array = operand == FK_DST ? &p->t->dst : &p->t->src;
    fk_view2d view = operand == FK_DST ? p->output : p->input;
    bool needless = operand == FK_DST && (p->output.data == p->input.data || p->t->streams);
    if (!p->t->prefetches || needless || !has_lines(p->t, array, operand))
        return (fk_prefetch_range){0};
    ptrdiff_t line_bytes = p->width * array->size;
    return (fk_prefetch_range){(char *)((uintptr_t)view.data + offset),
                               p->lines > 1 ? view.pitch : line_bytes, line_bytes};
}

static fk_radix_steps start_radix_steps(tile_state *p, bool scales) {
    fk_view2d src = p->current;
    return (fk_radix_steps){.kernels = p->t->kernels,
                            .dst = start_step(p),
                            .buffer = p->buffer,
                            .src = src,
                            .lines = p->lines,
                            .width = p->width,
                            .scale = scales ? p->t->scale : 1};
}

static void transform_along(tile_state *p, bool scales) {
    const fk_tiling *t = p->t;
    fk_radix_steps whole = start_radix_steps(p, scales);
    if (t->in_output) p->current = whole.dst = p->output;
    ptrdiff_t strip =
        p->lines * t->pitch <= FK_STRIP_BYTES ? p->lines : fk_max(1, FK_STRIP_BYTES / t->pitch);
    for (ptrdiff_t line = 0; line < p->lines; line += strip) {
        fk_radix_steps s = whole;
        s.dst = lines_from(s.dst, line);
        if (!t->in_output) s.buffer = lines_from(s.buffer, line);
        s.src = lines_from(s.src, line);
        s.lines = fk_min(strip, p->lines - line);
        bool last = line + strip >= p->lines;
        s.next_input = prefetch_range_of(
            p, FK_SRC, last ? p->tile->next_offsets[FK_SRC] : (line + strip) * p->input.pitch);
        bool is_one_step = t->along_end <= t->kernels->lane_stages + t->kernels->vector_stages;
        s.output = prefetch_range_of(
            p, FK_DST,
            line * p->output.pitch + (is_one_step && scales ? p->tile->next_offsets[FK_DST] : 0));
        fk_run_stages_along(&s, t->along_first, t->along_end);
    }
}

static void transform_across(tile_state *p, bool scales, bool may_prefetch) {
    fk_radix_steps s = start_radix_steps(p, scales);
    if (p->t->in_output) s.buffer = p->output;
    /* The processor's own prefetcher keeps up with lines of a page or more. */
    if (may_prefetch && p->width * p->t->kernels->size < FK_PAGE_BYTES) {
        s.next_input = prefetch_range_of(p, FK_SRC, p->tile->next_offsets[FK_SRC]);
        s.output = prefetch_range_of(p, FK_DST, 0);
    }
    fk_run_stages_across(&s, p->t->across_stages);
}

static fk_strided3 base_points(const fk_tiling *t, fk_view2d view) {
    return (fk_strided3){view.data, .point_stride = view.pitch * fk_pow2(t->across_stages),
                         .line = view.pitch, .group = view.pitch * t->span.extent};
}

static void base_matmul(tile_state *p) {
    const fk_tiling *t = p->t;
    fk_view2d src = p->current, dst = start_step(p);
    t->kernels->base_matmul(&(fk_base_matmul_job){base_points(t, dst), base_points(t, src),
                                                  p->tile->groups, fk_pow2(t->across_stages),
                                                  p->width, t->base, t->scale, p->spare.data});
}

static void divide(tile_state *p) {
    fk_view2d src = p->current, dst = start_step(p);
    ptrdiff_t lines = p->lines, width = p->width;
    join_lines(dst, p->t->kernels->size, src, p->t->kernels->size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++)
        p->t->kernels->divide(lines_from(dst, i).data, lines_from(src, i).data, width,
                              &p->t->divisor);
}

bool fk_transform_tile(const fk_tiling *t, const fk_tile *tile, char *scratch) {
    tile_state p = {t,
                    tile,
                    tile->groups * t->span.extent,
                    tile->width,
                    .input = {t->src.data + tile->offsets[FK_SRC], line_stride(t, FK_SRC)},
                    .output = {t->dst.data + tile->offsets[FK_DST], line_stride(t, FK_DST)},
                    .spare = {scratch + SPARE_OFFSET, t->pitch},
                    .raw = scratch + RAW_OFFSET};
    p.buffer = (fk_view2d){fk_buffer_for(scratch, p.output.data), t->pitch};

    bool has_base_matrix = t->base.packed_signs, across = t->across_stages > 0;
    bool divides = t->divisor.value != 1 && !divides_while_narrowing(t);
    /* With no stages at all, the step along the lines still copies and scales. */
    bool along = t->along_end > t->along_first || !(across || has_base_matrix);
    p.steps_left = !!t->signs + along + across + has_base_matrix + divides + !!t->order_sources;

    load_tile(&p);
    if (t->inverse && t->order_sources) reorder(&p);
    if (!t->inverse && t->signs) apply_signs(&p);
    if (along) transform_along(&p, !across && !has_base_matrix);
    if (across) transform_across(&p, !has_base_matrix, !along);
    if (has_base_matrix) base_matmul(&p);
    if (divides) divide(&p);
    if (t->inverse && t->signs) apply_signs(&p);
    if (!t->inverse && t->order_sources) reorder(&p);
    if (!is_direct(t, &t->dst, FK_DST)) store(&p);
    return !p.overflowed;
}
