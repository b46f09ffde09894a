/* Contiguous slices of bools. They have only two keys, so a single search for the better one
 * decides the result. The state is each slice's best key. */
#ifndef FK_OPS_REDUCE_ROWS_BOOL_H
#define FK_OPS_REDUCE_ROWS_BOOL_H

#include "ops/reduce/rows_short.h"

FK_INLINE vec_mask lanes_that_are(bool target, vec items) {
    return target ? vec_greater(vec_nonzero(items), (vec){0}, 1) : vec_equal(items, (vec){0}, 1);
}

FK_INLINE bool four_vectors_hold(bool target, const char *items) {
    vec any_bits = {0};
    vec_mask falses = {0};
    FK_UNROLL
    for (int i = 0; i < 4; i++) {
        any_bits |= vec_load(items + i * VEC_BYTES);
        falses |= lanes_that_are(false, vec_load(items + i * VEC_BYTES));
    }
    return mask_any(target ? lanes_that_are(true, any_bits) : falses);
}

/* The index of the first such item in a row of at least a vector, or -1. */
FK_INLINE ptrdiff_t find_bool(bool target, const char *row, ptrdiff_t length) {
    vec_mask found = lanes_that_are(target, vec_load(row));
    if (mask_any(found)) return mask_first(found, 1);
    ptrdiff_t at = VEC_BYTES;
    const ptrdiff_t last_four = length - 4 * VEC_BYTES;
    if (last_four >= 0) {
        while (at < last_four && !four_vectors_hold(target, row + at)) at += 4 * VEC_BYTES;
        if (at >= last_four && !four_vectors_hold(target, row + last_four)) return -1;
    }
    for (; at < length; at += VEC_BYTES) {
        at = fk_min(at, length - VEC_BYTES);
        found = lanes_that_are(target, vec_load(row + at));
        if (mask_any(found)) return at + mask_first(found, 1);
    }
    return -1;
}

FK_INLINE bool search_bool_rows(bool target, const fk_reduce_job job,
                                const fk_job_extremum extremum, bool wants_index) {
    const char top = target ? 1 : -1;
    const padding pad = padding_for(&job, job.length);
    bool early_exit = true;
    for (ptrdiff_t slice = 0; slice < job.count; slice++) {
        if (job.first_index && extremum.state[slice] == top) continue;
        const char *row = job.data + slice * job.stride;
        ptrdiff_t index;
        if (job.length < VEC_BYTES) {
            vec padded = padded_row(&pad, row, slice, 1);
            index = find_bool(target, (const char *)&padded, VEC_BYTES);
        } else {
            index = find_bool(target, row, job.length);
        }
        extremum.state[slice] = (char)(top - (index < 0));
        if (!wants_index)
            extremum.found[slice] = (index >= 0) == target;
        else if (index >= 0 || !job.first_index)
            ((int64_t *)extremum.found)[slice] = job.first_index + fk_max(index, 0);
        early_exit &= index >= 0;
    }
    return early_exit;
}

/* Two extrema are searched for separately, because one of the searches ends at each row's first
 * item. */
FK_INLINE bool reduce_bool_rows(const fk_reduce_job *job, bool wants_index) {
    bool early_exit = true;
    for (const fk_job_extremum *extremum = job->extrema; extremum < job->extrema + job->n_extrema;
         extremum++)
        early_exit &= extremum->kind == FK_MIN
                          ? search_bool_rows(false, *job, *extremum, wants_index)
                          : search_bool_rows(true, *job, *extremum, wants_index);
    return early_exit;
}

#endif
