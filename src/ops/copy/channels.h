/* Interleaving and de-interleaving of a few channels. */
#ifndef FK_OPS_COPY_CHANNELS_H
#define FK_OPS_COPY_CHANNELS_H

#include "core/intmath.h"
#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"
#include "simd/vec.h"

#ifdef __aarch64__
#include "ops/copy/channels_neon.h"
#else
#include "ops/copy/channels_shuffle.h"
#endif

static bool is_small_item(ptrdiff_t item) { return item < V128_BYTES && fk_is_power_of_two(item); }

/* There may be fewer rows than channels, as in RGBA without its A, or every other item. */
static bool copy_deinterleaved(const fk_copy2d *matrix) {
    fk_copy2d body = *matrix;
    if (!is_small_item(body.item) || body.dst_row_table || body.src_column_table) return false;
    ptrdiff_t channels = body.src_column >> fk_log2(body.item);
    if (channels * body.item != body.src_column || channels < fk_max(2, body.rows)) return false;
    body.columns -= body.rows < channels; /* the last column's other channels may not exist */
    if (body.columns * body.item < VEC_BYTES) return false;
    switch (channels) {
    case 2: deinterleave_channels(body, 2); break;
    case 3: deinterleave_channels(body, 3); break;
    case 4: deinterleave_channels(body, 4); break;
    default: return false;
    }
    copy_remainder(*matrix, 0, body.columns);
    return true;
}

static bool copy_interleaved(const fk_copy2d *matrix) {
    if (!is_small_item(matrix->item) || matrix->rows * matrix->item < VEC_BYTES) return false;
    if (matrix->dst_row_table || matrix->dst_row != matrix->columns * matrix->item) return false;
    switch (matrix->columns) {
    case 2: interleave_channels(*matrix, 2); return true;
    case 3: interleave_channels(*matrix, 3); return true;
    case 4: interleave_channels(*matrix, 4); return true;
    default: return false;
    }
}

#endif
