/* The keys of keys.h, a vector at a time. */
#ifndef FK_OPS_TOP_K_VECTOR_KEYS_H
#define FK_OPS_TOP_K_VECTOR_KEYS_H

#include "ops/top_k/keys.h"
#include "simd/vec.h"

typedef struct {
    vec flip, bias, max_non_nan;
} vector_rule;

FK_INLINE vector_rule vector_rule_of(const fk_top_k_rule *rule, fk_key_type type) {
    return (vector_rule){vec_splat(rule->flip, type.size), vec_splat(rule->bias, type.size),
                         vec_splat(rule->max_non_nan, type.size)};
}

FK_INLINE vec load_keys(const char *items, const vector_rule *rule, fk_key_type type) {
    const vec bits = vec_load(items), flipped = bits ^ rule->flip;
    if (type.kind == FK_BOOL_KEYS) return vec_nonzero(bits) ^ rule->flip;
    if (type.kind == FK_INTEGER_KEYS)
        return type.size == 8 ? (vec)((vec_u64)flipped + (vec_u64)rule->bias) : flipped;
    const vec lowest = vec_splat(fk_lowest_key(type), type.size), magnitude = bits & ~lowest;
    return vec_select(vec_greater(magnitude, rule->max_non_nan, type.size), lowest,
                      vec_with_sign(magnitude, flipped, type.size), type.size);
}

#endif
