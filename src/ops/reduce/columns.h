/* Reduces adjacent slices, one per lane, while reading the rows in order. The state holds each
 * column's best key, and then its row id: the row that last improved the key, counted from 1 in a
 * lane as wide as the key. Row ids are converted to indices before they can overflow. */
#ifndef FK_OPS_REDUCE_COLUMNS_H
#define FK_OPS_REDUCE_COLUMNS_H

#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/reduce/keys.h"

/* Rows per load and store of the state. */
enum { GROUP_ROWS = 4 };

/* Reduces `rows` rows from `row_group` on, the first of which has the given row id. If `is_first`,
 * that row initialises the state. The last vector may overlap the one before it in the rows, but
 * not in the state, where overlapping stores would stall the next loads. `values`, if not NULL,
 * receives the results. */
FK_INLINE void reduce_row_group(char *state, char *values, const char *row_group, ptrdiff_t stride,
                                ptrdiff_t prefetch_offset, ptrdiff_t bytes, int rows,
                                ptrdiff_t row_id, bool is_first, const key_rule *rule, key_type k) {
    vec row_ids[GROUP_ROWS];
    FK_UNROLL
    for (int row = 0; row < rows; row++) row_ids[row] = vec_splat(row_id + row, k.size);
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        /* In L1, two row groups with a stride of whole pages would fill every way of a set. */
        if (prefetch_offset && !k.stepped) {
            FK_UNROLL
            for (int row = 0; row < rows; row++)
                fk_prefetch_far(row_group, prefetch_offset + row * stride + at);
        }
        vec best = is_first ? load_key(row_group, at, rule, k) : vec_load(state + next);
        vec best_row_id = is_first ? row_ids[0] : vec_load(state + FK_JOB_BYTES + next);
        FK_UNROLL
        for (int row = is_first; row < rows; row++) {
            vec key = load_key(row_group + row * stride, at, rule, k);
            if (!k.wants_index) {
                best = better(key, best, k);
                continue;
            }
            vec_mask wins = beats(key, best, k);
            best_row_id = vec_select(wins, row_ids[row], best_row_id, k.size);
            best = nan_key_wins(k) ? vec_select(wins, key, best, k.size) : better(key, best, k);
        }
        vec_store(state + next, best);
        if (!k.wants_index && values) vec_store(values + at, value_of(best, rule, k));
        if (k.wants_index) vec_store(state + FK_JOB_BYTES + next, best_row_id);
    }
}

/* Row id 1 stands for `first_index`, and 0 for no change. In the first rows of a slice, no id is 0.
 */
FK_INLINE void row_ids_to_indices(int64_t *restrict indices, const char *restrict row_ids,
                                  ptrdiff_t count, int64_t first_index, int size) {
    const uint64_t lane_bits = UINT64_MAX >> (64 - 8 * size);
    if (first_index == 0) {
        for (ptrdiff_t i = 0; i < count; i++)
            indices[i] = (int64_t)(fk_read_bits(row_ids + i * size, size) & lane_bits) - 1;
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t row_id = (int64_t)(fk_read_bits(row_ids + i * size, size) & lane_bits),
                earlier = indices[i];
        indices[i] = earlier ^ ((earlier ^ (first_index + row_id - 1)) & -(int64_t)(row_id != 0));
    }
}

