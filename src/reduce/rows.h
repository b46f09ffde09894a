/* Contiguous slices. Only the maximum of each block is computed; the first block that holds the
 * best is remembered, and searched again at the end. The state is each slice's best key. */
#ifndef FK_REDUCE_ROWS_H
#define FK_REDUCE_ROWS_H

#include "core/integers.h"
#include "core/prefetch.h"
#include "reduce/bool_rows.h"
#include "reduce/keys.h"
#include "reduce/short_rows.h"

enum {
    /* Four vectors in flight hide the latency of a maximum. */
    STEP_BYTES = 4 * VEC_BYTES,
    /* A longer block spreads the cost of its comparison, and raises that of the second search. */
    BLOCK_BYTES = 64 * VEC_BYTES,
    /* Up to here, following every item's index costs less than searching twice. */
    MARKED_STEPS = 16,
    /* About what memory delivers during one miss, which takes longer on servers. */
    AHEAD_BYTES = VEC_BYTES < 64 ? 1536 : 4096,
};

/* For the step at byte `at`. */
FK_INLINE void prefetch_ahead(const char *row, ptrdiff_t at, const key_rule *rule, key_type k) {
    const int spacing = k.stepped ? 2 : 1;
    if (rule->fetching == FK_UNHINTED) return;
    if (rule->fetching == FK_AS_SEVERAL_STREAMS && (!k.stepped || rule->step == 2 * k.size)) {
        FK_UNROLL
        for (int part = 0; part < spacing * STEP_BYTES; part += FK_CACHE_LINE)
            fk_prefetch_spread(row, spacing * at + part);
    } else if (k.stepped) {
        FK_UNROLL
        for (int part = 0; part < STEP_BYTES; part += VEC_BYTES)
            fk_prefetch(row, ((at + part + AHEAD_BYTES / 2) >> __builtin_ctz(k.size)) * rule->step);
    } else {
        FK_UNROLL
        for (int part = 0; part < STEP_BYTES; part += FK_CACHE_LINE)
            fk_prefetch(row, at + part + AHEAD_BYTES);
    }
}

/* The best key of each lane from `at` up to `end`, at least a vector. The last ones may overlap.
 * Loads go in order: one that ran ahead would throw the processor's prefetcher off. */
