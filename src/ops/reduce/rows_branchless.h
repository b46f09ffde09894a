/* Finds the first best item of contiguous slices of a few steps, with no branch that depends on the
 * data. On such a row, the mispredictions of a search by blocks would cost more than the search.
 * Each lane carries the id of the vector that its key came from. Ids count down, so the first
 * vector has the greatest id. */
#ifndef FK_OPS_REDUCE_ROWS_BRANCHLESS_H
#define FK_OPS_REDUCE_ROWS_BRANCHLESS_H

#include "ops/reduce/rows_blocks.h"

enum {
    /* Up to here, following every item's index costs less than searching twice. */
    BRANCHLESS_STEPS = 16,
    FIRST_VECTOR_ID = 4 * BRANCHLESS_STEPS,
};

typedef struct {
    vec keys, vector_ids;
} keys_with_ids;

FK_INLINE bool is_branchless(const fk_reduce_job *job, ptrdiff_t bytes, int n_extrema, key_type k) {
    return k.wants_index && n_extrema == 1 && !job->first_index && bytes >= STEP_BYTES &&
           bytes <= BRANCHLESS_STEPS * STEP_BYTES;
}

/* NaNs are left to the caller. */
FK_INLINE keys_with_ids better_with_ids(keys_with_ids later, keys_with_ids earlier, key_type k) {
    k.skips_nan = true;
    vec_mask wins = beats(later.keys, earlier.keys, k);
    /* A maximum of 64-bit integers would compare again, or take the comparison's port. */
    vec keys = k.size == 8 && k.kind != FLOAT ? vec_select(wins, later.keys, earlier.keys, 8)
                                              : better(later.keys, earlier.keys, k);
    return (keys_with_ids){keys, vec_select(wins, later.vector_ids, earlier.vector_ids, k.size)};
}

/* The first best of each lane in the step at byte `at`, whose first vector has the given id. */
FK_INLINE keys_with_ids best_in_step(const char *row, ptrdiff_t at, vec_u64 vector_id,
                                     vec_mask *nan, const key_rule *rule, key_type k) {
    keys_with_ids v[4];
    prefetch_ahead(row, at, rule, k);
    FK_UNROLL
    for (int i = 0; i < 4; i++)
        v[i] = (keys_with_ids){load_key(row, at + i * VEC_BYTES, rule, k), vec_splat(i, k.size)};
    if (nan_key_wins(k))
        *nan |= vec_either_nan(v[0].keys, v[1].keys, k.size) |
                vec_either_nan(v[2].keys, v[3].keys, k.size);
    keys_with_ids best =
        better_with_ids(better_with_ids(v[3], v[2], k), better_with_ids(v[1], v[0], k), k);
    return (keys_with_ids){best.keys,
                           (vec)(vector_id - (vec_u64)best.vector_ids)}; /* no lane ever borrows */
}

/* The first best of each lane, unless `nan` gains a lane. The last step may overlap. */
FK_INLINE keys_with_ids best_in_row(const char *row, ptrdiff_t bytes, vec_mask *nan,
                                    const key_rule *rule, key_type k) {
    vec_u64 vector_id = (vec_u64)vec_splat(FIRST_VECTOR_ID, k.size);
    keys_with_ids best = {load_key(row, 0, rule, k), (vec)vector_id};
    for (ptrdiff_t next = 0; next < bytes;
         next += STEP_BYTES, vector_id -= (vec_u64)vec_splat(4, k.size))
        best = better_with_ids(
            best_in_step(row, fk_min(next, bytes - STEP_BYTES), vector_id, nan, rule, k), best, k);
    return best;
}

/* The index of an item, from the one that it would have if the last step did not overlap. */
FK_INLINE ptrdiff_t without_overlap(size_t index, size_t bytes, key_type k) {
    return index -
           (index >= bytes / STEP_BYTES * (STEP_BYTES / k.size) ? -bytes % STEP_BYTES / k.size : 0);
}

