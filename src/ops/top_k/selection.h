/* Selects the best k items of one slice, which it is given as contiguous rows, in order.
 *
 * Only items that reach a threshold become candidates. When there are twice k, they are sorted and
 * the worse half is dropped, which raises the threshold. The first threshold is a lower bound from
 * the items just ahead. Another such bound is taken whenever the candidates fill quickly, so
 * ascending input gives few more of them than any other. */
#ifndef FK_OPS_TOP_K_SELECTION_H
#define FK_OPS_TOP_K_SELECTION_H

#include "ops/top_k/kernels.h"

/* What the selections of one thread share. */
typedef struct {
    const fk_top_k_kernels *kernels;
    fk_top_k_rule rule;
    ptrdiff_t k, lead_bytes;
    fk_candidate *spare; /* with the room of a selection */
    char *maxima;        /* fk_maxima_bytes */
} fk_selector;

typedef struct {
    fk_candidate *candidates; /* with room for fk_selection_room */
    ptrdiff_t count;
    int64_t threshold;
    ptrdiff_t first_index;
    ptrdiff_t filling_from; /* the index after the last sort or the last bound's items */
    bool wants_bound;
    bool is_complete; /* no later item can be among the best */
} fk_selection;

/* The number of candidates that a selection from `length` items needs room for. */
ptrdiff_t fk_selection_room(ptrdiff_t k, ptrdiff_t length);

static inline fk_selection fk_start_selection(const fk_selector *selector, fk_candidate *room,
                                              ptrdiff_t first_index) {
    return (fk_selection){room,        0,           fk_lowest_key(selector->rule.type),
                          first_index, first_index, .wants_bound = true};
}

/* The items that will be read after these start `next_offset` bytes from them. That is 0 if they
 * need no prefetch. */
void fk_select_from(const fk_selector *selector, fk_selection *selection, const char *items,
                    ptrdiff_t length, ptrdiff_t first_index, ptrdiff_t next_offset);

/* Leaves the best k candidates in order, or all of them if there were fewer items. */
void fk_finish_selection(const fk_selector *selector, fk_selection *selection);

#endif
