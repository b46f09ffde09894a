/* Divides a transform into passes, and chooses the array that holds the values between them. */
#include "core/layout.h"
#include "gpu/metal/ops.h"

enum {
    /* A thread does three stages between barriers, and so holds eight values. */
    VALUES_PER_THREAD_BITS = 3,
    /* Where the batch items are adjacent in memory, a tile has at least 2^RUN_BITS of them. */
    RUN_BITS = 4,
};

typedef struct {
    Encoder encoder;
    const fk_hadamard_params *params;
    int axis, tile_bits;
    ptrdiff_t length;
    id signs;
} transform;

static int ceil_log2(ptrdiff_t a) { return a > 1 ? fk_log2(a - 1) + 1 : 0; }

static AxisView axis_view_of(const transform *t, const BufferView *array, bool is_natural_end,
                             bool is_spectral_end) {
    fk_dtype dtype = array->array.dtype;
    return (AxisView){array->origin,
                      array->array.strides[t->axis],
                      dtype == FK_FLOAT32   ? TYPE_FLOAT32
                      : dtype == FK_FLOAT16 ? TYPE_FLOAT16
                                            : TYPE_BFLOAT16,
                      is_spectral_end ? t->params->order : FK_NATURAL,
                      is_natural_end && t->params->signs,
                      0};
}

/* A pass over a digit of `extent` values above `done` bits. */
static Pass plan_pass(const transform *t, const BufferView *dst, const BufferView *src, int done,
                      ptrdiff_t extent, bool first, bool last) {
    enum { DISTANCE = OPERANDS }; /* in the destination; only to sort by */
    const bool inverse = t->params->inverse;
    const fk_array *out = &dst->array;
    const ptrdiff_t step = out->strides[t->axis], span = extent << done;
    fk_loops batch = {0};
    for (int axis = 0; axis < out->ndim; axis++)
        if (axis != t->axis)
            fk_loops_add(&batch, (fk_loop){out->shape[axis],
                                           {out->strides[axis], src->array.strides[axis], 0,
                                            out->strides[axis]}});
    fk_loops_add(&batch, (fk_loop){fk_pow2(done), {0, 0, 1, step}});
    fk_loops_add(&batch, (fk_loop){out->shape[t->axis] / span, {0, 0, span, span * step}});
    fk_loops_simplify(&batch, DISTANCE);
    const fk_loop inner = fk_loops_take(&batch, 0);
    return (Pass){.dst = axis_view_of(t, dst, last && inverse, last && !inverse),
                  .src = axis_view_of(t, src, first && !inverse, first && inverse),
                  .inner = pack_loop(inner),
                  .outer = pack_loops(&batch),
                  .available = (uint32_t)fk_min(src->array.shape[t->axis], out->shape[t->axis]),
                  .signs_length = (uint32_t)t->params->signs_length,
                  .length_bits = (uint32_t)fk_log2(t->length),
                  .done = (uint32_t)done,
                  .stages = (uint32_t)fk_log2(extent),
                  .batch_bits = (uint32_t)fk_max(
                      0, fk_min(t->tile_bits - fk_log2(extent), ceil_log2(inner.extent))),
                  .batch_is_inner = fk_abs(inner.strides[DISTANCE]) < fk_abs(step) << done,
                  .base_order = (uint32_t)extent,
                  .factor = last ? (float)t->params->factor : 1};
}

static void encode_stages(transform *t, const BufferView *dst, const BufferView *src, int done,
                          int stages, bool last) {
    const Pass pass = plan_pass(t, dst, src, done, fk_pow2(stages), done == 0, last);
    encode(
        &t->encoder,
        (dispatch){BUTTERFLIES,
                   &pass,
                   sizeof pass,
                   {dst->buffer, src->buffer, t->signs},
                   fk_ceil_div(pass.inner.extent, fk_pow2((int)pass.batch_bits)) * pass.outer.size,
                   (ptrdiff_t)sizeof(float) << (pass.batch_bits + pass.stages),
                   .steps = fk_array_size(&dst->array) * (1 + stages / VALUES_PER_THREAD_BITS)});
}

