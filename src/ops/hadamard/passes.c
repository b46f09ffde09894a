/* The index along the axis is split into digits. Each pass transforms the next digit, and treats
 * the other digits as batch loops, like the array's remaining axes. */
#include "ops/hadamard/passes.h"

#include <stdatomic.h>
#include <string.h>

#include "core/compiler.h"
#include "core/dtypes.h"
#include "core/float_flags.h"
#include "core/layout.h"
#include "core/system.h"
#include "ops/copy/kernels.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/order.h"
#include "ops/hadamard/radix_plan.h"
#include "ops/hadamard/tile.h"

enum {
    /* A buffered tile should leave half of L2 to the arrays, but may fill it if that saves a pass.
     */
    TILE_BYTES = 256 << 10,
    ONLY_TILE_BYTES = 512 << 10,
    /* A tile across the axis is no wider than its runs need, beyond this size. */
    ACROSS_TILE_BYTES = 64 << 10,
    /* The lines of a buffered tile are runs of memory: at least this long, or half so if that saves
     * a pass.
     */
    RUN_BYTES = 1024,
    /* A tile that works in the output has 64 lines of one strip each, which is two radix-8 steps.
     */
    OUTPUT_TILE_STAGES = 6,
    OUTPUT_TILE_BYTES = FK_STRIP_BYTES << OUTPUT_TILE_STAGES,
    /* Smaller arrays are likely to be in cache, so they are not prefetched. */
    PREFETCHED_BYTES = 512 << 10,
    /* An inner axis of up to this many bytes stays inside the lines. */
    INNER_AXIS_BYTES = 256,
};

typedef struct {
    const fk_hadamard_params *params;
    fk_isa isa;
    int axis, threads;
    ptrdiff_t length, bytes; /* of one transform; of all the data, in the working type */
    bool prefetches;
    /* The current factor of the base matrix comes after `stages` further stages. Those and the
     * factor join `done` adjacent items into transforms of length `joined`. */
    fk_base_matrix base;
    int stages;
    ptrdiff_t done, joined;
    bool is_first_pass, may_finish;
    bool needs_one_pass; /* the whole axis has to be transformed in one pass */
} axis_state;

typedef struct {
    fk_tiling tiling;
    fk_loops grid;
    ptrdiff_t width, groups; /* of a whole tile */
    int stages;
    bool last; /* of the current factor */
    atomic_bool overflowed;
} pass;

static fk_operand operand_of(const fk_array *array) {
    const fk_dtype part = fk_part_dtype(array->dtype);
    return (fk_operand){array->data, part, fk_dtype_size(part)};
}

static fk_loop with_extent(fk_loop loop, ptrdiff_t extent) {
    loop.extent = extent;
    return loop;
}

/* Gathers every loop except the part of the axis that is still to be transformed, and returns that.
 */
static fk_loop gather_loops(pass *pass, const axis_state *s, const fk_array *dst,
                            const fk_array *src) {
    const fk_tiling *t = &pass->tiling;
    fk_loops *grid = &pass->grid;
    grid->count = 0;
    if (fk_is_complex(dst->dtype)) fk_loops_add(grid, (fk_loop){2, {t->dst.size, t->src.size}});
    for (int axis = dst->ndim - 1; axis >= 0; axis--)
        if (axis != s->axis)
            fk_loops_add(grid,
                         (fk_loop){dst->shape[axis], {dst->strides[axis], src->strides[axis]}});
    fk_loop whole = {dst->shape[s->axis],
                     {dst->strides[s->axis], src->strides[s->axis], t->available != PTRDIFF_MAX,
                      t->signs ? t->kernels->size : 0}};
    fk_loop blocks = fk_loop_of_pieces(whole, s->length);
    if (s->params->signs_length == s->length) blocks.strides[FK_SIGN] = 0;
    fk_loops_add(grid, blocks);
    fk_loops_add(grid, fk_loop_of_pieces(with_extent(whole, s->length), s->joined));
    fk_loops_add(grid, with_extent(whole, s->done));
    fk_loops_simplify(grid, FK_DST);
    return fk_loop_of_pieces(with_extent(whole, s->joined), s->done);
}

/* Whether `outer` continues where `inner` ends, in both arrays. */
static bool continues(const fk_loop *outer, const fk_loop *inner) {
    return outer->strides[FK_DST] == inner->extent * inner->strides[FK_DST] &&
           outer->strides[FK_SRC] == inner->extent * inner->strides[FK_SRC];
}

