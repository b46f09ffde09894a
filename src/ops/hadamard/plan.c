/* Chooses the array that each axis is transformed into, and cuts the batch into slabs. */
#include "ops/hadamard/plan.h"

#include <string.h>

#include "core/dtypes.h"
#include "core/float_flags.h"
#include "core/layout.h"
#include "core/system.h"
#include "core/temporary.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/passes.h"
#include "ops/hadamard/radix_plan.h"
#include "ops/hadamard/tile.h"
#include "ops/hadamard/wide_sums.h"

/* A batch that needs several passes goes through all of them one slab at a time. That keeps the
 * later passes in cache, and the temporaries small. This is a slab's size per thread. */
enum { SLAB_BYTES = 1 << 20 };

/* A slab of wide sums takes more passes, so a single thread keeps it in the nearest caches. */
enum { WIDE_SLAB_BYTES = 128 << 10 };

/* An array that owns its shape and strides. */
typedef struct {
    fk_array array;
    ptrdiff_t shape[FK_MAX_DIMS], strides[FK_MAX_DIMS];
} view;

static const fk_array *view_of(view *v, const fk_array *array, const ptrdiff_t *shape) {
    v->array = *array;
    v->array.shape = memcpy(v->shape, shape, array->ndim * sizeof *shape);
    v->array.strides = memcpy(v->strides, array->strides, array->ndim * sizeof *shape);
    return &v->array;
}

/* Returns a view with a temporary's layout, for items that are no larger than the temporary's. */
static const fk_array *retyped(view *v, const fk_array *temporary, const fk_array *like,
                               const ptrdiff_t *shape) {
    view_of(v, temporary, shape);
    for (int axis = 0; axis < temporary->ndim; axis++)
        v->strides[axis] = v->strides[axis] / temporary->itemsize * like->itemsize;
    v->array.dtype = like->dtype;
    v->array.itemsize = like->itemsize;
    return &v->array;
}

typedef struct {
    fk_cpu_context *cpu;
    const fk_hadamard_params *params;
    fk_temporary working;   /* where `out` lacks the working type; else NULL data */
    fk_temporary unordered; /* for long transforms in another order; else NULL data */
    int64_t *sums;          /* a slab of wide sums that `out` cannot take; else NULL */
    int64_t *high_sums;     /* a slab of the sums of upper halves, for wide sums; else NULL */
} plan;

static bool transforms(const fk_hadamard_params *params, int axis) {
    return params->axes >> axis & 1;
}

/* A length that fits one tile is reordered inside the tile. A longer one needs its own pass. */
static bool needs_reorder_pass(const fk_hadamard_params *params, ptrdiff_t length) {
    return params->order != FK_NATURAL && length > FK_ONE_TILE_LENGTH;
}

/* This and the functions below return false if some integer result does not fit. */
static bool transform_and_reorder(const plan *p, fk_hadamard_params params, int axis,
                                  const fk_array *dst, const fk_array *intermediate,
                                  const fk_array *src) {
    ptrdiff_t length = fk_transform_length(&params, dst->shape, axis);
    fk_order order = params.order;
    params.order = FK_NATURAL;
    view storage;
    const fk_array *natural =
        retyped(&storage, &p->unordered.array, params.inverse ? src : dst, dst->shape);
    if (params.inverse) {
        fk_reorder(p->cpu, natural, src, axis, length, order, true);
        return fk_transform_axis(p->cpu, &params, axis, dst, intermediate, natural);
    }
    bool fits = fk_transform_axis(p->cpu, &params, axis, natural,
                                  intermediate == dst ? natural : intermediate, src);
    fk_reorder(p->cpu, dst, natural, axis, length, order, false);
    return fits;
}

/* Each axis is padded or cut to its final length when it is transformed. Only the last axis applies
 * the scale. */
