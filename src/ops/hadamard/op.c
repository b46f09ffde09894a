/* The Hadamard transform's entry in the table of operations. */
#include "ops/op.h"

#include "ops/hadamard/kernels.h"
#include "ops/hadamard/plan.h"

/* A transform up to this long stays in cache. */
enum { CACHED_LENGTH = 1 << 16 };

/* A base matrix of this order takes as long as the rest of a short transform. */
static const double ORDER_PER_TRANSFORM = 48;

static void init(fk_isa isa) { FK_FOR_ISA(fk_hadamard_kernels, isa)(fk_hadamard_tables[isa]); }

static fk_status run_cpu(fk_cpu_context *cpu, const fk_call *call) {
    return fk_hadamard(cpu, &call->params.hadamard, call->out, call->in);
}

static fk_cost cost(const fk_call *call) {
    const fk_hadamard_params *params = &call->params.hadamard;
    const fk_array *out = call->out;
    ptrdiff_t length = 1, orders = 0;
    for (int axis = 0; axis < out->ndim; axis++) {
        if (params->axes >> axis & 1) length *= fk_transform_length(params, out->shape, axis);
        for (const fk_base_matrix *factor = params->bases ? &params->bases[axis] : NULL; factor;
             factor = factor->outer)
            orders += factor->order;
    }
    const double effort = (call->config.isa == FK_SCALAR ? FK_SCALAR_EFFORT : 1) *
                          (1 + (double)orders / ORDER_PER_TRANSFORM);
    return (fk_cost){length > CACHED_LENGTH ? FK_LONG_TRANSFORM : FK_SHORT_TRANSFORM,
                     fk_array_size(out) * fk_max(out->itemsize, fk_dtype_size(params->work)),
                     effort};
}

/* A transformed axis can be cut between blocks, if no block is padded and all have the same signs.
 */
static ptrdiff_t count_pieces(const fk_call *call, int axis) {
    const fk_hadamard_params *params = &call->params.hadamard;
    const ptrdiff_t extent = call->out->shape[axis];
    if (!(params->axes >> axis & 1)) return extent;
    const bool has_equal_blocks = params->block && call->in->shape[axis] == extent &&
                                  (!params->signs || params->signs_length == params->block);
    return has_equal_blocks ? extent / params->block : 1;
}

const fk_op_info fk_hadamard_op = {init, run_cpu, cost, count_pieces, .works_in_place = true};
