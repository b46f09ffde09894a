/* Chooses the tiles and the passes over the values.
 *
 * A tile takes contiguous values, and rotates them if the rotation is a short power of two. Any
 * other layout or rotation goes through a temporary, one slab at a time, which the copy or the
 * Hadamard transform fills or empties. */
#include "ops/quantize/plan.h"

#include "core/layout.h"
#include "core/loops.h"
#include "core/slabs.h"
#include "core/system.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/plan.h"
#include "ops/quantize/tile.h"

enum {
    /* The Hadamard transform's own plan uses the cache better for a longer rotation. */
    MAX_TILE_ROTATION = 1 << 14,
    /* A run of values is at least this long, to pay for the start of a tile. */
    LEAST_RUN_ITEMS = 256,
    /* For each thread. A slab then stays in L2 or L3 between its steps. */
    SLAB_ITEMS = 128 << 10,
    /* A slab of transposed values has this many rows, which fill cache lines. */
    LEAST_TRANSPOSED_ROWS = 16,
};

/* The operands of the loops over tiles: an offset in bytes, and an item's index in C order. */
enum { VALUES, ITEM };

typedef struct {
    fk_quantize_work work;
    fk_cpu_context *cpu;
    const fk_array *values;
    int last_axis;
    ptrdiff_t item_strides[FK_MAX_DIMS];
    ptrdiff_t tile_items;
    bool rotates_slabs, splits_blocks;
    /* Without a temporary, the only slab is the whole array. */
    fk_view slab;
    char *temporary;
    fk_dtype tile_dtype;
    bool slabs_have_whole_blocks;
    float repeated_signs[2 * LEAST_RUN_ITEMS];
} plan;

/* ---- Tiles ---- */

/* Returns the length of the runs that are contiguous both in `values` and in the codes, and sets
 * the loops over those runs. */
static ptrdiff_t find_runs(fk_loops *loops, const plan *p, const fk_array *values) {
    loops->count = 0;
    for (int axis = p->last_axis; axis >= 0; axis--)
        fk_loops_add(
            loops, (fk_loop){values->shape[axis], {values->strides[axis], p->item_strides[axis]}});
    fk_loops_simplify(loops, ITEM);
    const bool is_contiguous = loops->count && loops->at[0].strides[VALUES] == values->itemsize &&
                               loops->at[0].strides[ITEM] == 1;
    return is_contiguous ? fk_loops_take(loops, 0).extent : 1;
}

typedef struct {
    plan *plan;
    char *values;
    ptrdiff_t first, run_items;
    fk_loops grid;
} pass;

static void run_tile_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const pass *job = argument;
    const ptrdiff_t items = job->plan->tile_items;
    fk_cursor at;
    fk_cursor_seek(&at, &job->grid, begin);
    for (; begin < end; begin++) {
        fk_quantize_tile tile = {job->values + at.offsets[VALUES], job->first + at.offsets[ITEM],
                                 fk_min(items, job->run_items - at.indices[0] * items), NULL};
        fk_cursor_advance(&at, &job->grid);
        tile.next_values = job->values + at.offsets[VALUES];
        fk_run_quantize_tile(&job->plan->work, &tile, scratch);
    }
}

/* `values` start at item `first` of the whole array. */
static void run_tiles(plan *p, fk_quantize_phase phase, const fk_array *values, ptrdiff_t first) {
    pass job;
    job.plan = p, job.values = values->data, job.first = first;
    job.run_items = find_runs(&job.grid, p, values);
    fk_loops_insert(
        &job.grid, 0,
        fk_loop_of_pieces((fk_loop){job.run_items, {values->itemsize, 1}}, p->tile_items));
    p->work.phase = phase;
    fk_parallel_for(p->cpu, run_tile_range, &job, fk_loops_size(&job.grid),
                    fk_array_size(values) * sizeof(float));
}

/* ---- Slabs ---- */

static void rotate_slab(const plan *p, const fk_array *dst, const fk_array *src,
                        const ptrdiff_t *start) {
    fk_hadamard_params rotation = p->work.params->rotation;
    if (rotation.signs)
        rotation.signs =
            (const float *)rotation.signs + start[p->last_axis] % rotation.signs_length;
    /* It allocates nothing for a float32 result in natural order, and so cannot fail. */
    fk_hadamard(p->cpu, &rotation, dst, src);
}

static void fill_temporary(const plan *p, const fk_array *temporary, const fk_array *slab,
                           const ptrdiff_t *start) {
    const bool is_swapped = p->work.params->is_swapped;
    if (!p->rotates_slabs) {
        fk_copy(p->cpu, temporary, slab);
        return;
    }
    if (is_swapped)
        fk_cast(p->cpu, &(fk_copy_params){.is_cast = true, .src_is_swapped = true}, temporary,
                slab);
    rotate_slab(p, temporary, is_swapped ? temporary : slab, start);
}

