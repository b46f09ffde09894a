/* Copies whose destination is contiguous and whose source is close together, a 128-bit lane at a
 * time: reversal, small steps, and reordered or repeated channels. */
#ifndef FK_OPS_COPY_SHUFFLE_H
#define FK_OPS_COPY_SHUFFLE_H

#include "core/intmath.h"
#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"
#include "simd/vec.h"

/* A line of units. Byte i of a unit comes from `sources[i]` bytes after that unit's start. */
typedef struct {
    ptrdiff_t count, bytes, src_step;
    ptrdiff_t sources[V128_BYTES];
} unit_line;

/* One load, shuffle and store moves `units` units, and may be used while `margin` units remain. */
typedef struct {
    v128 masks;
    ptrdiff_t units, margin, load_offset;
} window;

typedef struct {
    ptrdiff_t low, length;
} byte_span;

/* Returns the range of source bytes that one unit reads. */
static byte_span span_of(const unit_line *line) {
    ptrdiff_t low = line->sources[0], high = low;
    for (int i = 1; i < line->bytes; i++) {
        low = fk_min(low, line->sources[i]);
        high = fk_max(high, line->sources[i]);
    }
    return (byte_span){low, high + 1 - low};
}

static bool plan_window(window *w, const unit_line *line) {
    byte_span span = span_of(line);
    ptrdiff_t low = span.low, spare = V128_BYTES - span.length, step = fk_abs(line->src_step);
    if (spare < 0 || step == 0) return false;
    w->units = fk_min(V128_BYTES / line->bytes, spare / step + 1);
    w->margin = fk_max(fk_ceil_div(V128_BYTES, line->bytes), fk_ceil_div(spare, step) + 1);
    w->load_offset = line->src_step > 0 ? low : low - spare;
    uint8_t masks[V128_BYTES] = {0}, *mask = masks;
    for (int unit = 0; unit < w->units; unit++)
        for (int i = 0; i < line->bytes; i++)
            *mask++ = (uint8_t)(unit * line->src_step + line->sources[i] - w->load_offset);
    w->masks = v128_load(masks);
    return line->count >= 2 * w->margin;
}

/* Returns how many units it moved. */
FK_INLINE ptrdiff_t shuffle_line(char *dst, const char *src, const unit_line *line, window w) {
    ptrdiff_t last = line->count - w.margin, bytes = line->bytes, step = line->src_step;
#pragma GCC unroll 4
    for (ptrdiff_t unit = 0; unit < last; unit += w.units)
        v128_store(dst + unit * bytes,
                   v128_shuffle_bytes(v128_load(src + unit * step + w.load_offset), w.masks));
    v128_store(dst + last * bytes,
               v128_shuffle_bytes(v128_load(src + last * step + w.load_offset), w.masks));
    return last + w.units;
}

/* For a permutation in which every byte stays inside its unit, such as BGR to RGB. Each output
 * vector combines shuffles of two loads, one slightly before it and one slightly after it. The
 * masks repeat after as many vectors as a unit has bytes. Less than two vectors at the start are
 * left to the caller. Returns the first unit that was not copied. */
FK_INLINE ptrdiff_t permute_within_units(char *dst, const char *src, const unit_line *line,
                                         ptrdiff_t low, ptrdiff_t bytes) {
    const ptrdiff_t reach = bytes - 1;
    int8_t shifts[VEC_BYTES + V128_BYTES];
    for (int i = 0; i < VEC_BYTES + bytes; i++)
        shifts[i] = i < bytes ? (int8_t)(line->sources[i] - low - i + reach) : shifts[i - bytes];
    vec_i8 places = (vec_i8)vec_iota_bytes() & (V128_BYTES - 1);
    vec early[V128_BYTES], late[V128_BYTES];
    ptrdiff_t at = VEC_BYTES + (ptrdiff_t)(-(uintptr_t)dst % VEC_BYTES);
    for (int i = 0; i < bytes; i++) {
        vec_i8 masks = places + (vec_i8)vec_load(shifts + ((int)at + i * VEC_BYTES) % (int)bytes);
        vec_i8 beyond = masks >= V128_BYTES;
        early[i] = (vec)(masks | beyond);
        late[i] = (vec)((masks - (int8_t)(2 * reach)) | ~beyond);
    }
    src += low;
    for (const ptrdiff_t last = line->count * bytes - reach - bytes * VEC_BYTES; at <= last;)
        for (int i = 0; i < bytes; i++, at += VEC_BYTES)
            vec_store(dst + at, vec_shuffle_bytes(vec_load(src + at - reach), early[i]) |
                                    vec_shuffle_bytes(vec_load(src + at + reach), late[i]));
    return at / bytes;
}

static bool permute_short_rows(const fk_copy2d *p, const unit_line *line) {
    byte_span span = span_of(line);
    if (line->src_step != line->bytes || span.length != line->bytes) return false;
    if (line->bytes > V128_BYTES / 2 + 1 || line->count < 4 * VEC_BYTES) return false;
    /* With a constant size, the masks for RGB stay in registers. */
    ptrdiff_t moved = line->bytes == 3
                          ? permute_within_units(p->dst, p->src, line, span.low, 3)
                          : permute_within_units(p->dst, p->src, line, span.low, line->bytes);
    copy_remainder(*p, moved, 0);
    fk_copy2d start = *p;
    start.rows = fk_ceil_div(2 * VEC_BYTES, line->bytes);
    return copy_strided(&start);
}

/* Whole rows are the units. */
static bool shuffle_short_rows(const fk_copy2d *p) {
    if (fk_abs(p->src_row) > 2 * V128_BYTES ||
        (!p->src_column_table && fk_abs(p->src_column) >= V128_BYTES))
        return false;
    unit_line line = {.count = p->rows, .bytes = p->columns * p->item, .src_step = p->src_row};
    for (ptrdiff_t column = 0, *source = line.sources; column < p->columns; column++)
        for (int i = 0; i < p->item; i++) *source++ = fk_src_column(p, column) - p->src + i;
    if (permute_short_rows(p, &line)) return true;
    window w;
    if (!plan_window(&w, &line)) return false;
    copy_remainder(*p, shuffle_line(p->dst, p->src, &line, w), 0);
    return true;
}

/* Items are the units. */
static bool shuffle_each_row(const fk_copy2d *p) {
    unit_line line = {.count = p->columns, .bytes = p->item, .src_step = p->src_column};
    for (int i = 0; i < p->item; i++) line.sources[i] = i;
    window w;
    if (!plan_window(&w, &line) || w.units < 2) return false;
    ptrdiff_t moved = 0;
    for (ptrdiff_t row = 0; row < p->rows; row++)
        moved = shuffle_line(p->dst + row * p->dst_row, p->src + row * p->src_row, &line, w);
    copy_remainder(*p, 0, moved);
    return true;
}

static bool copy_shuffled(const fk_copy2d *p) {
    if (p->dst_row_table) return false;
    enum { WORTH_PLANNING = 96 }; /* items */
    if (p->rows * p->columns < WORTH_PLANNING) return false;
    ptrdiff_t row_bytes = p->columns * p->item;
    if (row_bytes <= V128_BYTES) return p->dst_row == row_bytes && shuffle_short_rows(p);
    return !p->src_column_table && fk_abs(p->src_column) < V128_BYTES && shuffle_each_row(p);
}

#endif
