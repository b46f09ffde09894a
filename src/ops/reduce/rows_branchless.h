/* The first best of contiguous slices of a few steps, with no branch that depends on the data: on
 * such a row the mispredictions of a search by blocks would cost more than the search. Each lane
 * carries a mark, the number of its vector, counted down so that the first is a maximum too. */
#ifndef FK_OPS_REDUCE_ROWS_BRANCHLESS_H
#define FK_OPS_REDUCE_ROWS_BRANCHLESS_H

#include "ops/reduce/rows_blocks.h"

enum {
    /* Up to here, following every item's index costs less than searching twice. */
    MARKED_STEPS = 16,
    FIRST_MARK = 4 * MARKED_STEPS,
};

typedef struct {
    vec keys, marks;
} marked_keys;

FK_INLINE bool takes_marks(const fk_scan *scan, ptrdiff_t bytes, int goals, key_type k) {
    return k.wants_index && goals == 1 && !scan->first_index && bytes >= STEP_BYTES &&
           bytes <= MARKED_STEPS * STEP_BYTES;
}

/* NaNs are left to the caller. */
FK_INLINE marked_keys better_marked(marked_keys later, marked_keys earlier, key_type k) {
    k.skips_nan = true;
    vec_mask wins = beats(later.keys, earlier.keys, k);
    /* A maximum of 64-bit integers would compare again, or take the comparison's port. */
    vec keys = k.size == 8 && k.kind != FLOAT ? vec_select(wins, later.keys, earlier.keys, 8)
                                              : better(later.keys, earlier.keys, k);
    return (marked_keys){keys, vec_select(wins, later.marks, earlier.marks, k.size)};
}

/* The first best of each lane in the step at byte `at`, whose first vector has the given mark. */
FK_INLINE marked_keys mark_step(const char *row, ptrdiff_t at, vec_u64 mark, vec_mask *nan,
                                const key_rule *rule, key_type k) {
    marked_keys v[4];
    prefetch_ahead(row, at, rule, k);
    FK_UNROLL
    for (int i = 0; i < 4; i++)
        v[i] = (marked_keys){load_key(row, at + i * VEC_BYTES, rule, k), vec_splat(i, k.size)};
    if (nan_key_wins(k))
        *nan |= vec_either_nan(v[0].keys, v[1].keys, k.size) |
                vec_either_nan(v[2].keys, v[3].keys, k.size);
    marked_keys best = better_marked(better_marked(v[3], v[2], k), better_marked(v[1], v[0], k), k);
    return (marked_keys){best.keys, (vec)(mark - (vec_u64)best.marks)}; /* no lane ever borrows */
}

/* The first best of each lane, unless `nan` gains a lane. The last step may overlap. */
FK_INLINE marked_keys mark_row(const char *row, ptrdiff_t bytes, vec_mask *nan,
                               const key_rule *rule, key_type k) {
    vec_u64 mark = (vec_u64)vec_splat(FIRST_MARK, k.size);
    marked_keys best = {load_key(row, 0, rule, k), (vec)mark};
    for (ptrdiff_t next = 0; next < bytes;
         next += STEP_BYTES, mark -= (vec_u64)vec_splat(4, k.size))
        best = better_marked(mark_step(row, fk_min(next, bytes - STEP_BYTES), mark, nan, rule, k),
                             best, k);
    return best;
}

/* The index of an item, from the one that it would have if the last step did not overlap. */
FK_INLINE ptrdiff_t without_overlap(size_t index, size_t bytes, key_type k) {
    return index -
           (index >= bytes / STEP_BYTES * (STEP_BYTES / k.size) ? -bytes % STEP_BYTES / k.size : 0);
}

