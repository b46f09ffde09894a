/* The cast of one item between real dtypes, for C and CUDA. It defines every backend's result, and
 * has the bits that NumPy and ml_dtypes give on x86-64. A float is rounded once, to nearest, with
 * ties to even. Items are passed as their bits. The code avoids branches on a value, so that a loop
 * over constant dtypes can be vectorised. */
#ifndef FK_CORE_CASTS_H
#define FK_CORE_CASTS_H

#include <string.h>

#include "core/compiler.h"
#include "core/dtypes.h"

#ifdef __CUDACC__
#define FK_CAST_INLINE __host__ __device__ inline
#else
#define FK_CAST_INLINE FK_INLINE
#endif

/* What becomes of a value that the target cannot hold. */
typedef enum {
    /* A float overflows to infinity, or to NaN if it has no infinity. An integer wraps around. A
     * float reaches an integer through one of 32 bits, or of 64 for a 64-bit target. If it does not
     * fit that either, it is invalid, and gives that integer's least signed value. */
    FK_WRAP,
    /* It is clamped to the target's finite range. NaN gives the integer 0. */
    FK_SATURATE,
    /* For a float to an integer: it is invalid, and gives 0. */
    FK_ZERO,
    /* For float32 on the way to a narrower float: an inexact result gets an odd last bit, so that
     * the second rounding gives what a single one would. */
    FK_ROUND_TO_ODD,
} fk_cast_rule;

/* The one float of at most 16 bits that is NumPy's own. The others follow ml_dtypes, which drops a
 * NaN's payload and does not wrap a float that is cast to an integer. */
FK_CAST_INLINE bool fk_is_float16(fk_dtype_properties type) { return type.mantissa_bits == 10; }

static inline fk_cast_rule fk_cast_rule_for(fk_dtype dst, fk_dtype src, bool saturates) {
    const bool is_from_ml_dtypes =
        fk_is_float(src) && fk_dtype_size(src) <= 2 && !fk_is_float16(fk_dtype_info[src]);
    return saturates ? FK_SATURATE : is_from_ml_dtypes && fk_is_integer(dst) ? FK_ZERO : FK_WRAP;
}

/* ---- Bits ---- */

#define FK_DEFINE_BIT_CAST(name, To, From)                                                         \
    FK_CAST_INLINE To name(From from) {                                                            \
        To to;                                                                                     \
        memcpy(&to, &from, sizeof to);                                                             \
        return to;                                                                                 \
    }
FK_DEFINE_BIT_CAST(fk_float_of_bits, float, uint32_t)
FK_DEFINE_BIT_CAST(fk_bits_of_float, uint32_t, float)
FK_DEFINE_BIT_CAST(fk_double_of_bits, double, uint64_t)
FK_DEFINE_BIT_CAST(fk_bits_of_double, uint64_t, double)

enum { FK_FLOAT_INFINITY = 0x7f800000, FK_FLOAT_NAN = 0x7fc00000, FK_FLOAT_MAGNITUDE = 0x7fffffff };

/* With the ?: operator, GCC would move float arithmetic into a branch, and then not vectorise. */
FK_CAST_INLINE uint32_t fk_select(bool condition, uint32_t yes, uint32_t no) {
    return (yes & (0u - condition)) | (no & (condition - 1u));
}

FK_CAST_INLINE int32_t fk_min32(int32_t a, int32_t b) { return a < b ? a : b; }
FK_CAST_INLINE int32_t fk_max32(int32_t a, int32_t b) { return a > b ? a : b; }

/* ---- Floats of 8 and 16 bits, here called small ---- */

FK_CAST_INLINE int fk_exponent_bias(fk_dtype_properties type) {
    return (1 << (8 * type.size - 2 - type.mantissa_bits)) - 1;
}

FK_CAST_INLINE int64_t fk_max_finite_bits(fk_dtype_properties type) {
    return type.max_non_nan_bits - type.has_infinity;
}

/* The bfloat16 code is a concave function of the float8 code, with one straight piece for the
 * normal numbers and one for each power of two among the subnormals. */
FK_CAST_INLINE uint16_t fk_float8_to_bfloat16(uint8_t bits, fk_dtype_properties type) {
    const int16_t magnitude = bits & 0x7f;
    int16_t code = INT16_MAX;
    for (int k = 0; k <= type.mantissa_bits; k++) {
        const int16_t piece = (int16_t)((magnitude << (7 - type.mantissa_bits + k)) +
                                        ((127 - fk_exponent_bias(type) - k) << 7));
        code = piece < code ? piece : code;
    }
    code = magnitude == 0 ? 0 : code;
    if (type.has_infinity) code = magnitude == (int16_t)type.max_non_nan_bits ? 0x7f80 : code;
    code = magnitude > (int16_t)type.max_non_nan_bits ? 0x7fc0 : code;
    return (uint16_t)((bits & 0x80) << 8 | code);
}

