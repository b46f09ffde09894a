/* Channels by NEON's structured loads and stores, which interleave on the way. */
#ifndef FK_OPS_COPY_CHANNELS_NEON_H
#define FK_OPS_COPY_CHANNELS_NEON_H

#include "ops/copy/kernels.h"
#include "core/intmath.h"
#include "simd/vec.h"

static void prepare_channels(void) {}

/* The intrinsics and their types are named after the item's bits and the number of channels. */
#define STRUCTURED(bits, lanes, channels)                                                          \
    FK_INLINE void load_##bits##_##channels(vec *v, const void *from) {                            \
        uint##bits##x##lanes##x##channels##_t loaded = vld##channels##q_u##bits(from);             \
        FK_UNROLL                                                                                  \
        for (int c = 0; c < channels; c++) v[c] = (vec)loaded.val[c];                              \
    }                                                                                              \
    FK_INLINE void store_##bits##_##channels(void *to, const vec *v) {                             \
        uint##bits##x##lanes##x##channels##_t stored;                                              \
        FK_UNROLL                                                                                  \
        for (int c = 0; c < channels; c++) stored.val[c] = (uint##bits##x##lanes##_t)v[c];         \
        vst##channels##q_u##bits(to, stored);                                                      \
    }

#define STRUCTURED_ITEMS(bits, lanes)                                                              \
    STRUCTURED(bits, lanes, 2)                                                                     \
    STRUCTURED(bits, lanes, 3)                                                                     \
    STRUCTURED(bits, lanes, 4)                                                                     \
    FK_INLINE void load_##bits(vec *v, const void *from, int channels) {                           \
        channels == 2   ? load_##bits##_2(v, from)                                                 \
        : channels == 3 ? load_##bits##_3(v, from)                                                 \
                        : load_##bits##_4(v, from);                                                \
    }                                                                                              \
    FK_INLINE void store_##bits(void *to, const vec *v, int channels) {                            \
        channels == 2   ? store_##bits##_2(to, v)                                                  \
        : channels == 3 ? store_##bits##_3(to, v)                                                  \
                        : store_##bits##_4(to, v);                                                 \
    }

STRUCTURED_ITEMS(8, 16)
STRUCTURED_ITEMS(16, 8)
STRUCTURED_ITEMS(32, 4)
STRUCTURED_ITEMS(64, 2)

FK_INLINE void split_items(const fk_plane p, int channels, int item) {
    const ptrdiff_t bytes = p.columns * item;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        const ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        const char *from = p.src + at * channels;
        vec v[FK_MAX_CHANNELS];
        switch (item) {
        case 1: load_8(v, from, channels); break;
        case 2: load_16(v, from, channels); break;
        case 4: load_32(v, from, channels); break;
        default: load_64(v, from, channels);
        }
        FK_UNROLL
        for (int row = 0; row < channels; row++)
            if (row < p.rows) vec_store(p.dst + row * p.dst_row + at, v[row]);
    }
}

FK_INLINE void weave_items(const fk_plane p, int channels, int item) {
    const ptrdiff_t bytes = p.rows * item;
    const char *sources[FK_MAX_CHANNELS];
    FK_UNROLL
    for (int c = 0; c < channels; c++) sources[c] = fk_plane_src_column(&p, c);
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        const ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        char *to = p.dst + at * channels;
        vec v[FK_MAX_CHANNELS];
        FK_UNROLL
        for (int c = 0; c < channels; c++) v[c] = vec_load(sources[c] + at);
        switch (item) {
        case 1: store_8(to, v, channels); break;
        case 2: store_16(to, v, channels); break;
        case 4: store_32(to, v, channels); break;
        default: store_64(to, v, channels);
        }
    }
}

FK_INLINE void split_channels(const fk_plane p, int channels) {
    switch (p.item) {
    case 1: split_items(p, channels, 1); break;
    case 2: split_items(p, channels, 2); break;
    case 4: split_items(p, channels, 4); break;
    default: split_items(p, channels, 8);
    }
}

FK_INLINE void weave_channels(const fk_plane p, int channels) {
    switch (p.item) {
    case 1: weave_items(p, channels, 1); break;
    case 2: weave_items(p, channels, 2); break;
    case 4: weave_items(p, channels, 4); break;
    default: weave_items(p, channels, 8);
    }
}

#endif
