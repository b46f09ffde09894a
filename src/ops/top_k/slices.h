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

/* Selects among the items from `begin` up to `end` of each slice. If `lists` is NULL, it stores the
 * results. Otherwise the sorted candidates of each slice go there, `list_stride` candidates apart.
 */
void fk_select_tile(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                    ptrdiff_t end, char *memory, fk_candidate *lists, ptrdiff_t list_stride);

/* Stores the results from place `begin` up to `end` of one slice, given its sorted candidates. */
void fk_store_places(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t slice,
                     const fk_candidate *sorted, ptrdiff_t begin, ptrdiff_t end);

#endif
