/* Puts candidates in order, from the greatest key down. Equal keys keep their order. */
#ifndef FK_OPS_TOP_K_SORT_H
#define FK_OPS_TOP_K_SORT_H

#include "ops/top_k/kernels.h"

/* `spare` has room for `count` candidates. */
void fk_sort_candidates(const fk_top_k_kernels *kernels, fk_candidate *candidates, ptrdiff_t count,
                        fk_candidate *spare);

/* Stores the first `count` candidates of two sorted lists, which together have at least that many.
 * The first list wins a tie. */
void fk_merge_candidates(fk_candidate *merged, ptrdiff_t count, const fk_candidate *first,
                         ptrdiff_t n_first, const fk_candidate *second, ptrdiff_t n_second);

#endif
