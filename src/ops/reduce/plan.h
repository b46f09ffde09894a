/* Reductions on the CPU. */
#ifndef FK_OPS_REDUCE_PLAN_H
#define FK_OPS_REDUCE_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

fk_status fk_reduce(fk_cpu_context *cpu, const fk_call *call);

#endif
