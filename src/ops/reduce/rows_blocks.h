/* A block of a contiguous slice: its best keys, and where a key first occurs. */
#ifndef FK_OPS_REDUCE_ROWS_BLOCKS_H
#define FK_OPS_REDUCE_ROWS_BLOCKS_H

#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/reduce/keys.h"

enum {
    /* Four vectors in flight hide the latency of a maximum. */
    STEP_BYTES = 4 * VEC_BYTES,
};

/* Prefetches ahead of the step at byte `at`. */
FK_INLINE void prefetch_ahead(const char *row, ptrdiff_t at, const key_rule *rule, key_type k) {
    const int spacing = k.stepped ? 2 : 1;
    if (rule->prefetch_mode == FK_NO_PREFETCH) return;
    if (rule->prefetch_mode == FK_PREFETCH_STREAMS && (!k.stepped || rule->step == 2 * k.size)) {
        FK_UNROLL
        for (int part = 0; part < spacing * STEP_BYTES; part += FK_CACHE_LINE)
            fk_prefetch_spread(row, spacing * at + part);
    } else if (k.stepped) {
        FK_UNROLL
        for (int part = 0; part < STEP_BYTES; part += VEC_BYTES)
            fk_prefetch(row,
                        ((at + part + rule->lead_bytes / 2) >> __builtin_ctz(k.size)) * rule->step);
    } else {
        FK_UNROLL
        for (int part = 0; part < STEP_BYTES; part += FK_CACHE_LINE)
            fk_prefetch(row, at + part + rule->lead_bytes);
    }
}

/* Returns the best key of each lane from `at` up to `end`, which span at least one vector. The last
 * vectors may overlap. The loads are in order, because one that ran ahead would confuse the
 * hardware prefetcher. */
FK_INLINE vec best_in_block(const char *row, ptrdiff_t at, ptrdiff_t end, const key_rule *rule,
                            key_type k) {
    vec keys = load_key(row, at, rule, k), best[4] = {keys, keys, keys, keys};
    vec_mask nan = {0};
    /* Where nearly every item has a cache line to itself, a short loop keeps memory busier. */
    bool is_sparse = k.stepped && k.size == 8 && fk_abs(rule->step) > FK_CACHE_LINE / 2;
    if (at + STEP_BYTES <= end && !is_sparse) {
        for (; at + STEP_BYTES <= end; at += STEP_BYTES) {
            vec v[4];
            prefetch_ahead(row, at, rule, k);
            FK_UNROLL
            for (int i = 0; i < 4; i++) {
                v[i] = load_key(row, at + i * VEC_BYTES, rule, k);
                best[i] = nan_key_wins(k) ? vec_quick_max(v[i], best[i], k.size)
                                          : better(v[i], best[i], k);
            }
            if (nan_key_wins(k) && !VEC_MAX_KEEPS_NAN)
                nan |= vec_either_nan(v[0], v[1], k.size) | vec_either_nan(v[2], v[3], k.size);
        }
        keys = better_of_four(best, k);
    } else {
        at += VEC_BYTES;
    }
    for (; at < end; at += VEC_BYTES)
        keys = better(load_key(row, fk_min(at, end - VEC_BYTES), rule, k), keys, k);
    return nan_key_wins(k) ? vec_set_where(nan, keys, k.size) : keys;
}

/* The same for at least a step of 16-bit floats whose NaNs win, without computing each one's key.
 * Taken as integers, the greatest is the most positive, the greatest unsigned the most negative,
 * and the least the nearest to zero where all have one sign. So one of those three is the best. */
FK_INLINE vec best_of_halves(const char *row, ptrdiff_t at, ptrdiff_t end, const key_rule *rule,
                             key_type k) {
    vec greatest = vec_load(row + at), greatest_unsigned = greatest, least = greatest;
    for (; at < end; at += STEP_BYTES) {
        at = fk_min(at, end - STEP_BYTES);
        prefetch_ahead(row, at, rule, k);
        FK_UNROLL
        for (int i = 0; i < 4; i += 2) {
            vec a = vec_in_register(vec_load(row + at + i * VEC_BYTES)),
                b = vec_in_register(vec_load(row + at + (i + 1) * VEC_BYTES));
            greatest = vec_max(vec_max(a, b, 2), greatest, 2);
            greatest_unsigned = vec_max_u16(vec_max_u16(a, b), greatest_unsigned);
            least = vec_min_i16(vec_min_i16(a, b), least);
        }
    }
    return better(better(key_of(greatest, rule, k), key_of(greatest_unsigned, rule, k), k),
                  key_of(least, rule, k), k);
}

/* Lanes in which some vector of the step at byte `at` ties with `best`. */
FK_INLINE vec_mask ties_in_step(const char *row, ptrdiff_t at, vec best, const key_rule *rule,
                                key_type k) {
    vec_mask found = {0};
    FK_UNROLL
    for (int i = 0; i < 4; i++) found |= ties(load_key(row, at + i * VEC_BYTES, rule, k), best, k);
    return found;
}

/* The index of the first item that ties with `best`, or -1. None does before byte `at`. */
FK_INLINE ptrdiff_t find_tie(const char *row, ptrdiff_t at, ptrdiff_t bytes, vec best,
                             const key_rule *rule, key_type k) {
    for (; at + STEP_BYTES <= bytes; at += STEP_BYTES) {
        if (mask_any(ties_in_step(row, at, best, rule, k))) break;
    }
    for (; at < bytes; at += VEC_BYTES) {
        at = fk_min(at, bytes - VEC_BYTES);
        vec_mask found = ties(load_key(row, at, rule, k), best, k);
        if (mask_any(found)) return (ptrdiff_t)((size_t)at / k.size) + mask_first(found, k.size);
    }
    return -1;
}

#endif
