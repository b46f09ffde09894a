/* Reduces contiguous slices. Only the maximum of each block is computed. The first block that holds
 * the best key is remembered, and searched again at the end. The state is each slice's best key. */
#ifndef FK_OPS_REDUCE_ROWS_H
#define FK_OPS_REDUCE_ROWS_H

#include "ops/reduce/rows_blocks.h"
#include "ops/reduce/rows_bool.h"
#include "ops/reduce/rows_branchless.h"
#include "ops/reduce/rows_short.h"

/* A longer block spreads the cost of its comparison, and raises that of the second search. */
enum { BLOCK_BYTES = 64 * VEC_BYTES };

enum { IN_EARLIER_JOB = -1, AT_FIRST_ITEM = -2 };

typedef struct {
    vec best;
    ptrdiff_t block; /* the byte at which its block starts, or one of the above */
    bool early_exit;
} row_search;

FK_INLINE void search_block(row_search *search, const char *row, ptrdiff_t at, ptrdiff_t bytes,
                            const key_rule *rule, key_type k) {
    vec keys = k.kind == FLOAT_BITS && k.size == 2 && !k.skips_nan && bytes >= 2 * STEP_BYTES
                   ? best_of_halves(row, at, at + bytes, rule, k)
                   : best_in_block(row, at, at + bytes, rule, k);
    if (!mask_any(beats(keys, search->best, k))) return;
    search->best = broadcast_best(keys, k);
    search->block = at;
    search->early_exit = is_unbeatable(search->best, rule, k);
}

/* `bytes` is at least one vector. With two extrema, each block is searched for both while it is in
 * L1. */
FK_INLINE bool reduce_row(const fk_reduce_job *job, ptrdiff_t slice, const char *row,
                          ptrdiff_t bytes, const key_rule *rules, int n_extrema, key_type k) {
    row_search searches[2];
    bool early_exit = true;
    FK_UNROLL
    for (int e = 0; e < n_extrema; e++) {
        const char *seed = job->first_index ? job->extrema[e].state + slice * k.size : row;
        vec best = vec_splat(fk_read_bits(seed, k.size), k.size);
        if (!job->first_index) best = key_of(best, &rules[e], k);
        searches[e] = (row_search){best, job->first_index ? IN_EARLIER_JOB : AT_FIRST_ITEM,
                                   is_unbeatable(best, &rules[e], k)};
        early_exit &= searches[e].early_exit;
    }
    if (!early_exit && is_branchless(job, bytes, n_extrema, k)) {
        ((int64_t *)job->extrema[0].found)[slice] =
            search_branchless(row, bytes, &searches[0].best, rules, k);
        fk_write_bits(job->extrema[0].state + slice * k.size, k.size, searches[0].best[0]);
        return is_unbeatable(searches[0].best, rules, k);
    }
    for (ptrdiff_t at = 0; at < bytes && !early_exit;) {
        ptrdiff_t block = bytes - at < BLOCK_BYTES + VEC_BYTES ? bytes - at : BLOCK_BYTES;
        early_exit = true;
        FK_UNROLL
        for (int e = 0; e < n_extrema; e++) {
            search_block(&searches[e], row, at, block, &rules[e], k);
            early_exit &= searches[e].early_exit;
        }
        at += block;
    }
    FK_UNROLL
    for (int e = 0; e < n_extrema; e++) {
        const fk_job_extremum *extremum = &job->extrema[e];
        fk_write_bits(extremum->state + slice * k.size, k.size, searches[e].best[0]);
        if (!k.wants_index)
            fk_write_bits(extremum->found + slice * k.size, k.size,
                          value_of(searches[e].best, &rules[e], k)[0]);
        else if (searches[e].block == AT_FIRST_ITEM)
            ((int64_t *)extremum->found)[slice] = 0;
        else if (searches[e].block >= 0)
            ((int64_t *)extremum->found)[slice] =
                job->first_index +
                find_tie(row, searches[e].block, bytes, searches[e].best, &rules[e], k);
    }
    return early_exit;
}

/* Where one row has an unbeatable key, such as a NaN, the next probably has it too. This looks for
 * that key in the row's first block, and returns whether it was there. */
FK_INLINE bool find_again(const fk_reduce_job *job, ptrdiff_t slice, const char *row,
                          ptrdiff_t bytes, const key_rule *rule, key_type k) {
    char *const state = job->extrema[0].state + slice * k.size;
    const int64_t key = fk_read_bits(state - k.size, k.size);
    const ptrdiff_t index =
        find_tie(row, 0, fk_min(bytes, BLOCK_BYTES), vec_splat(key, k.size), rule, k);
    if (index < 0) return false;
    fk_write_bits(state, k.size, key);
    ((int64_t *)job->extrema[0].found)[slice] = index;
    return true;
}

FK_INLINE bool reduce_rows_for(const fk_reduce_job *shared, int n_extrema, key_type k) {
    const fk_reduce_job job = *shared;
    key_rule rules[2];
    FK_UNROLL
    for (int e = 0; e < n_extrema; e++) rules[e] = rule_for(&job, job.extrema[e].kind, k);
    /* The search for the first extremum prefetches for both. */
    if (job.prefetch_mode == FK_PREFETCH_STREAMS) rules[1].prefetch_mode = FK_PREFETCH_ONE_STREAM;
    ptrdiff_t bytes = job.length * k.size;
    bool batches_rows = k.size >= 4 && !k.stepped && is_branchless(&job, bytes, n_extrema, k);
    ptrdiff_t slice = batches_rows ? search_row_batches(&job, bytes, rules, k) : 0;
    bool early_exit = slice == 0;
    const bool may_find_again =
        k.wants_index && n_extrema == 1 && !job.first_index && bytes >= STEP_BYTES;
    bool ended_early = false;
    const padding pad = padding_for(&job, bytes);
    for (; slice < job.count; slice++) {
        const char *row = job.data + slice * job.stride;
        vec padded;
        if (!k.stepped && bytes < VEC_BYTES) {
            padded = padded_row(&pad, row, slice, k.size);
            row = (const char *)&padded;
        }
        if (ended_early && find_again(&job, slice, row, bytes, rules, k)) continue;
        const bool is_decided =
            reduce_row(&job, slice, row, fk_max(bytes, VEC_BYTES), rules, n_extrema, k);
        ended_early = is_decided && may_find_again;
        early_exit &= is_decided;
    }
    return early_exit;
}

FK_INLINE bool reduce_rows(const fk_reduce_job *job, key_type k) {
    if (k.kind == BOOLEAN) return reduce_bool_rows(job, k.wants_index);
    bool may_have_two = !k.magnitude && !(k.kind == FLOAT && k.skips_nan && k.wants_index);
    return may_have_two && job->n_extrema == 2 ? reduce_rows_for(job, 2, k)
                                               : reduce_rows_for(job, 1, k);
}

#endif
