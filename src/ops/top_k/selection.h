/* Selects the best k items of one slice, which it is given as contiguous rows, in order.
 *
 * Only items that reach a threshold become candidates. When there are twice k, they are sorted and
 * the worse half is dropped, which raises the threshold. The first threshold is a lower bound from
 * the items just ahead. Another such bound is taken whenever the candidates fill quickly, so
 * ascending input gives few more of them than any other. */
#ifndef FK_OPS_TOP_K_SELECTION_H
#define FK_OPS_TOP_K_SELECTION_H

#include "ops/top_k/kernels.h"

/* The items of a lower bound are read twice. Beyond this many for each result, that costs more than
 * the candidates that it saves. */
enum { FK_BOUND_ITEMS_PER_RESULT = 512 };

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
    /* The index after the last sort, or after the items of the last bound. Before either, it is so
     * large that a sort asks for a bound. */
    ptrdiff_t filling_from;
    bool wants_bound;
    bool is_complete; /* no later item can be among the best */
} fk_selection;

/* The number of candidates that a selection from `length` items needs room for. */
ptrdiff_t fk_selection_room(ptrdiff_t k, ptrdiff_t length);

/* No item below `threshold` is wanted. Unless that is the lowest key, it saves the first bound. */
static inline fk_selection fk_start_selection(const fk_selector *selector, fk_candidate *room,
                                              ptrdiff_t first_index, int64_t threshold) {
    const bool wants_bound = threshold == fk_lowest_key(selector->rule.type);
    return (fk_selection){room, 0, threshold, first_index, PTRDIFF_MAX, wants_bound, false};
}

/* The items that will be read after these start `next_offset` bytes from them. That is 0 if they
 * need no prefetch. */
void fk_select_from(const fk_selector *selector, fk_selection *selection, const char *items,
                    ptrdiff_t length, ptrdiff_t first_index, ptrdiff_t next_offset);

/* Leaves the best k candidates in order, or all of them if there are fewer. */
void fk_finish_selection(const fk_selector *selector, fk_selection *selection);

#endif
