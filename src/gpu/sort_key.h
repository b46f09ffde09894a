/* On a GPU, every reduction finds the greatest of signed integer sort keys. An item's bits are
 * placed at the top of its key, so one rule serves all sizes, and a minimum differs from a maximum
 * only by constants. */
#ifndef FK_GPU_SORT_KEY_H
#define FK_GPU_SORT_KEY_H

#include "fastkern.h"

typedef struct {
    uint64_t keep, flip; /* ANDed with the bits, then XORed */
    uint64_t bias;       /* integers: then added, which carries NaT to one end */
    uint64_t infinity;   /* 0 for integers */
    bool is_bool, is_magnitude, skips_nan;
} fk_key_rule;

static inline fk_key_rule fk_key_rule_for(fk_dtype dtype, fk_reduce_kind kind, bool skips_nan) {
    const uint64_t sign = UINT64_C(1) << 63;
    const bool least = kind == FK_MIN, magnitude = kind == FK_ABSMAX;
    const bool is_unsigned = dtype >= FK_UINT8 && dtype <= FK_UINT64;
    fk_key_rule rule = {UINT64_MAX, least ? UINT64_MAX : 0, 0, 0, dtype == FK_BOOL, false,
                        skips_nan};
    switch (dtype) {
    case FK_FLOAT16: rule.infinity = UINT64_C(0x7c00) << 48; break;
    case FK_BFLOAT16:
    case FK_FLOAT32: rule.infinity = UINT64_C(0x7f80) << 48; break;
    case FK_FLOAT64: rule.infinity = UINT64_C(0x7ff0) << 48; break;
    default:
        rule.is_magnitude = magnitude && !is_unsigned && !rule.is_bool;
        if (is_unsigned || rule.is_magnitude) rule.flip ^= sign;
        if (dtype == FK_TIME && !magnitude) rule.bias = (uint64_t)((int)least - (int)!skips_nan);
        return rule;
    }
    rule.keep = magnitude ? ~sign : rule.keep;
    rule.flip &= sign;
    return rule;
}

#endif
