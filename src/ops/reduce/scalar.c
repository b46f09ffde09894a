/* The reduce kernels in plain C: the fallback, and the oracle for the vector kernels. The state is
 * each slice's best item so far. */
#include "ops/reduce/kernels.h"
#include "ops/reduce/merge.h"

fk_reduce_lookup *fk_reduce_tables[FK_ISA_COUNT];

FK_INLINE void reduce_slices(const fk_reduce_job *job, const fk_job_extremum *extremum,
                             ptrdiff_t between_slices, ptrdiff_t between_items, fk_dtype dtype) {
    if (!fk_is_ordered(dtype)) return;
    const ptrdiff_t size = fk_dtype_size(dtype);
    const fk_ordering order = {dtype, extremum->kind, job->nan};
    const int64_t top =
        dtype == FK_BOOL ? fk_sort_key(extremum->kind != FK_MIN, 1, order) : INT64_MAX;
    const ptrdiff_t length = job->length;
    for (ptrdiff_t slice = 0; slice < job->count; slice++) {
        const char *items = job->data + slice * between_slices;
        char *state = extremum->state + slice * size;
        int64_t best = fk_read_bits(job->first_index ? state : items, size);
        int64_t best_key = fk_sort_key(best, size, order), index = job->first_index ? -1 : 0;
        for (ptrdiff_t i = 0; i < length && best_key != top; i++) {
            int64_t item = fk_read_bits(items + i * between_items, size);
            int64_t key = fk_sort_key(item, size, order);
            if (key > best_key) best = item, best_key = key, index = job->first_index + i;
        }
        fk_write_bits(state, size, best);
        if (!job->wants_index)
            fk_store_winner(extremum->found + slice * size, dtype, size,
                            order.kind == FK_ABSMAX ? fk_magnitude(best, dtype, size) : best);
        else if (index >= 0)
            ((int64_t *)extremum->found)[slice] = index;
    }
}

void fk_reduce_strided(const fk_reduce_job *job, ptrdiff_t slices, ptrdiff_t items) {
    for (const fk_job_extremum *extremum = job->extrema; extremum < job->extrema + job->n_extrema;
         extremum++) {
        switch (job->dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: reduce_slices(job, extremum, slices, items, FK_##id); break;
#include "core/dtypes.def"
        }
    }
}

static bool reduce_rows(const fk_reduce_job *job) {
    fk_reduce_strided(job, job->stride, fk_dtype_size(job->dtype));
    return false;
}

/* A few rows at a time, so that each cache line serves all of its columns before it is evicted. */
static bool reduce_columns(const fk_reduce_job *job) {
    enum { ROWS = 8 };
    fk_reduce_job row_group = *job;
    for (ptrdiff_t row = 0; row < job->length; row += ROWS) {
        row_group.data = job->data + row * job->stride;
        row_group.length = job->length - row < ROWS ? job->length - row : ROWS;
        row_group.first_index = job->first_index + row;
        fk_reduce_strided(&row_group, fk_dtype_size(job->dtype), job->stride);
    }
    return false;
}

const fk_reduce_kernels *fk_reduce_kernels_scalar(const fk_reduce_job *job) {
    static const fk_reduce_kernels kernels = {reduce_rows, reduce_columns, .lanes = 1};
    return (void)job, &kernels;
}
