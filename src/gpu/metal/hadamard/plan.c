/* Which passes a transform takes, and where its values wait between them. */
#include "core/layout.h"
#include "gpu/metal/ops.h"

enum {
    /* A thread does three stages between barriers, and so holds eight values. */
    VALUES_PER_THREAD_BITS = 3,
    /* Where the members lie side by side, a tile has at least this many bits of them. */
    RUN_BITS = 4,
};

typedef struct {
    job job;
    const fk_hadamard_args *args;
    int axis, tile_bits;
    ptrdiff_t length;
    id signs;
} transform;

static int ceil_log2(ptrdiff_t a) { return a > 1 ? fk_log2(a - 1) + 1 : 0; }

static Side side_of(const transform *t, const placed *array, bool is_natural_end,
                    bool is_spectral_end) {
    fk_dtype dtype = array->array.dtype;
    return (Side){array->origin,
                  array->array.strides[t->axis],
                  dtype == FK_FLOAT32   ? TYPE_FLOAT32
                  : dtype == FK_FLOAT16 ? TYPE_FLOAT16
                                        : TYPE_BFLOAT16,
                  is_spectral_end ? t->args->order : FK_NATURAL,
                  is_natural_end && t->args->signs,
                  0};
}

/* A pass over a digit of `extent` values above `done` bits. */
static Pass plan_pass(const transform *t, const placed *to, const placed *from, int done,
                      ptrdiff_t extent, bool first, bool last) {
    enum { DISTANCE = OPERANDS }; /* in the destination; only to sort by */
    const bool inverse = t->args->inverse;
    const fk_array *out = &to->array;
    const ptrdiff_t step = out->strides[t->axis], span = extent << done;
    fk_loops batch = {0};
    for (int axis = 0; axis < out->ndim; axis++)
        if (axis != t->axis)
            fk_loops_add(&batch, (fk_loop){out->shape[axis],
                                           {out->strides[axis], from->array.strides[axis], 0,
                                            out->strides[axis]}});
    fk_loops_add(&batch, (fk_loop){fk_pow2(done), {0, 0, 1, step}});
    fk_loops_add(&batch, (fk_loop){out->shape[t->axis] / span, {0, 0, span, span * step}});
    fk_loops_simplify(&batch, DISTANCE);
    const fk_loop inner = fk_loops_take(&batch, 0);
    return (Pass){.to = side_of(t, to, last && inverse, last && !inverse),
                  .from = side_of(t, from, first && !inverse, first && inverse),
                  .inner = pack_loop(inner),
                  .outer = pack_loops(&batch),
                  .available = (uint32_t)fk_min(from->array.shape[t->axis], out->shape[t->axis]),
                  .signs_length = (uint32_t)t->args->signs_length,
                  .length_bits = (uint32_t)fk_log2(t->length),
                  .done = (uint32_t)done,
                  .stages = (uint32_t)fk_log2(extent),
                  .member_bits = (uint32_t)fk_max(
                      0, fk_min(t->tile_bits - fk_log2(extent), ceil_log2(inner.extent))),
                  .members_are_adjacent = fk_abs(inner.strides[DISTANCE]) < fk_abs(step) << done,
                  .base_order = (uint32_t)extent,
                  .factor = last ? (float)t->args->factor : 1};
}

static void encode_stages(transform *t, const placed *to, const placed *from, int done, int stages,
                          bool last) {
    const Pass pass = plan_pass(t, to, from, done, fk_pow2(stages), done == 0, last);
    encode(&t->job, (dispatch){BUTTERFLIES,
                               &pass,
                               sizeof pass,
                               {to->buffer, from->buffer, t->signs},
                               fk_ceil_div(pass.inner.extent, fk_pow2((int)pass.member_bits)) *
                                   pass.outer.size,
                               (ptrdiff_t)sizeof(float) << (pass.member_bits + pass.stages)});
}

static void encode_mix(transform *t, const placed *to, const placed *from, int done,
                       fk_base_matrix base) {
    const Pass pass = plan_pass(t, to, from, done, base.order, false, true);
    const ptrdiff_t members = (ptrdiff_t)pass.inner.extent * pass.outer.size;
    id quads = new_buffer(&t->job, base.quads, base.order * fk_ceil_div(base.order, 4));
    encode(&t->job,
           (dispatch){MIX,
                      &pass,
                      sizeof pass,
                      {to->buffer, from->buffer, t->signs, quads},
                      .groups = fk_ceil_div(members, fk_pow2(metal.pipelines[MIX].thread_bits)) *
                                fk_ceil_div(base.order, MIX_ROWS)});
}

static void encode_passes(transform *t, const placed *to, const placed *from) {
    const bool mixes = t->args->bases && t->args->bases[t->axis].quads;
    const int stages = fk_log2(mixes ? t->length / t->args->bases[t->axis].order : t->length);
    const int most_across = (int)fk_max(1, t->tile_bits - RUN_BITS);
    const bool can_wait_in_output =
        to->array.dtype == FK_FLOAT32 && t->args->order == FK_NATURAL && !mixes;
    const bool is_along_memory = fk_abs(to->array.strides[t->axis]) == to->array.itemsize;
    const bool fits = stages <= t->tile_bits && !can_wait_in_output;
    const int first_stages =
        (int)fk_min(stages, is_along_memory || fits ? t->tile_bits : most_across);
    ptrdiff_t strides[FK_MAX_DIMS];
    const bool needs_scratch = mixes || (first_stages < stages && !can_wait_in_output);
    const placed between =
        needs_scratch ? new_array_like(&t->job, &to->array, FK_FLOAT32, sizeof(float), strides)
                      : *to;
    int done = 0;
    do {
        const int count = done ? (int)fk_min(stages - done, most_across) : first_stages;
        const bool last = done + count == stages && !mixes;
        encode_stages(t, last ? to : &between, done ? &between : from, done, count, last);
        done += count;
    } while (done < stages);
    if (mixes) encode_mix(t, to, &between, done, t->args->bases[t->axis]);
}

fk_status run_transform(const fk_call *call, char *message) {
    if (fk_array_size(&call->out) == 0) return FK_OK;
    const fk_hadamard_args *args = &call->hadamard;
    const pipeline *limits = &metal.pipelines[BUTTERFLIES];
    transform t = {.args = args, .axis = __builtin_ctzll(args->axes)};
    t.length = args->block ? args->block : call->out.shape[t.axis];
    t.tile_bits = (int)fk_min(limits->thread_bits + VALUES_PER_THREAD_BITS,
                              fk_log2(limits->shared_bytes / (ptrdiff_t)sizeof(float)));
    placed arrays[] = {{.array = call->in}, {.array = call->out}};
    ptrdiff_t strides[FK_MAX_DIMS];
    begin_job(&t.job, message);
    place_arrays(&t.job, arrays, 2);
    t.signs = new_buffer(&t.job, args->signs, args->signs_length * (ptrdiff_t)sizeof(float));
    const bool in_place =
        call->in.itemsize == call->out.itemsize && fk_same_places(&call->out, &call->in);
    if (!in_place && fk_may_overlap(&call->out, &call->in))
        arrays[0] = saved_copy(&t.job, &arrays[0], strides);
    encode_passes(&t, &arrays[1], &arrays[0]);
    finish_job(&t.job);
    return end_job(&t.job);
}