static void empty_temporary(const plan *p, const fk_array *temporary, const fk_array *slab,
                            const ptrdiff_t *start) {
    if (!p->rotates_slabs) {
        fk_copy(p->cpu, slab, temporary);
        return;
    }
    rotate_slab(p, temporary, temporary, start);
    if (slab->dtype == FK_FLOAT64) fk_clamp_infinities(temporary->data, fk_array_size(temporary));
    fk_cast(p->cpu, &(fk_copy_params){.is_cast = true, .saturates = true}, slab, temporary);
}

/* One pass over the values, in which each slab goes through the phases from `first` to `last`. */
static void run_pass(plan *p, fk_quantize_phase first, fk_quantize_phase last) {
    ptrdiff_t start[FK_MAX_DIMS];
    memset(start, 0, p->values->ndim * sizeof *start);
    do {
        fk_view views[2];
        const fk_array *slab = fk_slab_at(&views[0], p->values, p->slab.shape, start),
                       *values = slab;
        ptrdiff_t item = 0;
        for (int axis = 0; axis <= p->last_axis; axis++)
            item += start[axis] * p->item_strides[axis];
        if (p->temporary) values = fk_c_order_view(&views[1], p->temporary, p->tile_dtype, slab);
        if (p->temporary && first != FK_DECODE) fill_temporary(p, values, slab, start);
        for (fk_quantize_phase phase = first; phase <= last; phase++)
            run_tiles(p, phase, values, item);
        if (p->temporary && first == FK_DECODE) empty_temporary(p, values, slab, start);
    } while (fk_next_slab(p->values, p->slab.shape, start));
}

/* A slab follows the order of the values in memory. Its rows hold whole blocks if that leaves room
 * for enough rows. */
static void choose_slab(plan *p) {
    const fk_quantize_params *params = p->work.params;
    const fk_array *values = p->values;
    const ptrdiff_t width = values->shape[p->last_axis], independent = fk_independent_items(params),
                    indivisible = fk_indivisible_items(params);
    const ptrdiff_t most =
        SLAB_ITEMS * fk_thread_count(p->cpu, fk_array_size(values) * sizeof(float));
    ptrdiff_t units[FK_MAX_DIMS], rows = 1;
    for (int axis = 0; axis < p->last_axis; axis++) {
        units[axis] = 1;
        if (fk_abs(values->strides[axis]) < fk_abs(values->strides[p->last_axis]))
            rows *= values->shape[axis];
    }
    const bool fits = independent <= most / fk_min(rows, LEAST_TRANSPOSED_ROWS);
    units[p->last_axis] =
        fk_min(width, fk_round_up(2 * LEAST_RUN_ITEMS, fits ? independent : indivisible));
    fk_cut_slab(&p->slab, units, most, true);
}

/* ---- The plan ---- */

/* Short signs are repeated, so that each product with them covers many items. */
static void plan_tile_rotation(plan *p) {
    const fk_hadamard_params *rotation = &p->work.params->rotation;
    fk_quantize_work *w = &p->work;
    w->stages = fk_log2(rotation->block), w->signs = rotation->signs,
    w->signs_length = rotation->signs_length;
    if (!w->signs || w->signs_length >= LEAST_RUN_ITEMS) return;
    for (w->signs_length = 0; w->signs_length < LEAST_RUN_ITEMS;
         w->signs_length += rotation->signs_length)
        memcpy(p->repeated_signs + w->signs_length, w->signs,
               rotation->signs_length * sizeof(float));
    w->signs = p->repeated_signs;
}

