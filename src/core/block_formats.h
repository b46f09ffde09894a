/* The rules of the quantised formats, for C and CUDA. They define every backend's bytes.
 *
 * A format stores a code for each item, and a scale for each block of adjacent items. The scale
 * follows from the block's peak, which is its largest magnitude. A peak is kept as the bits of a
 * float32, so that the maximum of integers also finds an infinity or a NaN. */
#ifndef FK_CORE_BLOCK_FORMATS_H
#define FK_CORE_BLOCK_FORMATS_H

#include "core/casts.h"

/* ---- Codes ---- */

/* Codes of less than a byte fill it from the lowest bit on. */
typedef enum {
    FK_INT8_CODES,
    FK_INT4_CODES,
    FK_E4M3_CODES,
    FK_E2M1_CODES,
    FK_SIGN_CODES,
    FK_CODE_TYPE_COUNT
} fk_code_type;

FK_CAST_INLINE FK_CONSTEXPR int fk_code_bits(fk_code_type type) {
    return type == FK_SIGN_CODES ? 1 : type == FK_INT4_CODES || type == FK_E2M1_CODES ? 4 : 8;
}

FK_CAST_INLINE float fk_largest_code(fk_code_type type) {
    return type == FK_INT8_CODES   ? 127
           : type == FK_INT4_CODES ? 7
           : type == FK_E4M3_CODES ? 448
                                   : 6;
}

/* This and the bias apply to E4M3 and E2M1. */
FK_CAST_INLINE int fk_code_mantissa_bits(fk_code_type type) {
    return type == FK_E4M3_CODES ? 3 : 1;
}
FK_CAST_INLINE int fk_code_bias(fk_code_type type) { return type == FK_E4M3_CODES ? 7 : 1; }

/* A sum of this and a small number is rounded to an integer, which the sum's low bits then hold. */
#define FK_ROUNDING_ADDEND 0x1.8p23f

/* Rounds a scaled item to nearest, with ties to even. The code is in the result's low bits, and the
 * other bits mean nothing. Floats saturate, and an integer's scale keeps it in range. */
FK_CAST_INLINE uint32_t fk_encode_item(float value, fk_code_type type) {
    const uint32_t bits = fk_bits_of_float(value);
    if (type == FK_SIGN_CODES) return value > 0;
    if (type == FK_INT8_CODES || type == FK_INT4_CODES)
        return fk_bits_of_float(value + FK_ROUNDING_ADDEND);
    const int32_t clamped =
        fk_min32(bits & FK_FLOAT_MAGNITUDE, (int32_t)fk_bits_of_float(fk_largest_code(type)));
    return bits >> 31 << (fk_code_bits(type) - 1) |
           (uint32_t)fk_round_to_mantissa(clamped, fk_code_mantissa_bits(type), fk_code_bias(type));
}

/* The bits of the normal float32 that has the exponent and mantissa of an E4M3 or E2M1 code. */
FK_CAST_INLINE uint32_t fk_widen_normal_code(uint32_t magnitude, fk_code_type type) {
    return (magnitude << (23 - fk_code_mantissa_bits(type))) + ((127u - fk_code_bias(type)) << 23);
}

FK_CAST_INLINE float fk_least_normal_code(fk_code_type type) {
    return fk_float_of_bits(fk_widen_normal_code(1u << fk_code_mantissa_bits(type), type));
}

/* The code is in the highest bits of `word`, and the other bits are ignored. */
FK_CAST_INLINE float fk_decode_item(uint32_t word, fk_code_type type) {
    const int spare = 32 - fk_code_bits(type);
    if (type == FK_SIGN_CODES) return word >> 31 ? 1.f : -1.f;
    if (type == FK_INT8_CODES || type == FK_INT4_CODES) return (float)((int32_t)word >> spare);
    const uint32_t magnitude = (word & FK_FLOAT_MAGNITUDE) >> spare;
    const float normal = fk_float_of_bits(fk_widen_normal_code(magnitude, type)),
                subnormal = 2 * normal - fk_least_normal_code(type);
    const uint32_t bits =
        (uint32_t)fk_min32((int32_t)fk_bits_of_float(normal), (int32_t)fk_bits_of_float(subnormal));
    return fk_float_of_bits(fk_select(magnitude == 0x7f, FK_FLOAT_NAN, bits) | word >> 31 << 31);
}

/* ---- Scales ---- */

typedef enum { FK_NO_SCALES, FK_FLOAT32_SCALES, FK_E8M0_SCALES, FK_E4M3_SCALES } fk_scale_type;

FK_CAST_INLINE int fk_scale_bytes(fk_scale_type type) { return type == FK_FLOAT32_SCALES ? 4 : 1; }

/* How a peak chooses its E8M0 scale, which is a power of two. */
typedef enum {
    FK_RCEIL, /* the least scale under which no item saturates */
    FK_FLOOR, /* from the peak's exponent */
    FK_EVEN,  /* from the peak's exponent, once the peak is rounded to the codes' precision */
} fk_scale_rule;

/* What the scales of one array share. */
typedef struct {
    float largest_code;
    int32_t exponent_addend; /* for E8M0: added to a peak, it gives the scale as the exponent */
    float global_scale;      /* for E4M3 */
    int32_t peak_limit;      /* a peak that reaches this gives a scale of NaN */
} fk_scaling;

/* With a smaller global scale, a block's multiplier could overflow. */
#define FK_LEAST_GLOBAL_SCALE 0x1p-120f

