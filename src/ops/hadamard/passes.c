/* A position along the axis has digits, and each trip transforms the next digit for all values of
 * the others. Those others are then batch loops like the array's remaining axes. */
#include "ops/hadamard/passes.h"

#include <stdatomic.h>
#include <string.h>

#include "ops/copy/kernels.h"
#include "core/compiler.h"
#include "core/dtypes.h"
#include "core/layout.h"
#include "core/system.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/radix_plan.h"
#include "ops/hadamard/tile.h"

enum {
    /* A staged tile should leave half of L2 to the arrays, but may fill it if that saves a trip. */
    TILE_BYTES = 256 << 10,
    ONLY_TILE_BYTES = 512 << 10,
    /* The lines of a staged tile are runs of memory: this long, or half so if that saves a trip. */
    RUN_BYTES = 1024,
    /* A tile that works in the output has 64 lines of a strip each: two sweeps of eight streams. */
    OUTPUT_TILE_STAGES = 6,
    OUTPUT_TILE_BYTES = FK_STRIP_BYTES << OUTPUT_TILE_STAGES,
    /* Arrays that are smaller than this are near enough without prefetching. */
    PREFETCHED_BYTES = 512 << 10,
    /* Up to this many bytes of an inner axis ride along inside the lines. */
    RIDER_BYTES = 256,
};

typedef struct {
    const fk_hadamard_args *args;
    int axis, threads;
    ptrdiff_t length, bytes; /* of one transform; of all the data, in the working type */
    fk_base_matrix base;
    int stages, done;
    bool first_trip, may_finish;
    bool one_trip; /* required */
} axis_state;

typedef struct {
    fk_tiling tiling;
    fk_loops grid;
    ptrdiff_t width, groups; /* of a whole tile */
    int stages;
    bool last;
    atomic_bool overflowed;
} trip;

static fk_port port_of(const fk_array *array) {
    if (!fk_is_complex(array->dtype)) return (fk_port){array->data, array->dtype, array->itemsize};
    return (fk_port){array->data, array->dtype == FK_COMPLEX64 ? FK_FLOAT32 : FK_FLOAT64,
                     array->itemsize / 2};
}

static fk_loop with_extent(fk_loop loop, ptrdiff_t extent) {
    loop.extent = extent;
    return loop;
}

/* Gathers every loop except the part of the axis that is still to be transformed, and returns that.
 */
static fk_loop gather_loops(trip *trip, const axis_state *s, const fk_array *to,
                            const fk_array *from) {
    const fk_tiling *t = &trip->tiling;
    fk_loops *grid = &trip->grid;
    grid->count = 0;
    if (fk_is_complex(to->dtype)) fk_loops_add(grid, (fk_loop){2, {t->to.size, t->from.size}});
    for (int axis = to->ndim - 1; axis >= 0; axis--)
        if (axis != s->axis)
            fk_loops_add(grid,
                         (fk_loop){to->shape[axis], {to->strides[axis], from->strides[axis]}});
    fk_loop whole = {to->shape[s->axis],
                     {to->strides[s->axis], from->strides[s->axis], t->available != PTRDIFF_MAX,
                      t->signs ? t->kernels->size : 0}};
    fk_loop blocks = fk_loop_of_pieces(whole, s->length);
    if (s->args->signs_length == s->length) blocks.strides[FK_SIGN] = 0;
    fk_loops_add(grid, blocks);
    fk_loops_add(grid, with_extent(whole, fk_pow2(s->done)));
    fk_loops_simplify(grid, FK_TO);
    return fk_loop_of_pieces(with_extent(whole, s->length), fk_pow2(s->done));
}

/* Whether `outer` carries on where `inner` ends, in both arrays. */
static bool carries_on(const fk_loop *outer, const fk_loop *inner) {
    return outer->strides[FK_TO] == inner->extent * inner->strides[FK_TO] &&
           outer->strides[FK_FROM] == inner->extent * inner->strides[FK_FROM];
}

