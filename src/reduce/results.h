/* What becomes of a kernel's findings: they are merged with others, or written to the results. */
#ifndef FK_REDUCE_RESULTS_H
#define FK_REDUCE_RESULTS_H

#include "reduce/rank.h"

/* The winner of part of a slice. Without indices, `index` is 0. */
typedef struct {
    int64_t bits, index;
} fk_candidate;

/* Stands for a part that holds no items. */
static const fk_candidate FK_NO_CANDIDATE = {0, -1};

static inline void fk_merge_candidate(fk_candidate *best, fk_candidate other, fk_ordering order) {
    if (other.index < 0) return;
    ptrdiff_t size = fk_dtype_size(order.dtype);
    int64_t rank = fk_rank(other.bits, size, order), best_rank = fk_rank(best->bits, size, order);
    if (best->index < 0 || rank > best_rank || (rank == best_rank && other.index < best->index))
        *best = other;
}

/* Stores indices as bool or as any integer, wrapping, `step` bytes apart. */
void fk_store_indices(char *to, ptrdiff_t step, fk_dtype dtype, const int64_t *indices,
                      ptrdiff_t count);

/* Copies item indices[i] of each slice i, for `count` slices from `slices` on. */
void fk_store_winners(char *to, ptrdiff_t step, const char *slices, ptrdiff_t between_slices,
                      ptrdiff_t between_items, ptrdiff_t size, const int64_t *indices,
                      ptrdiff_t count);

/* Whether any of `count` contiguous items is NaN or NaT. */
bool fk_any_nan(const char *items, ptrdiff_t count, fk_dtype dtype);

#endif
