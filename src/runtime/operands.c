#include "runtime/operands.h"

#include "core/layout.h"

static void add(fk_operands *operands, fk_array *array, uint64_t reduced_axes) {
    ptrdiff_t *shape = operands->shapes[operands->count];
    for (int axis = 0; axis < array->ndim; axis++)
        shape[axis] = reduced_axes >> axis & 1 ? 1 : array->shape[axis];
    array->shape = shape;
    operands->at[operands->count++] = array;
}

void fk_list_operands(fk_operands *operands, const fk_call *call) {
    fk_call *own = &operands->call;
    *own = *call;
    operands->count = 0;
    add(operands, &own->in, 0);
    if (call->op != FK_REDUCE) add(operands, &own->out, 0);
    for (int g = 0; call->op == FK_REDUCE && g < call->reduce.n_extrema; g++) {
        fk_extremum *extremum = &own->reduce.extrema[g];
        if (extremum->values.data) add(operands, &extremum->values, call->reduce.axes);
        if (extremum->indices.data) add(operands, &extremum->indices, call->reduce.axes);
    }
}

ptrdiff_t fk_operands_bytes(const fk_operands *operands) {
    ptrdiff_t bytes = 0;
    for (int k = 0; k < operands->count; k++) bytes += fk_array_bytes(operands->at[k]);
    return bytes;
}

uint64_t fk_independent_axes(const fk_call *call) {
    if (call->op == FK_REDUCE) return ~call->reduce.axes;
    const fk_array *in = &call->in, *out = &call->out;
    bool in_place = in->itemsize == out->itemsize && fk_same_layout(out, in);
    if (!in_place && fk_may_overlap(out, in)) return 0;
    if (call->op == FK_COPY) return UINT64_MAX;
    const fk_hadamard_params *params = &call->hadamard;
    int axis = __builtin_ctzll(params->axes);
    bool has_like_blocks = params->block && params->block < out->shape[axis] &&
                           in->shape[axis] == out->shape[axis] &&
                           (!params->signs || params->signs_length == params->block);
    return has_like_blocks ? UINT64_MAX : ~params->axes;
}

ptrdiff_t fk_cut_unit(const fk_call *call, int axis) {
    return call->op == FK_HADAMARD && call->hadamard.axes >> axis & 1 ? call->hadamard.block : 1;
}