/* A short inner axis, such as the parts of complex items, is a digit whose stages are skipped. */
static bool rides_along(const trip *trip, const axis_state *s, const fk_loop *rest) {
    const fk_tiling *t = &trip->tiling;
    const fk_loop *inner = &trip->grid.at[0];
    if (!trip->grid.count || t->signs || t->available != PTRDIFF_MAX) return false;
    if (s->one_trip && inner->extent * rest->extent > FK_MAX_WIDTH) return false;
    return fk_is_power_of_two(inner->extent) && inner->extent * t->kernels->size <= RIDER_BYTES &&
           carries_on(rest, inner);
}

/* The loop whose items should lie side by side in the lines, if the butterflies are better done
 * between lines than inside them. Otherwise -1. */
static int choose_columns(const trip *trip, const axis_state *s, const fk_loop *rest) {
    ptrdiff_t size = trip->tiling.kernels->size;
    bool mixes_thinly = s->base.quads && fk_pow2(s->stages - s->done) * size < FK_CACHE_LINE;
    if (!mixes_thinly && rides_along(trip, s, rest)) return -1;
    for (int i = 0; i < trip->grid.count; i++) {
        const fk_loop *loop = &trip->grid.at[i];
        if (!mixes_thinly && fk_abs(loop->strides[FK_TO]) > fk_abs(rest->strides[FK_TO])) break;
        if (loop->extent * size >= FK_CACHE_LINE / 2) return i;
    }
    return -1;
}

/* Takes all that is left, or at most so many stages. */
static void take_stages(trip *trip, const axis_state *s, bool all, int most) {
    int left = s->stages - s->done;
    all = s->may_finish && (all || s->one_trip || left == 0);
    trip->stages = all ? left : (int)fk_min(fk_max(most, 1), left);
    trip->last = all || (s->may_finish && trip->stages == left && !s->base.quads);
    if (trip->last) trip->tiling.base = s->base;
}

/* Smaller than `bytes` where the threads would otherwise lack a tile each. */
static ptrdiff_t tile_budget(const axis_state *s, ptrdiff_t bytes) {
    return s->threads == 1 ? bytes : fk_min(bytes, fk_max(s->bytes / s->threads, FK_STRIP_BYTES));
}

/* Lines that are a multiple of 256 bytes apart would compete for a few cache sets. */
static ptrdiff_t padded_pitch(ptrdiff_t line_bytes) {
    ptrdiff_t pitch = fk_round_up(line_bytes, FK_CACHE_LINE);
    return pitch % 256 ? pitch : pitch + FK_CACHE_LINE;
}

/* Only where nothing but butterflies happens to a tile: the other steps need the stage. */
static bool can_work_in_output(const trip *trip, const axis_state *s, const fk_loop *columns) {
    const fk_tiling *t = &trip->tiling;
    return !s->one_trip && !s->base.quads && !t->signs && s->args->divisor == 1 &&
           t->available == PTRDIFF_MAX && t->to.dtype == t->work &&
           columns->strides[FK_TO] == t->to.size && t->from.dtype == t->work &&
           columns->strides[FK_FROM] == t->from.size;
}

/* The lines run along the axis. A digit that is longer than a strip continues across lines. */
static void lay_along(trip *trip, const axis_state *s, fk_loop rest) {
    fk_tiling *t = &trip->tiling;
    fk_loop rider =
        rides_along(trip, s, &rest) ? fk_loops_take(&trip->grid, 0) : with_extent(rest, 1);
    int item_bits = fk_log2(rider.extent * t->kernels->size);
    bool fits = rest.extent << item_bits <= tile_budget(s, ONLY_TILE_BYTES);
    t->in_output = !fits && can_work_in_output(trip, s, &rider);
    ptrdiff_t budget = tile_budget(s, t->in_output ? OUTPUT_TILE_BYTES : TILE_BYTES / 2);
    take_stages(trip, s, fits, fk_log2(budget) - item_bits);
    int inside = t->order_sources ? trip->stages
                                  : (int)fk_min(trip->stages, fk_log2(FK_STRIP_BYTES) - item_bits);
    t->along_first = fk_log2(rider.extent);
    t->along_end = t->along_first + inside;
    t->across_stages = trip->stages - inside;
    trip->width = fk_pow2(t->along_end);
    t->columns = with_extent(rider, trip->width);
    t->span = fk_loop_of_pieces(rest, fk_pow2(inside));
}

