#include "ops/quantize/tile.h"

#include "core/thread_pool.h"
#include "ops/hadamard/radix_plan.h"

enum {
    /* The peaks and scales of so many blocks are kept at a time. */
    MAX_BLOCKS = 256,
    /* A block this long is worth a kernel call of its own. */
    LONG_BLOCK = 96,
};
_Static_assert(FK_PAGE_BYTES + FK_MAX_TILE_ITEMS * sizeof(float) <= FK_SCRATCH_BYTES,
               "a tile fits the scratch");

static fk_lookahead advanced(fk_lookahead ahead, ptrdiff_t items) {
    ahead.start =
        (const char *)((uintptr_t)ahead.start + (uintptr_t)(items * ahead.bytes_per_item));
    return ahead;
}

void fk_clamp_infinities(char *values, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, values + i * sizeof bits, sizeof bits);
        bits -= (bits & FK_FLOAT_MAGNITUDE) == FK_FLOAT_INFINITY;
        memcpy(values + i * sizeof bits, &bits, sizeof bits);
    }
}

/* ---- The rotation ---- */

static void apply_signs(const fk_quantize_work *w, char *dst, const char *src, ptrdiff_t first,
                        ptrdiff_t count) {
    for (ptrdiff_t done = 0, position = first % w->signs_length; done < count; position = 0) {
        const ptrdiff_t width = fk_min(count - done, w->signs_length - position),
                        offset = done * sizeof(float);
        w->hadamard->multiply((fk_view2d){dst + offset, 0}, (fk_view2d){(char *)src + offset, 0},
                              (fk_view2d){(char *)(w->signs + position), 0}, sizeof(float), 1,
                              width);
        done += width;
    }
}

static void transform(const fk_quantize_work *w, char *dst, const char *src, ptrdiff_t count,
                      fk_lookahead ahead) {
    const ptrdiff_t pitch = sizeof(float) << w->stages, bytes = count * ahead.bytes_per_item;
    fk_run_stages_along(
        &(fk_radix_steps){w->hadamard,
                          {dst, pitch},
                          {dst, pitch},
                          {(char *)src, pitch},
                          count >> w->stages,
                          fk_pow2(w->stages),
                          w->params->rotation.factor,
                          .next_input = {bytes ? ahead.start : NULL, bytes, bytes, 1}},
        0, w->stages);
}

/* A long tile is converted and rotated in strips that stay in L1. */
static ptrdiff_t strip_items(const fk_quantize_work *w) {
    return fk_max(FK_STRIP_BYTES / sizeof(float), fk_pow2(w->stages));
}

/* Returns the tile's rotated values as float32, which are in `buffer` or are the tile's own. */
static const char *load(const fk_quantize_work *w, const fk_quantize_tile *tile, char *buffer,
                        fk_lookahead ahead) {
    if (!w->converts && !w->signs && !w->stages) return tile->values;
    for (ptrdiff_t done = 0; done < tile->count; done += strip_items(w)) {
        const ptrdiff_t count = fk_min(tile->count - done, strip_items(w));
        const char *src = tile->values + done * w->value_size;
        char *dst = buffer + done * sizeof(float);
        if (w->converts) fk_convert(&w->conversion, dst, src, count), src = dst;
        if (w->signs) apply_signs(w, dst, src, tile->first + done, count), src = dst;
        if (w->stages) transform(w, dst, src, count, advanced(ahead, done));
    }
    return buffer;
}

/* Undoes the rotation of the values in `buffer`, and writes them to the tile. */
static void store(const fk_quantize_work *w, const fk_quantize_tile *tile, char *buffer,
                  fk_lookahead ahead) {
    for (ptrdiff_t done = 0; done < tile->count; done += strip_items(w)) {
        const ptrdiff_t count = fk_min(tile->count - done, strip_items(w));
        char *strip = buffer + done * sizeof(float);
        if (w->stages) transform(w, strip, strip, count, advanced(ahead, done));
        if (w->signs) apply_signs(w, strip, strip, tile->first + done, count);
        if (w->conversion.dst == FK_FLOAT64) fk_clamp_infinities(strip, count);
        fk_convert(&w->conversion, tile->values + done * w->value_size, strip, count);
    }
}

/* ---- Blocks ---- */

/* Adjacent whole blocks, or the part of one block that lies in a tile. */
typedef struct {
    ptrdiff_t index, count; /* of the blocks */
    ptrdiff_t length;       /* the items of each that are here */
    bool has_start;         /* whether the first block starts here */
    char *values, *codes;
    fk_lookahead ahead;
} blocks;

