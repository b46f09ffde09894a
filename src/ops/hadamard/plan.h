/* The Hadamard transform on the CPU. */
#ifndef FK_OPS_HADAMARD_PLAN_H
#define FK_OPS_HADAMARD_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

/* No two items of `out` overlap. Every allocation is made before anything is written. */
fk_status fk_hadamard(fk_cpu_context *cpu, const fk_hadamard_params *params, const fk_array *out,
                      const fk_array *in);

#endif