FK_INLINE ptrdiff_t search_by_marks(const char *row, ptrdiff_t bytes, vec *best_key,
                                    const key_rule *rule, key_type k) {
    vec_mask nan = {0};
    marked_keys best = mark_row(row, bytes, &nan, rule, k);
    if (mask_any(nan)) return find_tie(row, 0, bytes, *best_key = ~(vec){0}, rule, k);
    k.skips_nan = true;
    *best_key = spread_best(best.keys, k);
    vec marks = vec_select(ties(best.keys, *best_key, k), best.marks, (vec){0}, k.size),
        first = marks;
    FK_UNROLL
    for (int step = __builtin_ctz(k.size); step < __builtin_ctz(VEC_BYTES); step++)
        first = vec_max(first, vec_swap(first, 1 << step), 1);
    size_t vector = FIRST_MARK - (uint8_t)first[0];
    return without_overlap(vector * (VEC_BYTES / k.size) +
                               mask_first(vec_equal(marks, first, k.size), k.size),
                           bytes, k);
}

/* Halves the lanes of each of two vectors, by letting those that are `apart` bytes apart meet, and
 * interleaves the winners. Marks here tell lanes apart too. */
FK_INLINE marked_keys fold_pair(marked_keys a, marked_keys b, int apart, key_type k) {
    k.skips_nan = true;
    const vec_mask odd =
        vec_greater(vec_byte_numbers() & vec_splat(apart, k.size), (vec){0}, k.size);
    marked_keys near = {vec_select(odd, b.keys, a.keys, k.size),
                        vec_select(odd, b.marks, a.marks, k.size)};
    marked_keys far = {vec_swap(vec_select(odd, a.keys, b.keys, k.size), apart),
                       vec_swap(vec_select(odd, a.marks, b.marks, k.size), apart)};
    vec_mask wins = beats(far.keys, near.keys, k) |
                    (ties(far.keys, near.keys, k) & vec_greater(far.marks, near.marks, k.size));
    return (marked_keys){vec_select(wins, far.keys, near.keys, k.size),
                         vec_select(wins, far.marks, near.marks, k.size)};
}

/* Finding the best of a row's lanes takes as long as several steps, so wide items do that for a
 * vector's worth of rows at once. Returns how many rows are done: it stops at a winning NaN. */
FK_INLINE ptrdiff_t search_rows_together(const fk_scan *scan, ptrdiff_t bytes, const key_rule *rule,
                                         key_type k) {
    enum { MOST_LANES = VEC_BYTES / 4 };
    const int lanes = VEC_BYTES / k.size, size_bits = __builtin_ctz(k.size);
    const vec_u64 lane_numbers =
        (vec_u64)(vec_byte_numbers() & vec_splat(0xff, k.size)) >> size_bits;
    ptrdiff_t done = 0;
    for (; done + lanes <= scan->count; done += lanes) {
        const char *first = scan->data + done * scan->stride;
        if (is_unbeatable(key_of(vec_splat(fk_read_bits(first, k.size), k.size), rule, k), rule, k))
            break;
        marked_keys rows[MOST_LANES];
        vec_mask nan = {0};
#pragma GCC unroll 1
        for (int i = 0; i < lanes; i++) {
            rows[i] = mark_row(first + i * scan->stride, bytes, &nan, rule, k);
            rows[i].marks = (vec)(((vec_u64)rows[i].marks << __builtin_ctz(lanes)) - lane_numbers);
        }
        if (mask_any(nan)) break;
        FK_UNROLL
        for (int round = 0; round < __builtin_ctz(lanes); round++) {
            FK_UNROLL
            for (int i = 0; i < lanes >> (round + 1); i++)
                rows[i] = fold_pair(rows[2 * i], rows[2 * i + 1], k.size << round, k);
        }
        vec_store(scan->goals[0].state + done * k.size, rows[0].keys);
        for (int i = 0; i < lanes; i++) {
            int64_t mark = fk_read_bits((const char *)&rows[0].marks + i * k.size, k.size);
            ((int64_t *)scan->goals[0].found)[done + i] =
                without_overlap(FIRST_MARK * lanes - mark, bytes, k);
        }
    }
    return done;
}

#endif
