/* Runs a tile with one slice in each lane of a vector, which suits a small k. */
#ifndef FK_OPS_TOP_K_INSERTION_H
#define FK_OPS_TOP_K_INSERTION_H

#include "ops/top_k/work.h"

/* If insertion suits the work, this sets the size of its tiles and `is_gathered`, and returns true.
 * The caller has set the loops `along`, `rows`, `inner` and `outer`. */
bool fk_plan_insertion(fk_top_k_work *w, int threads, ptrdiff_t slices);

void fk_insert_tile(const fk_top_k_work *w, const fk_top_k_tile *tile, char *scratch);

#endif
