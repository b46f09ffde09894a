/* Which two loops the kernels see, and how the rest is cut for threads. */
#include "ops/reduce/plan.h"

#include <string.h>

#include "ops/reduce/parallel.h"

enum {
    /* A loop this long fills the vectors of any kernel. */
    LONG_LOOP = 64,
    /* A scan of fewer items spends more time starting than scanning. */
    SMALL_SCAN = 256,
    /* Threads get tiles of columns no narrower than this: memory is slow in shorter runs. */
    COLUMN_RUN_BYTES = 4096,
    PARTS_PER_THREAD = 4,
};

static fk_scan describe_scan(const fk_reduce_args *args, const fk_array *in) {
    bool wants_index = args->goals[0].indices.data;
    bool skips =
        args->skip_nan && (fk_is_float(in->dtype) || (in->dtype == FK_TIME && !wants_index));
    return (fk_scan){.data = in->data,
                     .dtype = in->dtype,
                     .nan = !skips        ? FK_NAN_WINS
                            : wants_index ? FK_NAN_AS_WORST
                                          : FK_NAN_LOSES,
                     .wants_index = wants_index,
                     .goal_count = args->goal_count,
                     .goals = {{.extreme = args->goals[0].extreme},
                               {.extreme = args->goals[args->goal_count - 1].extreme}}};
}

static const fk_reduce_kernels *kernels_for(fk_isa isa, const fk_scan *scan) {
    return fk_reduce_tables[isa]((fk_ordering){scan->dtype, scan->goals[0].extreme, scan->nan},
                                 scan->wants_index);
}

/* `bytes` is one thread's share. */
static fk_fetching fetching_for(const fk_team *team, ptrdiff_t bytes, bool has_gaps) {
    if (bytes < team->sizes.hinted_bytes) return FK_UNHINTED;
    bool is_long = bytes >= team->sizes.stream_bytes;
    return is_long && !has_gaps ? FK_AS_SEVERAL_STREAMS : FK_AS_ONE_STREAM;
}

static void turn_round(fk_loop *loop, ptrdiff_t *origins) {
    for (int k = 0; k < FK_OPERANDS; k++) {
        origins[k] += (loop->extent - 1) * loop->strides[k];
        loop->strides[k] = -loop->strides[k];
    }
}

/* Leaves the kept loops in `tiles` and the reduced ones in `steps`. All run forwards through the
 * input, except where the direction decides ties, or how soon a bool settles the answer. */
static void gather_loops(fk_reduce_work *w, const fk_array *in) {
    const fk_reduce_args *args = w->args;
    ptrdiff_t flat_stride = w->scan.wants_index, shift[FK_OPERANDS] = {0};
    bool may_turn = !w->scan.wants_index && in->dtype != FK_BOOL;
    w->tiles.count = w->steps.count = 0;
    memset(w->origins, 0, sizeof w->origins);
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        fk_loop loop = {in->shape[axis], {in->strides[axis]}};
        if (args->axes >> axis & 1) {
            loop.strides[FK_FLAT_INDEX] = flat_stride;
            flat_stride *= loop.extent;
            if (loop.strides[FK_INPUT] < 0 && may_turn) turn_round(&loop, shift);
            /* Of an item that is repeated, the first copy wins. */
            if (loop.strides[FK_INPUT]) fk_loops_add(&w->steps, loop);
            continue;
        }
        for (int g = 0; g < args->goal_count; g++) {
            const fk_goal *goal = &args->goals[g];
            if (goal->values.data)
                loop.strides[FK_VALUES + FK_PER_GOAL * g] = goal->values.strides[axis];
            if (goal->indices.data)
                loop.strides[FK_INDICES + FK_PER_GOAL * g] = goal->indices.strides[axis];
        }
        if (loop.strides[FK_INPUT] < 0) turn_round(&loop, w->origins);
        fk_loops_add(&w->tiles, loop);
    }
    w->scan.data += shift[FK_INPUT];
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

