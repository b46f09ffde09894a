/* Interleaves and deinterleaves channels with byte shuffles. Each 128-bit output is the OR of one
 * shuffle of every 128-bit input, so one kernel serves all item sizes. */
#ifndef FK_OPS_COPY_CHANNELS_SHUFFLE_H
#define FK_OPS_COPY_CHANNELS_SHUFFLE_H

#include "core/intmath.h"
#include "ops/copy/kernels.h"
#include "simd/vec.h"

enum { SMALL_ITEM_SIZES = 4, NO_BYTE = 128 }; /* 1, 2, 4 and 8 bytes */

/* Shuffle masks, indexed by output and then by input. */
typedef vec channel_masks[FK_MAX_CHANNELS][FK_MAX_CHANNELS];

/* By the logarithm of the item size, and the number of channels less two. */
static channel_masks deinterleave_masks[SMALL_ITEM_SIZES][FK_MAX_CHANNELS - 1];
static channel_masks interleave_masks[SMALL_ITEM_SIZES][FK_MAX_CHANNELS - 1];

static void prepare_masks(channel_masks deinterleave, channel_masks interleave, int item,
                          int channels) {
    memset(deinterleave, NO_BYTE, sizeof(channel_masks));
    memset(interleave, NO_BYTE, sizeof(channel_masks));
    for (int channel = 0; channel < channels; channel++) {
        for (int planar = 0; planar < V128_BYTES; planar++) {
            int interleaved = (planar / item * channels + channel) * item + planar % item;
            int part = interleaved / V128_BYTES, place = interleaved % V128_BYTES;
            for (int start = 0; start < VEC_BYTES; start += V128_BYTES) {
                ((uint8_t *)&deinterleave[channel][part])[start + planar] = (uint8_t)place;
                ((uint8_t *)&interleave[part][channel])[start + place] = (uint8_t)planar;
            }
        }
    }
}

static void prepare_channels(void) {
    for (int size = 0; size < SMALL_ITEM_SIZES; size++)
        for (int channels = 2; channels <= FK_MAX_CHANNELS; channels++)
            prepare_masks(deinterleave_masks[size][channels - 2],
                          interleave_masks[size][channels - 2], 1 << size, channels);
}

FK_INLINE vec shuffle_and_combine(const vec *inputs, const vec *masks, int channels) {
    vec combined = vec_shuffle_bytes(inputs[0], masks[0]);
    FK_UNROLL
    for (int i = 1; i < channels; i++) combined |= vec_shuffle_bytes(inputs[i], masks[i]);
    return combined;
}

FK_INLINE void deinterleave_channels(const fk_copy2d p, int channels) {
    const vec(*masks)[FK_MAX_CHANNELS] = deinterleave_masks[fk_log2(p.item)][channels - 2];
    ptrdiff_t bytes = p.columns * p.item;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        vec parts[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int part = 0; part < channels; part++) {
            v128 v128s[VEC_V128S];
            FK_UNROLL
            for (int c = 0; c < VEC_V128S; c++)
                v128s[c] = v128_load(p.src + (at + c * V128_BYTES) * channels + part * V128_BYTES);
            parts[part] = vec_from_v128s(v128s);
        }
        FK_UNROLL
        for (int row = 0; row < channels; row++)
            if (row < p.rows)
                vec_store(p.dst + row * p.dst_row + at,
                          shuffle_and_combine(parts, masks[row], channels));
    }
}

/* Returns how many bytes early the steps over a long channel start. That offset aligns every store
 * except the first and the last. */
FK_INLINE ptrdiff_t alignment_offset_of(const fk_copy2d *p, ptrdiff_t bytes, int channels) {
    enum { INVERSE_OF_3 = 43 }; /* modulo 64 */
    uintptr_t past = (uintptr_t)p->dst % VEC_BYTES;
    uintptr_t alignment_offset = channels == 3 ? past * INVERSE_OF_3 % VEC_BYTES : past / channels;
    return bytes < 16 * VEC_BYTES ? 0 : (ptrdiff_t)alignment_offset & -p->item;
}

FK_INLINE void interleave_channels(const fk_copy2d p, int channels) {
    const vec(*masks)[FK_MAX_CHANNELS] = interleave_masks[fk_log2(p.item)][channels - 2];
    ptrdiff_t bytes = p.rows * p.item;
    const char *sources[FK_MAX_CHANNELS];
    FK_UNROLL
    for (int i = 0; i < channels; i++) sources[i] = fk_src_column(&p, i);
    for (ptrdiff_t next = -alignment_offset_of(&p, bytes, channels); next < bytes;
         next += VEC_BYTES) {
        ptrdiff_t at = fk_max(0, fk_min(next, bytes - VEC_BYTES));
        vec channel_vectors[FK_MAX_CHANNELS], parts[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int i = 0; i < channels; i++)
            channel_vectors[i] = vec_in_register(vec_load(sources[i] + at));
        FK_UNROLL
        for (int i = 0; i < channels; i++)
            parts[i] = shuffle_and_combine(channel_vectors, masks[i], channels);
        FK_UNROLL
        for (int i = 0; i < channels; i++)
            vec_store(p.dst + at * channels + i * VEC_BYTES,
                      vec_interleave_v128s(parts, channels, i));
    }
}

#endif
