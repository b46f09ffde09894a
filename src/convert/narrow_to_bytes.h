/* Rounds four vectors of float32 to one vector of bytes, in the order of their items. */
#ifndef FK_CONVERT_NARROW_TO_BYTES_H
#define FK_CONVERT_NARROW_TO_BYTES_H

#include "core/casts.h"
#include "simd/vec.h"

/* A signed lane keeps its sign. The bytes are in the order that vec_narrow leaves. */
FK_INLINE vec saturate_to_bytes(const vec v[4]) {
    return vec_narrow(vec_narrow(v[0], v[1], 4), vec_narrow(v[2], v[3], 4), 2);
}

/* It saturates. */
FK_INLINE vec round_to_int8(const vec v[4]) {
    vec integers[4];
    FK_UNROLL
    for (int i = 0; i < 4; i++) integers[i] = vec_round_to_i32((vec_f32)v[i]);
    return vec_order_narrowed(saturate_to_bytes(integers));
}

/* A float of at most 8 bits. */
typedef struct {
    int bits, mantissa_bits, bias;
    int largest; /* the code of the largest finite magnitude */
} byte_float;

/* It saturates, and a NaN gives any code. As in fk_round_to_mantissa, a sum leaves the rounded
 * mantissa in its low bits. The sum's own exponent is the result's, plus a constant. */
FK_INLINE vec round_to_byte_floats(const vec v[4], byte_float type) {
    const int dropped = 23 - type.mantissa_bits, least_exponent = 128 - type.bias;
    vec codes[4], halves[2];
    FK_UNROLL
    for (int i = 0; i < 4; i++) {
        const vec magnitude = v[i] & vec_splat(FK_FLOAT_MAGNITUDE, 4);
        const vec power = vec_max(v[i] & vec_splat(FK_FLOAT_INFINITY, 4),
                                  vec_splat((uint32_t)least_exponent << 23, 4), 4);
        const vec_f32 sum =
            vec_fma_f32((vec_f32)power, (vec_f32){0} + (float)(1 << dropped), (vec_f32)magnitude);
        codes[i] = vec_add_halves((vec)sum, 128 >> type.mantissa_bits);
    }
    FK_UNROLL
    for (int i = 0; i < 2; i++)
        halves[i] = (vec)(((vec_u16)vec_narrow(codes[2 * i], codes[2 * i + 1], 4) >>
                           (7 - type.mantissa_bits)) -
                          (uint16_t)((least_exponent + dropped) << type.mantissa_bits));
    const vec magnitudes =
        vec_min_u8(vec_narrow(halves[0], halves[1], 2), vec_splat(type.largest, 1));
    const vec signs = (vec)((vec_u16)saturate_to_bytes(v) >> (8 - type.bits));
    return vec_order_narrowed(magnitudes | (signs & vec_splat(1 << (type.bits - 1), 1)));
}

#endif
