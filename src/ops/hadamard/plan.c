/* Chooses the way through memory: one pass, slabs or long columns, and a copy before or after. */
#include "ops/hadamard/plan.h"

#include "core/float_flags.h"
#include "core/layout.h"
#include "core/system.h"
#include "core/temporary.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/long_columns.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/passes.h"
#include "ops/hadamard/radix_plan.h"

/* Whether the input can be put in `out` and transformed there, with the same result. */
static bool can_hold(const fk_hadamard_params *params, const fk_array *out, const fk_array *in) {
    return in->dtype == out->dtype ||
           (out->dtype == fk_working_dtype(params, out) && !fk_sums_are_wide(params, in));
}

/* A tile gathers its lines in two dimensions only. A copy handles any layout at full speed, so it
 * goes first where the arrays share no long run. */
static bool is_better_copied_first(const fk_array *out, const fk_array *in) {
    enum { FEW_ITEMS = 1024 };
    if (fk_array_size(in) < FEW_ITEMS) return false;
    fk_loops loops = {0};
    const ptrdiff_t parts = 1 + fk_is_complex(in->dtype);
    fk_loops_add(&loops, (fk_loop){parts, {out->itemsize / parts, in->itemsize / parts}});
    for (int axis = 0; axis < in->ndim; axis++)
        fk_loops_add(&loops, (fk_loop){in->shape[axis], {out->strides[axis], in->strides[axis]}});
    fk_loops_simplify(&loops, FK_DST);
    const fk_loop *inner = &loops.at[0];
    if (fk_loops_finest(&loops, FK_SRC) > 0) return true;
    return loops.count > 1 &&
           inner->extent * inner->strides[FK_DST] == loops.at[1].strides[FK_DST] &&
           fk_abs(loops.at[1].strides[FK_DST]) < FK_CACHE_LINE;
}

static void copy_into(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src) {
    if (dst->dtype == src->dtype)
        fk_copy(cpu, dst, src);
    else
        fk_cast(cpu, &(fk_copy_params){.is_cast = true}, dst, src);
}

/* The steps that come before and after the transform itself, and work in `out`. */
typedef enum { NO_STEP, COPY, REORDER, REORDER_ROWS } extra_step;
typedef struct {
    extra_step before, after;
} extra_steps;

/* Where `out` can be reordered directly, a long transform needs no temporary for its order. */
static extra_steps choose_extra_steps(const fk_axis_call *call, const fk_array *out,
                                      const fk_array *in) {
    const fk_hadamard_params *params = &call->params;
    const bool is_disjoint = in->data != out->data;
    const bool copies = is_disjoint && can_hold(params, out, in) && is_better_copied_first(out, in);
    const extra_steps usual = {copies ? COPY : NO_STEP, NO_STEP};
    if (!fk_has_one_axis(params) || !fk_needs_reorder_pass(params, out, call->axis)) return usual;
    const bool has_long_rows = fk_is_reordered_in_place(
        out, call->axis, fk_transform_length(params, out->shape, call->axis), FK_TEMPORARY_BYTES);
    if (!params->inverse)
        return (extra_steps){usual.before, has_long_rows ? REORDER_ROWS : NO_STEP};
    if (in->dtype != out->dtype) return usual;
    if (has_long_rows) return (extra_steps){REORDER_ROWS, NO_STEP};
    return is_disjoint && !copies ? (extra_steps){REORDER, NO_STEP} : usual;
}

static void run_extra_step(fk_cpu_context *cpu, extra_step step, const fk_hadamard_params *params,
                           const fk_array *dst, const fk_array *src) {
    const int axis = __builtin_ctzll(params->axes);
    const ptrdiff_t length = fk_transform_length(params, dst->shape, axis);
    switch (step) {
    case NO_STEP: return;
    case COPY: copy_into(cpu, dst, src); return;
    case REORDER: fk_reorder(cpu, dst, src, axis, length, params->order, params->inverse); return;
    case REORDER_ROWS:
        fk_copy_padded(cpu, dst, src, axis);
        fk_reorder_in_place(cpu, dst, axis, length, params->order, params->inverse);
    }
}

