/* The best k items along an axis, on the CPU. */
#ifndef FK_OPS_TOP_K_PLAN_H
#define FK_OPS_TOP_K_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

/* Each result takes about as long as a reduction of this many bytes. */
enum { FK_BYTES_PER_RESULT = 256 };

fk_status fk_top_k(fk_cpu_context *cpu, const fk_call *call);

#endif
