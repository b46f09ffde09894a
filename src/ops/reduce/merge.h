/* Merges the kernels' partial results, and writes the final ones. */
#ifndef FK_OPS_REDUCE_MERGE_H
#define FK_OPS_REDUCE_MERGE_H

#include "core/ordering.h"
#include "ops/reduce/gather.h"

/* The winner of part of a slice. Without indices, `index` is 0. */
typedef struct {
    int64_t bits, key, index;
} fk_partial;

/* Stands for a part that holds no items: it loses to every other. */
static const fk_partial FK_NO_PARTIAL = {0, INT64_MIN, INT64_MAX};

FK_INLINE fk_partial fk_partial_of(int64_t bits, ptrdiff_t size, int64_t index, fk_ordering order) {
    return (fk_partial){bits, fk_sort_key(bits, size, order), index};
}

/* It has no branch, because the outcome is unpredictable. */
static inline void fk_merge_partial(fk_partial *best, fk_partial other) {
    bool wins = (other.key > best->key) | ((other.key == best->key) & (other.index < best->index));
    const fk_partial *either[2] = {best, &other};
    *best = *either[wins];
}

/* Stores indices as bool or as any integer, wrapping, `step` bytes apart. */
void fk_store_indices(char *dst, ptrdiff_t step, fk_dtype dtype, const int64_t *indices,
                      ptrdiff_t count);

/* Stores a winning item. As in NumPy's maximum, a bool that is any byte but 0 becomes 1. */
FK_INLINE void fk_store_winner(char *dst, fk_dtype dtype, ptrdiff_t size, int64_t bits) {
    fk_write_bits(dst, size, dtype == FK_BOOL ? bits != 0 : bits);
}

/* Stores item indices[i] of each slice i, for `count` slices from `slices` on. */
void fk_store_winners(char *dst, ptrdiff_t step, const char *slices, const fk_gather_plan *gather,
                      fk_dtype dtype, const int64_t *indices, ptrdiff_t count);

/* Whether any of `count` contiguous items is NaN or NaT. */
bool fk_any_nan(const char *items, ptrdiff_t count, fk_dtype dtype);

/* Sets to -1 the index of each of `count` contiguous winners that is NaN or NaT. */
void fk_mark_nan(int64_t *indices, const char *winners, ptrdiff_t count, fk_dtype dtype);

#endif
