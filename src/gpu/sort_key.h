/* On a GPU, every reduction finds the greatest of signed integer sort keys. An item's bits are
 * placed at the top of its key, so one rule serves all sizes, and a minimum differs from a maximum
 * only by constants. The keys have the order that core/ordering.h defines. */
#ifndef FK_GPU_SORT_KEY_H
#define FK_GPU_SORT_KEY_H

#include "core/ordering.h"

typedef struct {
    uint64_t keep, flip;  /* ANDed with the bits, and then XORed */
    uint64_t bias;        /* added to an integer, which moves NaT to one end */
    uint64_t max_non_nan; /* of a float's magnitude; 0 for an integer */
    bool is_bool, is_magnitude, skips_nan;
    bool nan_ties_infinity; /* a skipped NaN has the index of the worst infinity, if it comes first
                             */
} fk_key_rule;

static inline fk_key_rule fk_key_rule_for(fk_ordering order) {
    const uint64_t sign = UINT64_C(1) << 63;
    const fk_dtype dtype = order.dtype;
    const bool least = order.kind == FK_MIN, magnitude = order.kind == FK_ABSMAX;
    const bool skips_nan = order.nan != FK_NAN_WINS;
    fk_key_rule rule = {
        UINT64_MAX, least ? UINT64_MAX : 0, 0, 0, dtype == FK_BOOL, false, skips_nan, false};
    if (fk_is_float(dtype)) {
        rule.max_non_nan = (uint64_t)fk_max_non_nan(dtype) << (64 - 8 * fk_dtype_size(dtype));
        rule.nan_ties_infinity = order.nan == FK_NAN_AS_WORST && fk_dtype_info[dtype].has_infinity;
        rule.keep = magnitude ? ~sign : rule.keep;
        rule.flip &= sign;
        return rule;
    }
    rule.is_magnitude = magnitude && !fk_is_unsigned(dtype) && !rule.is_bool;
    if (fk_is_unsigned(dtype) || rule.is_magnitude) rule.flip ^= sign;
    if (dtype == FK_TIME && !magnitude) rule.bias = (uint64_t)((int)least - (int)!skips_nan);
    return rule;
}

#endif
