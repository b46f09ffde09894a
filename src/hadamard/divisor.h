/* Floor division by a constant, as a multiplication and a shift (Granlund and Montgomery, 1994). */
#ifndef FK_HADAMARD_DIVISOR_H
#define FK_HADAMARD_DIVISOR_H

#include <stdint.h>

#include "core/compiler.h"
#include "core/integers.h"

typedef struct {
    int64_t value;
    int bits;            /* log2 of the value, rounded up */
    uint64_t multiplier; /* 2^(63 + bits) / value, rounded up; 0 for a power of two */
} fk_divisor;

static inline fk_divisor fk_divisor_of(int64_t value) {
    if (fk_is_power_of_two(value)) return (fk_divisor){value, fk_log2(value), 0};
    const int bits = fk_log2(value) + 1;
    const unsigned __int128 power = (unsigned __int128)1 << (63 + bits);
    return (fk_divisor){value, bits, (uint64_t)(power / (uint64_t)value) + 1};
}

/* In these, `is_shift` says that the divisor is a power of two. Callers pass a constant. */

/* The dividend is below 2^63. */
FK_INLINE uint64_t fk_divide63(uint64_t dividend, fk_divisor divisor, bool is_shift) {
    if (is_shift) return dividend >> divisor.bits;
    return (uint64_t)((unsigned __int128)dividend * divisor.multiplier >> 64) >> (divisor.bits - 1);
}

/* The floor of a negative quotient is the complement of the complement's quotient. */
FK_INLINE int64_t fk_floor_divide64(int64_t dividend, fk_divisor divisor, bool is_shift) {
    const uint64_t sign = -(uint64_t)(dividend < 0);
    return (int64_t)(fk_divide63((uint64_t)dividend ^ sign, divisor, is_shift) ^ sign);
}

/* The divisor is below 2^31. */
FK_INLINE int32_t fk_floor_divide32(int32_t dividend, fk_divisor divisor, bool is_shift) {
    if (is_shift) return dividend >> divisor.bits;
    const uint32_t sign = (uint32_t)(dividend >> 31);
    const uint32_t multiplier = (uint32_t)((divisor.multiplier - 1) >> 32) + 1;
    const uint64_t product = (uint64_t)((uint32_t)dividend ^ sign) * multiplier;
    return (int32_t)((uint32_t)(product >> (31 + divisor.bits)) ^ sign);
}

#endif
