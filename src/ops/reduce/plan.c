/* Chooses the two loops that the kernels see, and divides the other loops among threads. */
#include "ops/reduce/plan.h"

#include <string.h>

#include "ops/reduce/parallel.h"
#include "ops/reduce/reorder.h"

enum {
    /* A loop this long fills the vectors of any kernel. */
    LONG_LOOP = 64,
    /* A job of fewer items spends more time starting than reducing. */
    SMALL_JOB = 256,
    /* Threads get tiles of columns no narrower than this: memory is slow in shorter runs. */
    COLUMN_RUN_BYTES = 4096,
    PARTS_PER_THREAD = 4,
    /* A slice of several loops with this many items is worth jobs of its own. */
    LARGE_SLICE = 1024,
    /* Below these sizes, of a slice and of a job, gathering is faster than reducing in place. */
    GATHERED_SLICE_BYTES = 256,
    GATHERED_JOB_BYTES = 2048,
};

static fk_reduce_job describe_job(const fk_cpu_context *cpu, const fk_reduce_params *params,
                                  const fk_array *in) {
    return (fk_reduce_job){.data = in->data,
                           .dtype = in->dtype,
                           .nan = params->nan,
                           .wants_index = params->has_indices,
                           .lead_bytes = cpu->tuning.lead_bytes,
                           .n_extrema = params->n_extrema,
                           .extrema = {{.kind = params->extrema[0]},
                                       {.kind = params->extrema[params->n_extrema - 1]}}};
}

/* `bytes` is one thread's share. */
static fk_prefetch_mode prefetch_mode_for(const fk_cpu_context *cpu, ptrdiff_t bytes,
                                          bool has_gaps) {
    if (bytes < cpu->tuning.prefetch_bytes) return FK_NO_PREFETCH;
    bool is_long = bytes >= cpu->tuning.spread_bytes;
    return is_long && !has_gaps ? FK_PREFETCH_STREAMS : FK_PREFETCH_ONE_STREAM;
}

static void flip_loop(fk_loop *loop, ptrdiff_t *origins) {
    for (int k = 0; k < FK_OPERANDS; k++) {
        origins[k] += (loop->extent - 1) * loop->strides[k];
        loop->strides[k] = -loop->strides[k];
    }
}

/* Puts the kept loops in `tiles` and the reduced ones in `steps`. All run forwards through the
 * input, except where the direction decides ties, or how soon a bool decides the result. */
static void gather_loops(fk_reduce_work *w, const fk_array *in) {
    const fk_reduce_params *params = w->params;
    ptrdiff_t flat_stride = w->job.wants_index, shift[FK_OPERANDS] = {0};
    bool may_flip = !w->job.wants_index && in->dtype != FK_BOOL;
    w->tiles.count = w->steps.count = 0;
    memset(w->origins, 0, sizeof w->origins);
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        fk_loop loop = {in->shape[axis], {in->strides[axis]}};
        if (params->axes >> axis & 1) {
            loop.strides[FK_FLAT_INDEX] = flat_stride;
            flat_stride *= loop.extent;
            if (loop.strides[FK_INPUT] < 0 && may_flip) flip_loop(&loop, shift);
            /* Of an item that is repeated, the first copy wins. */
            if (loop.strides[FK_INPUT]) fk_loops_add(&w->steps, loop);
            continue;
        }
        for (int e = 0; e < params->n_extrema; e++) {
            const fk_array *values = fk_reduce_values(params, w->out, e),
                           *indices = fk_reduce_indices(params, w->out, e);
            if (values) loop.strides[FK_VALUES + FK_PER_EXTREMUM * e] = values->strides[axis];
            if (indices) loop.strides[FK_INDICES + FK_PER_EXTREMUM * e] = indices->strides[axis];
        }
        if (loop.strides[FK_INPUT] < 0) flip_loop(&loop, w->origins);
        fk_loops_add(&w->tiles, loop);
    }
    w->job.data += shift[FK_INPUT];
    fk_loops_simplify(&w->tiles, FK_INPUT);
    fk_loops_simplify(&w->steps, FK_INPUT);
}

/* Takes the innermost loop of at least `wanted` steps, or else the longest. */
static fk_loop take_long_loop(fk_loops *loops, ptrdiff_t wanted) {
    int longest = 0;
    for (int i = 1; i < loops->count && loops->at[longest].extent < wanted; i++)
        if (loops->at[i].extent > loops->at[longest].extent) longest = i;
    return fk_loops_take(loops, longest);
}