static bool transform_slab(const plan *p, const fk_array *out, const fk_array *in) {
    const fk_array *working = p->working.array.data ? &p->working.array : out;
    bool out_has_work_type = out->dtype == p->working.array.dtype;
    view views[3];
    const fk_array *src = view_of(&views[0], in, in->shape);
    ptrdiff_t shape[FK_MAX_DIMS];
    for (int axis = 0; axis < out->ndim; axis++)
        views[0].shape[axis] = shape[axis] = fk_min(in->shape[axis], out->shape[axis]);
    int n_transformed = 0;
    bool fits = true;
    for (int axis = out->ndim - 1; axis >= 0; axis--) {
        if (!transforms(p->params, axis)) continue;
        fk_hadamard_params params = *p->params;
        bool last = params.axes % ((uint64_t)1 << axis) == 0;
        if (!last) params.factor = 1, params.divisor = 1;
        shape[axis] = out->shape[axis];
        const fk_array *intermediate = view_of(&views[++n_transformed % 3], working, shape);
        const fk_array *dst = last && !out_has_work_type ? out : intermediate;
        if (needs_reorder_pass(&params, fk_transform_length(&params, out->shape, axis)))
            fits &= transform_and_reorder(p, params, axis, dst, intermediate, src);
        else
            fits &= fk_transform_axis(p->cpu, &params, axis, dst, intermediate, src);
        src = dst;
    }
    return fits;
}

static const fk_array *dense_sums(view *v, int64_t *sums, const fk_array *like) {
    view_of(v, like, like->shape);
    fk_dense_strides(v->strides, like, sizeof *sums);
    v->array.data = (char *)sums, v->array.dtype = FK_INT64, v->array.itemsize = sizeof *sums;
    return &v->array;
}

static void transform_upper_halves(const plan *p, const fk_array *high, const fk_array *in) {
    fk_array halves = *in;
    bool is_like_high = in->dtype == FK_INT64;
    for (int axis = 0; axis < in->ndim; axis++)
        is_like_high &= in->shape[axis] >= high->shape[axis] &&
                        (high->shape[axis] == 1 || in->strides[axis] == high->strides[axis]);
    if (is_like_high) { /* a shift is faster than a strided read */
        fk_take_upper_halves(p->cpu, high, in->data);
        halves = *high;
    } else { /* every supported processor is little-endian */
        halves.data += 4, halves.itemsize = 4;
        halves.dtype = in->dtype == FK_INT64 ? FK_INT32 : FK_UINT32;
    }
    transform_slab(p, high, &halves);
}

/* A wide sum is found from two transforms: that of the items gives its low 64 bits, and that of
 * their upper halves the rest. */
static bool transform_wide_slab(const plan *p, const fk_array *out, const fk_array *in) {
    view views[2];
    const fk_array *sums = p->sums ? dense_sums(&views[0], p->sums, out) : out;
    const fk_array *high = dense_sums(&views[1], p->high_sums, out);
    fk_hadamard_params undivided = *p->params;
    undivided.divisor = 1;
    if (undivided.inverse) undivided.signs = NULL;
    plan summing = *p;
    summing.params = &undivided;
    /* The transform of the items prefetches, so it goes first unless it overwrites them. */
    bool in_place = sums->data == in->data;
    if (!in_place) transform_slab(&summing, sums, in);
    transform_upper_halves(&summing, high, in);
    if (in_place) transform_slab(&summing, sums, in);
    if (!fk_finish_wide_sums(p->cpu, p->params, sums, high)) return false;
    /* A transform of length 1 only converts. */
    const fk_hadamard_params converting = {.block = 1, .factor = 1, .divisor = 1, .work = FK_INT64};
    return sums == out || fk_transform_axis(p->cpu, &converting, out->ndim - 1, out, NULL, sums);
}

/* Cuts the batch axes that lie outside every transformed axis, the outermost first. */
static void choose_slab(const plan *p, const fk_array *out, ptrdiff_t limit, ptrdiff_t *slab) {
    ptrdiff_t bytes = fk_array_bytes(out);
    while (bytes > limit) {
        int outermost = -1;
        for (int axis = 0; axis < out->ndim; axis++)
            if (slab[axis] > 1 &&
                (outermost < 0 || fk_abs(out->strides[axis]) > fk_abs(out->strides[outermost])))
                outermost = axis;
        if (transforms(p->params, outermost)) return;
        bytes /= slab[outermost];
        slab[outermost] = fk_max(1, limit / bytes);
        bytes *= slab[outermost];
    }
}