static ptrdiff_t code_bytes(const fk_quantize_work *w, ptrdiff_t items) {
    return items * fk_code_bits(w->params->code_type) >> 3;
}

/* The blocks from a tile's item `done` on. `values` are the tile's, as float32. */
static blocks blocks_from(const fk_quantize_work *w, const fk_quantize_tile *tile, ptrdiff_t done,
                          const char *values, fk_lookahead ahead) {
    const ptrdiff_t block = w->params->block, item = tile->first + done, left = tile->count - done;
    const bool are_whole = item % block == 0 && left >= block;
    return (blocks){item / block,
                    are_whole ? fk_min(left / block, MAX_BLOCKS) : 1,
                    fk_min(left, block - item % block),
                    item % block == 0,
                    (char *)values + done * sizeof(float),
                    w->codes + code_bytes(w, item),
                    advanced(ahead, done)};
}

/* Copies the blocks' scales from `plain` to their swizzled places, or the other way to decode. */
static void copy_swizzled(const fk_quantize_work *w, const blocks *b, char *plain) {
    const ptrdiff_t columns = w->row_blocks;
    const bool reads = w->phase == FK_DECODE;
    ptrdiff_t row = b->index / columns, column = b->index % columns;
    for (ptrdiff_t i = 0; i < b->count; row++, column = 0) {
        char *scales = w->scales + fk_swizzled_row_offset(row, columns);
        for (const ptrdiff_t end = fk_min(b->count, i + columns - column); i < end;) {
            char *place = scales + fk_swizzled_column_offset(column);
            const bool is_whole = column % FK_SWIZZLE_COLUMNS == 0 && i + FK_SWIZZLE_COLUMNS <= end;
            char *dst = reads ? plain + i : place, *src = reads ? place : plain + i;
            if (is_whole)
                memcpy(dst, src, FK_SWIZZLE_COLUMNS), i += FK_SWIZZLE_COLUMNS,
                    column += FK_SWIZZLE_COLUMNS;
            else
                *dst = *src, i++, column++;
        }
    }
}

static char *plain_scales(const fk_quantize_work *w, const blocks *b) {
    return w->scales + b->index * fk_scale_bytes(w->params->scale_type);
}

static void run_kernel(const fk_quantize_work *w, const blocks *b, ptrdiff_t first, ptrdiff_t count,
                       fk_factors factors) {
    char *codes = b->codes + code_bytes(w, first), *values = b->values + first * sizeof(float);
    if (w->phase == FK_DECODE)
        w->kernels->decode[w->params->code_type](values, codes, count, factors,
                                                 advanced(b->ahead, first));
    else
        w->kernels->encode[w->params->code_type](codes, values, count, factors,
                                                 advanced(b->ahead, first));
}

/* For short blocks that the kernels cannot tell apart, the products are a step of their own. */
static void run_on_short_blocks(const fk_quantize_work *w, const blocks *b, const float *factors,
                                char *buffer) {
    static const float ONE = 1;
    const fk_factors unscaled = {&ONE, FK_ONE_FACTOR};
    const ptrdiff_t pitch = b->length * sizeof(float), count = b->count * b->length;
    blocks products = *b;
    products.values = buffer;
    if (w->phase == FK_DECODE) run_kernel(w, b, 0, count, unscaled);
    w->hadamard->multiply((fk_view2d){buffer, pitch}, (fk_view2d){b->values, pitch},
                          (fk_view2d){(char *)factors, sizeof(float)}, 0, b->count, b->length);
    if (w->phase != FK_DECODE) run_kernel(w, &products, 0, count, unscaled);
}

/* Encodes or decodes the blocks, with one factor for each. `buffer` is their place in scratch. */
static void run_on_blocks(const fk_quantize_work *w, const blocks *b, const float *factors,
                          char *buffer) {
    if (b->count > 1 && fk_is_power_of_two(b->length) && b->length >> FK_LEAST_SHIFT)
        run_kernel(w, b, 0, b->count * b->length, (fk_factors){factors, fk_log2(b->length)});
    else if (b->count > 1 && b->length < LONG_BLOCK)
        run_on_short_blocks(w, b, factors, buffer);
    else
        for (ptrdiff_t i = 0; i < b->count; i++)
            run_kernel(w, b, i * b->length, b->length, (fk_factors){factors + i, FK_ONE_FACTOR});
}

/* ---- The phases ---- */

static void raise_to(_Atomic int32_t *maximum, int32_t peak) {
    int32_t known = atomic_load(maximum);
    while (peak > known && !atomic_compare_exchange_weak(maximum, &known, peak)) continue;
}

