#include "convert/conversion.h"
#include "core/intmath.h"
#include "guarded.h"
#include "ops/reduce/kernels.h"
#include "ops/reduce/params.h"

enum { MAX_SLICES = 1024 };

static void check_job(harness *h, fk_reduce_kernel *kernel, fk_reduce_job job,
                      ptrdiff_t between_slices, ptrdiff_t between_items, int at) {
    static _Alignas(64) char states[2][2 * FK_JOB_BYTES];
    static int64_t got[2][MAX_SLICES], want[2][MAX_SLICES];
    const ptrdiff_t size = fk_dtype_size(job.dtype);
    const ptrdiff_t span =
        (job.count - 1) * between_slices + (job.length - 1) * between_items + size;
    char *data = place(h->source, span, at);
    const bool with_nan = noise(2);
    for (ptrdiff_t i = 0; i < span; i += size)
        fk_write_bits(data + i, size, contested_bits(job.dtype, with_nan));
    job.data = data;
    for (int e = 0; e < 2; e++)
        job.extrema[e].found = (char *)want[e], job.extrema[e].state = states[e];
    fk_reduce_strided(&job, between_slices, between_items);
    for (int e = 0; e < 2; e++) job.extrema[e].found = (char *)got[e];
    if (job.is_swapped) fk_swap_in_place(h->isa, data, span / size, (int)size);
    static char winners[MAX_SLICES * 8];
    const fk_reduce_kernels *kernels = fk_reduce_tables[h->isa](&job);
    const bool stores_winners =
        job.wants_index && kernel == kernels->columns && fk_kernel_stores_winners(kernels, &job);
    job.extrema[0].winners = stores_winners ? winners : NULL;
    kernel(&job);
    bool is_right = true;
    for (ptrdiff_t i = 0; stores_winners && i < job.count; i++)
        is_right &=
            fk_read_bits(winners + i * size, size) ==
            fk_read_native_bits(data + i * size + want[0][i] * between_items, size, job.is_swapped);
    for (int e = 0; e < job.n_extrema; e++) {
        const fk_ordering order = {job.dtype, job.extrema[e].kind, job.nan};
        for (ptrdiff_t i = 0; i < job.count; i++)
            is_right &=
                job.wants_index
                    ? got[e][i] == want[e][i]
                    : fk_sort_key(fk_read_bits((char *)got[e] + i * size, size), size, order) ==
                          fk_sort_key(fk_read_bits((char *)want[e] + i * size, size), size, order);
    }
    expect(
        h, is_right,
        "reduction of dtype %d for %d, NaN rule %d, index %d, %td slices %td apart, %td items %td "
        "apart, placement %d",
        job.dtype, job.extrema[0].kind, job.nan, job.wants_index, job.count, between_slices,
        job.length, between_items, at);
}

static void check_variant(harness *h, fk_reduce_job job) {
    const fk_reduce_kernels *kernels = fk_reduce_tables[h->isa](&job);
    const ptrdiff_t size = fk_dtype_size(job.dtype), lanes = kernels->lanes;
    /* Every length to six vectors, and then strides that cross the edges of steps and blocks. */
    for (ptrdiff_t n = 1; n <= 140 * lanes; n += n < 6 * lanes ? 1 : 13 * lanes + 1) {
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
            const ptrdiff_t few = 1 + noise(9), step = (2 + noise(4)) * size;
            job.length = n, job.count = n > 6 * lanes ? 1 : few, job.stride = n * size;
            check_job(h, kernels->rows, job, job.stride, size, at);
            if (size >= 4 && n >= 4 * lanes && n <= 20 * lanes) { /* these are searched together */
                fk_reduce_job many = job;
                many.count = lanes - 1 + few;
                check_job(h, kernels->rows, many, job.stride, size, at);
            }
            job.stride = n * step, job.step = step;
            if (n >= lanes && kernels->stepped_rows)
                check_job(h, kernels->stepped_rows, job, job.stride, step, at);
            if (n < lanes || n > 6 * lanes) continue;
            job.length = few, job.count = n;
            if (kernels->stepped_columns)
                check_job(h, kernels->stepped_columns, job, step, job.stride, at);
            job.stride = n * size;
            job.row_by_row = noise(2), job.prefetch_offset = noise(2) * 4096;
            job.is_swapped = size > 1 && noise(4) == 0;
            check_job(h, kernels->columns, job, size, job.stride, at);
            job.is_swapped = false;
        }
    }
}

void check_reduce_kernels(harness *h) {
    for (int dtype = 0; dtype < FK_DTYPE_COUNT; dtype++) {
        for (int wants_index = 0; wants_index < 2 && fk_is_ordered(dtype); wants_index++) {
            fk_reduce_job job = {.dtype = dtype,
                                 .wants_index = wants_index,
                                 .n_extrema = 1,
                                 .extrema = {{.kind = FK_ABSMAX}, {.kind = FK_MAX}}};
            check_variant(h, job);
            for (job.nan = FK_NAN_WINS; job.nan <= FK_NAN_AS_WORST; job.nan++) {
                const bool is_nanarg = job.nan == FK_NAN_AS_WORST;
                if (job.nan != fk_nan_policy_for(dtype, job.nan != FK_NAN_WINS, is_nanarg) ||
                    (is_nanarg && !wants_index))
                    continue;
                job.n_extrema = 1, job.extrema[0].kind = FK_MAX;
                check_variant(h, job);
                job.extrema[0].kind = FK_MIN;
                for (; job.n_extrema <= 2 - is_nanarg; job.n_extrema++) check_variant(h, job);
            }
        }
    }
}
