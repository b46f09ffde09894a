/* Runs a tile with a selection for each of its slices. Slices that are not contiguous are gathered
 * into rows, a segment at a time. */
#ifndef FK_OPS_TOP_K_SLICES_H
#define FK_OPS_TOP_K_SLICES_H

#include "ops/top_k/work.h"

/* Sets the size of the tiles, `is_gathered` and `segment`. The caller has set the loops `along`,
 * `rows`, `inner` and `outer`. */
void fk_plan_slices(fk_top_k_work *w);

/* The aligned memory that fk_select_tile needs, for `length` items of each slice. */
ptrdiff_t fk_slices_memory_bytes(const fk_top_k_work *w, ptrdiff_t length);

/* What is known of one part of one slice. */
typedef struct {
    int64_t threshold;  /* which the slice's best k items all reach */
    fk_candidate *list; /* with room for k candidates, or for all of the part's items */
    ptrdiff_t count;
} fk_part;

/* Each takes the items from `begin` up to `end` of a tile's slices, whose parts are `stride` apart.
 */

/* Sets each threshold to one that the part's share of k items reaches. The least of a slice's is
 * then one for the whole slice. The tile is not gathered. */
void fk_bound_parts(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                    ptrdiff_t end, char *memory, fk_part *parts, ptrdiff_t stride);

/* Lists the best candidates of each part, in order. If `parts` is NULL, the slices are whole, and
 * their results are stored. */
void fk_select_tile(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                    ptrdiff_t end, char *memory, fk_part *parts, ptrdiff_t stride);

/* Stores the results from place `begin` up to `end` of one slice, given its sorted candidates. */
void fk_store_places(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t slice,
                     const fk_candidate *sorted, ptrdiff_t begin, ptrdiff_t end);

#endif
