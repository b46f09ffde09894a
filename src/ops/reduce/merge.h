/* What becomes of a kernel's findings: they are merged with others, or written to the results. */
#ifndef FK_OPS_REDUCE_MERGE_H
#define FK_OPS_REDUCE_MERGE_H

#include "core/ordering.h"

/* The winner of part of a slice. Without indices, `index` is 0. */
typedef struct {
    int64_t bits, rank, index;
} fk_candidate;

/* Stands for a part that holds no items: it loses to every other. */
static const fk_candidate FK_NO_CANDIDATE = {0, INT64_MIN, INT64_MAX};

FK_INLINE fk_candidate fk_candidate_of(const char *item, ptrdiff_t size, int64_t index,
                                       fk_ordering order) {
    int64_t bits = fk_read_bits(item, size);
    return (fk_candidate){bits, fk_rank(bits, size, order), index};
}

/* Without a branch, which would go either way. */
static inline void fk_merge_candidate(fk_candidate *best, fk_candidate other) {
    bool wins =
        (other.rank > best->rank) | ((other.rank == best->rank) & (other.index < best->index));
    const fk_candidate *either[2] = {best, &other};
    *best = *either[wins];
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
