/* Divides a reduction's slices among threadgroups. */
#include "core/dtypes.h"
#include "core/layout.h"
#include "gpu/metal/ops.h"
#include "gpu/sort_key.h"

enum {
    /* Enough to fill the largest of these GPUs. */
    WANTED_GROUPS = 256,
    /* Fewer items would not pay for a thread's or a part's share of the merging. */
    ITEMS_PER_THREAD = 8,
    /* Where slices lie side by side, a threadgroup takes at least this many bits of them. */
    RUN_BITS = 5,
};

static Loops reduced_loops(const fk_reduce_params *params, const fk_array *in) {
    fk_loops reduced = {0};
    ptrdiff_t flat = 1;
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        if (!(params->axes >> axis & 1)) continue;
        fk_loops_add(&reduced, (fk_loop){in->shape[axis], {in->strides[axis], flat}});
        flat *= in->shape[axis];
    }
    fk_loops_simplify(&reduced, INPUT);
    return pack_loops(&reduced);
}

static Loops kept_loops(const fk_reduce_params *params, const fk_array *in, const fk_array *values,
                        const fk_array *indices) {
    fk_loops kept = {0};
    for (int axis = 0; axis < in->ndim; axis++)
        if (!(params->axes >> axis & 1))
            fk_loops_add(&kept, (fk_loop){in->shape[axis],
                                          {in->strides[axis], values->strides[axis],
                                           indices->strides[axis]}});
    fk_loops_simplify(&kept, INPUT);
    return pack_loops(&kept);
}

/* Neighbouring threads read neighbouring memory. They share a slice if memory runs along the slice,
 * and otherwise take different slices. Returns the number of threadgroups for each part. */
static ptrdiff_t arrange_threads(Reduction *r, ptrdiff_t length, bool ranks_are_inner) {
    const int thread_bits = metal.pipelines[REDUCE_SLICES].thread_bits;
    const int limit = ranks_are_inner
                          ? thread_bits
                          : (int)fk_max(0, thread_bits - fk_min(RUN_BITS, fk_log2(r->kept.size)));
    r->rank_bits = (uint32_t)fk_min(limit, fk_log2(fk_ceil_div(length, ITEMS_PER_THREAD)));
    r->first_rank_bit = ranks_are_inner ? 0 : (uint32_t)thread_bits - r->rank_bits;
    return fk_ceil_div(r->kept.size, fk_pow2(thread_bits - (int)r->rank_bits));
}

/* Returns the scratch buffer, whose flag tells of slices with only NaN. */
static id encode_extremum(Encoder *encoder, Reduction r, const BufferView *in,
                          const BufferView *values, const BufferView *indices) {
    const bool ranks_are_inner =
        !r.kept.count || (r.reduced.count && fk_abs(r.reduced.at[0].strides[INPUT]) <=
                                                 fk_abs(r.kept.at[0].strides[INPUT]));
    const ptrdiff_t groups = arrange_threads(&r, r.reduced.size, ranks_are_inner);
    const ptrdiff_t parts = fk_max(
        1, fk_min(WANTED_GROUPS / groups, (r.reduced.size >> r.rank_bits) / ITEMS_PER_THREAD));
    r.parts = (uint32_t)parts;
    id scratch = new_buffer(
        encoder, NULL, (1 + (parts > 1 ? parts * r.kept.size : 0)) * (ptrdiff_t)sizeof(Partial));
    dispatch work = {REDUCE_SLICES,
                     &r,
                     sizeof r,
                     {values->buffer, indices->buffer, in->buffer, scratch},
                     .groups = groups * parts,
                     .steps = fk_array_size(&in->array),
                     .shared_bytes = (ptrdiff_t)sizeof(Partial)
                                     << metal.pipelines[REDUCE_SLICES].thread_bits};
    encode(encoder, work);
    if (parts == 1) return scratch;
    r.merges_parts = true;
    work.groups = arrange_threads(&r, parts, false), work.steps = parts * r.kept.size;
    encode(encoder, work);
    return scratch;
}

static fk_status run(const fk_call *call, char *message) {
    const fk_reduce_params *params = &call->params.reduce;
    const fk_array *in = call->in;
    if (fk_array_size(in) == 0) return FK_OK;
    const bool wants_values = params->has_values, wants_index = params->has_indices;
    BufferView arrays[FK_MAX_OPERANDS];
    for (int k = 0; k < fk_operand_count(call); k++)
        arrays[k] = (BufferView){.array = *fk_operand_at(call, k)};

    Encoder encoder;
    id scratch = NULL;
    open_encoder(&encoder, message);
    bind_arrays(&encoder, arrays, fk_operand_count(call));
    for (int e = 0; e < params->n_extrema; e++) {
        /* A result that is not wanted is the other one again, with nothing written. */
        const BufferView *values = &arrays[1 + e * (wants_values + wants_index)],
                         *indices = values + (wants_values && wants_index);
        const fk_key_rule rule =
            fk_key_rule_for((fk_ordering){in->dtype, params->extrema[e], params->nan});
        const Reduction r = {.kept = kept_loops(params, in, &values->array, &indices->array),
                             reduced_loops(params, in),
                             {arrays[0].origin, values->origin, indices->origin},
                             rule.keep,
                             rule.flip,
                             rule.bias,
                             rule.max_non_nan,
                             rule.is_bool,
                             rule.is_magnitude,
                             rule.skips_nan,
                             rule.nan_ties_infinity,
                             .item_bytes = (uint32_t)in->itemsize,
                             .wants_values = wants_values,
                             .index_bytes = wants_index ? (uint32_t)indices->array.itemsize : 0,
                             .index_is_bool = indices->array.dtype == FK_BOOL};
        scratch = encode_extremum(&encoder, r, &arrays[0], values, indices);
    }
    commit_and_wait(&encoder);
    const bool all_nan =
        encoder.status == FK_OK && ((Partial *)get_pointer(scratch, "contents"))->position;
    fk_status status = close_encoder(&encoder);
    return all_nan ? FK_ALL_NAN : status;
}

static const char *unsupported_reason(const fk_call *call) { return why_not_computable(call->in); }

const metal_op reduce_op = {run, unsupported_reason, .counts_bytes = false};