/* Returns false if there is no memory. The values are not empty. */
static bool start_plan(plan *p, fk_cpu_context *cpu, const fk_call *call) {
    const fk_quantize_params *params = &call->params.quantize;
    const bool decodes = call->op == FK_DEQUANTIZE;
    const fk_array *values = decodes ? call->out : call->in,
                   *parts = decodes ? call->in : call->out;
    fk_quantize_work *w = &p->work;
    p->cpu = cpu, p->values = values, p->last_axis = values->ndim - 1;
    *w = (fk_quantize_work){params,
                            &fk_quantize_tables[cpu->isa],
                            &fk_hadamard_tables[cpu->isa][FK_FLOAT32],
                            .codes = parts[FK_CODES].data,
                            .scales =
                                params->scale_type == FK_NO_SCALES ? NULL : parts[FK_SCALES].data,
                            .row_blocks = values->shape[p->last_axis] / params->block};
    for (ptrdiff_t axis = p->last_axis, stride = 1; axis >= 0; stride *= values->shape[axis--])
        p->item_strides[axis] = stride;

    p->rotates_slabs = params->rotation.bases || params->rotation.block > MAX_TILE_ROTATION;
    if (!p->rotates_slabs) plan_tile_rotation(p);
    p->tile_dtype = p->rotates_slabs ? FK_FLOAT32 : values->dtype;
    w->value_size = fk_dtype_size(p->tile_dtype);
    w->conversion = decodes
                        ? fk_plan_conversion(cpu->isa, p->tile_dtype, FK_FLOAT32, !p->rotates_slabs)
                        : fk_plan_conversion(cpu->isa, FK_FLOAT32, p->tile_dtype, false);
    w->conversion.swaps_src = params->is_swapped && !p->rotates_slabs;
    w->converts = p->tile_dtype != FK_FLOAT32 || w->conversion.swaps_src;

    fk_loops loops;
    const bool has_runs = find_runs(&loops, p, values) >= LEAST_RUN_ITEMS || !loops.count;
    fk_view_of(&p->slab, values, values->shape);
    p->temporary = NULL;
    if (p->rotates_slabs || !has_runs) {
        choose_slab(p);
        p->temporary = fk_allocate(fk_array_size(&p->slab.array) * w->value_size);
        if (!p->temporary) return false;
    }

    fk_quantize_params in_tiles = *params;
    in_tiles.rotation.block = fk_pow2(w->stages);
    p->slabs_have_whole_blocks = p->slab.shape[p->last_axis] % params->block == 0;
    p->splits_blocks =
        !p->slabs_have_whole_blocks ||
        fk_independent_items(&in_tiles) > (decodes ? FK_USUAL_TILE_ITEMS : FK_MAX_TILE_ITEMS);
    const ptrdiff_t unit =
        p->splits_blocks ? fk_indivisible_items(&in_tiles) : fk_independent_items(&in_tiles);
    p->tile_items = fk_max(1, FK_USUAL_TILE_ITEMS / unit) * unit;
    return true;
}

static float given_global_scale(const fk_call *call) {
    const float scale = call->params.quantize.global_scale;
    return scale ? scale : *(const float *)call->in[call->n_in - 1].data;
}

static void use_global_scale(plan *p, const fk_call *call, float scale) {
    const fk_quantize_params *params = &call->params.quantize;
    p->work.scaling = fk_scaling_for(params->code_type, params->scale_rule, scale);
    if (call->n_out > FK_GLOBAL_SCALE) *(float *)call->out[FK_GLOBAL_SCALE].data = scale;
}

fk_status fk_quantize(fk_cpu_context *cpu, const fk_call *call) {
    const fk_quantize_params *params = &call->params.quantize;
    const bool computes_global_scale = fk_computes_global_scale(params, call->n_in);
    const ptrdiff_t blocks = fk_array_size(call->in) / params->block;
    plan p;
    if (!blocks) {
        use_global_scale(&p, call,
                         computes_global_scale ? fk_global_scale_for(0) : given_global_scale(call));
        return FK_OK;
    }
    if (!start_plan(&p, cpu, call)) return FK_NO_MEMORY;
    if (p.splits_blocks) {
        p.work.split_peaks = fk_allocate(blocks * sizeof(int32_t));
        if (!p.work.split_peaks) return fk_free(p.temporary), FK_NO_MEMORY;
        memset((void *)p.work.split_peaks, 0, blocks * sizeof(int32_t));
    }
    if (params->is_swizzled && call->out[FK_SCALES].shape[p.last_axis] > blocks)
        memset(p.work.scales, 0, fk_array_bytes(&call->out[FK_SCALES]));

    if (computes_global_scale) run_pass(&p, FK_FIND_LARGEST_PEAK, FK_FIND_LARGEST_PEAK);
    use_global_scale(&p, call,
                     computes_global_scale ? fk_global_scale_for(p.work.largest_peak)
                                           : given_global_scale(call));
    if (!p.slabs_have_whole_blocks) run_pass(&p, FK_FIND_SPLIT_PEAKS, FK_FIND_SPLIT_PEAKS);
    run_pass(&p, p.splits_blocks && p.slabs_have_whole_blocks ? FK_FIND_SPLIT_PEAKS : FK_ENCODE,
             FK_ENCODE);
    fk_free((void *)p.work.split_peaks);
    fk_free(p.temporary);
    return FK_OK;
}

fk_status fk_dequantize(fk_cpu_context *cpu, const fk_call *call) {
    plan p;
    if (fk_array_size(call->out) == 0) return FK_OK;
    if (!start_plan(&p, cpu, call)) return FK_NO_MEMORY;
    use_global_scale(&p, call, given_global_scale(call));
    run_pass(&p, FK_DECODE, FK_DECODE);
    fk_free(p.temporary);
    return FK_OK;
}
