/* Which array each axis is transformed into, and in what slabs. */
#include "ops/hadamard/plan.h"

#include <string.h>

#include "ops/copy/plan.h"
#include "core/dtypes.h"
#include "core/layout.h"
#include "core/system.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/radix_plan.h"
#include "ops/hadamard/tile.h"
#include "ops/hadamard/passes.h"
#include "ops/hadamard/wide_sums.h"

/* A batch that needs several trips goes through all of them one slab at a time. That keeps the
 * later trips in cache, and the temporaries small. This is a slab's size per thread. */
enum { SLAB_BYTES = 1 << 20 };

/* A slab of wide sums takes more passes, so a lone thread keeps it in the nearest caches. */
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

/* A temporary's layout, for items that are no larger than its own. */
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
    fk_team *team;
    const fk_hadamard_args *args;
    fk_temporary working;   /* where `out` lacks the working type; else NULL data */
    fk_temporary unordered; /* for long transforms in another order; else NULL data */
    int64_t *sums;          /* a slab of wide sums that `out` cannot take; else NULL */
    int64_t *high_sums;     /* a slab of the sums of upper halves, for wide sums; else NULL */
} plan;

static bool transforms(const fk_hadamard_args *args, int axis) { return args->axes >> axis & 1; }

static ptrdiff_t length_on(const fk_hadamard_args *args, const fk_array *out, int axis) {
    return args->block ? args->block : out->shape[axis];
}

/* Only a length that fits one tile changes its order on the way. */
static bool reorders_apart(const fk_hadamard_args *args, ptrdiff_t length) {
    return args->order != FK_NATURAL && length > FK_ONE_TILE_LENGTH;
}

/* This and the functions below return false if some integer result does not fit. */
static bool transform_and_reorder(const plan *p, fk_hadamard_args args, int axis,
                                  const fk_array *to, const fk_array *between,
                                  const fk_array *from) {
    ptrdiff_t length = length_on(&args, to, axis);
    fk_order order = args.order;
    args.order = FK_NATURAL;
    view storage;
    const fk_array *natural =
        retyped(&storage, &p->unordered.array, args.inverse ? from : to, to->shape);
    if (args.inverse) {
        fk_reorder(p->team, natural, from, axis, length, order, true);
        return fk_transform_axis(p->team, &args, axis, to, between, natural);
    }
    bool fits =
        fk_transform_axis(p->team, &args, axis, natural, between == to ? natural : between, from);
    fk_reorder(p->team, to, natural, axis, length, order, false);
    return fits;
}

/* Each axis grows or shrinks to its final length when its turn comes. Only the last one scales. */
static bool transform_slab(const plan *p, const fk_array *out, const fk_array *in) {
    const fk_array *working = p->working.array.data ? &p->working.array : out;
    bool out_has_work_type = out->dtype == p->working.array.dtype;
    view views[3];
    const fk_array *from = view_of(&views[0], in, in->shape);
    ptrdiff_t shape[FK_MAX_DIMS];
    for (int axis = 0; axis < out->ndim; axis++)
        views[0].shape[axis] = shape[axis] = fk_min(in->shape[axis], out->shape[axis]);
    int turn = 0;
    bool fits = true;
    for (int axis = out->ndim - 1; axis >= 0; axis--) {
        if (!transforms(p->args, axis)) continue;
        fk_hadamard_args args = *p->args;
        bool last = args.axes % ((uint64_t)1 << axis) == 0;
        if (!last) args.factor = 1, args.divisor = 1;
        shape[axis] = out->shape[axis];
        const fk_array *between = view_of(&views[++turn % 3], working, shape);
        const fk_array *to = last && !out_has_work_type ? out : between;
        if (reorders_apart(&args, length_on(&args, out, axis)))
            fits = transform_and_reorder(p, args, axis, to, between, from);
        else
            fits = fk_transform_axis(p->team, &args, axis, to, between, from);
        from = to;
    }
    return fits;
}

static const fk_array *packed_sums(view *v, int64_t *sums, const fk_array *like) {
    view_of(v, like, like->shape);
    fk_packed_strides(v->strides, like, sizeof *sums);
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
        fk_take_upper_halves(p->team, high, in->data);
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
    const fk_array *sums = p->sums ? packed_sums(&views[0], p->sums, out) : out;
    const fk_array *high = packed_sums(&views[1], p->high_sums, out);
    fk_hadamard_args undivided = *p->args;
    undivided.divisor = 1;
    if (undivided.inverse) undivided.signs = NULL;
    plan summing = *p;
    summing.args = &undivided;
    /* The transform of the items prefetches, so it goes first unless it overwrites them. */
    bool in_place = sums->data == in->data;
    if (!in_place) transform_slab(&summing, sums, in);
    transform_upper_halves(&summing, high, in);
    if (in_place) transform_slab(&summing, sums, in);
    if (!fk_finish_wide_sums(p->team, p->args, sums, high)) return false;
    /* A transform of length 1 only converts. */
    const fk_hadamard_args converting = {.block = 1, .factor = 1, .divisor = 1, .work = FK_INT64};
    return sums == out || fk_transform_axis(p->team, &converting, out->ndim - 1, out, NULL, sums);
}