/* Returns the bits of a float32. */
FK_CAST_INLINE uint32_t fk_widen_small_float(uint32_t bits, fk_dtype_properties type) {
    if (type.size == 1) return (uint32_t)fk_float8_to_bfloat16((uint8_t)bits, type) << 16;
    if (!fk_is_float16(type)) return bits << 16;
    const int32_t magnitude = bits & 0x7fff, rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return (bits & 0x8000) << 16 |
           fk_select(magnitude < 0x400, fk_bits_of_float((float)magnitude * 0x1p-24f),
                     (uint32_t)((magnitude << 13) + (rebias << 23)));
}

/* Rounds a float32's magnitude, which is at most a little beyond the target's range. Adding a
 * number whose last place is the result's leaves the rounded mantissa in the sum's low bits, for
 * subnormals too. That number also carries the result's exponent there. */
FK_CAST_INLINE int32_t fk_round_to_mantissa(int32_t magnitude, int mantissa_bits, int bias) {
    const int dropped = 23 - mantissa_bits;
    if (bias == 127) return (magnitude + 0x7fff + (magnitude >> 16 & 1)) >> 16;
    const int32_t least_normal = (128 - bias) << 23,
                  power = fk_max32(magnitude & FK_FLOAT_INFINITY, least_normal),
                  addend = power + (dropped << 23) + ((power - least_normal) >> dropped);
    const float sum = fk_float_of_bits((uint32_t)magnitude) + fk_float_of_bits((uint32_t)addend);
    return (int32_t)(fk_bits_of_float(sum) & 0xffff);
}

/* `bits` are those of a float32. */
FK_CAST_INLINE uint32_t fk_narrow_to_small_float(uint32_t bits, fk_dtype_properties type,
                                                 bool saturates, uint32_t *overflowed) {
    const int32_t magnitude = bits & FK_FLOAT_MAGNITUDE, most = (int32_t)fk_max_finite_bits(type),
                  beyond_range = fk_min32(129 + fk_exponent_bias(type), 255) << 23,
                  rounded = fk_round_to_mantissa(fk_min32(magnitude, beyond_range),
                                                 type.mantissa_bits, fk_exponent_bias(type));
    if (!saturates) *overflowed |= (rounded > most) & (magnitude < FK_FLOAT_INFINITY);
    const int32_t nan = fk_is_float16(type) ? 0x7c00 | fk_max32(magnitude >> 13 & 0x3ff, 1)
                                            : (most + 1) | 1 << (type.mantissa_bits - 1);
    return bits >> 31 << (8 * type.size - 1) |
           fk_select(magnitude > FK_FLOAT_INFINITY, (uint32_t)nan,
                     (uint32_t)fk_min32(rounded, most + !saturates));
}

/* ---- Integers ---- */

/* The item's value, modulo 2^64. */
FK_CAST_INLINE uint64_t fk_extend(uint64_t bits, fk_dtype_properties type) {
    if (type.kind == FK_KIND_BOOL) return (uint8_t)bits < 1 ? (uint8_t)bits : 1;
    if (type.kind == FK_KIND_UNSIGNED || type.size == 8) return bits;
    return (uint64_t)(int64_t)(type.size == 1   ? (int8_t)bits
                               : type.size == 2 ? (int16_t)bits
                                                : (int32_t)bits);
}

FK_CAST_INLINE uint64_t fk_largest_integer(fk_dtype_properties type) {
    return UINT64_MAX >> (64 - 8 * type.size + (type.kind == FK_KIND_SIGNED));
}

FK_CAST_INLINE int64_t fk_least_integer(fk_dtype_properties type) {
    return type.kind == FK_KIND_SIGNED ? -(int64_t)fk_largest_integer(type) - 1 : 0;
}

FK_CAST_INLINE uint64_t fk_clamp_integer(uint64_t value, fk_dtype_properties dst,
                                         fk_dtype_properties src) {
    const uint64_t most = fk_largest_integer(dst);
    if (src.kind != FK_KIND_SIGNED) return value < most ? value : most;
    const int64_t least = fk_least_integer(dst), top = (int64_t)(most >> (most >> 63)),
                  raised = (int64_t)value > least ? (int64_t)value : least;
    return (uint64_t)(raised < top ? raised : top);
}

