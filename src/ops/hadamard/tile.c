/* Each step reads the sheet that the step before wrote. The first reads the input and the last
 * writes the output directly, where those hold contiguous lines of the working type. */
#include "ops/hadamard/tile.h"

#include <string.h>

#include "ops/copy/kernels.h"
#include "core/compiler.h"
#include "core/thread_pool.h"
#include "ops/hadamard/radix_plan.h"

/* Scratch holds the stage (at a varying offset below a page), a spare sheet, and room for strided
 * items on their way to or from a conversion. */
enum {
    SPARE_OFFSET = FK_PAGE_BYTES + FK_STAGE_BYTES,
    RAW_OFFSET = SPARE_OFFSET + FK_SPARE_BYTES,
    RAW_BYTES = FK_MAX_WIDTH * 8,
};
_Static_assert(RAW_OFFSET + RAW_BYTES <= FK_SCRATCH_BYTES, "a tile fits the scratch");

typedef struct {
    const fk_tiling *t;
    const fk_tile *tile;
    ptrdiff_t lines, width;
    fk_sheet input, output; /* in the arrays */
    fk_sheet stage, spare, current;
    char *raw;
    int steps_left;
    bool overflowed;
} progress;

static fk_sheet lines_from(fk_sheet sheet, ptrdiff_t line) {
    return (fk_sheet){sheet.data + line * sheet.pitch, sheet.pitch};
}

static ptrdiff_t line_stride(const fk_tiling *t, int operand) {
    return (t->span.extent > 1 ? &t->span : &t->groups)->strides[operand];
}

static bool has_lines(const fk_tiling *t, const fk_port *port, int operand) {
    return t->columns.strides[operand] == port->size;
}

static bool is_direct(const fk_tiling *t, const fk_port *port, int operand) {
    if (operand == FK_TO && t->streams) return false;
    return port->dtype == t->work && has_lines(t, port, operand);
}

/* Starts a step: returns the sheet that it should write, which becomes the current one. */
static fk_sheet advance(progress *p) {
    bool to_output = --p->steps_left == 0 && is_direct(p->t, &p->t->to, FK_TO);
    return p->current = to_output ? p->output : p->stage;
}

/* ---- Between the arrays and the stage ---- */

/* Lines without gaps between them are converted as one. */
static void join_lines(fk_sheet dst, ptrdiff_t dst_size, fk_sheet src, ptrdiff_t src_size,
                       ptrdiff_t *lines, ptrdiff_t *width) {
    if (dst.pitch == *width * dst_size && src.pitch == *width * src_size)
        *width *= *lines, *lines = 1;
}

static void widen(const progress *p, fk_sheet dst, fk_sheet src, ptrdiff_t lines, ptrdiff_t width) {
    const fk_tiling *t = p->t;
    join_lines(dst, t->kernels->size, src, t->from.size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++)
        t->kernels->widen(lines_from(dst, i).data, lines_from(src, i).data, width, t->from.dtype);
}

/* Integers are divided as they are narrowed, unless signs come between those steps. */
static bool divides_while_narrowing(const fk_tiling *t) {
    return t->work == FK_INT64 && t->to.dtype == FK_INT32 && !(t->inverse && t->signs);
}

static void narrow(progress *p, fk_sheet dst, fk_sheet src, ptrdiff_t lines, ptrdiff_t width) {
    static const fk_divisor ONE = {.value = 1};
    const fk_tiling *t = p->t;
    const fk_divisor *divisor = divides_while_narrowing(t) ? &t->divisor : &ONE;
    join_lines(dst, t->to.size, src, t->kernels->size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++) {
        char *to = lines_from(dst, i).data, *from = lines_from(src, i).data;
        if (t->work == FK_INT64)
            p->overflowed |= !t->kernels->divide_to_int32(to, from, width, divisor);
        else
            t->kernels->narrow(to, from, width, t->to.dtype);
    }
}

static void move(const progress *p, fk_sheet dst, ptrdiff_t dst_step, fk_sheet src,
                 ptrdiff_t src_step, ptrdiff_t size, ptrdiff_t lines, ptrdiff_t width) {
    fk_copy_plane(p->t->isa, &(fk_plane){dst.data, src.data, lines, width, size, dst.pitch,
                                         dst_step, src.pitch, src_step, NULL, NULL});
}

static void load(const progress *p, ptrdiff_t first, ptrdiff_t lines, ptrdiff_t width) {
    const fk_tiling *t = p->t;
    ptrdiff_t size = t->from.size, step = t->columns.strides[FK_FROM];
    fk_sheet stage = lines_from(p->stage, first), input = lines_from(p->input, first);
    if (t->from.dtype == t->work) {
        move(p, stage, size, input, step, size, lines, width);
        return;
    }
    fk_sheet raw = {p->raw, width * size};
    ptrdiff_t most = step == size ? lines : RAW_BYTES / raw.pitch;
    for (ptrdiff_t line = 0; line < lines; line += most) {
        ptrdiff_t count = fk_min(most, lines - line);
        if (step != size) move(p, raw, size, lines_from(input, line), step, size, count, width);
        widen(p, lines_from(stage, line), step == size ? input : raw, count, width);
    }
}