static void choose_loops(fk_reduce_work *w, ptrdiff_t size) {
    w->along = take_long_loop(&w->steps, fk_loops_size(&w->tiles) >= SMALL_SCAN ? 1 : LONG_LOOP);
    w->folds = w->tiles.count == 0 && (w->steps.count > 0 || w->along.strides[FK_FLAT_INDEX] > 1);
    ptrdiff_t wanted = w->along.extent >= SMALL_SCAN ? 1 : fk_ceil_div(SMALL_SCAN, w->along.extent);
    w->across = take_long_loop(w->folds ? &w->steps : &w->tiles, wanted);
    w->feed.size = size;
    w->feed.between_items = w->along.strides[FK_INPUT];
    w->feed.between_slices = w->across.strides[FK_INPUT];
    fk_choose_feed(&w->feed, w->along.extent, w->across.extent, &w->scan);
}

/* Threads get whole tiles while there are enough of those, and otherwise parts of tiles. */
static void cut_work(fk_reduce_work *w, int threads) {
    ptrdiff_t units = threads == 1 ? 1 : threads * PARTS_PER_THREAD;
    fk_loops *outer = w->folds ? &w->steps : &w->tiles;
    w->count = fk_min(w->across.extent, w->feed.most_slices);
    w->length = w->along.extent;
    w->parts = 1;
    if (units > 1) {
        bool interleaved = fk_abs(w->feed.between_slices) < fk_abs(w->feed.between_items);
        ptrdiff_t share = w->across.extent * fk_loops_size(outer) / units;
        w->count =
            fk_min(w->count, fk_max(share, interleaved ? COLUMN_RUN_BYTES / w->feed.size : 1));
    }
    w->across_at = 0;
    while (!w->folds && w->across_at < outer->count &&
           outer->at[w->across_at].strides[FK_INPUT] < w->across.strides[FK_INPUT])
        w->across_at++;
    fk_loops_insert(outer, w->across_at, fk_loop_of_pieces(w->across, w->count));
    ptrdiff_t tiles = fk_loops_size(&w->tiles), steps = fk_loops_size(&w->steps);
    if (tiles < units) {
        /* Merging costs by the slice, so wide tiles are cut as little as will do. */
        ptrdiff_t parts = fk_ceil_div(w->folds || w->count < LONG_LOOP ? units : threads, tiles);
        w->length = fk_ceil_div(w->length, fk_ceil_div(parts, steps));
        w->parts = fk_min(parts, steps * fk_ceil_div(w->along.extent, w->length));
    }
    fk_loops_insert(&w->steps, 0, fk_loop_of_pieces(w->along, w->length));
}

/* The length of the input if all of it is one contiguous slice, or else 0. */
static ptrdiff_t single_run(const fk_reduce_args *args, const fk_array *in) {
    ptrdiff_t length = 1;
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        if (in->shape[axis] == 1) continue;
        if (!(args->axes >> axis & 1) || in->strides[axis] != length * in->itemsize) return 0;
        length *= in->shape[axis];
    }
    return length;
}

/* One contiguous slice needs no planning. If it is long enough for threads, its start is tried
 * first: a NaN or a True there settles the answer sooner than they could wake. */
static bool reduce_single_run(fk_team *team, const fk_reduce_args *args, const fk_array *in) {
    enum { TRIED_ITEMS = 256, TRIED_BOOLS = 256 << 10 };
    fk_scan scan = describe_scan(args, in);
    ptrdiff_t length = single_run(args, in), size = in->itemsize;
    if (!length || scan.nan != FK_NAN_WINS) return false;
    bool alone = fk_team_size(team, length * size) == 1;
    if (alone) scan.fetching = fetching_for(team, length * size, false);
    scan.length =
        alone ? length : fk_min(length / 4 + 1, in->dtype == FK_BOOL ? TRIED_BOOLS : TRIED_ITEMS);
    scan.count = 1;
    int64_t found[2], states[2];
    for (int g = 0; g < 2; g++)
        scan.goals[g].found = (char *)&found[g], scan.goals[g].state = (char *)&states[g];
    if (!kernels_for(team->isa, &scan)->rows(&scan) && !alone) return false;
    for (int g = 0; g < scan.goal_count; g++) {
        const fk_goal *goal = &args->goals[g];
        const char *value = scan.wants_index ? in->data + found[g] * size : (char *)&found[g];
        if (goal->values.data) fk_write_bits(goal->values.data, size, fk_read_bits(value, size));
        if (scan.wants_index)
            fk_store_indices(goal->indices.data, 0, goal->indices.dtype, &found[g], 1);
    }
    return true;
}

