/* Each item is mapped to a sort key, so that every reduction finds the greatest key. A key is as
 * wide as its item, and is a signed integer except for the kind FLOAT. A minimum differs from a
 * maximum only by constants. */
#ifndef FK_OPS_REDUCE_KEYS_H
#define FK_OPS_REDUCE_KEYS_H

#include "ops/reduce/kernels.h"
#include "simd/vec.h"

/* FLOAT is compared by the processor's floating-point instructions. FLOAT_BITS is for the floats
 * that it has none for, and for an index among floats whose NaN has to rank below -inf. */
typedef enum { BOOLEAN, INTEGER, TIME, FLOAT_BITS, FLOAT } number_kind;

/* Known at compile time: each combination in use is one pair of kernels. */
typedef struct {
    number_kind kind;
    int size;
    bool magnitude, skips_nan, wants_index, stepped, swapped;
} key_type;

typedef struct {
    vec flip;    /* XORed into each item */
    vec offset;  /* TIME: then added, which carries NaT to one end. Floats: the largest number. */
    vec nan_key; /* FLOAT_BITS */
    vec top;     /* the integer key that cannot be beaten */
    ptrdiff_t step, lead_bytes;
    fk_prefetch_mode prefetch_mode;
} key_rule;

FK_INLINE key_rule rule_for(const fk_reduce_job *job, fk_reduce_kind kind, key_type k) {
    const int64_t largest = fk_largest_signed(k.size), sign = ~largest;
    const bool least = kind == FK_MIN, floating = k.kind == FLOAT_BITS || k.kind == FLOAT;
    int64_t flip = !least ? 0 : floating ? sign : -1, offset = 0, top = largest;
    if (k.kind == INTEGER && (k.magnitude || !fk_is_signed(job->dtype))) flip ^= sign;
    if (k.kind == BOOLEAN) top = least ? -1 : 1;
    if (k.kind == TIME) offset = least - (job->nan == FK_NAN_WINS);
    if (floating) offset = fk_max_non_nan(job->dtype);
    const int64_t worst_infinity = -offset - !fk_dtype_info[job->dtype].has_infinity;
    int64_t nan_key = !k.skips_nan ? largest : job->nan == FK_NAN_AS_WORST ? worst_infinity : sign;
    return (key_rule){vec_splat(flip, k.size),
                      vec_splat(offset, k.size),
                      vec_splat(nan_key, k.size),
                      vec_splat(top, k.size),
                      job->step,
                      job->lead_bytes,
                      job->prefetch_mode};
}

/* Maps small floats to integers of the same order, with -0 below +0. It is its own inverse. */
FK_INLINE vec fold_sign(vec item, int size) {
    if (size == 1) return item ^ (vec)((vec_i8)item >> 7 & 0x7f);
    return item ^ (vec)((vec_u16)((vec_i16)item >> 15) >> 1);
}

FK_INLINE vec float_bits_key(vec item, const key_rule *rule, key_type k) {
    vec magnitude = item & vec_splat(fk_largest_signed(k.size), k.size),
        flipped = item ^ rule->flip;
    vec key = k.magnitude     ? magnitude
              : k.wants_index ? vec_with_sign(magnitude, flipped, k.size)
                              : fold_sign(flipped, k.size);
    return vec_select(vec_greater(magnitude, rule->offset, k.size), rule->nan_key, key, k.size);
}

FK_INLINE vec float_key(vec item, const key_rule *rule, key_type k) {
    const int64_t largest = fk_largest_signed(k.size);
    if (k.magnitude) return item & vec_splat(largest, k.size);
    if (!(k.skips_nan && k.wants_index)) return item ^ rule->flip;
    return vec_float_max(item ^ rule->flip, rule->offset | vec_splat(~largest, k.size), k.size);
}

FK_INLINE vec key_of(vec item, const key_rule *rule, key_type k) {
    switch (k.kind) {
    case BOOLEAN: return vec_nonzero(item) ^ rule->flip;
    case INTEGER: return (k.magnitude ? vec_abs(item, k.size) : item) ^ rule->flip;
    case TIME: return (vec)((vec_u64)(item ^ rule->flip) + (vec_u64)rule->offset);
    case FLOAT_BITS: return float_bits_key(item, rule, k);
    default: return float_key(item, rule, k);
    }
}