static void store(progress *p) {
    const fk_tiling *t = p->t;
    ptrdiff_t size = t->to.size, step = t->columns.strides[FK_TO];
    if (t->streams) {
        fk_copy_tables[t->isa].stream(p->output.data, p->current.data, p->lines * t->pitch);
        return;
    }
    if (t->to.dtype == t->work) {
        move(p, p->output, step, p->current, size, size, p->lines, p->width);
        return;
    }
    fk_sheet raw = {p->raw, p->width * size};
    ptrdiff_t most = step == size ? p->lines : RAW_BYTES / raw.pitch;
    for (ptrdiff_t line = 0; line < p->lines; line += most) {
        ptrdiff_t count = fk_min(most, p->lines - line);
        narrow(p, step == size ? p->output : raw, lines_from(p->current, line), count, p->width);
        if (step != size)
            move(p, lines_from(p->output, line), step, raw, size, size, count, p->width);
    }
}

/* How many items at the start of a line lie inside the input. */
static ptrdiff_t available_in(const progress *p, ptrdiff_t line) {
    const fk_tiling *t = p->t;
    ptrdiff_t left = t->available - p->tile->offsets[FK_POSITION] -
                     line / t->span.extent * t->groups.strides[FK_POSITION] -
                     line % t->span.extent * t->span.strides[FK_POSITION];
    ptrdiff_t step = t->columns.strides[FK_POSITION];
    return left <= 0 ? 0 : step ? fk_min(p->width, fk_ceil_div(left, step)) : p->width;
}

static void load_padded(const progress *p) {
    ptrdiff_t size = p->t->kernels->size;
    for (ptrdiff_t line = 0; line < p->lines; line++) {
        ptrdiff_t count = available_in(p, line);
        if (count) load(p, line, 1, count);
        memset(lines_from(p->stage, line).data + count * size, 0, (p->width - count) * size);
    }
}

static void enter(progress *p) {
    const fk_tiling *t = p->t;
    p->current = p->stage;
    if (t->available != PTRDIFF_MAX && available_in(p, p->lines - 1) < p->width)
        load_padded(p);
    else if (is_direct(t, &t->from, FK_FROM))
        p->current = p->input;
    else
        load(p, 0, p->lines, p->width);
}

/* ---- The steps ---- */