/* A short inner axis, such as the parts of complex items, is a digit whose stages are skipped. */
static bool keeps_inner_axis_in_lines(const pass *pass, const axis_state *s, const fk_loop *rest) {
    const fk_tiling *t = &pass->tiling;
    const fk_loop *inner = &pass->grid.at[0];
    if (!pass->grid.count || !s->stages || inner->strides[FK_POSITION] || inner->strides[FK_SIGN])
        return false;
    if (s->needs_one_pass && inner->extent * rest->extent > FK_MAX_WIDTH) return false;
    return fk_is_power_of_two(inner->extent) &&
           inner->extent * t->kernels->size <= INNER_AXIS_BYTES && continues(rest, inner);
}

/* Whether the columns and the rest of the axis form one run in both arrays. */
static bool is_one_run(const fk_tiling *t, const fk_loop *columns, const fk_loop *rest) {
    return columns->strides[FK_DST] == t->dst.size && columns->strides[FK_SRC] == t->src.size &&
           continues(rest, columns);
}

/* The loop whose items should lie side by side in the lines, if the butterflies are better done
 * between lines than inside them. Otherwise -1. */
static int choose_columns(const pass *pass, const axis_state *s, const fk_loop *rest) {
    const fk_loops *grid = &pass->grid;
    const ptrdiff_t size = pass->tiling.kernels->size;
    const bool is_dense = grid->count && is_one_run(&pass->tiling, &grid->at[0], rest);
    const ptrdiff_t matmul_bytes = (is_dense ? grid->at[0].extent : 1) * size << s->stages;
    const bool has_narrow_matmul = s->base.packed_signs && matmul_bytes < FK_CACHE_LINE;
    if (!has_narrow_matmul && keeps_inner_axis_in_lines(pass, s, rest)) return -1;
    if (!has_narrow_matmul && is_dense) return 0;
    for (int i = 0; i < grid->count; i++) {
        const fk_loop *loop = &grid->at[i];
        if (!has_narrow_matmul && fk_abs(loop->strides[FK_DST]) > fk_abs(rest->strides[FK_DST]))
            break;
        if (loop->extent * size >= FK_CACHE_LINE / 2) return i;
    }
    return -1;
}

/* Gives the pass all remaining stages, or at most `limit` stages. */
static void take_stages(pass *pass, const axis_state *s, bool all, int most) {
    int left = s->stages;
    all = s->may_finish && (all || s->needs_one_pass || left == 0);
    pass->stages = all ? left : (int)fk_min(fk_max(most, 1), left);
    pass->last = all || (s->may_finish && pass->stages == left && !s->base.packed_signs);
    if (pass->last) pass->tiling.base = s->base;
}

/* Returns `bytes`, or less if that is needed to give each thread a tile. */
static ptrdiff_t tile_budget(const axis_state *s, ptrdiff_t bytes) {
    return s->threads == 1 ? bytes : fk_min(bytes, fk_max(s->bytes / s->threads, FK_STRIP_BYTES));
}

/* The pitch of lines that have stages between them. Short lines, and lines that are one run in the
 * arrays, have no gaps, so that steps can join them. Lines that are a multiple of 256 bytes apart
 * would compete for a few cache sets. */
static ptrdiff_t pitch_across(const fk_tiling *t, ptrdiff_t line_bytes) {
    const bool is_dense =
        line_bytes == t->columns.extent * t->kernels->size && is_one_run(t, &t->columns, &t->span);
    if (line_bytes < 2 * FK_CACHE_LINE) return line_bytes;
    if (is_dense && (line_bytes % 256 || line_bytes * t->span.extent <= FK_STRIP_BYTES))
        return line_bytes;
    const ptrdiff_t pitch = fk_round_up(line_bytes, FK_CACHE_LINE);
    return pitch % 256 ? pitch : pitch + FK_CACHE_LINE;
}

/* A tile can work in the output only if it needs nothing but butterflies. The other steps need the
 * buffer. */
static bool can_work_in_output(const pass *pass, const axis_state *s, const fk_loop *columns) {
    const fk_tiling *t = &pass->tiling;
    return !s->needs_one_pass && !s->base.packed_signs && !t->signs && s->params->divisor == 1 &&
           t->available == PTRDIFF_MAX && t->dst.dtype == t->work &&
           columns->strides[FK_DST] == t->dst.size && t->src.dtype == t->work &&
           columns->strides[FK_SRC] == t->src.size;
}

