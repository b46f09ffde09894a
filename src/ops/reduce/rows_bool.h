/* Contiguous slices of bools. They have only two keys, so a single search for the better one
 * answers everything. The state is each slice's best key. */
#ifndef FK_OPS_REDUCE_ROWS_BOOL_H
#define FK_OPS_REDUCE_ROWS_BOOL_H

#include "ops/reduce/rows_short.h"

FK_INLINE vec_mask lanes_that_are(bool sought, vec items) {
    return sought ? vec_greater(vec_truth(items), (vec){0}, 1) : vec_equal(items, (vec){0}, 1);
}

FK_INLINE bool four_vectors_hold(bool sought, const char *items) {
    vec any_bits = {0};
    vec_mask falses = {0};
    FK_UNROLL
    for (int i = 0; i < 4; i++) {
        any_bits |= vec_load(items + i * VEC_BYTES);
        falses |= lanes_that_are(false, vec_load(items + i * VEC_BYTES));
    }
    return mask_any(sought ? lanes_that_are(true, any_bits) : falses);
}

/* The index of the first such item in a row of at least a vector, or -1. */
FK_INLINE ptrdiff_t find_bool(bool sought, const char *row, ptrdiff_t length) {
    vec_mask found = lanes_that_are(sought, vec_load(row));
    if (mask_any(found)) return mask_first(found, 1);
    ptrdiff_t at = VEC_BYTES;
    const ptrdiff_t last_four = length - 4 * VEC_BYTES;
    if (last_four >= 0) {
        while (at < last_four && !four_vectors_hold(sought, row + at)) at += 4 * VEC_BYTES;
        if (at >= last_four && !four_vectors_hold(sought, row + last_four)) return -1;
    }
    for (; at < length; at += VEC_BYTES) {
        at = fk_min(at, length - VEC_BYTES);
        found = lanes_that_are(sought, vec_load(row + at));
        if (mask_any(found)) return at + mask_first(found, 1);
    }
    return -1;
}

FK_INLINE bool seek_in_rows(bool sought, const fk_scan scan, const fk_scan_goal goal,
                            bool wants_index) {
    const char top = sought ? 1 : -1;
    const padding pad = padding_for(&scan, scan.length);
    bool settled = true;
    for (ptrdiff_t slice = 0; slice < scan.count; slice++) {
        if (scan.first_index && goal.state[slice] == top) continue;
        const char *row = scan.data + slice * scan.stride;
        ptrdiff_t index;
        if (scan.length < VEC_BYTES) {
            vec padded = padded_row(&pad, row, slice, 1);
            index = find_bool(sought, (const char *)&padded, VEC_BYTES);
        } else {
            index = find_bool(sought, row, scan.length);
        }
        goal.state[slice] = (char)(top - (index < 0));
        if (!wants_index)
            goal.found[slice] = (index >= 0) == sought;
        else if (index >= 0 || !scan.first_index)
            ((int64_t *)goal.found)[slice] = scan.first_index + fk_max(index, 0);
        settled &= index >= 0;
    }
    return settled;
}

/* Two goals need not take turns: one of them stops at each row's first item. */
FK_INLINE bool scan_bool_rows(const fk_scan *scan, bool wants_index) {
    bool settled = true;
    for (const fk_scan_goal *goal = scan->goals; goal < scan->goals + scan->goal_count; goal++)
        settled &= goal->extreme == FK_MIN ? seek_in_rows(false, *scan, *goal, wants_index)
                                           : seek_in_rows(true, *scan, *goal, wants_index);
    return settled;
}

#endif