static void apply_signs(progress *p) {
    const fk_tiling *t = p->t;
    fk_sheet src = p->current, dst = advance(p);
    fk_sheet signs = {(char *)t->signs + p->tile->offsets[FK_SIGN], line_stride(t, FK_SIGN)};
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
static void reorder(progress *p) {
    const fk_tiling *t = p->t;
    const uint16_t *sources = t->order_sources;
    fk_sheet src = p->current, free_sheet = p->spare;
    p->spare = p->stage;
    p->stage = free_sheet;
    fk_sheet dst = advance(p);
    ptrdiff_t count = p->width >> t->along_first, bytes = t->kernels->size << t->along_first;
    for (ptrdiff_t line = 0; line < p->lines; line += t->span.extent) {
        char *to = lines_from(dst, line).data, *from = lines_from(src, line).data;
        if (t->across_stages)
            gather(to, dst.pitch, from, src.pitch, sources, t->span.extent,
                   p->width * t->kernels->size);
        else if (bytes == 4)
            gather(to, 4, from, 4, sources, count, 4);
        else if (bytes == 8)
            gather(to, 8, from, 8, sources, count, 8);
        else if (bytes == 16)
            gather(to, 16, from, 16, sources, count, 16);
        else
            gather(to, bytes, from, bytes, sources, count, bytes);
    }
}

static fk_fetch fetch_of(const progress *p, int operand, ptrdiff_t offset) {
    const fk_port *port = operand == FK_TO ? &p->t->to : &p->t->from;
    fk_sheet sheet = operand == FK_TO ? p->output : p->input;
    bool needless = operand == FK_TO && (p->output.data == p->input.data || p->t->streams);
    if (!p->t->prefetches || needless || !has_lines(p->t, port, operand)) return (fk_fetch){0};
    ptrdiff_t line_bytes = p->width * port->size;
    return (fk_fetch){(char *)((uintptr_t)sheet.data + offset),
                      p->lines > 1 ? sheet.pitch : line_bytes, line_bytes};
}

static fk_sweeps start_sweeps(progress *p, bool scales) {
    fk_sheet src = p->current;
    return (fk_sweeps){.kernels = p->t->kernels,
                       .dst = advance(p),
                       .stage = p->stage,
                       .src = src,
                       .lines = p->lines,
                       .width = p->width,
                       .scale = scales ? p->t->scale : 1};
}

static void transform_along(progress *p, bool scales) {
    const fk_tiling *t = p->t;
    fk_sweeps whole = start_sweeps(p, scales);
    if (t->in_output) p->current = whole.dst = p->output;
    ptrdiff_t strip =
        p->lines * t->pitch <= FK_STRIP_BYTES ? p->lines : fk_max(1, FK_STRIP_BYTES / t->pitch);
    for (ptrdiff_t line = 0; line < p->lines; line += strip) {
        fk_sweeps s = whole;
        s.dst = lines_from(s.dst, line);
        if (!t->in_output) s.stage = lines_from(s.stage, line);
        s.src = lines_from(s.src, line);
        s.lines = fk_min(strip, p->lines - line);
        bool last = line + strip >= p->lines;
        s.next_input = fetch_of(p, FK_FROM,
                                last ? p->tile->to_next[FK_FROM] : (line + strip) * p->input.pitch);
        bool one_sweep = t->along_end <= t->kernels->lane_stages + t->kernels->head_stages;
        s.output = fetch_of(
            p, FK_TO, line * p->output.pitch + (one_sweep && scales ? p->tile->to_next[FK_TO] : 0));
        fk_sweep_along(&s, t->along_first, t->along_end);
    }
}

static void transform_across(progress *p, bool scales, bool fetches) {
    fk_sweeps s = start_sweeps(p, scales);
    if (p->t->in_output) s.stage = p->output;
    /* The processor's own prefetcher keeps up with lines of a page or more. */
    if (fetches && p->width * p->t->kernels->size < FK_PAGE_BYTES) {
        s.next_input = fetch_of(p, FK_FROM, p->tile->to_next[FK_FROM]);
        s.output = fetch_of(p, FK_TO, 0);
    }
    fk_sweep_across(&s, p->t->across_stages);
}

static fk_legs base_legs(const fk_tiling *t, fk_sheet sheet) {
    return (fk_legs){sheet.data, .leg = sheet.pitch * fk_pow2(t->across_stages),
                     .line = sheet.pitch, .group = sheet.pitch * t->span.extent};
}

static void mix(progress *p) {
    const fk_tiling *t = p->t;
    fk_sheet src = p->current, dst = advance(p);
    t->kernels->mix(&(fk_mix_job){base_legs(t, dst), base_legs(t, src), p->tile->groups,
                                  fk_pow2(t->across_stages), p->width, t->base, t->scale,
                                  p->spare.data});
}

static void divide(progress *p) {
    fk_sheet src = p->current, dst = advance(p);
    ptrdiff_t lines = p->lines, width = p->width;
    join_lines(dst, p->t->kernels->size, src, p->t->kernels->size, &lines, &width);
    for (ptrdiff_t i = 0; i < lines; i++)
        p->t->kernels->divide(lines_from(dst, i).data, lines_from(src, i).data, width,
                              &p->t->divisor);
}

bool fk_transform_tile(const fk_tiling *t, const fk_tile *tile, char *scratch) {
    progress p = {t,
                  tile,
                  tile->groups * t->span.extent,
                  tile->width,
                  .input = {t->from.data + tile->offsets[FK_FROM], line_stride(t, FK_FROM)},
                  .output = {t->to.data + tile->offsets[FK_TO], line_stride(t, FK_TO)},
                  .spare = {scratch + SPARE_OFFSET, t->pitch},
                  .raw = scratch + RAW_OFFSET};
    p.stage = (fk_sheet){fk_stage_for(scratch, p.output.data), t->pitch};

    bool mixes = t->base.quads, across = t->across_stages > 0;
    bool divides = t->divisor.value != 1 && !divides_while_narrowing(t);
    /* With no stages at all, the sweep along still copies and scales. */
    bool along = t->along_end > t->along_first || !(across || mixes);
    p.steps_left = !!t->signs + along + across + mixes + divides + !!t->order_sources;

    enter(&p);
    if (t->inverse && t->order_sources) reorder(&p);
    if (!t->inverse && t->signs) apply_signs(&p);
    if (along) transform_along(&p, !across && !mixes);
    if (across) transform_across(&p, !mixes, !along);
    if (mixes) mix(&p);
    if (divides) divide(&p);
    if (t->inverse && t->signs) apply_signs(&p);
    if (!t->inverse && t->order_sources) reorder(&p);
    if (!is_direct(t, &t->to, FK_TO)) store(&p);
    return !p.overflowed;
}