/* Whether each output carries on through a kept loop and the next. */
static bool outputs_continue(const fk_loop *inner) {
    for (int k = FK_VALUES; k < FK_OPERANDS; k++)
        if (inner[1].strides[k] != inner->extent * inner->strides[k]) return false;
    return true;
}

/* Adjacent slices that are too few for a job of their own, or for a vector, are gathered in runs.
 */
static bool gathers_runs(const fk_reduce_work *w) {
    const fk_loop *inner = &w->tiles.at[0];
    const ptrdiff_t size = w->gather.size;
    if (w->tiles.count < 2 || inner->strides[FK_INPUT] != size || !outputs_continue(inner))
        return false;
    if (inner->extent < w->gather.kernels->lanes)
        return w->along.extent * size < GATHERED_SLICE_BYTES &&
               inner->extent * inner[1].extent >= w->gather.kernels->lanes;
    return inner->extent * w->along.extent * size < GATHERED_JOB_BYTES;
}

/* Adjacent slices that fill only the narrower vectors of a processor are reduced in those. */
static void choose_kernels(fk_reduce_work *w) {
    const fk_loop *inner = &w->tiles.at[0];
    w->gather.kernels = fk_reduce_tables[w->gather.isa](&w->job);
    if (w->gather.isa != FK_AVX512 || !w->tiles.count || w->reduces_across ||
        inner->strides[FK_INPUT] != w->gather.size || inner->extent >= w->gather.kernels->lanes ||
        w->along.extent * w->gather.size < GATHERED_SLICE_BYTES)
        return;
    const fk_reduce_kernels *narrower = fk_reduce_tables[FK_AVX2](&w->job);
    if (inner->extent >= narrower->lanes) w->gather.kernels = narrower;
}

/* An index into several reduced loops is found by merging the winners of a slice's rows, or by
 * reading the loops in the order of the index. The latter suits small slices and adjacent ones. */
static void choose_along(fk_reduce_work *w) {
    const fk_loop *inner = &w->steps.at[0];
    const bool has_several_loops =
        w->steps.count > 1 || (w->steps.count == 1 && inner->strides[FK_FLAT_INDEX] > 1);
    const bool has_spread_index = has_several_loops && w->job.wants_index;
    w->reduces_across =
        !w->tiles.count ? has_several_loops
                        : has_spread_index && fk_loops_size(&w->steps) >= LARGE_SLICE &&
                              fk_abs(inner->strides[FK_INPUT]) < w->tiles.at[0].strides[FK_INPUT];
    w->counts_steps = has_spread_index && !w->reduces_across;
    if (w->counts_steps) fk_loops_simplify(&w->steps, FK_FLAT_INDEX);
    const bool takes_innermost =
        w->counts_steps || (!w->reduces_across && fk_loops_size(&w->tiles) >= SMALL_JOB);
    w->along = take_long_loop(&w->steps, takes_innermost ? 1 : LONG_LOOP);
}

static void choose_loops(fk_reduce_work *w, ptrdiff_t size) {
    choose_along(w);
    w->gather.size = size, w->gather.run = 1;
    choose_kernels(w);
    if (!w->reduces_across && gathers_runs(w)) {
        w->across = fk_loops_take(&w->tiles, 0);
        const fk_loop runs = fk_loops_take(&w->tiles, 0);
        w->gather.run = w->across.extent;
        w->across.extent *= runs.extent, w->across.strides[FK_INPUT] = runs.strides[FK_INPUT];
    } else {
        const ptrdiff_t wanted =
            w->along.extent >= SMALL_JOB ? 1 : fk_ceil_div(SMALL_JOB, w->along.extent);
        w->across = take_long_loop(w->reduces_across ? &w->steps : &w->tiles, wanted);
    }
    w->gather.between_items = w->along.strides[FK_INPUT];
    w->gather.between_slices = w->across.strides[FK_INPUT];
    fk_plan_gather(&w->gather, w->along.extent, w->across.extent, &w->job);
}

