/* Reductions over many short axes, whose order in the input differs from that of the results. They
 * go slab by slab through a temporary that has the right order, because a copy reorders any axes
 * fast. */
#ifndef FK_OPS_REDUCE_REORDER_H
#define FK_OPS_REDUCE_REORDER_H

#include "core/parallel.h"
#include "fastkern.h"

typedef fk_status fk_reducer(fk_cpu_context *cpu, const fk_reduce_params *params,
                             const fk_array *out, const fk_array *in);

/* For a reduction that keeps some axes. The temporary holds results in the input's order. */
fk_status fk_reduce_to_reordered_outputs(fk_reducer *reduce, fk_cpu_context *cpu,
                                         const fk_reduce_params *params, const fk_array *out,
                                         const fk_array *in);

/* For flat indices. The temporary holds items in C order. */
fk_status fk_reduce_reordered_input(fk_reducer *reduce, fk_cpu_context *cpu,
                                    const fk_reduce_params *params, const fk_array *out,
                                    const fk_array *in);

#endif
