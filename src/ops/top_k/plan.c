/* Chooses the method of top_k, and the loops of its tiles. */
#include "ops/top_k/plan.h"

#include "ops/reduce/plan.h"
#include "ops/top_k/insertion.h"
#include "ops/top_k/parallel.h"
#include "ops/top_k/slices.h"

static fk_status reduce_to_best(fk_cpu_context *cpu, const fk_call *call) {
    fk_call reduction = *call;
    reduction.op = FK_REDUCE;
    reduction.params.reduce = fk_top_k_as_reduction(&call->params.top_k, call->in->dtype, true);
    const fk_status status = fk_reduce(cpu, &reduction);
    return status == FK_ALL_NAN ? FK_OK : status;
}

/* Sets the loops of a slice, and puts the kept loops in `tiles`. */
static void gather_loops(fk_top_k_work *w, const fk_call *call) {
    const fk_top_k_params *params = &call->params.top_k;
    const fk_array *in = call->in, *values = &call->out[0], *indices = &call->out[1];
    w->rows.count = w->tiles.count = 0, w->length = 1;
    for (int axis = in->ndim - 1; axis >= 0; axis--) {
        if (params->is_flat || axis == params->axis) {
            /* The second stride is that of the index, which keeps these loops in C order. */
            fk_loops_add(&w->rows, (fk_loop){in->shape[axis], {in->strides[axis], w->length}});
            w->length *= in->shape[axis];
        } else {
            fk_loops_add(&w->tiles, (fk_loop){in->shape[axis],
                                              {in->strides[axis], values->strides[axis],
                                               indices->strides[axis]}});
        }
    }
    fk_loops_simplify(&w->rows, 1);
    fk_loops_simplify(&w->tiles, FK_ITEMS);
    w->along = fk_loops_take(&w->rows, 0);
    w->along.strides[FK_TOP_VALUES] = values->strides[params->axis];
    w->along.strides[FK_TOP_INDICES] = indices->strides[params->axis];
}

fk_status fk_top_k(fk_cpu_context *cpu, const fk_call *call) {
    const fk_top_k_params *params = &call->params.top_k;
    const fk_array *in = call->in;
    fk_top_k_work w;
    w.k = call->out->shape[params->axis];
    if (fk_array_size(call->out) == 0) return FK_OK;
    if (w.k == 1 && !params->is_swapped) return reduce_to_best(cpu, call);

    w.items = in->data, w.values = call->out[0].data, w.indices = call->out[1].data;
    w.rule = fk_top_k_rule_for(in->dtype, params->kind), w.is_swapped = params->is_swapped;
    w.isa = cpu->isa, w.kernels = fk_top_k_tables[cpu->isa](w.rule.type);
    w.lead_bytes = cpu->tuning.lead_bytes;
    gather_loops(&w, call);
    const ptrdiff_t slices = fk_loops_size(&w.tiles);
    const ptrdiff_t bytes = fk_array_bytes(in) + slices * w.k * FK_BYTES_PER_RESULT;
    w.inner = fk_loops_take(&w.tiles, 0);
    w.outer = fk_loops_take(&w.tiles, 0);
    const bool inserts = fk_plan_insertion(&w, fk_thread_count(cpu, bytes), slices);
    if (!inserts) fk_plan_slices(&w);
    fk_loops_insert(&w.tiles, 0, fk_loop_of_pieces(w.outer, w.outer_count));
    fk_loops_insert(&w.tiles, 0, fk_loop_of_pieces(w.inner, w.inner_count));
    if (!inserts) return fk_run_selections(cpu, &w, bytes) ? FK_OK : FK_NO_MEMORY;
    fk_run_insertion(cpu, &w, bytes);
    return FK_OK;
}
