/* Interleaving and de-interleaving of a few channels. */
#ifndef FK_OPS_COPY_CHANNELS_H
#define FK_OPS_COPY_CHANNELS_H

#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"
#include "core/intmath.h"
#include "simd/vec.h"

#ifdef __aarch64__
#include "ops/copy/channels_neon.h"
#else
#include "ops/copy/channels_shuffle.h"
#endif

static bool is_small_item(ptrdiff_t item) { return item < CELL_BYTES && fk_is_power_of_two(item); }

/* There may be fewer rows than channels, as in RGBA without its A, or every other item. */
static bool copy_split(const fk_plane *plane) {
    fk_plane body = *plane;
    if (!is_small_item(body.item) || body.dst_row_table || body.src_column_table) return false;
    ptrdiff_t channels = body.src_column >> fk_log2(body.item);
    if (channels * body.item != body.src_column || channels < fk_max(2, body.rows)) return false;
    body.columns -= body.rows < channels; /* the last column's other channels may not exist */
    if (body.columns * body.item < VEC_BYTES) return false;
    switch (channels) {
    case 2: split_channels(body, 2); break;
    case 3: split_channels(body, 3); break;
    case 4: split_channels(body, 4); break;
    default: return false;
    }
    copy_corner(*plane, 0, body.columns);
    return true;
}

static bool copy_woven(const fk_plane *plane) {
    if (!is_small_item(plane->item) || plane->rows * plane->item < VEC_BYTES) return false;
    if (plane->dst_row_table || plane->dst_row != plane->columns * plane->item) return false;
    switch (plane->columns) {
    case 2: weave_channels(*plane, 2); return true;
    case 3: weave_channels(*plane, 3); return true;
    case 4: weave_channels(*plane, 4); return true;
    default: return false;
    }
}

#endif
