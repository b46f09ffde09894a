/* Contiguous slices. Only the maximum of each block is computed; the first block that holds the
 * best is remembered, and searched again at the end. The state is each slice's best key. */
#ifndef FK_OPS_REDUCE_ROWS_H
#define FK_OPS_REDUCE_ROWS_H

#include "ops/reduce/rows_blocks.h"
#include "ops/reduce/rows_bool.h"
#include "ops/reduce/rows_branchless.h"
#include "ops/reduce/rows_short.h"

/* A longer block spreads the cost of its comparison, and raises that of the second search. */
enum { BLOCK_BYTES = 64 * VEC_BYTES };

enum { IN_EARLIER_SCAN = -1, AT_FIRST_ITEM = -2 };

typedef struct {
    vec best;
    ptrdiff_t block; /* the byte at which its block starts, or one of the above */
    bool settled;
} row_search;

FK_INLINE void search_block(row_search *search, const char *row, ptrdiff_t at, ptrdiff_t bytes,
                            const key_rule *rule, key_type k) {
    vec keys = k.kind == HALF && !k.skips_nan && bytes >= 2 * STEP_BYTES
                   ? best_of_halves(row, at, at + bytes, rule, k)
                   : best_in_block(row, at, at + bytes, rule, k);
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
    if (!settled && takes_marks(scan, bytes, goals, k)) {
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
    bool goes_together = k.size >= 4 && !k.stepped && takes_marks(&scan, bytes, goals, k);
    ptrdiff_t slice = goes_together ? search_rows_together(&scan, bytes, rules, k) : 0;
    bool settled = slice == 0;
    const padding pad = padding_for(&scan, bytes);
    for (; slice < scan.count; slice++) {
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
