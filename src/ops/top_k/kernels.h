/* The serial inner loops of top_k. */
#ifndef FK_OPS_TOP_K_KERNELS_H
#define FK_OPS_TOP_K_KERNELS_H

#include "core/cpu.h"
#include "ops/top_k/keys.h"

/* An item that may be among the best k. */
typedef struct {
    int64_t key, index;
} fk_candidate;

/* Contiguous items of one slice, which are at least a kernel's `lanes`. */
typedef struct {
    const char *items;
    ptrdiff_t length, first_index;
    /* While it reads the byte at offset b, a kernel prefetches prefetch_offset + (b >> slowdown).
     */
    ptrdiff_t prefetch_offset;
    int slowdown;
} fk_row;

/* Adjacent slices, which are at least a kernel's `lanes`. A row id has the size of an item, and has
 * to be able to hold `length` itself, which marks a place that no row has taken. */
typedef struct {
    const char *items;
    ptrdiff_t length, stride; /* of the rows */
    ptrdiff_t count, k;
    ptrdiff_t prefetch_offset;
    char *row_ids; /* receives k rows of `count` ids */
    char *state;   /* aligned, for 2 * k rows of `count` items, each rounded up to cache lines */
} fk_columns;

enum {
    /* `collect` may write this many candidates past its limit. */
    FK_SPARE_CANDIDATES = 68,
    /* `count_smaller` takes at most this many numbers, in arrays with room for this many. */
    FK_MAX_RANKED = 192,
};

/* The aligned memory that `lower_bound` needs. */
static inline ptrdiff_t fk_maxima_bytes(ptrdiff_t k, int size) {
    return 4 * k * size + 2 * FK_CACHE_LINE;
}

typedef struct {
    /* Returns a key that at least k of the row's items reach, and usually few more. It is found
     * among the maxima of a few times k groups of items. */
    int64_t (*lower_bound)(const fk_row *row, const fk_top_k_rule *rule, ptrdiff_t k, char *maxima);

    /* Appends to `count` candidates, in order, the items whose keys reach `threshold`. It may stop
     * early once there are `limit`. Returns the number of items that it has been through. */
    ptrdiff_t (*collect)(const fk_row *row, const fk_top_k_rule *rule, int64_t threshold,
                         fk_candidate *candidates, ptrdiff_t *count, ptrdiff_t limit);

    /* Finds the rows of each column's best k items, from the best down. An item with the lowest key
     * takes no place. It is NULL where that would be no faster than the other kernels. */
    void (*insert_columns)(const fk_columns *columns, const fk_top_k_rule *rule);

    /* For each of `count` numbers, finds how many of the others are smaller. */
    void (*count_smaller)(const int16_t *numbers, int count, int16_t *counts);

    ptrdiff_t lanes;
} fk_top_k_kernels;

/* One step of the bisection in `lower_bound`: the key in the middle, rounded up. */
static inline int64_t fk_middle_key(int64_t low, int64_t high) {
    return high - (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
}

typedef const fk_top_k_kernels *fk_top_k_lookup(fk_key_type type);

extern fk_top_k_lookup *fk_top_k_tables[FK_ISA_COUNT];
FK_DECLARE_PER_ISA(fk_top_k_lookup, fk_top_k_kernels);

#endif