static void encode_base_matmul(transform *t, const BufferView *dst, const BufferView *src, int done,
                               fk_base_matrix base) {
    const Pass pass = plan_pass(t, dst, src, done, base.order, false, true);
    const ptrdiff_t batch_items = (ptrdiff_t)pass.inner.extent * pass.outer.size;
    id packed_signs =
        new_buffer(&t->encoder, base.packed_signs, base.order * fk_packed_row_bytes(base.order));
    encode(&t->encoder,
           (dispatch){BASE_MATMUL,
                      &pass,
                      sizeof pass,
                      {dst->buffer, src->buffer, t->signs, packed_signs},
                      .steps = fk_array_size(&dst->array) * base.order,
                      .groups = fk_ceil_div(batch_items,
                                            fk_pow2(metal.pipelines[BASE_MATMUL].thread_bits)) *
                                fk_ceil_div(base.order, MATMUL_ROWS)});
}

static void encode_passes(transform *t, const BufferView *dst, const BufferView *src) {
    const bool has_base_matrix = t->params->bases && t->params->bases[t->axis].packed_signs;
    const int stages =
        fk_log2(has_base_matrix ? t->length / t->params->bases[t->axis].order : t->length);
    const int max_across = (int)fk_max(1, t->tile_bits - RUN_BITS);
    const bool output_holds_intermediate =
        dst->array.dtype == FK_FLOAT32 && t->params->order == FK_NATURAL && !has_base_matrix;
    const bool is_along_memory = fk_abs(dst->array.strides[t->axis]) == dst->array.itemsize;
    const bool fits = stages <= t->tile_bits && !output_holds_intermediate;
    const int first_stages =
        (int)fk_min(stages, is_along_memory || fits ? t->tile_bits : max_across);
    ptrdiff_t strides[FK_MAX_DIMS];
    const bool needs_scratch =
        has_base_matrix || (first_stages < stages && !output_holds_intermediate);
    const BufferView intermediate =
        needs_scratch ? new_array_like(&t->encoder, &dst->array, FK_FLOAT32, sizeof(float), strides)
                      : *dst;
    int done = 0;
    do {
        const int count = done ? (int)fk_min(stages - done, max_across) : first_stages;
        const bool last = done + count == stages && !has_base_matrix;
        encode_stages(t, last ? dst : &intermediate, done ? &intermediate : src, done, count, last);
        done += count;
    } while (done < stages);
    if (has_base_matrix) encode_base_matmul(t, dst, &intermediate, done, t->params->bases[t->axis]);
}

static fk_status run(const fk_call *call, char *message) {
    if (fk_array_size(call->out) == 0) return FK_OK;
    const fk_hadamard_params *params = &call->params.hadamard;
    const pipeline *props = &metal.pipelines[BUTTERFLIES];
    transform t = {.params = params, .axis = __builtin_ctzll(params->axes)};
    t.length = fk_transform_length(params, call->out->shape, t.axis);
    t.tile_bits = (int)fk_min(props->thread_bits + VALUES_PER_THREAD_BITS,
                              fk_log2(props->shared_bytes / (ptrdiff_t)sizeof(float)));
    BufferView arrays[] = {{.array = *call->in}, {.array = *call->out}};
    ptrdiff_t strides[FK_MAX_DIMS];
    open_encoder(&t.encoder, message);
    bind_arrays(&t.encoder, arrays, 2);
    t.signs =
        new_buffer(&t.encoder, params->signs, params->signs_length * (ptrdiff_t)sizeof(float));
    if (fk_aliasing_of(call->in, call->out) == FK_OVERLAPPING)
        arrays[0] = temporary_copy(&t.encoder, &arrays[0], strides);
    encode_passes(&t, &arrays[1], &arrays[0]);
    commit_and_wait(&t.encoder);
    return close_encoder(&t.encoder);
}

static bool has_shader_type(const fk_array *array) {
    return array->dtype == FK_FLOAT32 || array->dtype == FK_FLOAT16 || array->dtype == FK_BFLOAT16;
}

static const char *unsupported_reason(const fk_call *call) {
    if (why_not_computable(call->in)) return why_not_computable(call->in);
    if (why_not_computable(call->out)) return why_not_computable(call->out);
    if (!has_shader_type(call->in) || !has_shader_type(call->out))
        return "Metal transforms only float32, float16 and bfloat16";
    const fk_hadamard_params *params = &call->params.hadamard;
    if (!fk_is_power_of_two((ptrdiff_t)params->axes)) return "Metal transforms one axis at a time";
    return params->bases && params->bases[__builtin_ctzll(params->axes)].outer
               ? "Metal applies no Kronecker product of several base matrices"
               : NULL;
}

const metal_op hadamard_op = {run, unsupported_reason, .counts_bytes = false};