static fk_status transform_slabs(const plan *p, const fk_array *out, const fk_array *in,
                                 const ptrdiff_t *slab) {
    fk_loops slabs = {.count = out->ndim};
    for (int axis = 0; axis < out->ndim; axis++) {
        fk_loop whole = {out->shape[axis], {out->strides[axis], in->strides[axis]}};
        slabs.at[axis] = fk_loop_of_pieces(whole, slab[axis]);
    }
    view dst, src;
    view_of(&dst, out, out->shape);
    view_of(&src, in, in->shape);
    fk_cursor at;
    fk_cursor_seek(&at, &slabs, 0);
    bool fits = true;
    for (ptrdiff_t left = fk_loops_size(&slabs); left; left--, fk_cursor_advance(&at, &slabs)) {
        dst.array.data = out->data + at.offsets[0];
        src.array.data = in->data + at.offsets[1];
        for (int axis = 0; axis < out->ndim; axis++)
            dst.shape[axis] = fk_min(slab[axis], out->shape[axis] - at.indices[axis] * slab[axis]);
        fits &= (p->high_sums ? transform_wide_slab : transform_slab)(p, &dst.array, &src.array);
    }
    return fits ? FK_OK : FK_OVERFLOW;
}

static fk_status transform_no_overlap(fk_cpu_context *cpu, const fk_hadamard_params *params,
                                      const fk_array *out, const fk_array *in) {
    bool complex = fk_is_complex(out->dtype);
    fk_dtype work = complex ? fk_complex_dtype(params->work) : params->work;
    ptrdiff_t work_size = fk_dtype_size(work), longest = 0;
    for (int axis = 0; axis < out->ndim; axis++)
        if (transforms(params, axis))
            longest = fk_max(longest, fk_transform_length(params, out->shape, axis));
    bool reorders = needs_reorder_pass(params, longest);
    bool is_wide = params->has_wide_sums && in->itemsize == 8;
    bool has_one_axis = (params->axes & (params->axes - 1)) == 0;
    if (longest <= FK_ONE_TILE_LENGTH && !reorders && has_one_axis && !is_wide) {
        bool fits = fk_transform_axis(cpu, params, __builtin_ctzll(params->axes), out,
                                      out->dtype == work ? out : NULL, in);
        return fits ? FK_OK : FK_OVERFLOW;
    }

    plan p = {cpu, params, .working.array.dtype = work};
    view slab;
    view_of(&slab, out, out->shape);
    bool is_single_threaded = fk_thread_count(cpu, fk_array_bytes(out)) == 1;
    choose_slab(&p, out,
                is_wide && is_single_threaded ? WIDE_SLAB_BYTES : SLAB_BYTES * cpu->threads,
                slab.shape);
    fk_temporary sums = {0}, high_sums = {0};
    bool has_memory = true;
    if (is_wide && (out->dtype != work || !fk_is_dense(out) || (uintptr_t)out->data % work_size))
        has_memory = fk_temporary_like(&sums, &slab.array, work, work_size);
    else if (out->dtype != work)
        has_memory = fk_temporary_like(&p.working, &slab.array, work, work_size);
    if (has_memory && is_wide)
        has_memory = fk_temporary_like(&high_sums, &slab.array, work, work_size);
    if (has_memory && reorders)
        has_memory =
            fk_temporary_like(&p.unordered, &slab.array, FK_BYTES, fk_max(work_size, in->itemsize));
    p.sums = (int64_t *)sums.array.data, p.high_sums = (int64_t *)high_sums.array.data;
    fk_status status = has_memory ? transform_slabs(&p, out, in, slab.shape) : FK_NO_MEMORY;
    fk_free(p.working.array.data);
    fk_free(p.unordered.array.data);
    fk_free(p.sums);
    fk_free(p.high_sums);
    return status;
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
    if (fk_aliasing_of(in, out) != FK_OVERLAPPING)
        return transform_no_overlap(cpu, params, out, in);
    fk_temporary saved;
    if (!fk_temporary_like(&saved, in, in->dtype, in->itemsize)) return FK_NO_MEMORY;
    fk_copy(cpu, &saved.array, in);
    fk_status status = transform_no_overlap(cpu, params, out, &saved.array);
    fk_free(saved.array.data);
    return status;
}
