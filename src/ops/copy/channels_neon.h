/* Interleaves and deinterleaves channels with NEON's structured loads and stores. */
#ifndef FK_OPS_COPY_CHANNELS_NEON_H
#define FK_OPS_COPY_CHANNELS_NEON_H

#include "core/intmath.h"
#include "ops/copy/kernels.h"
#include "simd/vec.h"

static void prepare_channels(void) {}

/* The intrinsics and their types are named after the item's bits and the number of channels. */
#define STRUCTURED(bits, lanes, channels)                                                          \
    FK_INLINE void load_##bits##_##channels(vec *v, const void *src) {                             \
        uint##bits##x##lanes##x##channels##_t loaded = vld##channels##q_u##bits(src);              \
        FK_UNROLL                                                                                  \
        for (int c = 0; c < channels; c++) v[c] = (vec)loaded.val[c];                              \
    }                                                                                              \
    FK_INLINE void store_##bits##_##channels(void *dst, const vec *v) {                            \
        uint##bits##x##lanes##x##channels##_t stored;                                              \
        FK_UNROLL                                                                                  \
        for (int c = 0; c < channels; c++) stored.val[c] = (uint##bits##x##lanes##_t)v[c];         \
        vst##channels##q_u##bits(dst, stored);                                                     \
    }

#define STRUCTURED_ITEMS(bits, lanes)                                                              \
    STRUCTURED(bits, lanes, 2)                                                                     \
    STRUCTURED(bits, lanes, 3)                                                                     \
    STRUCTURED(bits, lanes, 4)                                                                     \
    FK_INLINE void load_##bits(vec *v, const void *src, int channels) {                            \
        channels == 2   ? load_##bits##_2(v, src)                                                  \
        : channels == 3 ? load_##bits##_3(v, src)                                                  \
                        : load_##bits##_4(v, src);                                                 \
    }                                                                                              \
    FK_INLINE void store_##bits(void *dst, const vec *v, int channels) {                           \
        channels == 2   ? store_##bits##_2(dst, v)                                                 \
        : channels == 3 ? store_##bits##_3(dst, v)                                                 \
                        : store_##bits##_4(dst, v);                                                \
    }

STRUCTURED_ITEMS(8, 16)
STRUCTURED_ITEMS(16, 8)
STRUCTURED_ITEMS(32, 4)
STRUCTURED_ITEMS(64, 2)

FK_INLINE void deinterleave_items(const fk_copy2d p, int channels, int item) {
    const ptrdiff_t bytes = p.columns * item;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        const ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        const char *src = p.src + at * channels;
        vec v[FK_MAX_CHANNELS];
        switch (item) {
        case 1: load_8(v, src, channels); break;
        case 2: load_16(v, src, channels); break;
        case 4: load_32(v, src, channels); break;
        default: load_64(v, src, channels);
        }
        FK_UNROLL
        for (int row = 0; row < channels; row++)
            if (row < p.rows) vec_store(p.dst + row * p.dst_row + at, v[row]);
    }
}

FK_INLINE void interleave_items(const fk_copy2d p, int channels, int item) {
    const ptrdiff_t bytes = p.rows * item;
    const char *sources[FK_MAX_CHANNELS];
    FK_UNROLL
    for (int c = 0; c < channels; c++) sources[c] = fk_src_column(&p, c);
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        const ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        char *dst = p.dst + at * channels;
        vec v[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int c = 0; c < channels; c++) v[c] = vec_load(sources[c] + at);
        switch (item) {
        case 1: store_8(dst, v, channels); break;
        case 2: store_16(dst, v, channels); break;
        case 4: store_32(dst, v, channels); break;
        default: store_64(dst, v, channels);
        }
    }
}

FK_INLINE void deinterleave_channels(const fk_copy2d p, int channels) {
    switch (p.item) {
    case 1: deinterleave_items(p, channels, 1); break;
    case 2: deinterleave_items(p, channels, 2); break;
    case 4: deinterleave_items(p, channels, 4); break;
    default: deinterleave_items(p, channels, 8);
    }
}

FK_INLINE void interleave_channels(const fk_copy2d p, int channels) {
    switch (p.item) {
    case 1: interleave_items(p, channels, 1); break;
    case 2: interleave_items(p, channels, 2); break;
    case 4: interleave_items(p, channels, 4); break;
    default: interleave_items(p, channels, 8);
    }
}

#endif
