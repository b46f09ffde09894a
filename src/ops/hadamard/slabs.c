#include "ops/hadamard/slabs.h"

#include "core/compiler.h"
#include "core/layout.h"
#include "core/system.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/passes.h"
#include "ops/hadamard/wide_sums.h"

/* A single thread keeps a slab of this many bytes of sums in L2, beside its input. Several threads
 * need larger slabs, because they wait for each other after every pass. */
enum { CACHED_SLAB_BYTES = 256 << 10 };

static bool transforms(const fk_hadamard_params *params, int axis) {
    return params->axes >> axis & 1;
}

/* Sets the slab's shape. Axes inside a transformed one are cut only to keep the temporaries small.
 */
static void choose_slab(fk_view *slab, const fk_cpu_context *cpu, const fk_hadamard_params *params,
                        const fk_array *out, ptrdiff_t temporary_item) {
    ptrdiff_t units[FK_MAX_DIMS];
    for (int axis = 0; axis < out->ndim; axis++)
        units[axis] = transforms(params, axis) ? fk_transform_length(params, out->shape, axis) : 1;
    const ptrdiff_t work_size = fk_dtype_size(fk_working_dtype(params, out));
    const int threads = fk_thread_count(cpu, fk_array_size(out) * work_size);
    fk_view_of(slab, out, out->shape);
    fk_cut_slab(slab, units,
                (threads == 1 ? CACHED_SLAB_BYTES : FK_TEMPORARY_BYTES * threads) /
                    fk_max(work_size, temporary_item),
                false);
    if (temporary_item)
        fk_cut_slab(slab, units, FK_TEMPORARY_BYTES * threads / temporary_item, true);
}