/* `in` is nowhere longer than `out`. */
static fk_status transform_no_overlap(fk_cpu_context *cpu, const fk_hadamard_params *params,
                                      const fk_array *out, const fk_array *in) {
    fk_axis_call call = {cpu, *params, __builtin_ctzll(params->axes), fk_array_size(out)};
    const extra_steps extra = choose_extra_steps(&call, out, in);
    if (extra.before > COPY || extra.after > COPY) call.params.order = FK_NATURAL;
    fk_view copied;
    const fk_array *src = extra.before == NO_STEP ? in
                          : extra.before == COPY  ? fk_view_of(&copied, out, in->shape)
                                                  : out;
    const bool is_one_pass = fk_has_one_axis(params) && !fk_sums_are_wide(params, in) &&
                             !fk_needs_reorder_pass(&call.params, out, call.axis) &&
                             fk_is_one_pass(&call, out, src);
    fk_slab_plan plan;
    if (!is_one_pass && !fk_plan_slabs(&plan, cpu, &call.params, out, src)) return FK_NO_MEMORY;

    run_extra_step(cpu, extra.before, params, src, in);
    bool fits;
    if (is_one_pass)
        fits = fk_transform_axis(&call, out,
                                 out->dtype == fk_working_dtype(params, out) ? out : NULL, src);
    else if (fk_has_long_columns(&plan, &call.params, out, src))
        fits = fk_transform_long_columns(&plan, cpu, &call.params, out, src);
    else
        fits = fk_transform_slabs(&plan, cpu, &call.params, out, src);
    if (!is_one_pass) fk_free(plan.memory);
    run_extra_step(cpu, extra.after, params, out, out);
    return fits ? FK_OK : FK_OVERFLOW;
}

/* The commonest small call is one strip of contiguous lines, and needs no planning. */
static bool transform_one_strip(fk_cpu_context *cpu, const fk_hadamard_params *params,
                                const fk_array *out, const fk_array *in) {
    int last = out->ndim - 1;
    if (params->axes != (uint64_t)1 << last || params->bases || params->signs ||
        params->divisor != 1 || params->has_wide_sums || params->order != FK_NATURAL ||
        in->dtype != params->work || out->dtype != params->work)
        return false;
    ptrdiff_t bytes = out->itemsize;
    for (int axis = last; axis >= 0; bytes *= out->shape[axis--])
        if (in->shape[axis] != out->shape[axis] || in->strides[axis] != bytes ||
            out->strides[axis] != bytes)
            return false;
    ptrdiff_t distance = fk_abs((intptr_t)out->data - (intptr_t)in->data);
    if (bytes > FK_STRIP_BYTES || (distance && distance < bytes)) return false;
    int stages = fk_log2(fk_transform_length(params, out->shape, last));
    ptrdiff_t pitch = out->itemsize << stages;
    fk_take_overflow_flag();
    fk_run_stages_along(&(fk_radix_steps){&fk_hadamard_tables[cpu->isa][params->work],
                                          {out->data, pitch},
                                          {fk_buffer_for(cpu->scratch, out->data), pitch},
                                          {in->data, pitch},
                                          bytes >> fk_log2(pitch),
                                          fk_pow2(stages),
                                          .scale = params->factor},
                        0, stages);
    return true;
}

fk_status fk_hadamard(fk_cpu_context *cpu, const fk_hadamard_params *params, const fk_array *out,
                      const fk_array *in) {
    if (fk_array_size(out) == 0) return FK_OK;
    if (transform_one_strip(cpu, params, out, in))
        return fk_take_overflow_flag() ? FK_OVERFLOW : FK_OK;
    fk_view used;
    in = fk_slab_at(&used, in, out->shape, (ptrdiff_t[FK_MAX_DIMS]){0});
    if (fk_aliasing_of(in, out) != FK_OVERLAPPING)
        return transform_no_overlap(cpu, params, out, in);
    fk_temporary saved;
    if (!fk_temporary_like(&saved, in, in->dtype, in->itemsize)) return FK_NO_MEMORY;
    fk_copy(cpu, &saved.array, in);
    fk_status status = transform_no_overlap(cpu, params, out, &saved.array);
    fk_free(saved.array.data);
    return status;
}
