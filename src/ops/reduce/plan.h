/* Reductions on the CPU. */
#ifndef FK_OPS_REDUCE_PLAN_H
#define FK_OPS_REDUCE_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

fk_status fk_reduce(fk_team *team, const fk_reduce_args *args, const fk_array *in);

#endif