/* The lines run along the axis. A digit that is longer than a strip continues across lines. */
static void plan_lines_along_axis(pass *pass, const axis_state *s, fk_loop rest) {
    fk_tiling *t = &pass->tiling;
    fk_loop inner_axis = keeps_inner_axis_in_lines(pass, s, &rest) ? fk_loops_take(&pass->grid, 0)
                                                                   : with_extent(rest, 1);
    int item_bits = fk_log2(inner_axis.extent * t->kernels->size);
    bool fits = rest.extent << item_bits <= tile_budget(s, ONLY_TILE_BYTES);
    t->in_output = !fits && can_work_in_output(pass, s, &inner_axis);
    ptrdiff_t budget = tile_budget(s, t->in_output ? OUTPUT_TILE_BYTES : TILE_BYTES / 2);
    take_stages(pass, s, fits, fk_log2(budget) - item_bits);
    int inside = t->order_sources ? pass->stages
                                  : (int)fk_min(pass->stages, fk_log2(FK_STRIP_BYTES) - item_bits);
    t->along_first = fk_log2(inner_axis.extent);
    t->along_end = t->along_first + inside;
    t->across_stages = pass->stages - inside;
    pass->width = fk_pow2(t->along_end);
    t->columns = with_extent(rest, pass->width);
    t->columns.strides[FK_DST] = inner_axis.strides[FK_DST];
    t->columns.strides[FK_SRC] = inner_axis.strides[FK_SRC];
    t->span = fk_loop_of_pieces(rest, fk_pow2(inside));
}

/* Returns the bytes of each of so many lines across the axis. */
static ptrdiff_t choose_line_bytes(const fk_tiling *t, const axis_state *s, ptrdiff_t lines) {
    const ptrdiff_t run = t->columns.extent * t->kernels->size;
    /* A tile that is gathered as a transpose reads long runs however short its lines are. */
    const bool transposes = t->span.strides[FK_SRC] == t->src.size;
    const ptrdiff_t wanted = t->in_output ? OUTPUT_TILE_BYTES
                             : transposes ? FK_STRIP_BYTES
                                          : ACROSS_TILE_BYTES;
    const ptrdiff_t capacity = t->in_output           ? PTRDIFF_MAX
                               : t->order_sources     ? FK_SPARE_BYTES
                               : t->base.packed_signs ? FK_BUFFER_BYTES
                                                      : FK_BUFFER_BYTES + FK_SPARE_BYTES;
    ptrdiff_t bytes = fk_max(tile_budget(s, wanted) / lines & -FK_MATMUL_BYTES,
                             transposes ? FK_MATMUL_BYTES : RUN_BYTES);
    while (lines * pitch_across(t, fk_min(bytes, run)) > capacity)
        bytes -= t->base.packed_signs && bytes > FK_MATMUL_BYTES ? FK_MATMUL_BYTES : FK_CACHE_LINE;
    return fk_min(bytes, run);
}

/* Each line is a run of another loop. The stages are shared evenly among the passes. */
static void plan_lines_across_axis(pass *pass, const axis_state *s, fk_loop rest, int columns) {
    fk_tiling *t = &pass->tiling;
    t->columns = fk_loops_take(&pass->grid, columns);
    t->span = rest;
    const ptrdiff_t size = t->kernels->size, run = t->columns.extent * size;
    t->in_output = run >= FK_PAGE_BYTES && can_work_in_output(pass, s, &t->columns);
    int wanted = fk_log2(2 * rest.extent - 1);
    int most = t->in_output ? OUTPUT_TILE_STAGES : fk_log2(TILE_BYTES / fk_min(run, RUN_BYTES));
    take_stages(pass, s,
                !t->in_output &&
                    rest.extent <= FK_BUFFER_BYTES / pitch_across(t, fk_min(run, RUN_BYTES / 2)),
                (int)fk_ceil_div(wanted, fk_max(1, fk_ceil_div(wanted, most))));
    t->across_stages = pass->stages;
    const ptrdiff_t lines = pass->last ? rest.extent : fk_pow2(pass->stages);
    pass->width = fk_min(choose_line_bytes(t, s, lines) / size, FK_MAX_WIDTH);
}