/* Each line is a run of another loop. The stages are shared evenly among the trips. */
static void lay_across(trip *trip, const axis_state *s, fk_loop rest, int columns) {
    fk_tiling *t = &trip->tiling;
    t->columns = fk_loops_take(&trip->grid, columns);
    t->span = rest;
    ptrdiff_t size = t->kernels->size, run = fk_round_up(t->columns.extent * size, FK_CACHE_LINE);
    t->in_output = run >= FK_PAGE_BYTES && can_work_in_output(trip, s, &t->columns);
    int wanted = fk_log2(2 * rest.extent - 1);
    int most = t->in_output ? OUTPUT_TILE_STAGES : fk_log2(TILE_BYTES / fk_min(run, RUN_BYTES));
    take_stages(trip, s,
                !t->in_output &&
                    rest.extent <= FK_STAGE_BYTES / padded_pitch(fk_min(run, RUN_BYTES / 2)),
                (int)fk_ceil_div(wanted, fk_max(1, fk_ceil_div(wanted, most))));
    t->across_stages = trip->stages;

    ptrdiff_t lines = trip->last ? rest.extent : fk_pow2(trip->stages);
    ptrdiff_t budget = tile_budget(s, t->in_output ? OUTPUT_TILE_BYTES : TILE_BYTES);
    ptrdiff_t bytes = fk_max(budget / lines & -FK_CACHE_LINE, RUN_BYTES / 2);
    ptrdiff_t room = t->in_output       ? PTRDIFF_MAX
                     : t->order_sources ? FK_SPARE_BYTES
                                        : FK_STAGE_BYTES;
    while (lines * padded_pitch(fk_min(bytes, run)) > room) bytes -= FK_CACHE_LINE;
    trip->width = fk_min(t->columns.extent, fk_min(bytes / size, FK_MAX_WIDTH));
}

/* Small transforms share a tile. Strided lines do too, so that they move as a transpose. */
static void choose_groups(trip *trip, const axis_state *s) {
    fk_tiling *t = &trip->tiling;
    ptrdiff_t line_bytes = trip->width * t->kernels->size;
    bool gathers = t->columns.strides[FK_FROM] != t->from.size;
    bool scatters = t->columns.strides[FK_TO] != t->to.size;
    int position = gathers && !scatters ? fk_loops_finest(&trip->grid, FK_FROM) : 0;
    if (t->span.extent > 1)
        position = trip->grid.count && carries_on(&trip->grid.at[0], &t->span) ? 0 : -1;
    t->groups = fk_loops_take(&trip->grid, position);
    t->pitch = t->span.extent > 1 ? padded_pitch(line_bytes) : line_bytes;
    ptrdiff_t budget = gathers || scatters ? tile_budget(s, TILE_BYTES / 2) : FK_STRIP_BYTES;
    trip->groups = fk_min(t->groups.extent, fk_max(1, budget / (t->span.extent * t->pitch)));
}

static void plan_trip(trip *trip, const axis_state *s, fk_isa isa, const fk_array *to,
                      const fk_array *from, const uint16_t *order_sources) {
    const fk_hadamard_args *args = s->args;
    fk_tiling *t = &trip->tiling;
    bool pads = from->shape[s->axis] < to->shape[s->axis];
    *t = (fk_tiling){
        .isa = isa,
        .work = args->work,
        .kernels = &fk_hadamard_tables[isa][args->work],
        .to = port_of(to),
        .from = port_of(from),
        /* Wide sums come in small slabs of an array that may be large. */
        .prefetches = s->bytes >= PREFETCHED_BYTES || args->has_wide_sums,
        .available = pads ? from->shape[s->axis] : PTRDIFF_MAX,
        .signs = args->inverse || s->first_trip ? args->signs : NULL,
        .scale = 1,
        .divisor = {.value = 1},
        .order_sources = order_sources,
        .inverse = args->inverse,
    };
    fk_loop rest = gather_loops(trip, s, to, from);
    int columns = choose_columns(trip, s, &rest);
    if (columns < 0)
        lay_along(trip, s, rest);
    else
        lay_across(trip, s, rest, columns);
    if (!trip->last) {
        t->span.extent = fk_pow2(t->across_stages);
        fk_loops_add(&trip->grid, fk_loop_of_pieces(rest, fk_pow2(trip->stages)));
        fk_loops_simplify(&trip->grid, FK_TO);
    }
    choose_groups(trip, s);
    fk_loops_insert(&trip->grid, 0, fk_loop_of_pieces(t->groups, trip->groups));
    fk_loops_insert(&trip->grid, 0, fk_loop_of_pieces(t->columns, trip->width));
}

