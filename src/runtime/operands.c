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
    if (call->family != FK_REDUCE) add(operands, &own->out, 0);
    for (int g = 0; call->family == FK_REDUCE && g < call->reduce.goal_count; g++) {
        fk_goal *goal = &own->reduce.goals[g];
        if (goal->values.data) add(operands, &goal->values, call->reduce.axes);
        if (goal->indices.data) add(operands, &goal->indices, call->reduce.axes);
    }
}

ptrdiff_t fk_operands_bytes(const fk_operands *operands) {
    ptrdiff_t bytes = 0;
    for (int k = 0; k < operands->count; k++) bytes += fk_array_bytes(operands->at[k]);
    return bytes;
}

uint64_t fk_independent_axes(const fk_call *call) {
    if (call->family == FK_REDUCE) return ~call->reduce.axes;
    const fk_array *in = &call->in, *out = &call->out;
    bool in_place = in->itemsize == out->itemsize && fk_same_places(out, in);
    if (!in_place && fk_may_overlap(out, in)) return 0;
    if (call->family == FK_COPY) return UINT64_MAX;
    const fk_hadamard_args *args = &call->hadamard;
    int axis = __builtin_ctzll(args->axes);
    bool has_like_blocks = args->block && args->block < out->shape[axis] &&
                           in->shape[axis] == out->shape[axis] &&
                           (!args->signs || args->signs_length == args->block);
    return has_like_blocks ? UINT64_MAX : ~args->axes;
}

ptrdiff_t fk_cut_unit(const fk_call *call, int axis) {
    return call->family == FK_HADAMARD && call->hadamard.axes >> axis & 1 ? call->hadamard.block
                                                                          : 1;
}