/* Threads get whole tiles while there are enough of those, and otherwise parts of tiles. */
static void cut_work(fk_reduce_work *w, int threads) {
    ptrdiff_t units = threads == 1 ? 1 : threads * PARTS_PER_THREAD;
    fk_loops *outer = w->reduces_across ? &w->steps : &w->tiles;
    w->count = fk_min(w->across.extent, w->gather.max_slices);
    w->length = w->along.extent;
    w->parts = 1;
    if (units > 1) {
        bool interleaved = fk_abs(w->gather.between_slices) < fk_abs(w->gather.between_items);
        ptrdiff_t share = w->across.extent * fk_loops_size(outer) / units;
        w->count =
            fk_min(w->count, fk_max(share, interleaved ? COLUMN_RUN_BYTES / w->gather.size : 1));
        w->count = fk_round_up(w->count, w->gather.run);
    }
    w->across_at = 0;
    while (!w->reduces_across && w->across_at < outer->count &&
           outer->at[w->across_at].strides[FK_INPUT] < w->across.strides[FK_INPUT])
        w->across_at++;
    fk_loop pieces = fk_loop_of_pieces(w->across, w->count);
    pieces.strides[FK_INPUT] = fk_slice_offset(&w->gather, w->count);
    fk_loops_insert(outer, w->across_at, pieces);
    ptrdiff_t tiles = fk_loops_size(&w->tiles), steps = fk_loops_size(&w->steps);
    if (tiles < units) {
        /* Merging costs by the slice, so wide tiles are cut as little as will do. */
        ptrdiff_t parts =
            fk_ceil_div(w->reduces_across || w->count < LONG_LOOP ? units : threads, tiles);
        w->length = fk_ceil_div(w->length, fk_ceil_div(parts, steps));
        w->parts = fk_min(parts, steps * fk_ceil_div(w->along.extent, w->length));
    }
    fk_loops_insert(&w->steps, 0, fk_loop_of_pieces(w->along, w->length));
}

/* The length of the input if all of it is one contiguous slice, or else 0. */
static ptrdiff_t single_run(const fk_reduce_params *params, const fk_array *in) {
    ptrdiff_t length = 1;
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        if (in->shape[axis] == 1) continue;
        if (!(params->axes >> axis & 1) || in->strides[axis] != length * in->itemsize) return 0;
        length *= in->shape[axis];
    }
    return length;
}

/* One contiguous slice needs no planning. If it is long enough for threads, its start is reduced
 * first: a NaN or a True there decides the result before the threads could wake. */
static bool reduce_single_run(fk_cpu_context *cpu, const fk_reduce_params *params,
                              const fk_array *out, const fk_array *in) {
    enum { TRIED_ITEMS = 256, TRIED_BOOLS = 256 << 10 };
    fk_reduce_job job = describe_job(cpu, params, in);
    ptrdiff_t length = single_run(params, in), size = in->itemsize;
    if (!length || job.nan != FK_NAN_WINS) return false;
    bool is_single_threaded = fk_thread_count(cpu, length * size) == 1;
    if (is_single_threaded) job.prefetch_mode = prefetch_mode_for(cpu, length * size, false);
    job.length = is_single_threaded
                     ? length
                     : fk_min(length / 4 + 1, in->dtype == FK_BOOL ? TRIED_BOOLS : TRIED_ITEMS);
    job.count = 1;
    int64_t found[2], states[2];
    for (int e = 0; e < 2; e++)
        job.extrema[e].found = (char *)&found[e], job.extrema[e].state = (char *)&states[e];
    if (!fk_reduce_tables[cpu->isa](&job)->rows(&job) && !is_single_threaded) return false;
    for (int e = 0; e < job.n_extrema; e++) {
        const fk_array *values = fk_reduce_values(params, out, e),
                       *indices = fk_reduce_indices(params, out, e);
        const char *value = job.wants_index ? in->data + found[e] * size : (char *)&found[e];
        if (values) fk_store_winner(values->data, in->dtype, size, fk_read_bits(value, size));
        if (indices) fk_store_indices(indices->data, 0, indices->dtype, &found[e], 1);
    }
    return true;
}

/* The indices along one axis of a small matrix, or of a few rows, are found in less time than it
 * takes to plan. */
static bool reduce_small_matrix(fk_cpu_context *cpu, const fk_reduce_params *params,
                                const fk_array *out, const fk_array *in) {
    enum {
        FEW_ITEMS = 96,
        FEW_ROWS = 128,
        FEW_LONG_ROWS = 1024,
        LONG_ROW_BYTES = 256,
        FEW_SHORT_ROWS = 48
    };
    const fk_array *indices = out;
    if (in->ndim != 2 || params->n_extrema != 1 || params->has_values) return false;
    int axis = params->axes == 2;
    ptrdiff_t length = in->shape[axis], count = in->shape[!axis],
              bytes = length * count * in->itemsize;
    if (params->axes != 1u << axis || params->nan != FK_NAN_WINS || fk_thread_count(cpu, bytes) > 1)
        return false;
    if (indices->dtype != FK_INT64 || indices->strides[!axis] != 8 || (uintptr_t)indices->data % 8)
        return false;
    bool is_tiny = length * count <= FEW_ITEMS;
    ptrdiff_t row_bytes = length * in->itemsize;
    ptrdiff_t max_rows = row_bytes >= LONG_ROW_BYTES  ? FEW_LONG_ROWS
                         : row_bytes >= FK_CACHE_LINE ? FEW_ROWS
                         : is_tiny                    ? 0
                                                      : FEW_SHORT_ROWS;
    bool has_rows = in->strides[axis] == in->itemsize && count <= max_rows;
    if (!has_rows && !is_tiny) return false;
    fk_reduce_job job = describe_job(cpu, params, in);
    job.length = length, job.count = count, job.stride = in->strides[!axis];
    job.prefetch_mode = prefetch_mode_for(cpu, bytes, job.stride != row_bytes);
    job.extrema[0].found = indices->data, job.extrema[0].state = cpu->scratch;
    if (fk_exit_on_leading_nan(&job, job.stride, in->itemsize)) return true;
    if (has_rows)
        fk_reduce_tables[cpu->isa](&job)->rows(&job);
    else
        fk_reduce_strided(&job, job.stride, in->strides[axis]);
    return true;
}