/* Whether each tile fills one run of an output that was not just read. */
static bool can_stream(const trip *trip) {
    const fk_tiling *t = &trip->tiling;
    return t->to.data != t->from.data && t->to.dtype == t->work && !t->in_output &&
           t->span.extent == 1 && trip->width == t->columns.extent &&
           t->columns.strides[FK_TO] == t->to.size && t->groups.strides[FK_TO] == t->pitch;
}

/* The system clears a new page through the cache, after which streaming to it only costs. The
 * middle item tells: an allocator writes beside the first. */
static bool is_in_use(const fk_array *array) {
    const char *middle = array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        middle += array->shape[axis] / 2 * array->strides[axis];
    return fk_is_resident(middle);
}

static void transform_tiles(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    trip *trip = argument;
    const fk_tiling *t = &trip->tiling;
    fk_cursor at;
    fk_cursor_seek(&at, &trip->grid, begin);
    for (; begin < end; begin++) {
        fk_tile tile = {
            .width = fk_min(trip->width, t->columns.extent - at.indices[0] * trip->width),
            .groups = fk_min(trip->groups, t->groups.extent - at.indices[1] * trip->groups),
        };
        memcpy(tile.offsets, at.offsets, sizeof tile.offsets);
        fk_cursor_advance(&at, &trip->grid);
        tile.to_next[FK_TO] = at.offsets[FK_TO] - tile.offsets[FK_TO];
        tile.to_next[FK_FROM] = at.offsets[FK_FROM] - tile.offsets[FK_FROM];
        if (!fk_transform_tile(t, &tile, scratch)) atomic_store(&trip->overflowed, true);
    }
    if (t->streams) fk_copy_tables[t->isa].fence();
}

bool fk_transform_axis(fk_team *team, const fk_hadamard_args *args, int axis, const fk_array *to,
                       const fk_array *between, const fk_array *from) {
    axis_state s = {args, axis, .first_trip = true,
                    .length = args->block ? args->block : to->shape[axis]};
    s.bytes = fk_array_size(to) * (1 + fk_is_complex(to->dtype)) * fk_dtype_size(args->work);
    if (s.bytes == 0) return true;
    s.threads = fk_team_size(team, s.bytes);
    if (args->bases) s.base = args->bases[axis];
    s.stages = fk_log2(s.base.quads ? s.length / s.base.order : s.length);
    bool ordered = args->order != FK_NATURAL && s.stages > 0;
    s.one_trip = s.length <= FK_ONE_TILE_LENGTH && (ordered || between != to);
    uint16_t order_sources[FK_ONE_TILE_LENGTH];
    if (ordered) fk_order_sources(order_sources, s.stages, args->order, args->inverse);

    for (bool finished = false; !finished; from = between) {
        trip trip;
        fk_tiling *t = &trip.tiling;
        atomic_init(&trip.overflowed, false);
        s.may_finish = true;
        plan_trip(&trip, &s, team->isa, to, from, ordered ? order_sources : NULL);
        finished = trip.last;
        if (finished) {
            t->scale = args->factor;
            t->divisor = fk_divisor_of(args->divisor);
            t->streams =
                s.bytes >= team->sizes.transform_bytes && can_stream(&trip) && is_in_use(to);
        } else {
            s.may_finish = false;
            if (between != to) plan_trip(&trip, &s, team->isa, between, from, NULL);
            if (args->inverse) t->signs = NULL;
        }
        fk_team_run(team, transform_tiles, &trip, fk_loops_size(&trip.grid), s.bytes);
        if (atomic_load(&trip.overflowed)) return false;
        s.done += trip.stages;
        s.first_trip = false;
    }
    return true;
}