/* Small transforms share a tile. Strided lines do too, so that they move as a transpose. */
static void choose_groups(pass *pass, const axis_state *s) {
    fk_tiling *t = &pass->tiling;
    ptrdiff_t line_bytes = pass->width * t->kernels->size;
    bool gathers = t->columns.strides[FK_SRC] != t->src.size;
    bool scatters = t->columns.strides[FK_DST] != t->dst.size;
    int position = gathers && !scatters ? fk_loops_finest(&pass->grid, FK_SRC) : 0;
    if (t->span.extent > 1)
        position = pass->grid.count && continues(&pass->grid.at[0], &t->span) ? 0 : -1;
    t->groups = fk_loops_take(&pass->grid, position);
    t->pitch = t->across_stages ? pitch_across(t, line_bytes) : line_bytes;
    ptrdiff_t budget = gathers || scatters ? tile_budget(s, TILE_BYTES / 2) : FK_STRIP_BYTES;
    pass->groups = fk_min(t->groups.extent, fk_max(1, budget / (t->span.extent * t->pitch)));
}

static void plan_pass(pass *pass, const axis_state *s, const fk_array *dst, const fk_array *src,
                      const uint16_t *order_sources) {
    const fk_hadamard_params *params = s->params;
    const fk_isa isa = s->isa;
    fk_tiling *t = &pass->tiling;
    bool pads = src->shape[s->axis] < dst->shape[s->axis];
    *t = (fk_tiling){
        .isa = isa,
        .work = params->work,
        .kernels = &fk_hadamard_tables[isa][params->work],
        .dst = operand_of(dst),
        .src = operand_of(src),
        .prefetches = s->prefetches,
        .available = pads ? src->shape[s->axis] : PTRDIFF_MAX,
        .signs = params->inverse || s->is_first_pass ? params->signs : NULL,
        .scale = 1,
        .divisor = {.value = 1},
        .order_sources = order_sources,
        .inverse = params->inverse,
    };
    if (t->src.dtype != t->work)
        t->widening = fk_plan_conversion(isa, t->work, t->src.dtype, false);
    if (t->dst.dtype != t->work)
        t->narrowing = fk_plan_conversion(isa, t->dst.dtype, t->work, false);
    fk_loop rest = gather_loops(pass, s, dst, src);
    int columns = choose_columns(pass, s, &rest);
    if (columns < 0)
        plan_lines_along_axis(pass, s, rest);
    else
        plan_lines_across_axis(pass, s, rest, columns);
    if (!pass->last) {
        t->span.extent = fk_pow2(t->across_stages);
        fk_loops_add(&pass->grid, fk_loop_of_pieces(rest, fk_pow2(pass->stages)));
        fk_loops_simplify(&pass->grid, FK_DST);
    }
    choose_groups(pass, s);
    fk_loops_insert(&pass->grid, 0, fk_loop_of_pieces(t->groups, pass->groups));
    fk_loops_insert(&pass->grid, 0, fk_loop_of_pieces(t->columns, pass->width));
}

/* Whether each tile fills one run of an output that was not just read. */
static bool can_stream(const pass *pass) {
    const fk_tiling *t = &pass->tiling;
    return t->dst.data != t->src.data && t->dst.dtype == t->work && !t->in_output &&
           t->span.extent == 1 && pass->width == t->columns.extent &&
           t->columns.strides[FK_DST] == t->dst.size && t->groups.strides[FK_DST] == t->pitch;
}

/* The system clears a new page through the cache, so streaming stores to such a page are slower
 * than ordinary ones. The middle item is tested, because an allocator writes beside the first. */
static bool is_mapped(const fk_array *array) {
    const char *middle = array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        middle += array->shape[axis] / 2 * array->strides[axis];
    return fk_page_is_mapped(middle);
}

static void transform_tiles(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    pass *pass = argument;
    const fk_tiling *t = &pass->tiling;
    fk_cursor at;
    fk_cursor_seek(&at, &pass->grid, begin);
    fk_take_overflow_flag();
    for (; begin < end; begin++) {
        fk_tile tile = {
            .width = fk_min(pass->width, t->columns.extent - at.indices[0] * pass->width),
            .groups = fk_min(pass->groups, t->groups.extent - at.indices[1] * pass->groups),
        };
        memcpy(tile.offsets, at.offsets, sizeof tile.offsets);
        fk_cursor_advance(&at, &pass->grid);
        tile.next_offsets[FK_DST] = at.offsets[FK_DST] - tile.offsets[FK_DST];
        tile.next_offsets[FK_SRC] = at.offsets[FK_SRC] - tile.offsets[FK_SRC];
        if (!fk_transform_tile(t, &tile, scratch)) atomic_store(&pass->overflowed, true);
    }
    if (fk_take_overflow_flag()) atomic_store(&pass->overflowed, true);
    if (t->streams) fk_copy_tables[t->isa].fence();
}

