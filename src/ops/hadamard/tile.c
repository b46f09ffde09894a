/* Each step reads the lines that the step before wrote. The first step reads the input and the last
 * writes the output directly, where those hold contiguous lines of the working type. */
#include "ops/hadamard/tile.h"

#include <string.h>

#include "core/compiler.h"
#include "ops/hadamard/radix_plan.h"
#include "ops/hadamard/tile_access.h"

/* Starts a step. Returns the lines that the step should write, which become the current ones. */
static fk_view2d start_step(tile_state *p) {
    bool to_output = --p->steps_left == 0 && is_direct(p->t, &p->t->dst, FK_DST);
    return p->current = to_output ? p->output : p->buffer;
}

/* The items of an inner axis inside the lines share their sign. */
static void multiply_lines(const tile_state *p, fk_view2d dst, fk_view2d src, fk_view2d signs,
                           ptrdiff_t lines) {
    const fk_tiling *t = p->t;
    const ptrdiff_t step = t->columns.strides[FK_SIGN], pitch = t->kernels->size << t->along_first;
    if (!t->along_first) t->kernels->multiply(dst, src, signs, step, lines, p->width);
    for (ptrdiff_t line = 0; t->along_first && line < lines; line++)
        t->kernels->multiply((fk_view2d){lines_from(dst, line).data, pitch},
                             (fk_view2d){lines_from(src, line).data, pitch},
                             (fk_view2d){lines_from(signs, line).data, step}, 0,
                             p->width >> t->along_first, fk_pow2(t->along_first));
}

static void apply_signs(tile_state *p) {
    const fk_tiling *t = p->t;
    fk_view2d src = p->current, dst = start_step(p);
    fk_view2d signs = {(char *)t->signs + p->tile->offsets[FK_SIGN], line_stride(t, FK_SIGN)};
    ptrdiff_t lines = t->span.extent > 1 ? t->span.extent : p->lines;
    for (ptrdiff_t line = 0; line < p->lines; line += lines) {
        multiply_lines(p, lines_from(dst, line), lines_from(src, line), signs, lines);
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
    const fk_prefetch_range range =
        step == size ? (fk_prefetch_range){start, view.pitch, p->width * size, lines}
                     : (fk_prefetch_range){start, step, lines * size, p->width};
    const bool has_runs =
        (step == size || view.pitch == size) &&
        (range.line_bytes == range.pitch || range.line_bytes >= FK_CACHE_LINE / 2);
    return has_runs ? range : (fk_prefetch_range){0};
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
