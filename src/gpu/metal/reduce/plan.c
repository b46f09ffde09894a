/* How a reduction's slices are spread over threadgroups. */
#include "core/dtypes.h"
#include "core/layout.h"
#include "gpu/sort_key.h"
#include "gpu/metal/ops.h"

enum {
    /* Enough to fill the largest of these GPUs. */
    WANTED_GROUPS = 256,
    /* Fewer would not pay for a lane's or a part's share of the merging. */
    ITEMS_PER_LANE = 8,
    /* Where slices lie side by side, a threadgroup takes at least this many bits of them. */
    RUN_BITS = 5,
};

static Loops reduced_loops(const fk_reduce_args *args, const fk_array *in) {
    fk_loops reduced = {0};
    ptrdiff_t flat = 1;
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        if (!(args->axes >> axis & 1)) continue;
        fk_loops_add(&reduced, (fk_loop){in->shape[axis], {in->strides[axis], flat}});
        flat *= in->shape[axis];
    }
    fk_loops_simplify(&reduced, INPUT);
    return pack_loops(&reduced);
}

static Loops kept_loops(const fk_reduce_args *args, const fk_array *in, const fk_array *values,
                        const fk_array *indices) {
    fk_loops kept = {0};
    for (int axis = 0; axis < in->ndim; axis++)
        if (!(args->axes >> axis & 1))
            fk_loops_add(&kept, (fk_loop){in->shape[axis],
                                          {in->strides[axis], values->strides[axis],
                                           indices->strides[axis]}});
    fk_loops_simplify(&kept, INPUT);
    return pack_loops(&kept);
}

/* Neighbouring threads take neighbouring memory: lanes if that lies along the slice, else slots.
 * Returns the number of threadgroups for each part. */
static ptrdiff_t arrange_threads(Reduction *r, ptrdiff_t length, bool lanes_are_inner) {
    const int thread_bits = metal.pipelines[REDUCE_SLICES].thread_bits;
    const int most = lanes_are_inner
                         ? thread_bits
                         : (int)fk_max(0, thread_bits - fk_min(RUN_BITS, fk_log2(r->kept.size)));
    r->lane_bits = (uint32_t)fk_min(most, fk_log2(fk_ceil_div(length, ITEMS_PER_LANE)));
    r->first_lane_bit = lanes_are_inner ? 0 : (uint32_t)thread_bits - r->lane_bits;
    return fk_ceil_div(r->kept.size, fk_pow2(thread_bits - (int)r->lane_bits));
}

/* Returns the scratch buffer, whose flag tells of slices with only NaN. */
static id encode_goal(job *j, Reduction r, const placed *in, const placed *values,
                      const placed *indices) {
    const bool lanes_are_inner =
        !r.kept.count || (r.reduced.count && fk_abs(r.reduced.at[0].strides[INPUT]) <=
                                                 fk_abs(r.kept.at[0].strides[INPUT]));
    const ptrdiff_t groups = arrange_threads(&r, r.reduced.size, lanes_are_inner);
    const ptrdiff_t parts =
        fk_max(1, fk_min(WANTED_GROUPS / groups, (r.reduced.size >> r.lane_bits) / ITEMS_PER_LANE));
    r.parts = (uint32_t)parts;
    id scratch = new_buffer(
        j, NULL, (1 + (parts > 1 ? parts * r.kept.size : 0)) * (ptrdiff_t)sizeof(Candidate));
    dispatch work = {
        REDUCE_SLICES,  &r,
        sizeof r,       {in->buffer, values->buffer, indices->buffer, scratch},
        groups * parts, (ptrdiff_t)sizeof(Candidate) << metal.pipelines[REDUCE_SLICES].thread_bits};
    encode(j, work);
    if (parts == 1) return scratch;
    r.merges_parts = true;
    work.groups = arrange_threads(&r, parts, false);
    encode(j, work);
    return scratch;
}

fk_status run_reduction(const fk_call *call, char *message) {
    const fk_reduce_args *args = &call->reduce;
    const fk_array *in = &call->in;
    if (fk_array_size(in) == 0) return FK_OK;
    const bool wants_values = args->goals[0].values.data, wants_index = args->goals[0].indices.data;
    const bool skips_nan =
        args->skip_nan && (fk_is_float(in->dtype) || (in->dtype == FK_TIME && !wants_index));
    fk_operands operands;
    placed arrays[FK_MAX_OPERANDS];
    fk_list_operands(&operands, call);
    for (int k = 0; k < operands.count; k++) arrays[k] = (placed){.array = *operands.at[k]};

    job j;
    id scratch = NULL;
    begin_job(&j, message);
    place_arrays(&j, arrays, operands.count);
    for (int g = 0; g < args->goal_count; g++) {
        /* A result that is not wanted is the other one again, with nothing written. */
        const placed *values = &arrays[1 + g * (wants_values + wants_index)],
                     *indices = values + (wants_values && wants_index);
        const fk_key_rule rule = fk_key_rule_for(in->dtype, args->goals[g].extreme, skips_nan);
        const Reduction r = {kept_loops(args, in, &values->array, &indices->array),
                             reduced_loops(args, in),
                             {arrays[0].origin, values->origin, indices->origin},
                             rule.keep,
                             rule.flip,
                             rule.bias,
                             rule.infinity,
                             rule.is_bool,
                             rule.is_magnitude,
                             rule.skips_nan,
                             .item_bytes = (uint32_t)in->itemsize,
                             .wants_values = wants_values,
                             .index_bytes = wants_index ? (uint32_t)indices->array.itemsize : 0,
                             .index_is_bool = indices->array.dtype == FK_BOOL};
        scratch = encode_goal(&j, r, &arrays[0], values, indices);
    }
    finish_job(&j);
    const bool met_nan =
        j.status == FK_OK && ((Candidate *)get_pointer(scratch, "contents"))->position;
    fk_status status = end_job(&j);
    return met_nan ? FK_ALL_NAN : status;
}
