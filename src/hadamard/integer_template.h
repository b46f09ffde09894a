/* Division and range checks for an integer working type, in plain C that each ISA's compilation
 * vectorises. A template: see each_type.h. */
#include "hadamard/divisor.h"

FK_INLINE void NAME(divide_as)(char *dst, const char *src, ptrdiff_t count, fk_divisor divisor,
                               bool is_shift) {
    for (ptrdiff_t i = 0; i < count; i++) {
        ITEM sum = NAME(get)(src, i);
        NAME(put)(dst, i,
                  sizeof sum == 4 ? (ITEM)fk_floor_divide32((int32_t)sum, divisor, is_shift)
                                  : (ITEM)fk_floor_divide64((int64_t)sum, divisor, is_shift));
    }
}

static void NAME(divide)(char *dst, const char *src, ptrdiff_t count, const fk_divisor *divisor) {
    if (divisor->multiplier)
        NAME(divide_as)(dst, src, count, *divisor, false);
    else
        NAME(divide_as)(dst, src, count, *divisor, true);
}

/* Only int64 is ever narrowed, and only to int32. */
static void NAME(narrow)(char *restrict dst, const char *restrict src, ptrdiff_t count,
                         fk_dtype to) {
    for (ptrdiff_t i = 0; to == FK_INT32 && i < count; i++)
        ((fk_unaligned_i32 *)dst)[i] = (int32_t)NAME(get)(src, i);
}

/* Each sum is upper * 2^32 + lower, and is divided in those two steps. */
FK_INLINE bool NAME(divide_wide_as)(int64_t *restrict wrapped, const int64_t *restrict high,
                                    ptrdiff_t count, fk_divisor divisor, bool is_shift) {
    uint64_t excess = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t low = (int64_t)((uint64_t)wrapped[i] - ((uint64_t)high[i] << 32));
        int64_t upper = high[i] + (low >> 32);
        int64_t quotient = fk_floor_divide64(upper, divisor, is_shift);
        uint64_t remainder = is_shift ? (uint64_t)upper & (uint64_t)(divisor.value - 1)
                                      : (uint64_t)(upper - quotient * divisor.value);
        uint64_t lower = remainder << 32 | ((uint64_t)low & UINT32_MAX);
        wrapped[i] = (int64_t)((uint64_t)quotient << 32 | fk_divide63(lower, divisor, is_shift));
        excess |= (uint64_t)quotient - (uint64_t)INT32_MIN;
    }
    return excess >> 32 == 0;
}

static bool NAME(divide_wide)(int64_t *wrapped, const int64_t *high, ptrdiff_t count,
                              const fk_divisor *divisor) {
    return divisor->multiplier ? NAME(divide_wide_as)(wrapped, high, count, *divisor, false)
                               : NAME(divide_wide_as)(wrapped, high, count, *divisor, true);
}

static bool NAME(fits_int32)(const int64_t *values, ptrdiff_t count) {
    uint64_t excess = 0;
    for (ptrdiff_t i = 0; i < count; i++) excess |= (uint64_t)values[i] - (uint64_t)INT32_MIN;
    return excess >> 32 == 0;
}

static void NAME(install_integer)(fk_hadamard_kernels *kernels) {
    kernels->divide = NAME(divide);
    if (sizeof(ITEM) == 4) return;
    kernels->divide_wide = NAME(divide_wide);
    kernels->fits_int32 = NAME(fits_int32);
}
