#include "ops/reduce/reorder.h"

#include "core/layout.h"
#include "core/slabs.h"
#include "core/system.h"
#include "ops/copy/plan.h"
#include "ops/reduce/merge.h"

/* A temporary of this size stays in L2. */
enum { TEMPORARY_BYTES = 256 << 10 };

static void cut_every_axis(fk_view *slab, ptrdiff_t most_items) {
    ptrdiff_t units[FK_MAX_DIMS];
    for (int axis = 0; axis < slab->array.ndim; axis++) units[axis] = 1;
    fk_cut_slab(slab, units, most_items, true);
}

fk_status fk_reduce_to_reordered_outputs(fk_reducer *reduce, fk_cpu_context *cpu,
                                         const fk_reduce_params *params, const fk_array *out,
                                         const fk_array *in) {
    const int n_out = params->n_extrema * (params->has_values + params->has_indices);
    const ptrdiff_t share = TEMPORARY_BYTES / n_out * fk_thread_count(cpu, fk_array_bytes(in));
    char *const temporary = fk_allocate(n_out * share);
    if (!temporary) return FK_NO_MEMORY;
    fk_view slab, part, results[FK_MAX_OUTPUTS];
    fk_view_of(&slab, in, out->shape);
    cut_every_axis(&slab, share / (ptrdiff_t)sizeof(int64_t));
    for (int axis = 0; axis < in->ndim; axis++)
        if (params->axes >> axis & 1) slab.shape[axis] = in->shape[axis];
    ptrdiff_t start[FK_MAX_DIMS] = {0};
    fk_status status = FK_OK;
    do {
        fk_array ordered[FK_MAX_OUTPUTS];
        fk_view_of(&part, in, fk_slab_at(&results[0], out, slab.shape, start)->shape);
        for (int i = 0; i < n_out; i++)
            ordered[i] =
                *fk_dense_view(&results[i], temporary + i * share, out[i].dtype, &part.array);
        const fk_status of_slab =
            reduce(cpu, params, ordered, fk_slab_at(&part, in, slab.shape, start));
        if (of_slab != FK_OK) status = of_slab;
        for (int i = 0; i < n_out && status != FK_NO_MEMORY; i++)
            fk_copy(cpu, fk_slab_at(&part, &out[i], slab.shape, start), &ordered[i]);
    } while (status != FK_NO_MEMORY && fk_next_slab(in, slab.shape, start));
    fk_free(temporary);
    return status;
}

/* The flat index in `in` of the item that has the flat index `index` in a slab. */
static int64_t index_in_whole(const fk_array *in, const fk_array *slab, const ptrdiff_t *start,
                              int64_t index) {
    int64_t whole = 0, stride = 1;
    for (int axis = in->ndim - 1; axis >= 0; stride *= in->shape[axis--]) {
        whole += (start[axis] + index % slab->shape[axis]) * stride;
        index /= slab->shape[axis];
    }
    return whole;
}

/* Merges the winners of a slab into `best`. Returns false if there is no memory. */
static bool reduce_flat_slab(fk_reducer *reduce, fk_cpu_context *cpu,
                             const fk_reduce_params *params, const fk_array *in, fk_view *copy,
                             const ptrdiff_t *start, fk_partial *best) {
    const ptrdiff_t count = fk_array_size(&copy->array), size = in->itemsize, one = 1;
    fk_reduce_params of_run = *params;
    of_run.axes = 1, of_run.has_values = of_run.marks_all_nan = false;
    int64_t found[2];
    const fk_array indices[] = {{(char *)&found[0], &one, &one, 8, 1, FK_INT64},
                                {(char *)&found[1], &one, &one, 8, 1, FK_INT64}};
    const fk_array run = {copy->array.data, &count, &size, size, 1, in->dtype};
    if (reduce(cpu, &of_run, indices, &run) == FK_NO_MEMORY) return false;
    for (int e = 0; e < params->n_extrema; e++)
        fk_merge_partial(&best[e],
                         fk_partial_of(fk_read_native_bits(copy->array.data + found[e] * size, size,
                                                           params->is_swapped),
                                       size, index_in_whole(in, &copy->array, start, found[e]),
                                       (fk_ordering){in->dtype, params->extrema[e], params->nan}));
    return true;
}

fk_status fk_reduce_reordered_input(fk_reducer *reduce, fk_cpu_context *cpu,
                                    const fk_reduce_params *params, const fk_array *out,
                                    const fk_array *in) {
    const ptrdiff_t bytes = TEMPORARY_BYTES * (ptrdiff_t)fk_thread_count(cpu, fk_array_bytes(in));
    char *const temporary = fk_allocate(bytes);
    if (!temporary) return FK_NO_MEMORY;
    fk_view slab, part, copy;
    fk_view_of(&slab, in, in->shape);
    cut_every_axis(&slab, bytes / in->itemsize);
    fk_partial best[] = {FK_NO_PARTIAL, FK_NO_PARTIAL};
    ptrdiff_t start[FK_MAX_DIMS] = {0};
    bool has_memory;
    do {
        fk_view_of(&copy, fk_slab_at(&part, in, slab.shape, start), part.shape);
        copy.array.data = temporary;
        for (ptrdiff_t axis = in->ndim - 1, stride = in->itemsize; axis >= 0;
             stride *= part.shape[axis--])
            copy.strides[axis] = stride;
        fk_copy(cpu, &copy.array, &part.array);
        has_memory = reduce_flat_slab(reduce, cpu, params, in, &copy, start, best);
    } while (has_memory && fk_next_slab(in, slab.shape, start));
    fk_free(temporary);
    if (!has_memory) return FK_NO_MEMORY;
    const bool is_all_nan =
        params->nan != FK_NAN_WINS && fk_is_nan(best[0].bits, in->dtype, in->itemsize);
    if (is_all_nan && params->marks_all_nan) best[0].index = best[1].index = -1;
    for (int e = 0; e < params->n_extrema; e++) {
        const fk_array *values = fk_reduce_values(params, out, e),
                       *indices = fk_reduce_indices(params, out, e);
        if (values) fk_store_winner(values->data, in->dtype, in->itemsize, best[e].bits);
        fk_store_indices(indices->data, 0, indices->dtype, &best[e].index, 1);
    }
    return is_all_nan ? FK_ALL_NAN : FK_OK;
}
