/* The copy's entry in the table of operations. */
#include "ops/op.h"

#include "ops/copy/kernels.h"
#include "ops/copy/plan.h"

static void init(fk_isa isa) { FK_FOR_ISA(fk_copy_kernels, isa)(&fk_copy_tables[isa]); }

static fk_status run_cpu(fk_cpu_context *cpu, const fk_call *call) {
    if (call->params.copy.is_cast) return fk_cast(cpu, &call->params.copy, call->out, call->in);
    return fk_copy(cpu, call->out, call->in);
}

static fk_cost cost(const fk_call *call) {
    const bool computes = call->params.copy.is_cast && call->config.isa == FK_SCALAR;
    return (fk_cost){FK_COPYING, (fk_array_bytes(call->in) + fk_array_bytes(call->out)) / 2,
                     computes ? FK_SCALAR_EFFORT : 1};
}

static ptrdiff_t count_pieces(const fk_call *call, int axis) { return call->in->shape[axis]; }

const fk_op_info fk_copy_op = {init, run_cpu, cost, count_pieces, .works_in_place = false};