/* Each function truncates a float towards zero, for a target no wider than its `Signed`. */
#define FK_DEFINE_TRUNCATE(name, Float, Bits, bits_of, float_of, Signed, Unsigned)                 \
    FK_CAST_INLINE Unsigned name(Float value, fk_dtype_properties dst, fk_cast_rule rule,          \
                                 uint32_t *is_invalid) {                                           \
        const Unsigned sign = (Unsigned)1 << (8 * sizeof(Signed) - 1),                             \
                       largest = (Unsigned)fk_largest_integer(dst),                                \
                       most = rule == FK_WRAP ? largest | (sign - 1) : largest,                    \
                       least = rule == FK_WRAP ? sign : (Unsigned)fk_least_integer(dst);           \
        const bool is_above = value >= 2 * (Float)(most / 2 + 1),                                  \
                   fits = (value - (Float)(Signed)least > -1) & !is_above,                         \
                   needs_sign_bit = (most >= sign) & fits & (value >= (Float)sign);                \
        const Float safe = float_of(bits_of(value) & ((Bits)0 - fits)),                            \
                    offset = float_of(bits_of((Float)sign) & ((Bits)0 - needs_sign_bit));          \
        const Unsigned inside = (Unsigned)(Signed)(most >= sign ? safe - offset : safe) |          \
                                (sign & ((Unsigned)0 - needs_sign_bit)),                           \
                       clamped = (most & ((Unsigned)0 - is_above)) |                               \
                                 (least & ((Unsigned)0 - (value < 0))),                            \
                       outside = rule == FK_WRAP   ? sign                                          \
                                 : rule == FK_ZERO ? 0                                             \
                                                   : clamped;                                      \
        if (rule != FK_SATURATE) *is_invalid |= !fits;                                             \
        return inside | (outside & ((Unsigned)fits - 1));                                          \
    }
FK_DEFINE_TRUNCATE(fk_float_to_32_bits, float, uint32_t, fk_bits_of_float, fk_float_of_bits,
                   int32_t, uint32_t)
FK_DEFINE_TRUNCATE(fk_double_to_32_bits, double, uint64_t, fk_bits_of_double, fk_double_of_bits,
                   int32_t, uint32_t)
FK_DEFINE_TRUNCATE(fk_double_to_64_bits, double, uint64_t, fk_bits_of_double, fk_double_of_bits,
                   int64_t, uint64_t)

/* ---- Any real dtype to float64 and float32 ---- */

/* Each conversion starts from the narrowest type that it can, for which more ISAs have vectors. */
#define FK_INTEGER_TO(Float, value, type)                                                          \
    ((type).kind == FK_KIND_UNSIGNED && (type).size == 8   ? (Float)(value)                        \
     : (type).kind == FK_KIND_UNSIGNED && (type).size == 4 ? (Float)(uint32_t)(value)              \
     : (type).size == 8                                    ? (Float)(int64_t)(value)               \
                                                           : (Float)(int32_t)(value))

FK_CAST_INLINE uint64_t fk_to_double_bits(uint64_t bits, fk_dtype_properties src) {
    if (src.kind != FK_KIND_FLOAT)
        return fk_bits_of_double(FK_INTEGER_TO(double, fk_extend(bits, src), src));
    if (src.size == 8) return bits;
    const uint32_t single =
        src.size == 4 ? (uint32_t)bits : fk_widen_small_float((uint32_t)bits, src);
    /* NumPy leaves a signalling float16 NaN signalling, and the processor makes any other quiet. */
    const bool signals = fk_is_float16(src) & ((bits & 0x7e00) == 0x7c00);
    return fk_bits_of_double((double)fk_float_of_bits(single)) & ~((uint64_t)signals << 51);
}

/* Rounds to odd at 13 significant bits. That is two more than any small float has, and few enough
 * for a float32 to hold them down to the least subnormal bfloat16. */
#define FK_ROUND_DOUBLE_TO_ODD(bits)                                                               \
    (((bits) | (((bits) & 0xffffffffff) + 0xffffffffff)) >> 40 << 40)

/* A finite value stays finite, and a signalling NaN stays signalling. */
FK_CAST_INLINE uint32_t fk_double_to_odd_float(uint64_t bits) {
    const uint64_t odd = FK_ROUND_DOUBLE_TO_ODD(bits);
    const uint32_t single = fk_bits_of_float((float)fk_double_of_bits(odd)),
                   high = (uint32_t)(odd >> 32);
    return fk_select((high & 0x7ff00000) == 0x7ff00000,
                     (high & 0xff800000u) | (high << 3 & 0x7fffff),
                     single - ((single & FK_FLOAT_MAGNITUDE) == FK_FLOAT_INFINITY));
}