bool fk_plan_slabs(fk_slab_plan *plan, const fk_cpu_context *cpu, const fk_hadamard_params *params,
                   const fk_array *out, const fk_array *in) {
    const fk_dtype work = fk_working_dtype(params, out);
    const ptrdiff_t size = fk_dtype_size(work);
    const bool is_wide = fk_sums_are_wide(params, in), has_working = !is_wide && out->dtype != work;
    bool reorders = false;
    for (int axis = 0; axis < out->ndim; axis++)
        reorders |= transforms(params, axis) && fk_needs_reorder_pass(params, out, axis);
    /* `out` can stand in for one of the two while the other is in use. */
    const bool shares = reorders && has_working && fk_has_one_axis(params) &&
                        (!params->inverse || in->dtype == out->dtype);
    ptrdiff_t sizes[] = {has_working * size, (reorders && !shares) * fk_max(size, in->itemsize),
                         is_wide * size, is_wide * size};
    choose_slab(&plan->slab, cpu, params, out, sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    if (out->dtype == work && fk_is_dense(&plan->slab.array) && fk_is_aligned(out)) sizes[2] = 0;

    /* Each temporary starts a cache line. */
    const ptrdiff_t items = fk_round_up(fk_array_size(&plan->slab.array), FK_CACHE_LINE);
    ptrdiff_t bytes;
    if (__builtin_mul_overflow(items, sizes[0] + sizes[1] + sizes[2] + sizes[3], &bytes))
        return false;
    char *next = plan->memory = bytes ? fk_allocate(bytes) : NULL;
    if (bytes && !next) return false;
    char **const temporaries[] = {&plan->working, &plan->unordered, &plan->sums, &plan->high_sums};
    for (int i = 0; i < 4; i++) {
        *temporaries[i] = sizes[i] ? next : NULL;
        if (sizes[i]) next += items * sizes[i];
    }
    if (shares) plan->unordered = plan->working;
    return true;
}

/* The work on one slab. Its functions return false if some result does not fit. */
typedef struct {
    const fk_slab_plan *plan;
    fk_axis_call call; /* without its axis */
} slab_job;

static bool transform_and_reorder(const slab_job *job, fk_axis_call call, const fk_array *dst,
                                  const fk_array *intermediate, const fk_array *src) {
    const ptrdiff_t length = fk_transform_length(&call.params, dst->shape, call.axis);
    const fk_order order = call.params.order;
    call.params.order = FK_NATURAL;
    fk_view view;
    const fk_array *natural =
        fk_dense_view(&view, job->plan->unordered, (call.params.inverse ? src : dst)->dtype, dst);
    const bool shares = job->plan->unordered == job->plan->working;
    if (call.params.inverse) {
        fk_reorder(call.cpu, natural, src, call.axis, length, order, true);
        if (shares) fk_copy(call.cpu, dst, natural);
        return fk_transform_axis(&call, dst, intermediate, shares ? dst : natural);
    }
    const bool fits = fk_transform_axis(&call, shares ? dst : natural,
                                        intermediate == dst ? natural : intermediate, src);
    if (shares) fk_copy(call.cpu, natural, dst);
    fk_reorder(call.cpu, dst, natural, call.axis, length, order, false);
    return fits;
}

/* Each axis is padded to its final length when it is transformed. Only the last axis applies the
 * scale. */
static bool transform_slab(const slab_job *job, const fk_array *out, const fk_array *in) {
    const fk_hadamard_params *params = &job->call.params;
    fk_view views[3];
    const fk_array *working = job->plan->working ? fk_dense_view(&views[2], job->plan->working,
                                                                 fk_working_dtype(params, out), out)
                                                 : out;
    int n_transformed = 0;
    bool fits = true;
    for (int axis = out->ndim - 1; axis >= 0; axis--) {
        if (!transforms(params, axis)) continue;
        fk_axis_call call = job->call;
        call.axis = axis;
        const bool last = params->axes % ((uint64_t)1 << axis) == 0;
        if (!last) call.params.factor = 1, call.params.divisor = 1;
        fk_view *view = &views[n_transformed++ % 2];
        const fk_array *intermediate = fk_view_of(view, working, in->shape);
        view->shape[axis] = out->shape[axis];
        const fk_array *dst = last && working != out ? out : intermediate;
        if (fk_needs_reorder_pass(params, out, axis))
            fits &= transform_and_reorder(job, call, dst, intermediate, in);
        else
            fits &= fk_transform_axis(&call, dst, intermediate, in);
        in = dst;
    }
    return fits;
}

static void transform_upper_halves(const slab_job *job, const fk_array *high, const fk_array *in) {
    fk_array halves = *in;
    bool is_like_high = in->dtype == FK_INT64;
    for (int axis = 0; axis < in->ndim; axis++)
        is_like_high &= in->shape[axis] == high->shape[axis] &&
                        (high->shape[axis] == 1 || in->strides[axis] == high->strides[axis]);
    if (is_like_high) { /* a shift is faster than a strided read */
        fk_take_upper_halves(job->call.cpu, high, in->data);
        halves = *high;
    } else { /* every supported processor is little-endian */
        halves.data += 4, halves.itemsize = 4;
        halves.dtype = in->dtype == FK_INT64 ? FK_INT32 : FK_UINT32;
    }
    transform_slab(job, high, &halves);
}

/* A wide sum is found from two transforms: that of the items gives its low 64 bits, and that of
 * their upper halves the rest. */
static bool transform_wide_slab(const slab_job *job, const fk_array *out, const fk_array *in) {
    const fk_slab_plan *plan = job->plan;
    fk_view views[2];
    const fk_array *sums = plan->sums ? fk_dense_view(&views[0], plan->sums, FK_INT64, out) : out;
    const fk_array *high = fk_dense_view(&views[1], plan->high_sums, FK_INT64, out);
    slab_job summing = *job;
    summing.call.params.divisor = 1;
    if (job->call.params.inverse) summing.call.params.signs = NULL;
    /* The transform of the items prefetches, so it goes first unless it overwrites them. */
    bool in_place = sums->data == in->data;
    if (!in_place) transform_slab(&summing, sums, in);
    transform_upper_halves(&summing, high, in);
    if (in_place) transform_slab(&summing, sums, in);
    return fk_finish_wide_sums(job->call.cpu, &job->call.params, sums, high) &&
           (sums == out || fk_narrow_sums(job->call.cpu, out, sums));
}

bool fk_transform_slabs(const fk_slab_plan *plan, fk_cpu_context *cpu,
                        const fk_hadamard_params *params, const fk_array *out, const fk_array *in) {
    slab_job job = {plan, {cpu, *params, .whole_items = fk_array_size(out)}};
    ptrdiff_t start[FK_MAX_DIMS] = {0};
    bool fits = true;
    do {
        /* Signs come with one axis only, and a slab may hold just some blocks of it. */
        if (params->signs)
            job.call.params.signs = (const char *)params->signs +
                                    start[__builtin_ctzll(params->axes)] % params->signs_length *
                                        fk_dtype_size(params->work);
        fk_view dst, src;
        fk_slab_at(&dst, out, plan->slab.shape, start);
        fk_slab_at(&src, in, dst.shape, start);
        fits &=
            (plan->high_sums ? transform_wide_slab : transform_slab)(&job, &dst.array, &src.array);
    } while (fk_next_slab(out, plan->slab.shape, start));
    return fits;
}
