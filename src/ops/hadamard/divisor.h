/* Floor division by a constant, without the processor's slow division. */
#ifndef FK_OPS_HADAMARD_DIVISOR_H
#define FK_OPS_HADAMARD_DIVISOR_H

#include <stdint.h>
#include <string.h>

#include "core/compiler.h"
#include "core/intmath.h"

typedef struct {
    int64_t value;
    int bits;            /* log2 of the value, rounded up */
    uint64_t multiplier; /* 2^(63 + bits) / value, rounded up; 0 for a power of two */
    double reciprocal;
} fk_divisor;

static inline fk_divisor fk_divisor_of(int64_t value) {
    if (fk_is_power_of_two(value)) return (fk_divisor){value, fk_log2(value), 0, 0};
    const int bits = fk_log2(value) + 1;
    const unsigned __int128 power = (unsigned __int128)1 << (63 + bits);
    return (fk_divisor){value, bits, (uint64_t)(power / (uint64_t)value) + 1, 1 / (double)value};
}

/* Callers pass one of these as a constant. */
typedef enum {
    FK_BY_SHIFT,      /* for a power of two */
    FK_BY_RECIPROCAL, /* for dividends below 2^FK_RECIPROCAL_BITS; vector units can do this */
    FK_BY_MULTIPLIER  /* for any dividend (Granlund and Montgomery, 1994) */
} fk_division;

/* (x + 1/2) / d is at least 1 / 2d from a whole number, which is more than its rounding errors. */
enum { FK_RECIPROCAL_BITS = 49 };

/* The dividend is below 2^63. */
FK_INLINE uint64_t fk_divide63(uint64_t dividend, fk_divisor divisor, fk_division method) {
    if (method == FK_BY_SHIFT) return dividend >> divisor.bits;
    if (method == FK_BY_MULTIPLIER)
        return (uint64_t)((unsigned __int128)dividend * divisor.multiplier >> 64) >>
               (divisor.bits - 1);
    /* From 2^52 on, a double's low bits are a whole number. AVX2 has no other conversion. */
    const uint64_t exponent = (uint64_t)(1023 + 52) << 52;
    uint64_t bits = dividend | exponent;
    double value;
    memcpy(&value, &bits, sizeof value);
    value = (value - (0x1p52 - 0.5)) * divisor.reciprocal - 0.5 + 0x1.8p52;
    memcpy(&bits, &value, sizeof bits);
    return bits - (exponent | (uint64_t)1 << 51);
}

/* All ones for a negative number. The floor of a negative quotient is the complement of the
 * complement's quotient. */
FK_INLINE uint64_t fk_sign_mask(int64_t value) { return -(uint64_t)(value < 0); }

FK_INLINE int64_t fk_floor_divide64(int64_t dividend, fk_divisor divisor, fk_division method) {
    const uint64_t sign = fk_sign_mask(dividend);
    return (int64_t)(fk_divide63((uint64_t)dividend ^ sign, divisor, method) ^ sign);
}

/* The divisor is below 2^31. */
FK_INLINE int32_t fk_floor_divide32(int32_t dividend, fk_divisor divisor, fk_division method) {
    if (method == FK_BY_SHIFT) return dividend >> divisor.bits;
    const uint32_t sign = (uint32_t)(dividend >> 31);
    const uint32_t multiplier = (uint32_t)((divisor.multiplier - 1) >> 32) + 1;
    const uint64_t product = (uint64_t)((uint32_t)dividend ^ sign) * multiplier;
    return (int32_t)((uint32_t)(product >> (31 + divisor.bits)) ^ sign);
}

#endif