FK_INLINE vec best_in_block(const char *row, ptrdiff_t at, ptrdiff_t end, const key_rule *rule,
                            key_type k) {
    vec keys = load_key(row, at, rule, k), best[4] = {keys, keys, keys, keys};
    vec_mask nan = {0};
    if (at + STEP_BYTES <= end) {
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

typedef struct {
    vec keys, marks;
} marked_keys;

/* NaNs are left to the caller. */
FK_INLINE marked_keys better_marked(marked_keys later, marked_keys earlier, key_type k) {
    k.skips_nan = true;
    vec_mask wins = beats(later.keys, earlier.keys, k);
    return (marked_keys){better(later.keys, earlier.keys, k),
                         vec_select(wins, later.marks, earlier.marks, k.size)};
}

/* The first best of a row of 1 to MARKED_STEPS steps, with no branch that depends on the data: on
 * such a row the mispredictions of the search by blocks would cost more than the search. Each lane
 * carries the number of its vector, counted down so that the first is a maximum too. */
FK_INLINE ptrdiff_t search_by_marks(const char *row, ptrdiff_t bytes, vec *best_key,
                                    const key_rule *rule, key_type k) {
    enum { FIRST_MARK = 4 * MARKED_STEPS };
    const vec_u64 one = (vec_u64)vec_splat(1, k.size); /* no lane ever borrows */
    vec_u64 mark = one * FIRST_MARK;
    marked_keys best = {*best_key, (vec)mark};
    vec_mask nan = {0};
    for (ptrdiff_t next = 0; next < bytes; next += STEP_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - STEP_BYTES);
        marked_keys v[4];
        prefetch_ahead(row, at, rule, k);
        FK_UNROLL
        for (int i = 0; i < 4; i++, mark -= one) {
            v[i] = (marked_keys){load_key(row, at + i * VEC_BYTES, rule, k), (vec)mark};
        }
        if (nan_key_wins(k))
            nan |= vec_either_nan(v[0].keys, v[1].keys, k.size) |
                   vec_either_nan(v[2].keys, v[3].keys, k.size);
        best = better_marked(
            better_marked(better_marked(v[3], v[2], k), better_marked(v[1], v[0], k), k), best, k);
    }
    if (mask_any(nan)) return find_tie(row, 0, bytes, *best_key = ~(vec){0}, rule, k);
    k.skips_nan = true;
    *best_key = spread_best(best.keys, k);
    vec marks = vec_select(ties(best.keys, *best_key, k), best.marks, (vec){0}, k.size),
        first = marks;
    FK_UNROLL
    for (int step = __builtin_ctz(k.size); step < __builtin_ctz(VEC_BYTES); step++)
        first = vec_max(first, vec_swap(first, 1 << step), 1);
    size_t vector = FIRST_MARK - (uint8_t)first[0];
    size_t at = fk_min(vector / 4 * STEP_BYTES, bytes - STEP_BYTES) + vector % 4 * VEC_BYTES;
    return at / k.size + mask_first(vec_equal(marks, first, k.size), k.size);
}

enum { IN_EARLIER_SCAN = -1, AT_FIRST_ITEM = -2 };

typedef struct {
    vec best;
    ptrdiff_t block; /* the byte at which its block starts, or one of the above */
    bool settled;
} row_search;

FK_INLINE void search_block(row_search *search, const char *row, ptrdiff_t at, ptrdiff_t bytes,
                            const key_rule *rule, key_type k) {
    vec keys = best_in_block(row, at, at + bytes, rule, k);
    if (!mask_any(beats(keys, search->best, k))) return;
    search->best = spread_best(keys, k);
    search->block = at;
    search->settled = is_unbeatable(search->best, rule, k);
}

/* `bytes` is at least a vector's. Several goals take turns on each block, while it is in L1. */
FK_INLINE bool scan_row(const fk_scan *scan, ptrdiff_t slice, const char *row, ptrdiff_t bytes,
                        const key_rule *rules, int goals, key_type k) {
    row_search searches[2];
    bool settled = true;
    FK_UNROLL
    for (int g = 0; g < goals; g++) {
        const char *seed = scan->first_index ? scan->goals[g].state + slice * k.size : row;
        vec best = vec_splat(fk_read_bits(seed, k.size), k.size);
        if (!scan->first_index) best = key_of(best, &rules[g], k);
        searches[g] = (row_search){best, scan->first_index ? IN_EARLIER_SCAN : AT_FIRST_ITEM,
                                   is_unbeatable(best, &rules[g], k)};
        settled &= searches[g].settled;
    }
    if (k.wants_index && goals == 1 && !settled && !scan->first_index && bytes >= STEP_BYTES &&
        bytes <= MARKED_STEPS * STEP_BYTES) {
        ((int64_t *)scan->goals[0].found)[slice] =
            search_by_marks(row, bytes, &searches[0].best, rules, k);
        fk_write_bits(scan->goals[0].state + slice * k.size, k.size, searches[0].best[0]);
        return is_unbeatable(searches[0].best, rules, k);
    }
    for (ptrdiff_t at = 0; at < bytes && !settled;) {
        ptrdiff_t block = bytes - at < BLOCK_BYTES + VEC_BYTES ? bytes - at : BLOCK_BYTES;
        settled = true;
        FK_UNROLL
        for (int g = 0; g < goals; g++) {
            search_block(&searches[g], row, at, block, &rules[g], k);
            settled &= searches[g].settled;
        }
        at += block;
    }
    FK_UNROLL
    for (int g = 0; g < goals; g++) {
        const fk_scan_goal *goal = &scan->goals[g];
        fk_write_bits(goal->state + slice * k.size, k.size, searches[g].best[0]);
        if (!k.wants_index)
            fk_write_bits(goal->found + slice * k.size, k.size,
                          value_of(searches[g].best, &rules[g], k)[0]);
        else if (searches[g].block == AT_FIRST_ITEM)
            ((int64_t *)goal->found)[slice] = 0;
        else if (searches[g].block >= 0)
            ((int64_t *)goal->found)[slice] =
                scan->first_index +
                find_tie(row, searches[g].block, bytes, searches[g].best, &rules[g], k);
    }
    return settled;
}

FK_INLINE bool scan_rows_for(const fk_scan *shared, int goals, key_type k) {
    const fk_scan scan = *shared;
    key_rule rules[2];
    FK_UNROLL
    for (int g = 0; g < goals; g++) rules[g] = rule_for(&scan, scan.goals[g].extreme, k);
    /* The first goal fetches the streams for both. */
    if (scan.fetching == FK_AS_SEVERAL_STREAMS) rules[1].fetching = FK_AS_ONE_STREAM;
    ptrdiff_t bytes = scan.length * k.size;
    bool settled = true;
    const padding pad = padding_for(&scan, bytes);
    for (ptrdiff_t slice = 0; slice < scan.count; slice++) {
        const char *row = scan.data + slice * scan.stride;
        vec padded;
        if (!k.stepped && bytes < VEC_BYTES) {
            padded = padded_row(&pad, row, slice, k.size);
            row = (const char *)&padded;
        }
        settled &= scan_row(&scan, slice, row, fk_max(bytes, VEC_BYTES), rules, goals, k);
    }
    return settled;
}

FK_INLINE bool scan_rows(const fk_scan *scan, key_type k) {
    if (k.kind == BOOLEAN) return scan_bool_rows(scan, k.wants_index);
    bool may_have_two = !k.magnitude && !k.skips_nan;
    return may_have_two && scan->goal_count == 2 ? scan_rows_for(scan, 2, k)
                                                 : scan_rows_for(scan, 1, k);
}

#endif
