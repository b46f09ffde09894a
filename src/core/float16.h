/* float16 and bfloat16 in plain C. Narrowing rounds to nearest, with ties to even. */
#ifndef FK_CORE_FLOAT16_H
#define FK_CORE_FLOAT16_H

#include <stdint.h>
#include <string.h>

#include "core/bit_formats.h"

static inline float fk_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t fk_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float fk_from_bfloat16(uint16_t half) {
    return fk_float_of_bits((uint32_t)half << 16);
}

static inline uint16_t fk_to_bfloat16(float value) {
    return (uint16_t)fk_round_to_bfloat16(fk_bits_of_float(value));
}

static inline float fk_from_float16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude < 0x400) return fk_float_of_bits(sign | fk_bits_of_float(magnitude * 0x1p-24f));
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return fk_float_of_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t fk_to_float16(float value) {
    uint32_t bits = fk_bits_of_float(value), sign = bits >> 16 & 0x8000;
    bits &= 0x7fffffff;
    float magnitude = fk_float_of_bits(bits);
    if (value != value) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 0x1p16f) return (uint16_t)(sign | 0x7c00);
    /* Adding a half leaves a subnormal result, rounded, in the last bits. */
    if (magnitude < 0x1p-14f) return (uint16_t)(sign | fk_bits_of_float(magnitude + 0.5f));
    return (uint16_t)(sign | (bits - ((127u - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

/* A float that narrows further as `value` itself would: inexact results get an odd last bit. */
static inline float fk_round_to_odd(double value) {
    float nearest = (float)value;
    if (nearest == value || value != value) return nearest;
    uint32_t overshot = value < 0 ? nearest < value : nearest > value;
    return fk_float_of_bits((fk_bits_of_float(nearest) - overshot) | 1);
}

#endif
