/* Channels by byte shuffles. Each output cell ORs together the bytes that it picks from every input
 * cell, so one kernel serves all item sizes. */
#ifndef FK_OPS_COPY_CHANNELS_SHUFFLE_H
#define FK_OPS_COPY_CHANNELS_SHUFFLE_H

#include "ops/copy/kernels.h"
#include "core/intmath.h"
#include "simd/vec.h"

enum { SMALL_ITEM_SIZES = 4, NO_BYTE = 128 }; /* 1, 2, 4 and 8 bytes */

/* picks[output][input] */
typedef vec channel_picks[FK_MAX_CHANNELS][FK_MAX_CHANNELS];

/* By the logarithm of the item size, and the number of channels less two. */
static channel_picks split_picks[SMALL_ITEM_SIZES][FK_MAX_CHANNELS - 1];
static channel_picks weave_picks[SMALL_ITEM_SIZES][FK_MAX_CHANNELS - 1];

static void prepare_picks(channel_picks split, channel_picks weave, int item, int channels) {
    memset(split, NO_BYTE, sizeof(channel_picks));
    memset(weave, NO_BYTE, sizeof(channel_picks));
    for (int channel = 0; channel < channels; channel++) {
        for (int planar = 0; planar < CELL_BYTES; planar++) {
            int woven = (planar / item * channels + channel) * item + planar % item;
            int part = woven / CELL_BYTES, place = woven % CELL_BYTES;
            for (int start = 0; start < VEC_BYTES; start += CELL_BYTES) {
                ((uint8_t *)&split[channel][part])[start + planar] = (uint8_t)place;
                ((uint8_t *)&weave[part][channel])[start + place] = (uint8_t)planar;
            }
        }
    }
}

static void prepare_channels(void) {
    for (int size = 0; size < SMALL_ITEM_SIZES; size++)
        for (int channels = 2; channels <= FK_MAX_CHANNELS; channels++)
            prepare_picks(split_picks[size][channels - 2], weave_picks[size][channels - 2],
                          1 << size, channels);
}

FK_INLINE vec pick_from_all(const vec *inputs, const vec *picks, int channels) {
    vec picked = vec_pick_bytes(inputs[0], picks[0]);
    FK_UNROLL
    for (int i = 1; i < channels; i++) picked |= vec_pick_bytes(inputs[i], picks[i]);
    return picked;
}

FK_INLINE void split_channels(const fk_plane p, int channels) {
    const vec(*picks)[FK_MAX_CHANNELS] = split_picks[fk_log2(p.item)][channels - 2];
    ptrdiff_t bytes = p.columns * p.item;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        vec parts[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int part = 0; part < channels; part++) {
            cell cells[VEC_CELLS];
            FK_UNROLL
            for (int c = 0; c < VEC_CELLS; c++)
                cells[c] = cell_load(p.src + (at + c * CELL_BYTES) * channels + part * CELL_BYTES);
            parts[part] = vec_from_cells(cells);
        }
        FK_UNROLL
        for (int row = 0; row < channels; row++)
            if (row < p.rows)
                vec_store(p.dst + row * p.dst_row + at, pick_from_all(parts, picks[row], channels));
    }
}

/* A long channel's steps come this many bytes early, which aligns all stores but the first and
 * last. */
FK_INLINE ptrdiff_t lead_of(const fk_plane *p, ptrdiff_t bytes, int channels) {
    enum { INVERSE_OF_3 = 43 }; /* modulo 64 */
    uintptr_t past = (uintptr_t)p->dst % VEC_BYTES;
    uintptr_t lead = channels == 3 ? past * INVERSE_OF_3 % VEC_BYTES : past / channels;
    return bytes < 16 * VEC_BYTES ? 0 : (ptrdiff_t)lead & -p->item;
}

FK_INLINE void weave_channels(const fk_plane p, int channels) {
    const vec(*picks)[FK_MAX_CHANNELS] = weave_picks[fk_log2(p.item)][channels - 2];
    ptrdiff_t bytes = p.rows * p.item;
    const char *sources[FK_MAX_CHANNELS];
    FK_UNROLL
    for (int i = 0; i < channels; i++) sources[i] = fk_plane_src_column(&p, i);
    for (ptrdiff_t next = -lead_of(&p, bytes, channels); next < bytes; next += VEC_BYTES) {
        ptrdiff_t at = fk_max(0, fk_min(next, bytes - VEC_BYTES));
        vec planes[FK_MAX_CHANNELS], parts[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int i = 0; i < channels; i++) planes[i] = vec_pin(vec_load(sources[i] + at));
        FK_UNROLL
        for (int i = 0; i < channels; i++) parts[i] = pick_from_all(planes, picks[i], channels);
        FK_UNROLL
        for (int i = 0; i < channels; i++)
            vec_store(p.dst + at * channels + i * VEC_BYTES, vec_weave_cells(parts, channels, i));
    }
}

#endif
