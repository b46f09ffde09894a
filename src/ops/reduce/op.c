/* The reductions' entry in the table of operations. */
#include "ops/op.h"

#include "ops/reduce/kernels.h"
#include "ops/reduce/plan.h"

static void init(fk_isa isa) { fk_reduce_tables[isa] = FK_FOR_ISA(fk_reduce_kernels, isa); }

static fk_cost cost(const fk_call *call) {
    const double effort = call->config.isa == FK_SCALAR ? FK_SCALAR_EFFORT : 1;
    return (fk_cost){FK_REDUCTION, fk_array_bytes(call->in), effort};
}

static ptrdiff_t count_pieces(const fk_call *call, int axis) { return call->out->shape[axis]; }

const fk_op_info fk_reduce_op = {init, fk_reduce, cost, count_pieces, .works_in_place = false};
