/* Division and range checks for an integer working type, in plain C that each ISA's compilation
 * vectorises. This is a template: see instantiate.h. */
#include "ops/hadamard/divisor.h"

FK_INLINE void NAME(divide_as)(char *dst, const char *src, ptrdiff_t count, fk_divisor divisor,
                               fk_division method) {
    for (ptrdiff_t i = 0; i < count; i++) {
        ITEM sum = NAME(get)(src, i);
        NAME(put)(dst, i,
                  sizeof sum == 4 ? (ITEM)fk_floor_divide32((int32_t)sum, divisor, method)
                                  : (ITEM)fk_floor_divide64((int64_t)sum, divisor, method));
    }
}

static bool NAME(are_below)(const char *items, ptrdiff_t count, int bits) {
    uint64_t excess = 0;
    for (ptrdiff_t i = 0; i < count; i++) excess |= NAME(get)(items, i) + ((uint64_t)1 << bits);
    return excess >> (bits + 1) == 0;
}

static void NAME(divide)(char *dst, const char *src, ptrdiff_t count, const fk_divisor *divisor) {
    if (!divisor->multiplier)
        NAME(divide_as)(dst, src, count, *divisor, FK_BY_SHIFT);
    else if (sizeof(ITEM) == 8 && NAME(are_below)(src, count, FK_RECIPROCAL_BITS))
        NAME(divide_as)(dst, src, count, *divisor, FK_BY_RECIPROCAL);
    else
        NAME(divide_as)(dst, src, count, *divisor, FK_BY_MULTIPLIER);
}

/* The divisor is at most 2^31. Adding 2^31 divisors makes every sum that fits non-negative. */
FK_INLINE bool NAME(divide_to_int32_as)(fk_unaligned_i32 *restrict dst, const char *restrict src,
                                        ptrdiff_t count, fk_divisor divisor, fk_division method) {
    const uint64_t offset = (uint64_t)divisor.value << 31, largest = 2 * offset - 1;
    uint64_t excess = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint64_t raised = NAME(get)(src, i) + offset;
        excess |= raised | (largest - raised);
        dst[i] = (int32_t)((uint32_t)fk_divide63(raised, divisor, method) ^ (uint32_t)INT32_MIN);
    }
    return excess >> 63 == 0;
}

static bool NAME(divide_to_int32)(char *dst, const char *src, ptrdiff_t count,
                                  const fk_divisor *divisor) {
    fk_unaligned_i32 *quotients = (fk_unaligned_i32 *)dst;
    if (divisor->bits > 31) {
        bool fits = true;
        for (ptrdiff_t i = 0; i < count; i++) {
            const int64_t sum = (int64_t)NAME(get)(src, i);
            const int64_t quotient = sum / divisor->value - (sum % divisor->value < 0);
            fits &= (quotients[i] = (int32_t)quotient) == quotient;
        }
        return fits;
    }
    if (!divisor->multiplier)
        return NAME(divide_to_int32_as)(quotients, src, count, *divisor, FK_BY_SHIFT);
    if (divisor->bits + 32 <= FK_RECIPROCAL_BITS)
        return NAME(divide_to_int32_as)(quotients, src, count, *divisor, FK_BY_RECIPROCAL);
    return NAME(divide_to_int32_as)(quotients, src, count, *divisor, FK_BY_MULTIPLIER);
}

/* Each sum is upper * 2^32 + lower, and is divided in those two steps. */
FK_INLINE bool NAME(divide_wide_as)(int64_t *restrict wrapped, const int64_t *restrict high,
                                    ptrdiff_t count, fk_divisor divisor, fk_division method) {
    uint64_t excess = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t low = (int64_t)((uint64_t)wrapped[i] - ((uint64_t)high[i] << 32));
        int64_t upper = high[i] + (low >> 32);
        int64_t quotient = fk_floor_divide64(upper, divisor, method);
        /* It is below 2^31, so the low halves tell it. */
        uint64_t remainder = method == FK_BY_SHIFT
                                 ? (uint64_t)upper & (uint64_t)(divisor.value - 1)
                                 : (uint32_t)upper - (uint32_t)quotient * (uint32_t)divisor.value;
        uint64_t lower = remainder << 32 | ((uint64_t)low & UINT32_MAX);
        wrapped[i] = (int64_t)((uint64_t)quotient << 32 | fk_divide63(lower, divisor, method));
        excess |= (uint64_t)quotient - (uint64_t)INT32_MIN;
    }
    return excess >> 32 == 0;
}

static bool NAME(divide_wide)(int64_t *wrapped, const int64_t *high, ptrdiff_t count,
                              const fk_divisor *divisor) {
    if (!divisor->multiplier)
        return NAME(divide_wide_as)(wrapped, high, count, *divisor, FK_BY_SHIFT);
    if (divisor->bits + 32 <= FK_RECIPROCAL_BITS &&
        NAME(are_below)((const char *)high, count, FK_RECIPROCAL_BITS - 1))
        return NAME(divide_wide_as)(wrapped, high, count, *divisor, FK_BY_RECIPROCAL);
    return NAME(divide_wide_as)(wrapped, high, count, *divisor, FK_BY_MULTIPLIER);
}

static void NAME(install_integer)(fk_hadamard_kernels *kernels) {
    kernels->divide = NAME(divide);
    if (sizeof(ITEM) == 4) return;
    kernels->divide_wide = NAME(divide_wide);
    kernels->divide_to_int32 = NAME(divide_to_int32);
}
