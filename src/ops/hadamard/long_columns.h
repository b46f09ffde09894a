/* Transforms along an outer axis that are so long that a temporary of the working type holds only a
 * few of them. Reading so few columns would waste most of each cache line. Blocks of the
 * output are therefore transposed first, which puts each column in long runs, and transposed back
 * at the end. */
#ifndef FK_OPS_HADAMARD_LONG_COLUMNS_H
#define FK_OPS_HADAMARD_LONG_COLUMNS_H

#include "ops/hadamard/slabs.h"

/* Whether the plan's slabs are too narrow, and its working temporary is its only one. */
bool fk_has_long_columns(const fk_slab_plan *plan, const fk_hadamard_params *params,
                         const fk_array *out, const fk_array *in);

/* The arrays are the same memory or disjoint. Returns false if some result does not fit. */
bool fk_transform_long_columns(const fk_slab_plan *plan, fk_cpu_context *cpu,
                               const fk_hadamard_params *params, const fk_array *out,
                               const fk_array *in);

#endif
