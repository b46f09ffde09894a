/* Quantisation and its inverse on the CPU. */
#ifndef FK_OPS_QUANTIZE_PLAN_H
#define FK_OPS_QUANTIZE_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

fk_status fk_quantize(fk_cpu_context *cpu, const fk_call *call);
fk_status fk_dequantize(fk_cpu_context *cpu, const fk_call *call);

#endif
