/* The entries of quantize and dequantize in the table of operations. */
#include "ops/op.h"

#include "ops/quantize/kernels.h"
#include "ops/quantize/plan.h"

static void init(fk_isa isa) { FK_FOR_ISA(fk_quantize_kernels, isa)(&fk_quantize_tables[isa]); }

static const fk_array *values_of(const fk_call *call) {
    return call->op == FK_QUANTIZE ? call->in : call->out;
}

static bool computes_global_scale(const fk_call *call) {
    return call->op == FK_QUANTIZE && fk_computes_global_scale(&call->params.quantize, call->n_in);
}

/* Encoding moves fewer bytes than a transform does, and computes more, so their times are alike. */
static fk_cost cost(const fk_call *call) {
    fk_call transform = *call;
    transform.params.hadamard = call->params.quantize.rotation;
    transform.out[0] = *values_of(call);
    fk_cost total = fk_hadamard_op.cost(&transform);
    total.effort *= 1 + computes_global_scale(call);
    return total;
}

static ptrdiff_t count_pieces(const fk_call *call, int axis) {
    const fk_quantize_params *params = &call->params.quantize;
    const fk_array *values = values_of(call);
    if (params->is_swizzled || computes_global_scale(call)) return 1;
    if (axis < values->ndim - 1) return values->shape[axis];
    const bool has_equal_signs =
        !params->rotation.signs || params->rotation.signs_length == params->rotation.block;
    return has_equal_signs ? values->shape[axis] / fk_independent_items(params) : 1;
}

const fk_op_info fk_quantize_op = {init, fk_quantize, cost, count_pieces, .works_in_place = false};
const fk_op_info fk_dequantize_op = {init, fk_dequantize, cost, count_pieces,
                                     .works_in_place = false};