static axis_state start_axis(const fk_axis_call *call, const fk_array *dst) {
    const fk_hadamard_params *params = &call->params;
    const ptrdiff_t work_size = fk_dtype_size(fk_working_dtype(params, dst));
    axis_state s = {params,
                    call->cpu->isa,
                    call->axis,
                    .length = fk_transform_length(params, dst->shape, call->axis),
                    .bytes = fk_array_size(dst) * work_size,
                    .prefetches = call->whole_items * work_size >= PREFETCHED_BYTES,
                    .done = 1,
                    .is_first_pass = true,
                    .may_finish = true};
    s.threads = fk_thread_count(call->cpu, s.bytes);
    if (params->bases) s.base = params->bases[call->axis];
    s.joined = s.length / fk_product_order(s.base.outer);
    s.stages = fk_log2(s.length / fk_product_order(&s.base));
    s.needs_one_pass = s.length <= FK_ONE_TILE_LENGTH && !s.base.outer &&
                       (params->order != FK_NATURAL || fk_part_dtype(dst->dtype) != params->work);
    return s;
}

bool fk_is_one_pass(const fk_axis_call *call, const fk_array *dst, const fk_array *src) {
    const axis_state s = start_axis(call, dst);
    if (s.needs_one_pass || s.base.outer) return s.needs_one_pass;
    if (s.bytes <= FK_STRIP_BYTES) return true;
    pass pass;
    plan_pass(&pass, &s, dst, src, NULL);
    return pass.last;
}

bool fk_transform_axis(const fk_axis_call *call, const fk_array *dst, const fk_array *intermediate,
                       const fk_array *src) {
    fk_cpu_context *cpu = call->cpu;
    const fk_hadamard_params *params = &call->params;
    axis_state s = start_axis(call, dst);
    if (s.bytes == 0) return true;
    const bool ordered = params->order != FK_NATURAL && s.stages > 0;
    uint16_t order_sources[FK_ONE_TILE_LENGTH];
    if (ordered) fk_order_sources(order_sources, s.stages, params->order, params->inverse);

    for (bool fits = true;; src = intermediate, s.is_first_pass = false) {
        pass pass;
        fk_tiling *t = &pass.tiling;
        atomic_init(&pass.overflowed, false);
        s.may_finish = true;
        plan_pass(&pass, &s, dst, src, ordered ? order_sources : NULL);
        const bool is_final = pass.last && !s.base.outer;
        if (is_final) {
            t->scale = params->factor;
            t->divisor = fk_divisor_of(params->divisor);
            t->streams =
                s.bytes >= cpu->tuning.transform_bytes && can_stream(&pass) && is_mapped(dst);
        } else {
            s.may_finish = s.base.outer;
            if (intermediate != dst) plan_pass(&pass, &s, intermediate, src, NULL);
            if (params->inverse) t->signs = NULL;
        }
        fk_parallel_for(cpu, transform_tiles, &pass, fk_loops_size(&pass.grid), s.bytes);
        fits &= !atomic_load(&pass.overflowed);
        if (is_final) return fits;
        s.stages -= pass.stages;
        s.done = pass.last ? s.joined : s.done << pass.stages;
        if (pass.last) s.base = *s.base.outer, s.joined *= s.base.order;
    }
}

/* A cast would let integers wrap. A transform of length 1 checks them. */
bool fk_narrow_sums(fk_cpu_context *cpu, const fk_array *dst, const fk_array *sums) {
    if (!fk_is_integer(dst->dtype))
        return fk_cast(cpu, &(fk_copy_params){.is_cast = true}, dst, sums) == FK_OK;
    const fk_axis_call call = {
        cpu, {.block = 1, .factor = 1, .divisor = 1, .work = sums->dtype}, .axis = dst->ndim - 1};
    return fk_transform_axis(&call, dst, NULL, sums);
}