/* The keys that would start `at` bytes into the row, were it contiguous. */
FK_INLINE vec load_key(const char *row, ptrdiff_t at, const key_rule *rule, key_type k) {
    if (k.swapped) {
        const vec reversed = (vec)((vec_u8)vec_iota_bytes() % V128_BYTES ^ (uint8_t)(k.size - 1));
        return key_of(vec_shuffle_bytes(vec_load(row + at), reversed), rule, k);
    }
    if (!k.stepped) return key_of(vec_load(row + at), rule, k);
    return key_of(vec_gather(row + (at >> __builtin_ctz(k.size)) * rule->step, rule->step, k.size),
                  rule, k);
}

/* Whether each key comes from one pattern of bits alone. */
FK_INLINE bool has_exact_keys(key_type k) {
    return !k.magnitude && !k.skips_nan && k.kind != BOOLEAN && k.kind != FLOAT_BITS;
}

/* The item of a key, for types that want no index or whose keys are exact. */
FK_INLINE vec value_of(vec key, const key_rule *rule, key_type k) {
    if (k.kind == TIME) key = (vec)((vec_u64)key - (vec_u64)rule->offset);
    if (k.kind == FLOAT_BITS) key = fold_sign(key, k.size);
    return key ^ rule->flip;
}

FK_INLINE bool nan_key_wins(key_type k) { return k.kind == FLOAT && !k.skips_nan; }
FK_INLINE bool nan_key_loses(key_type k) {
    return k.kind == FLOAT && k.skips_nan && !k.wants_index;
}

/* The winning key of each lane. */
FK_INLINE vec better(vec key, vec best, key_type k) {
    if (k.kind != FLOAT) return vec_max(key, best, k.size);
    if (nan_key_wins(k) && VEC_MAX_KEEPS_NAN) return vec_quick_max(key, best, k.size);
    vec greater = vec_float_max(key, best, k.size);
    if (nan_key_wins(k)) return vec_set_where(vec_either_nan(key, key, k.size), greater, k.size);
    if (nan_key_loses(k)) return vec_select(vec_is_number(best, k.size), greater, key, k.size);
    return greater;
}

/* One test of a pair finds a NaN in either. */
FK_INLINE vec better_of_four(const vec *keys, key_type k) {
    if (!nan_key_wins(k) || VEC_MAX_KEEPS_NAN)
        return better(better(keys[0], keys[1], k), better(keys[2], keys[3], k), k);
    vec_mask nan =
        vec_either_nan(keys[0], keys[1], k.size) | vec_either_nan(keys[2], keys[3], k.size);
    vec greatest = vec_float_max(vec_float_max(keys[0], keys[1], k.size),
                                 vec_float_max(keys[2], keys[3], k.size), k.size);
    return vec_set_where(nan, greatest, k.size);
}

/* Where `key` strictly wins. Of two losing NaNs, either may. */
FK_INLINE vec_mask beats(vec key, vec best, key_type k) {
    if (k.kind != FLOAT) return vec_greater(key, best, k.size);
    vec_mask greater = vec_greater_or_nan(key, best, k.size);
    if (nan_key_wins(k)) return greater & vec_is_number(best, k.size);
    return nan_key_loses(k) ? greater & vec_is_number(key, k.size) : greater;
}

/* Where `key` ties with `best`, which it does not beat. */
FK_INLINE vec_mask ties(vec key, vec best, key_type k) {
    if (k.kind != FLOAT) return vec_equal(key, best, k.size);
    vec_mask equal = vec_float_equal(key, best, k.size);
    return nan_key_wins(k) ? equal | vec_either_nan(key, key, k.size) : equal;
}

/* Whether every lane holds a key that no item can beat. */
FK_INLINE bool is_unbeatable(vec best, const key_rule *rule, key_type k) {
    if (k.kind != FLOAT) return !mask_any(vec_greater(rule->top, best, k.size));
    return nan_key_wins(k) && !mask_any(vec_is_number(best, k.size));
}

/* The best key of all lanes, in every lane. */
FK_INLINE vec broadcast_best(vec keys, key_type k) {
    FK_UNROLL
    for (int step = __builtin_ctz(k.size); step < __builtin_ctz(VEC_BYTES); step++)
        keys = better(vec_swap(keys, 1 << step), keys, k);
    return keys;
}

#endif
