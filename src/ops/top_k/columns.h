/* The vector kernel for adjacent slices and a small k. Each lane keeps its column's best keys and
 * their row ids in order, and each row is inserted among those without a branch. */
#ifndef FK_OPS_TOP_K_COLUMNS_H
#define FK_OPS_TOP_K_COLUMNS_H

#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/top_k/kernels.h"
#include "ops/top_k/vector_keys.h"

typedef struct {
    vec keys, row_ids;
} place;

/* Where the new key beats a place, the place takes the new key or the one that it pushes down. */
FK_INLINE void insert(place *places, ptrdiff_t k, place inserted, int size) {
    place moving = inserted;
    for (ptrdiff_t i = 0; i < k; i++) {
        const place old = places[i];
        const vec_mask wins = vec_greater(inserted.keys, old.keys, size);
        places[i] = (place){vec_select(wins, moving.keys, old.keys, size),
                            vec_select(wins, moving.row_ids, old.row_ids, size)};
        moving = (place){vec_select(wins, old.keys, moving.keys, size),
                         vec_select(wins, old.row_ids, moving.row_ids, size)};
    }
}

FK_INLINE void insert_columns(const fk_columns *shared, const fk_top_k_rule *scalar_rule,
                              fk_key_type type) {
    enum { GROUP_ROWS = 4 };
    const fk_columns job = *shared;
    const vector_rule rule = vector_rule_of(scalar_rule, type);
    const int size = type.size;
    const ptrdiff_t bytes = job.count * size, k = job.k;
    /* From this row on, most vectors of random data have no item that takes a place. */
    const ptrdiff_t first_tested_row = 2 * k * VEC_BYTES / size;
    place *const state = (place *)job.state;
    for (ptrdiff_t i = 0; i < fk_ceil_div(bytes, VEC_BYTES) * k; i++)
        state[i] = (place){vec_splat(fk_lowest_key(type), size), vec_splat(job.length, size)};
    for (ptrdiff_t first = 0; first < job.length; first += GROUP_ROWS) {
        const ptrdiff_t end = fk_min(first + GROUP_ROWS, job.length);
        place *places = state;
        /* The last vector may overlap the one before it. */
        for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES, places += k) {
            const char *items = job.items + fk_min(next, bytes - VEC_BYTES) + first * job.stride;
            for (ptrdiff_t row = first; row < end; row++) {
                fk_prefetch_far(items, (row - first) * job.stride + job.prefetch_offset);
                const vec keys = load_keys(items + (row - first) * job.stride, &rule, type);
                if (first < first_tested_row ||
                    mask_any(vec_greater(keys, places[k - 1].keys, size)))
                    insert(places, k, (place){keys, vec_splat(row, size)}, size);
            }
        }
    }
    const place *places = state;
    for (ptrdiff_t next = 0; next < bytes; next += VEC_BYTES)
        for (ptrdiff_t i = 0; i < k; i++)
            vec_store(job.row_ids + i * bytes + fk_min(next, bytes - VEC_BYTES), places++->row_ids);
}

#endif
