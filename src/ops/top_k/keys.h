/* The sort keys of top_k. They have the order that core/ordering.h defines for FK_NAN_LOSES, but
 * each fits a signed integer of its item's size, so that a vector holds as many keys as items. */
#ifndef FK_OPS_TOP_K_KEYS_H
#define FK_OPS_TOP_K_KEYS_H

#include "core/ordering.h"

typedef enum { FK_BOOL_KEYS, FK_INTEGER_KEYS, FK_FLOAT_KEYS, FK_KEY_KINDS } fk_key_kind;

/* Kernels know this at compile time. */
typedef struct {
    fk_key_kind kind;
    int size;
} fk_key_type;

typedef struct {
    fk_key_type type;
    int64_t flip;        /* XORed into each item */
    int64_t bias;        /* then added to an integer of 8 bytes, which keeps NaT the lowest */
    int64_t max_non_nan; /* of a float's magnitude */
} fk_top_k_rule;

static inline fk_top_k_rule fk_top_k_rule_for(fk_dtype dtype, fk_reduce_kind kind) {
    const int size = fk_dtype_size(dtype);
    const int64_t sign = ~fk_largest_signed(size), flip = kind == FK_MIN ? -1 : 0;
    if (fk_is_float(dtype))
        return (fk_top_k_rule){{FK_FLOAT_KEYS, size}, flip & sign, 0, fk_max_non_nan(dtype)};
    return (fk_top_k_rule){{dtype == FK_BOOL ? FK_BOOL_KEYS : FK_INTEGER_KEYS, size},
                           fk_is_unsigned(dtype) ? flip ^ sign : flip,
                           dtype == FK_TIME && kind == FK_MIN,
                           0};
}

FK_INLINE int64_t fk_lowest_key(fk_key_type type) { return ~fk_largest_signed(type.size); }

/* `type` is the rule's. */
FK_INLINE int64_t fk_top_k_key(const char *item, const fk_top_k_rule *rule, fk_key_type type) {
    const int64_t bits = fk_read_bits(item, type.size);
    if (type.kind == FK_BOOL_KEYS) return (bits != 0) ^ rule->flip;
    if (type.kind == FK_INTEGER_KEYS)
        return (int64_t)((uint64_t)(bits ^ rule->flip) + (type.size == 8 ? rule->bias : 0));
    const int64_t magnitude = bits & fk_largest_signed(type.size), sign = (bits ^ rule->flip) >> 63;
    return magnitude > rule->max_non_nan ? fk_lowest_key(type) : (magnitude ^ sign) - sign;
}

#endif
