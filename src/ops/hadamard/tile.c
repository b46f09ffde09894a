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

/* Short lines are converted faster once a copy has joined them. */
static bool converts_in_array(const tile_state *p, fk_view2d lines, ptrdiff_t step, ptrdiff_t size,
                              ptrdiff_t count) {
    enum { SHORT_LINE = 64 };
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

/* Loads lines whose positions along the axis are evenly spaced. The input has `left` positions from
 * the start of the first line on. */
static void load_padded_lines(const tile_state *p, ptrdiff_t first, ptrdiff_t lines,
                              ptrdiff_t left) {
    const ptrdiff_t along = p->t->columns.strides[FK_POSITION],
                    between = line_stride(p->t, FK_POSITION);
    const ptrdiff_t end = first + lines, reach = (p->width - 1) * along;
    while (first < end && left > 0) {
        const ptrdiff_t count = left > reach ? p->width : fk_ceil_div(left, along);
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
                   (t->span.extent - 1) * t->span.strides[FK_POSITION] +
                   (p->width - 1) * t->columns.strides[FK_POSITION])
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

/* An item of `bytes` moves as one `piece`, or as two that overlap. */
FK_INLINE void gather(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                      const uint16_t *sources, ptrdiff_t count, ptrdiff_t bytes, ptrdiff_t piece) {
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < count; i++) {
        const char *item = src + sources[i] * src_step;
        memcpy(dst + i * dst_step, item, piece);
        if (bytes != piece) memcpy(dst + i * dst_step + bytes - piece, item + bytes - piece, piece);
    }
}

static void gather_items(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                         const uint16_t *sources, ptrdiff_t count, ptrdiff_t bytes) {
    const bool is_dense = dst_step == bytes && src_step == bytes;
    if (is_dense && bytes == 4)
        gather(dst, 4, src, 4, sources, count, 4, 4);
    else if (is_dense && bytes == 8)
        gather(dst, 8, src, 8, sources, count, 8, 8);
    else if (bytes >= 8 && bytes < 16)
        gather(dst, dst_step, src, src_step, sources, count, bytes, 8);
    else if (bytes >= 16 && bytes < 32)
        gather(dst, dst_step, src, src_step, sources, count, bytes, 16);
    else if (bytes >= 32 && bytes <= 64)
        gather(dst, dst_step, src, src_step, sources, count, bytes, 32);
    else
        gather(dst, dst_step, src, src_step, sources, count, bytes, bytes);
}

/* A reordered transform lies either inside each line, or across a span of whole lines. */
static void reorder(tile_state *p) {
    const fk_tiling *t = p->t;
    fk_view2d src = p->current, free_buffer = p->spare;
    p->spare = p->buffer;
    p->buffer = free_buffer;
    fk_view2d dst = start_step(p);
    const ptrdiff_t size = t->kernels->size, item = size << t->along_first;
    for (ptrdiff_t line = 0; line < p->lines; line += t->span.extent) {
        char *dst_line = lines_from(dst, line).data, *src_line = lines_from(src, line).data;
        if (t->across_stages)
            gather_items(dst_line, dst.pitch, src_line, src.pitch, t->order_sources, t->span.extent,
                         p->width * size);
        else
            gather_items(dst_line, item, src_line, item, t->order_sources,
                         p->width >> t->along_first, item);
    }
}

/* The memory of so many lines of an array, from `offset` bytes after the tile's start on. */
static fk_prefetch_range prefetch_range_of(const tile_state *p, int operand, ptrdiff_t offset,
                                           ptrdiff_t lines) {
    const ptrdiff_t size = (operand == FK_DST ? &p->t->dst : &p->t->src)->size,
                    step = p->t->columns.strides[operand];
    const fk_view2d view = operand == FK_DST ? p->output : p->input;
    char *const start = (char *)((uintptr_t)view.data + offset);
    const bool needless = operand == FK_DST && (p->output.data == p->input.data || p->t->streams);
    if (!p->t->prefetches || needless) return (fk_prefetch_range){0};
    if (step == size) return (fk_prefetch_range){start, view.pitch, p->width * size, lines};
    return view.pitch == size ? (fk_prefetch_range){start, step, lines * size, p->width}
                              : (fk_prefetch_range){0};
}

/* The base matrix takes the longest of the steps, so memory best works during that. */
static bool leaves_prefetches_to_matmul(const tile_state *p) { return p->t->base.packed_signs; }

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
        const bool last = line + strip >= p->lines,
                   is_one_step =
                       t->along_end <= t->kernels->lane_stages + t->kernels->vector_stages;
        if (!leaves_prefetches_to_matmul(p)) {
            s.next_input = prefetch_range_of(
                p, FK_SRC, last ? p->tile->next_offsets[FK_SRC] : (line + strip) * p->input.pitch,
                strip);
            s.output =
                prefetch_range_of(p, FK_DST,
                                  line * p->output.pitch +
                                      (is_one_step && scales ? p->tile->next_offsets[FK_DST] : 0),
                                  s.lines);
        }
        fk_run_stages_along(&s, t->along_first, t->along_end);
    }
}

static void transform_across(tile_state *p, bool scales, bool may_prefetch) {
    fk_radix_steps s = start_radix_steps(p, scales);
    if (p->t->in_output) s.buffer = p->output;
    /* The processor's own prefetcher keeps up with lines of a page or more. */
    if (may_prefetch && p->width * p->t->kernels->size < FK_PAGE_BYTES &&
        !leaves_prefetches_to_matmul(p)) {
        s.next_input = prefetch_range_of(p, FK_SRC, p->tile->next_offsets[FK_SRC], p->lines);
        s.output = prefetch_range_of(p, FK_DST, 0, p->lines);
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
    ptrdiff_t lines = fk_pow2(t->across_stages), width = p->width;
    join_lines(dst, t->kernels->size, src, t->kernels->size, &lines, &width);
    const ptrdiff_t *next = p->tile->next_offsets;
    t->kernels->base_matmul(&(fk_base_matmul_job){
        base_points(t, dst),
        base_points(t, src),
        p->tile->groups,
        lines,
        width,
        t->base,
        t->scale,
        p->spare.data,
        {prefetch_range_of(p, FK_SRC, next[FK_SRC], p->lines),
         prefetch_range_of(p, FK_DST, dst.data == p->output.data ? next[FK_DST] : 0, p->lines)}});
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
