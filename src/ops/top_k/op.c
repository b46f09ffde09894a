/* The entry of top_k in the table of operations. */
#include "ops/op.h"

#include "ops/top_k/kernels.h"
#include "ops/top_k/plan.h"

static void init(fk_isa isa) { fk_top_k_tables[isa] = FK_FOR_ISA(fk_top_k_kernels, isa); }

static fk_cost cost(const fk_call *call) {
    const ptrdiff_t bytes = fk_array_bytes(call->in);
    const double effort =
        (call->config.isa == FK_SCALAR ? FK_SCALAR_EFFORT : 1) +
        FK_BYTES_PER_RESULT * (double)fk_array_size(call->out) / (double)(bytes + 1);
    return (fk_cost){FK_REDUCTION, bytes, effort};
}

static ptrdiff_t count_pieces(const fk_call *call, int axis) {
    return axis == call->params.top_k.axis ? 1 : call->out->shape[axis];
}

const fk_op_info fk_top_k_op = {init, fk_top_k, cost, count_pieces, .works_in_place = false};
