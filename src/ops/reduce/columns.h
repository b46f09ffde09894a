/* Adjacent slices, one per lane, while the rows stream past. The state is each column's best key,
 * then its mark: the row that last improved it, counted from 1 in a lane as wide as the key. Marks
 * are turned into indices before they can overflow. */
#ifndef FK_OPS_REDUCE_COLUMNS_H
#define FK_OPS_REDUCE_COLUMNS_H

#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/reduce/keys.h"

/* Rows per load and store of the state. */
enum { BAND_ROWS = 4 };

/* `rows` rows from `band` on, the first of which has the given mark. If `fresh`, that row starts
 * the state. The last vector may overlap the one before in the rows, but not in the state, where
 * overlapping stores would stall the next loads. `values`, if not NULL, gets the results. */
FK_INLINE void scan_band(char *state, char *values, const char *band, ptrdiff_t stride,
                         ptrdiff_t ahead, ptrdiff_t bytes, int rows, ptrdiff_t mark, bool fresh,
                         const key_rule *rule, key_type k) {
    vec marks[BAND_ROWS];
    FK_UNROLL
    for (int row = 0; row < rows; row++) marks[row] = vec_splat(mark + row, k.size);
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - VEC_BYTES);
        /* In L1, two bands with a stride of whole pages would fill every way of a set. */
        if (ahead && !k.stepped) {
            FK_UNROLL
            for (int row = 0; row < rows; row++) fk_prefetch_far(band, ahead + row * stride + at);
        }
        vec best = fresh ? load_key(band, at, rule, k) : vec_load(state + next);
        vec best_mark = fresh ? marks[0] : vec_load(state + FK_SCAN_BYTES + next);
        FK_UNROLL
        for (int row = fresh; row < rows; row++) {
            vec key = load_key(band + row * stride, at, rule, k);
            if (!k.wants_index) {
                best = better(key, best, k);
                continue;
            }
            vec_mask wins = beats(key, best, k);
            best_mark = vec_select(wins, marks[row], best_mark, k.size);
            best = nan_key_wins(k) ? vec_select(wins, key, best, k.size) : better(key, best, k);
        }
        vec_store(state + next, best);
        if (!k.wants_index && values) vec_store(values + at, value_of(best, rule, k));
        if (k.wants_index) vec_store(state + FK_SCAN_BYTES + next, best_mark);
    }
}

/* A mark of 1 stands for `first_index`; in the very first rows every column has a mark. */
FK_INLINE void marks_to_indices(int64_t *restrict indices, const char *restrict marks,
                                ptrdiff_t count, int64_t first_index, int size) {
    const uint64_t lane_bits = UINT64_MAX >> (64 - 8 * size);
    if (first_index == 0) {
        for (ptrdiff_t i = 0; i < count; i++)
            indices[i] = (int64_t)(fk_read_bits(marks + i * size, size) & lane_bits) - 1;
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t mark = (int64_t)(fk_read_bits(marks + i * size, size) & lane_bits),
                earlier = indices[i];
        indices[i] = earlier ^ ((earlier ^ (first_index + mark - 1)) & -(int64_t)(mark != 0));
    }
}

/* The rows from `begin` up to `end`, which are few enough to have a mark each. */
FK_INLINE void scan_marked_rows(const fk_scan *scan, ptrdiff_t begin, ptrdiff_t end, key_type k) {
    const ptrdiff_t bytes = scan->count * k.size, stride = scan->stride, ahead = scan->ahead;
    key_rule rules[2];
    for (int g = 0; g < scan->goal_count; g++) rules[g] = rule_for(scan, scan->goals[g].extreme, k);
    for (ptrdiff_t row = begin, rows; row < end; row += rows) {
        const char *band = scan->data + row * stride;
        bool fresh = scan->first_index + row == 0;
        ptrdiff_t left = end - row, mark = row - begin + 1;
        rows = scan->row_by_row    ? 1
               : fresh             ? 2 - left % 2
               : left >= BAND_ROWS ? BAND_ROWS
                                   : fk_min(left, 2);
        for (int g = 0; g < scan->goal_count; g++) {
            char *state = scan->goals[g].state,
                 *values = rows == left ? scan->goals[g].found : NULL;
            const key_rule rule = rules[g];
            if (rows == BAND_ROWS)
                scan_band(state, values, band, stride, ahead, bytes, BAND_ROWS, mark, false, &rule,
                          k);
            /* A single row is read as two, so that fewer versions of the loop are needed. */
            else if (fresh)
                scan_band(state, values, band, rows == 2 ? stride : 0, ahead, bytes, 2, mark, true,
                          &rule, k);
            else
                scan_band(state, values, band, rows == 2 ? stride : 0, ahead, bytes, 2, mark, false,
                          &rule, k);
        }
    }
}

FK_INLINE bool is_settled(const fk_scan *scan, const fk_scan_goal *goal, key_type k) {
    const key_rule rule = rule_for(scan, goal->extreme, k);
    const ptrdiff_t bytes = scan->count * k.size;
    for (ptrdiff_t at = 0; at < bytes; at += VEC_BYTES)
        if (!is_unbeatable(vec_load(goal->state + at), &rule, k)) return false;
    return true;
}

FK_INLINE bool scan_columns(const fk_scan *scan, key_type k) {
    const ptrdiff_t most =
        !k.wants_index ? scan->length : fk_pow2(k.size < 4 ? 8 * k.size : 30) - BAND_ROWS;
    for (ptrdiff_t begin = 0; begin < scan->length; begin += most) {
        ptrdiff_t first_index = scan->first_index + begin;
        for (int g = 0; g < scan->goal_count && k.wants_index && first_index; g++)
            memset(scan->goals[g].state + FK_SCAN_BYTES, 0,
                   fk_round_up(scan->count * k.size, VEC_BYTES));
        scan_marked_rows(scan, begin, fk_min(begin + most, scan->length), k);
        for (int g = 0; g < scan->goal_count && k.wants_index; g++) {
            char *marks = scan->goals[g].state + FK_SCAN_BYTES;
            ptrdiff_t bytes = scan->count * k.size;
            if (bytes % VEC_BYTES)
                vec_store(marks + bytes - VEC_BYTES, vec_load(marks + (bytes & -VEC_BYTES)));
            marks_to_indices((int64_t *)scan->goals[g].found, marks, scan->count, first_index,
                             k.size);
        }
    }
    if (scan->length > 1 && k.kind != BOOLEAN) return false; /* too unlikely to be worth a look */
    for (int g = 0; g < scan->goal_count; g++)
        if (!is_settled(scan, &scan->goals[g], k)) return false;
    return true;
}

#endif