/* Whether the loops are short only because the outputs, or the flat index, have another order than
 * the input. */
static bool has_fragmented_loops(const fk_reduce_work *w) {
    enum { MANY_ITEMS = 16 << 10, SMALL_FRAGMENT = 1024 };
    const bool is_flat = w->tiles.count == 0;
    const fk_loops *loops = is_flat ? &w->steps : &w->tiles;
    if (loops->count < 3 ||
        fk_loops_size(loops) < MANY_ITEMS / (is_flat ? 1 : fk_loops_size(&w->steps)))
        return false;
    ptrdiff_t longest[2] = {1, 1};
    bool is_out_of_order = is_flat && w->job.wants_index;
    for (int i = 0; i < loops->count; i++) {
        longest[1] = fk_max(longest[1], fk_min(longest[0], loops->at[i].extent));
        longest[0] = fk_max(longest[0], loops->at[i].extent);
        if (!is_flat && i + 1 < loops->count) is_out_of_order |= !outputs_continue(&loops->at[i]);
    }
    return is_out_of_order &&
           longest[0] * (is_flat ? longest[1] : fk_loops_size(&w->steps)) < SMALL_FRAGMENT;
}

static fk_reducer reduce_in_order;

FK_NOINLINE fk_status reduce_planned(fk_cpu_context *cpu, const fk_reduce_params *params,
                                     const fk_array *out, const fk_array *in, bool may_reorder) {
    fk_reduce_work work;
    work.params = params;
    work.out = out;
    work.job = describe_job(cpu, params, in);
    work.gather.isa = cpu->isa, work.gather.is_swapped = params->is_swapped;
    gather_loops(&work, in);
    ptrdiff_t bytes = fk_loops_size(&work.tiles) * fk_loops_size(&work.steps) * in->itemsize;
    if (bytes == 0) return FK_OK;
    if (may_reorder && has_fragmented_loops(&work))
        return (work.tiles.count ? fk_reduce_to_reordered_outputs : fk_reduce_reordered_input)(
            reduce_in_order, cpu, params, out, in);
    work.gather.input_bytes = bytes;
    choose_loops(&work, in->itemsize);
    bool has_gaps =
        work.across.extent > 1 && work.across.strides[FK_INPUT] != work.along.extent * in->itemsize;
    work.job.prefetch_mode = prefetch_mode_for(cpu, bytes / fk_thread_count(cpu, bytes), has_gaps);
    cut_work(&work, fk_thread_count(cpu, bytes));
    if (!fk_run_reduce_work(cpu, &work, bytes)) return FK_NO_MEMORY;
    return atomic_load(&work.all_nan) ? FK_ALL_NAN : FK_OK;
}

static fk_status reduce_in_order(fk_cpu_context *cpu, const fk_reduce_params *params,
                                 const fk_array *out, const fk_array *in) {
    return reduce_planned(cpu, params, out, in, false);
}

fk_status fk_reduce(fk_cpu_context *cpu, const fk_call *call) {
    const fk_reduce_params *params = &call->params.reduce;
    const fk_array *out = call->out, *in = call->in;
    if (!params->is_swapped &&
        (reduce_single_run(cpu, params, out, in) || reduce_small_matrix(cpu, params, out, in)))
        return FK_OK;
    fk_status status = reduce_planned(cpu, params, out, in, true);
    if (status != FK_ALL_NAN || params->nan != FK_NAN_AS_WORST) return status;
    /* A winning NaN may only have tied with an infinity. A reduction with no outputs finds out. */
    const fk_reduce_params without_outputs = {params->axes, FK_NAN_LOSES, .n_extrema = 1,
                                              .is_swapped = params->is_swapped};
    return reduce_in_order(cpu, &without_outputs, NULL, in);
}