/* The indices along one axis of a small matrix, or of a few rows, are found in less time than it
 * takes to plan. */
static bool reduce_small_matrix(fk_team *team, const fk_reduce_args *args, const fk_array *in) {
    enum {
        FEW_ITEMS = 96,
        FEW_ROWS = 128,
        FEW_LONG_ROWS = 1024,
        LONG_ROW_BYTES = 256,
        FEW_SHORT_ROWS = 48
    };
    const fk_array *indices = &args->goals[0].indices;
    if (in->ndim != 2 || args->goal_count != 1 || args->goals[0].values.data || !indices->data)
        return false;
    int axis = args->axes == 2;
    ptrdiff_t length = in->shape[axis], count = in->shape[!axis],
              bytes = length * count * in->itemsize;
    if (args->axes != 1u << axis || args->skip_nan || fk_team_size(team, bytes) > 1) return false;
    if (indices->dtype != FK_INT64 || indices->strides[!axis] != 8 || (uintptr_t)indices->data % 8)
        return false;
    bool is_tiny = length * count <= FEW_ITEMS;
    ptrdiff_t row_bytes = length * in->itemsize;
    ptrdiff_t most_rows = row_bytes >= LONG_ROW_BYTES  ? FEW_LONG_ROWS
                          : row_bytes >= FK_CACHE_LINE ? FEW_ROWS
                          : is_tiny                    ? 0
                                                       : FEW_SHORT_ROWS;
    bool has_rows = in->strides[axis] == in->itemsize && count <= most_rows;
    if (!has_rows && !is_tiny) return false;
    fk_scan scan = describe_scan(args, in);
    scan.length = length, scan.count = count, scan.stride = in->strides[!axis];
    scan.fetching = fetching_for(team, bytes, scan.stride != row_bytes);
    scan.goals[0].found = indices->data, scan.goals[0].state = team->scratch;
    if (fk_settle_by_first_items(&scan, scan.stride, in->itemsize)) return true;
    if (has_rows)
        kernels_for(team->isa, &scan)->rows(&scan);
    else
        fk_scan_strided(&scan, scan.stride, in->strides[axis]);
    return true;
}

FK_NOINLINE fk_status reduce_planned(fk_team *team, const fk_reduce_args *args,
                                     const fk_array *in) {
    fk_reduce_work work;
    work.args = args;
    work.scan = describe_scan(args, in);
    work.feed.isa = team->isa;
    work.feed.kernels = kernels_for(team->isa, &work.scan);
    gather_loops(&work, in);
    ptrdiff_t bytes = fk_loops_size(&work.tiles) * fk_loops_size(&work.steps) * in->itemsize;
    if (bytes == 0) return FK_OK;
    work.feed.input_bytes = bytes;
    choose_loops(&work, in->itemsize);
    bool has_gaps =
        work.across.extent > 1 && work.across.strides[FK_INPUT] != work.along.extent * in->itemsize;
    work.scan.fetching = fetching_for(team, bytes / fk_team_size(team, bytes), has_gaps);
    cut_work(&work, fk_team_size(team, bytes));
    if (!fk_do_reduce_work(team, &work, bytes)) return FK_NO_MEMORY;
    return atomic_load(&work.met_nan) ? FK_ALL_NAN : FK_OK;
}

fk_status fk_reduce(fk_team *team, const fk_reduce_args *args, const fk_array *in) {
    if (reduce_single_run(team, args, in) || reduce_small_matrix(team, args, in)) return FK_OK;
    fk_status status = reduce_planned(team, args, in);
    if (status != FK_ALL_NAN || !args->goals[0].indices.data) return status;
    /* The NaN that won may only have tied with an infinity. Looking for the values tells. */
    fk_reduce_args values_only = {args->axes, .skip_nan = true, .goal_count = 1};
    return reduce_planned(team, &values_only, in);
}