/* Reduces the rows from `begin` up to `end`, which are few enough for their ids to fit a lane. */
FK_INLINE void reduce_rows_with_ids(const fk_reduce_job *job, ptrdiff_t begin, ptrdiff_t end,
                                    key_type k) {
    const ptrdiff_t bytes = job->count * k.size, stride = job->stride,
                    prefetch_offset = job->prefetch_offset;
    /* The other byte order has one version of the loop, for pairs of rows. */
    const bool is_swapped = k.size > 1 && !k.stepped && job->is_swapped;
    key_type swapped = k;
    swapped.swapped = true;
    key_rule rules[2];
    for (int e = 0; e < job->n_extrema; e++) rules[e] = rule_for(job, job->extrema[e].kind, k);
    for (ptrdiff_t row = begin, rows; row < end; row += rows) {
        const char *row_group = job->data + row * stride;
        bool is_first = job->first_index + row == 0;
        ptrdiff_t left = end - row, row_id = row - begin + 1;
        rows = job->row_by_row                     ? 1
               : is_first                          ? 2 - left % 2
               : left >= GROUP_ROWS && !is_swapped ? GROUP_ROWS
                                                   : fk_min(left, 2);
        for (int e = 0; e < job->n_extrema; e++) {
            char *state = job->extrema[e].state,
                 *values = rows == left ? job->extrema[e].found : NULL;
            const key_rule rule = rules[e];
            if (is_swapped)
                reduce_row_group(state, values, row_group, rows == 2 ? stride : 0, prefetch_offset,
                                 bytes, 2, row_id, is_first, &rule, swapped);
            else if (rows == GROUP_ROWS)
                reduce_row_group(state, values, row_group, stride, prefetch_offset, bytes,
                                 GROUP_ROWS, row_id, false, &rule, k);
            /* A single row is read as two, so that fewer versions of the loop are needed. */
            else if (is_first)
                reduce_row_group(state, values, row_group, rows == 2 ? stride : 0, prefetch_offset,
                                 bytes, 2, row_id, true, &rule, k);
            else
                reduce_row_group(state, values, row_group, rows == 2 ? stride : 0, prefetch_offset,
                                 bytes, 2, row_id, false, &rule, k);
        }
    }
}

FK_INLINE bool may_exit_early(const fk_reduce_job *job, const fk_job_extremum *extremum,
                              key_type k) {
    const key_rule rule = rule_for(job, extremum->kind, k);
    const ptrdiff_t bytes = job->count * k.size;
    for (ptrdiff_t at = 0; at < bytes; at += VEC_BYTES)
        if (!is_unbeatable(vec_load(extremum->state + at), &rule, k)) return false;
    return true;
}

FK_INLINE void store_winners(const fk_reduce_job *job, const fk_job_extremum *extremum,
                             key_type k) {
    const key_rule rule = rule_for(job, extremum->kind, k);
    const ptrdiff_t bytes = job->count * k.size;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES)
        vec_store(extremum->winners + fk_min(next, bytes - VEC_BYTES),
                  value_of(vec_load(extremum->state + next), &rule, k));
}

FK_INLINE bool reduce_columns(const fk_reduce_job *job, key_type k) {
    const ptrdiff_t limit =
        !k.wants_index ? job->length : fk_pow2(k.size < 4 ? 8 * k.size : 30) - GROUP_ROWS;
    for (ptrdiff_t begin = 0; begin < job->length; begin += limit) {
        ptrdiff_t first_index = job->first_index + begin;
        for (int e = 0; e < job->n_extrema && k.wants_index && first_index; e++)
            memset(job->extrema[e].state + FK_JOB_BYTES, 0,
                   fk_round_up(job->count * k.size, VEC_BYTES));
        reduce_rows_with_ids(job, begin, fk_min(begin + limit, job->length), k);
        for (int e = 0; e < job->n_extrema && k.wants_index; e++) {
            char *row_ids = job->extrema[e].state + FK_JOB_BYTES;
            ptrdiff_t bytes = job->count * k.size;
            if (bytes % VEC_BYTES)
                vec_store(row_ids + bytes - VEC_BYTES, vec_load(row_ids + (bytes & -VEC_BYTES)));
            row_ids_to_indices((int64_t *)job->extrema[e].found, row_ids, job->count, first_index,
                               k.size);
        }
    }
    for (int e = 0; e < job->n_extrema && k.wants_index && has_exact_keys(k); e++)
        if (job->extrema[e].winners) store_winners(job, &job->extrema[e], k);
    if (job->length > 1 && k.kind != BOOLEAN)
        return false; /* an early exit is too unlikely to test for */
    for (int e = 0; e < job->n_extrema; e++)
        if (!may_exit_early(job, &job->extrema[e], k)) return false;
    return true;
}

#endif