FK_CAST_INLINE uint32_t fk_to_float_bits(uint64_t bits, fk_dtype_properties src, bool to_odd) {
    if (src.kind == FK_KIND_FLOAT) {
        if (src.size == 8 && to_odd) return fk_double_to_odd_float(bits);
        if (src.size == 8) return fk_bits_of_float((float)fk_double_of_bits(bits));
        if (src.size == 4) return (uint32_t)bits;
        const uint32_t single = fk_widen_small_float((uint32_t)bits, src);
        const bool drops_payload = to_odd && src.size == 2 && !fk_is_float16(src);
        return fk_select(drops_payload &
                             ((int32_t)(single & FK_FLOAT_MAGNITUDE) > FK_FLOAT_INFINITY),
                         (single & 0x80000000u) | FK_FLOAT_NAN, single);
    }
    uint64_t value = fk_extend(bits, src);
    if (!to_odd || src.size < 4) return fk_bits_of_float(FK_INTEGER_TO(float, value, src));
    /* Beyond 2^53, one bit stands for the low eleven, which makes the value exact in float64. */
    const uint64_t offset = src.kind == FK_KIND_SIGNED ? UINT64_C(1) << 53 : 0;
    if (src.size == 8 && value + offset >= offset + (UINT64_C(1) << 53))
        value = (value | ((value & 0x7ff) + 0x7ff)) & ~UINT64_C(0x7ff);
    const uint64_t wide = fk_bits_of_double(FK_INTEGER_TO(double, value, src));
    return fk_bits_of_float((float)fk_double_of_bits(FK_ROUND_DOUBLE_TO_ODD(wide)));
}

/* ---- Any real dtype to any other ---- */

/* `bits` are extended with zeros. Only the result's low bytes count. `out_of_range` becomes nonzero
 * if a finite value overflows a float, or if a float is invalid as an integer. */
FK_CAST_INLINE uint64_t fk_cast_item(uint64_t bits, fk_dtype_properties dst,
                                     fk_dtype_properties src, fk_cast_rule rule,
                                     uint32_t *out_of_range) {
    const bool is_float = src.kind == FK_KIND_FLOAT, saturates = rule == FK_SATURATE;
    if (dst.kind == FK_KIND_BOOL) {
        const uint64_t magnitude = bits & UINT64_MAX >> (64 - 8 * src.size + is_float);
        return src.size == 8 ? magnitude != 0 : (uint32_t)magnitude != 0;
    }
    if (dst.kind != FK_KIND_FLOAT) {
        if (!is_float)
            return saturates ? fk_clamp_integer(fk_extend(bits, src), dst, src)
                             : fk_extend(bits, src);
        if (dst.size < 8 && src.size < 8)
            return fk_float_to_32_bits(fk_float_of_bits(fk_to_float_bits(bits, src, false)), dst,
                                       rule, out_of_range);
        const double value = fk_double_of_bits(fk_to_double_bits(bits, src));
        if (dst.size < 8) return fk_double_to_32_bits(value, dst, rule, out_of_range);
#ifndef __AVX512DQ__ /* No vectors do this, so it is quicker to branch. */
        if (value > (dst.kind == FK_KIND_SIGNED ? -0x1p63 : -1) && value < 0x1p63)
            return (uint64_t)(int64_t)value;
#endif
        return fk_double_to_64_bits(value, dst, rule, out_of_range);
    }
    if (dst.size == 8) {
        const uint64_t wide = fk_to_double_bits(bits, src);
        return wide - (saturates & ((int64_t)(wide & INT64_MAX) == dst.max_non_nan_bits));
    }
    if (dst.size == 4) {
        const uint32_t single = fk_to_float_bits(bits, src, rule == FK_ROUND_TO_ODD);
        const bool is_infinite = (single & FK_FLOAT_MAGNITUDE) == FK_FLOAT_INFINITY;
        if (rule == FK_WRAP && is_float && src.size == 8)
            *out_of_range |= is_infinite & ((int64_t)(bits & INT64_MAX) != src.max_non_nan_bits);
        return single - (saturates & is_infinite);
    }
    if (is_float && src.size == 1 && fk_exponent_bias(dst) == 127 && !saturates)
        return fk_float8_to_bfloat16((uint8_t)bits, src);
    return fk_narrow_to_small_float(fk_to_float_bits(bits, src, true), dst, saturates,
                                    out_of_range);
}

#endif