FK_CAST_INLINE bool fk_is_valid_global_scale(float scale) {
    return scale >= FK_LEAST_GLOBAL_SCALE && fk_bits_of_float(scale) < FK_FLOAT_INFINITY;
}

/* `peak` is the largest of an array's finite peaks. It gets the largest scale and code. */
FK_CAST_INLINE float fk_global_scale_for(int32_t peak) {
    const float scale = fk_float_of_bits((uint32_t)peak) /
                        (fk_largest_code(FK_E4M3_CODES) * fk_largest_code(FK_E2M1_CODES));
    return scale > FK_LEAST_GLOBAL_SCALE ? scale : FK_LEAST_GLOBAL_SCALE;
}

/* A global scale on a GPU cannot be refused without synchronising, so an invalid one makes every
 * scale NaN. */
FK_CAST_INLINE fk_scaling fk_with_global_scale(fk_scaling scaling, float global_scale) {
    scaling.global_scale = global_scale;
    scaling.peak_limit = fk_is_valid_global_scale(global_scale) ? FK_FLOAT_INFINITY : 0;
    return scaling;
}

FK_CAST_INLINE fk_scaling fk_scaling_for(fk_code_type type, fk_scale_rule rule,
                                         float global_scale) {
    enum { MANTISSA = 0x7fffff };
    const int32_t largest = (int32_t)fk_bits_of_float(fk_largest_code(type)),
                  carry = rule == FK_RCEIL   ? MANTISSA - (largest & MANTISSA)
                          : rule == FK_FLOOR ? 0
                                             : 1 << (22 - fk_code_mantissa_bits(type));
    const fk_scaling scaling = {fk_largest_code(type), carry - (largest & ~MANTISSA) + (127 << 23),
                                0, 0};
    return fk_with_global_scale(scaling, global_scale);
}

typedef struct {
    uint32_t bits; /* as they are stored */
    /* For the block's items. It is 0 only if the scale is NaN, and the codes then have to be 0. */
    float multiplier;
} fk_scale;

FK_CAST_INLINE fk_scale fk_scale_for(int32_t peak, fk_scaling scaling, fk_scale_type type) {
    const bool is_finite = peak < scaling.peak_limit;
    const float magnitude = fk_float_of_bits((uint32_t)peak);
    uint32_t bits, multiplier;
    if (type == FK_E8M0_SCALES) {
        bits = (uint32_t)fk_max32((int32_t)((uint32_t)peak + scaling.exponent_addend) >> 23, 0);
        multiplier = (254 - bits) << 23;
    } else if (type == FK_E4M3_SCALES) {
        const float ratio = magnitude / scaling.largest_code / scaling.global_scale;
        const int32_t normal =
            fk_max32((int32_t)fk_bits_of_float(ratio),
                     (int32_t)fk_bits_of_float(fk_least_normal_code(FK_E4M3_CODES)));
        bits = fk_encode_item(fk_float_of_bits((uint32_t)normal), FK_E4M3_CODES);
        multiplier = fk_bits_of_float(1 / scaling.global_scale /
                                      fk_float_of_bits(fk_widen_normal_code(bits, FK_E4M3_CODES)));
    } else { /* The least normal float32 has a finite reciprocal. */
        bits = (uint32_t)fk_max32((int32_t)fk_bits_of_float(magnitude / scaling.largest_code),
                                  1 << 23);
        multiplier = fk_bits_of_float(1 / fk_float_of_bits(bits));
    }
    const uint32_t nan = type == FK_E8M0_SCALES   ? 0xff
                         : type == FK_E4M3_SCALES ? 0x7f
                                                  : FK_FLOAT_NAN;
    const fk_scale scale = {fk_select(is_finite, bits, nan),
                            fk_float_of_bits(fk_select(is_finite, multiplier, 0))};
    return scale;
}

/* What a block's decoded items are multiplied by. */
FK_CAST_INLINE float fk_decode_scale(uint32_t bits, float global_scale, fk_scale_type type) {
    if (type == FK_E4M3_SCALES) return fk_decode_item(bits << 24, FK_E4M3_CODES) * global_scale;
    if (type != FK_E8M0_SCALES) return fk_float_of_bits(bits);
    /* The least scale, 2^-127, is a subnormal float32. */
    return fk_float_of_bits(
        fk_select(bits == 0xff, FK_FLOAT_NAN, (uint32_t)fk_max32((int32_t)(bits << 23), 1 << 22)));
}

/* ---- Swizzled scales ---- */

/* They are stored in tiles of so many rows and columns, with zeros as padding. */
enum { FK_SWIZZLE_ROWS = 128, FK_SWIZZLE_COLUMNS = 4 };

/* A scale's position is the sum of these two offsets. A row has `columns` scales. */
FK_CAST_INLINE uint64_t fk_swizzled_row_offset(uint64_t row, uint64_t columns) {
    const uint64_t tiles = (columns + FK_SWIZZLE_COLUMNS - 1) / FK_SWIZZLE_COLUMNS;
    return row / FK_SWIZZLE_ROWS * tiles * FK_SWIZZLE_ROWS * FK_SWIZZLE_COLUMNS + row % 32 * 16 +
           row % FK_SWIZZLE_ROWS / 32 * FK_SWIZZLE_COLUMNS;
}

FK_CAST_INLINE uint64_t fk_swizzled_column_offset(uint64_t column) {
    return column / FK_SWIZZLE_COLUMNS * FK_SWIZZLE_ROWS * FK_SWIZZLE_COLUMNS +
           column % FK_SWIZZLE_COLUMNS;
}

#endif