/* Cuts the batch axes that lie outside every transformed axis, the outermost first. */
static void choose_slab(const plan *p, const fk_array *out, ptrdiff_t most, ptrdiff_t *slab) {
    ptrdiff_t bytes = fk_array_bytes(out);
    while (bytes > most) {
        int outermost = -1;
        for (int axis = 0; axis < out->ndim; axis++)
            if (slab[axis] > 1 &&
                (outermost < 0 || fk_abs(out->strides[axis]) > fk_abs(out->strides[outermost])))
                outermost = axis;
        if (transforms(p->args, outermost)) return;
        bytes /= slab[outermost];
        slab[outermost] = fk_max(1, most / bytes);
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
    view to, from;
    view_of(&to, out, out->shape);
    view_of(&from, in, in->shape);
    fk_cursor at;
    fk_cursor_seek(&at, &slabs, 0);
    for (ptrdiff_t left = fk_loops_size(&slabs); left; left--, fk_cursor_advance(&at, &slabs)) {
        to.array.data = out->data + at.offsets[0];
        from.array.data = in->data + at.offsets[1];
        for (int axis = 0; axis < out->ndim; axis++)
            to.shape[axis] = fk_min(slab[axis], out->shape[axis] - at.indices[axis] * slab[axis]);
        if (!(p->high_sums ? transform_wide_slab : transform_slab)(p, &to.array, &from.array))
            return FK_OVERFLOW;
    }
    return FK_OK;
}

static fk_status transform_apart(fk_team *team, const fk_hadamard_args *args, const fk_array *out,
                                 const fk_array *in) {
    bool complex = fk_is_complex(out->dtype);
    fk_dtype work = !complex ? args->work : args->work == FK_FLOAT32 ? FK_COMPLEX64 : FK_COMPLEX128;
    ptrdiff_t work_size = fk_dtype_size(work), longest = 0;
    for (int axis = 0; axis < out->ndim; axis++)
        if (transforms(args, axis)) longest = fk_max(longest, length_on(args, out, axis));
    bool reorders = reorders_apart(args, longest);
    bool is_wide = args->has_wide_sums && in->itemsize == 8;
    bool has_one_axis = (args->axes & (args->axes - 1)) == 0;
    if (longest <= FK_ONE_TILE_LENGTH && !reorders && has_one_axis && !is_wide) {
        bool fits = fk_transform_axis(team, args, __builtin_ctzll(args->axes), out,
                                      out->dtype == work ? out : NULL, in);
        return fits ? FK_OK : FK_OVERFLOW;
    }

    plan p = {team, args, .working.array.dtype = work};
    view slab;
    view_of(&slab, out, out->shape);
    bool is_alone = fk_team_size(team, fk_array_bytes(out)) == 1;
    choose_slab(&p, out, is_wide && is_alone ? WIDE_SLAB_BYTES : SLAB_BYTES * team->threads,
                slab.shape);
    fk_temporary sums = {0}, high_sums = {0};
    bool has_room = true;
    if (is_wide && (out->dtype != work || !fk_is_packed(out) || (uintptr_t)out->data % work_size))
        has_room = fk_temporary_like(&sums, &slab.array, work, work_size);
    else if (out->dtype != work)
        has_room = fk_temporary_like(&p.working, &slab.array, work, work_size);
    if (has_room && is_wide) has_room = fk_temporary_like(&high_sums, &slab.array, work, work_size);
    if (has_room && reorders)
        has_room =
            fk_temporary_like(&p.unordered, &slab.array, FK_BYTES, fk_max(work_size, in->itemsize));
    p.sums = (int64_t *)sums.array.data, p.high_sums = (int64_t *)high_sums.array.data;
    fk_status status = has_room ? transform_slabs(&p, out, in, slab.shape) : FK_NO_MEMORY;
    fk_free(p.working.array.data);
    fk_free(p.unordered.array.data);
    fk_free(p.sums);
    fk_free(p.high_sums);
    return status;
}

/* The commonest small call is one strip of contiguous lines, and needs no planning. */
static bool transform_one_strip(fk_team *team, const fk_hadamard_args *args, const fk_array *out,
                                const fk_array *in) {
    int last = out->ndim - 1;
    if (args->axes != (uint64_t)1 << last || args->bases || args->signs || args->divisor != 1 ||
        args->has_wide_sums || args->order != FK_NATURAL || in->dtype != args->work ||
        out->dtype != args->work)
        return false;
    ptrdiff_t bytes = out->itemsize;
    for (int axis = last; axis >= 0; bytes *= out->shape[axis--])
        if (in->shape[axis] != out->shape[axis] || in->strides[axis] != bytes ||
            out->strides[axis] != bytes)
            return false;
    ptrdiff_t distance = fk_abs((intptr_t)out->data - (intptr_t)in->data);
    if (bytes > FK_STRIP_BYTES || (distance && distance < bytes)) return false;
    int stages = fk_log2(length_on(args, out, last));
    ptrdiff_t pitch = out->itemsize << stages;
    fk_sweep_along(&(fk_sweeps){&fk_hadamard_tables[team->isa][args->work],
                                {out->data, pitch},
                                {fk_stage_for(team->scratch, out->data), pitch},
                                {in->data, pitch},
                                bytes >> fk_log2(pitch),
                                fk_pow2(stages),
                                .scale = args->factor},
                   0, stages);
    return true;
}

fk_status fk_hadamard(fk_team *team, const fk_hadamard_args *args, const fk_array *out,
                      const fk_array *in) {
    if (fk_array_size(out) == 0 || transform_one_strip(team, args, out, in)) return FK_OK;
    bool in_place = in->itemsize == out->itemsize && fk_same_places(out, in);
    if (in_place || !fk_may_overlap(out, in)) return transform_apart(team, args, out, in);
    fk_temporary saved;
    if (!fk_temporary_like(&saved, in, in->dtype, in->itemsize)) return FK_NO_MEMORY;
    fk_copy(team, &saved.array, in);
    fk_status status = transform_apart(team, args, out, &saved.array);
    fk_free(saved.array.data);
    return status;
}