FK_INLINE ptrdiff_t search_branchless(const char *row, ptrdiff_t bytes, vec *best_key,
                                      const key_rule *rule, key_type k) {
    vec_mask nan = {0};
    keys_with_ids best = best_in_row(row, bytes, &nan, rule, k);
    if (mask_any(nan)) return find_tie(row, 0, bytes, *best_key = ~(vec){0}, rule, k);
    k.skips_nan = true;
    *best_key = broadcast_best(best.keys, k);
    vec vector_ids = vec_select(ties(best.keys, *best_key, k), best.vector_ids, (vec){0}, k.size),
        first = vector_ids;
    FK_UNROLL
    for (int step = __builtin_ctz(k.size); step < __builtin_ctz(VEC_BYTES); step++)
        first = vec_max(first, vec_swap(first, 1 << step), 1);
    size_t vector = FIRST_VECTOR_ID - (uint8_t)first[0];
    return without_overlap(vector * (VEC_BYTES / k.size) +
                               mask_first(vec_equal(vector_ids, first, k.size), k.size),
                           bytes, k);
}

/* Halves the lanes of each of two vectors by comparing those that are `distance` bytes apart, and
 * interleaves the winners. The ids here also distinguish lanes. */
FK_INLINE keys_with_ids merge_pair(keys_with_ids a, keys_with_ids b, int distance, key_type k) {
    k.skips_nan = true;
    const vec_mask odd =
        vec_greater(vec_iota_bytes() & vec_splat(distance, k.size), (vec){0}, k.size);
    keys_with_ids near = {vec_select(odd, b.keys, a.keys, k.size),
                          vec_select(odd, b.vector_ids, a.vector_ids, k.size)};
    keys_with_ids far = {vec_swap(vec_select(odd, a.keys, b.keys, k.size), distance),
                         vec_swap(vec_select(odd, a.vector_ids, b.vector_ids, k.size), distance)};
    vec_mask wins =
        beats(far.keys, near.keys, k) |
        (ties(far.keys, near.keys, k) & vec_greater(far.vector_ids, near.vector_ids, k.size));
    return (keys_with_ids){vec_select(wins, far.keys, near.keys, k.size),
                           vec_select(wins, far.vector_ids, near.vector_ids, k.size)};
}

/* Finding the best of a row's lanes takes as long as several steps, so wide items do that for a
 * vector's worth of rows at once. Returns how many rows are done: it stops at a winning NaN. */
FK_INLINE ptrdiff_t search_row_batches(const fk_reduce_job *job, ptrdiff_t bytes,
                                       const key_rule *rule, key_type k) {
    enum { MAX_LANES = VEC_BYTES / 4 };
    const int lanes = VEC_BYTES / k.size, size_bits = __builtin_ctz(k.size);
    const vec_u64 lane_numbers = (vec_u64)(vec_iota_bytes() & vec_splat(0xff, k.size)) >> size_bits;
    ptrdiff_t done = 0;
    for (; done + lanes <= job->count; done += lanes) {
        const char *first = job->data + done * job->stride;
        if (is_unbeatable(key_of(vec_splat(fk_read_bits(first, k.size), k.size), rule, k), rule, k))
            break;
        keys_with_ids rows[MAX_LANES];
        vec_mask nan = {0};
#pragma GCC unroll 1
        for (int i = 0; i < lanes; i++) {
            rows[i] = best_in_row(first + i * job->stride, bytes, &nan, rule, k);
            rows[i].vector_ids =
                (vec)(((vec_u64)rows[i].vector_ids << __builtin_ctz(lanes)) - lane_numbers);
        }
        if (mask_any(nan)) break;
        FK_UNROLL
        for (int round = 0; round < __builtin_ctz(lanes); round++) {
            FK_UNROLL
            for (int i = 0; i < lanes >> (round + 1); i++)
                rows[i] = merge_pair(rows[2 * i], rows[2 * i + 1], k.size << round, k);
        }
        vec_store(job->extrema[0].state + done * k.size, rows[0].keys);
        for (int i = 0; i < lanes; i++) {
            int64_t vector_id =
                fk_read_bits((const char *)&rows[0].vector_ids + i * k.size, k.size);
            ((int64_t *)job->extrema[0].found)[done + i] =
                without_overlap(FIRST_VECTOR_ID * lanes - vector_id, bytes, k);
        }
    }
    return done;
}

#endif