static void merge_peaks(fk_quantize_work *w, const blocks *b, const int32_t *peaks) {
    if (w->phase == FK_FIND_SPLIT_PEAKS) {
        for (ptrdiff_t i = 0; i < b->count; i++) raise_to(&w->split_peaks[b->index + i], peaks[i]);
        return;
    }
    int32_t largest = 0;
    for (ptrdiff_t i = 0; i < b->count; i++)
        largest = fk_max32(largest, peaks[i] & -(peaks[i] < FK_FLOAT_INFINITY));
    raise_to(&w->largest_peak, largest);
}

static void encode_blocks(const fk_quantize_work *w, const blocks *b, const int32_t *peaks,
                          char *buffer) {
    const fk_quantize_params *params = w->params;
    _Alignas(FK_CACHE_LINE) float multipliers[MAX_BLOCKS];
    char staged[MAX_BLOCKS];
    /* Only the tile in which a block starts stores its scale. */
    char *scales = params->is_swizzled || !b->has_start ? staged : plain_scales(w, b);
    const bool has_nan = w->kernels->choose_scales(scales, multipliers, peaks, b->count, w->scaling,
                                                   params->scale_type);
    if (params->is_swizzled) copy_swizzled(w, b, staged);
    run_on_blocks(w, b, multipliers, buffer);
    for (ptrdiff_t i = 0; has_nan && i < b->count; i++)
        if (multipliers[i] == 0)
            memset(b->codes + code_bytes(w, i * b->length), 0, code_bytes(w, b->length));
}

static void decode_blocks(const fk_quantize_work *w, const blocks *b) {
    _Alignas(FK_CACHE_LINE) float factors[MAX_BLOCKS];
    char staged[MAX_BLOCKS];
    if (w->params->is_swizzled) copy_swizzled(w, b, staged);
    w->kernels->decode_scales(factors, w->params->is_swizzled ? staged : plain_scales(w, b),
                              b->count, w->scaling.global_scale, w->params->scale_type);
    run_on_blocks(w, b, factors, b->values);
}

/* The next tile is prefetched in shares by the steps of this one, so that memory never idles. */
typedef struct {
    fk_lookahead rotation, peaks, codes;
} shares;

static shares share_prefetches(const fk_quantize_work *w, const fk_quantize_tile *tile) {
    const ptrdiff_t size = w->value_size;
    const bool finds_peaks = w->phase != FK_DECODE && w->params->scale_type != FK_NO_SCALES &&
                             !(w->split_peaks && w->phase == FK_ENCODE);
    const ptrdiff_t rotation = w->stages ? size / 2 : 0;
    const ptrdiff_t peaks = w->phase < FK_ENCODE ? size - rotation
                            : finds_peaks        ? (size - rotation) / 2
                                                 : 0;
    shares s = {.rotation = {tile->next_values, rotation}};
    s.peaks = (fk_lookahead){advanced(s.rotation, tile->count).start, peaks};
    s.codes = (fk_lookahead){advanced(s.peaks, tile->count).start, size - rotation - peaks};
    return s;
}

void fk_run_quantize_tile(fk_quantize_work *w, const fk_quantize_tile *tile, char *scratch) {
    const shares ahead = share_prefetches(w, tile);
    char *buffer = fk_buffer_for(scratch, tile->values);
    const char *values = w->phase == FK_DECODE ? buffer : load(w, tile, buffer, ahead.rotation);
    for (ptrdiff_t done = 0; done < tile->count;) {
        const blocks b = blocks_from(w, tile, done, values, ahead.codes);
        _Alignas(FK_CACHE_LINE) int32_t peaks[MAX_BLOCKS];
        if (w->params->scale_type == FK_NO_SCALES) {
            run_kernel(w, &b, 0, tile->count, (fk_factors){NULL, FK_ONE_FACTOR});
            break;
        }
        if (w->phase == FK_ENCODE && w->split_peaks)
            for (ptrdiff_t i = 0; i < b.count; i++)
                peaks[i] = atomic_load(&w->split_peaks[b.index + i]);
        else if (w->phase != FK_DECODE)
            w->kernels->find_peaks(peaks, b.values, b.count, b.length, advanced(ahead.peaks, done));
        if (w->phase == FK_DECODE)
            decode_blocks(w, &b);
        else if (w->phase == FK_ENCODE)
            encode_blocks(w, &b, peaks, buffer + done * sizeof(float));
        else
            merge_peaks(w, &b, peaks);
        done += b.count * b.length;
    }
    if (w->phase == FK_DECODE) store(w, tile, buffer, ahead.rotation);
}
