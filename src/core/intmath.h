/* Arithmetic on counts and strides. */
#ifndef FK_CORE_INTMATH_H
#define FK_CORE_INTMATH_H

#include <stdbool.h>
#include <stddef.h>

static inline ptrdiff_t fk_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
static inline ptrdiff_t fk_max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
static inline ptrdiff_t fk_abs(ptrdiff_t a) { return a < 0 ? -a : a; }
static inline ptrdiff_t fk_ceil_div(ptrdiff_t a, ptrdiff_t b) { return (a + b - 1) / b; }
static inline ptrdiff_t fk_round_up(ptrdiff_t a, ptrdiff_t b) { return fk_ceil_div(a, b) * b; }
static inline bool fk_is_power_of_two(ptrdiff_t a) { return a > 0 && (a & (a - 1)) == 0; }
static inline ptrdiff_t fk_pow2(int exponent) { return (ptrdiff_t)1 << exponent; }

/* The least common multiple of two positive numbers. */
static inline ptrdiff_t fk_lcm(ptrdiff_t a, ptrdiff_t b) {
    ptrdiff_t divisor = a;
    for (ptrdiff_t rest = b, next; rest; rest = next) next = divisor % rest, divisor = rest;
    return a / divisor * b;
}

/* Where share `index` starts, when `total` is cut into `shares` as equal as can be. */
static inline ptrdiff_t fk_share_start(ptrdiff_t total, ptrdiff_t shares, ptrdiff_t index) {
    return total / shares * index + fk_min(index, total % shares);
}

/* Rounded down; `a` is positive. */
static inline int fk_log2(ptrdiff_t a) { return 63 - __builtin_clzll((unsigned long long)a); }

#endif
