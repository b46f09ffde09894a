#include "core/intmath.h"
#include "guarded.h"
#include "ops/reduce/kernels.h"

enum { MAX_SLICES = 1024 };

/* Few distinct values, so that there are ties: the type's ends, zeros, infinities and NaN. */
static int64_t contested(fk_dtype dtype, bool with_nan) {
    const int64_t largest = fk_largest_signed(fk_dtype_size(dtype)), sign = noise(2) ? ~largest : 0;
    if (with_nan && noise(40) == 0)
        return fk_is_float(dtype) ? sign | (fk_max_non_nan(dtype) + 1) : ~largest;
    if (noise(40) == 0)
        return fk_is_float(dtype) ? sign | fk_max_non_nan(dtype) : largest - noise(2);
    return dtype == FK_BOOL ? (noise(30) == 0) * 7 : dtype == FK_TIME ? noise(9) : sign | noise(9);
}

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
        fk_write_bits(data + i, size, contested(job.dtype, with_nan));
    job.data = data;
    for (int e = 0; e < 2; e++)
        job.extrema[e].found = (char *)want[e], job.extrema[e].state = states[e];
    fk_reduce_strided(&job, between_slices, between_items);
    for (int e = 0; e < 2; e++) job.extrema[e].found = (char *)got[e];
    kernel(&job);
    bool is_right = true;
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
            check_job(h, kernels->columns, job, size, job.stride, at);
        }
    }
}

void check_reduce_kernels(harness *h) {
    for (int dtype = 0; dtype < FK_DTYPE_COUNT; dtype++) {
        if (!fk_is_ordered(dtype)) continue;
        fk_reduce_job job = {.dtype = dtype,
                             .wants_index = true,
                             .n_extrema = 1,
                             .extrema = {{.kind = FK_ABSMAX}, {.kind = FK_MAX}}};
        check_variant(h, job);
        for (int variant = 0; variant < 4; variant++) {
            job.wants_index = variant % 2, job.extrema[0].kind = variant / 2 ? FK_MIN : FK_MAX;
            job.nan = FK_NAN_WINS;
            for (job.n_extrema = 1 + variant / 2; job.n_extrema > 0; job.n_extrema--)
                check_variant(h, job);
            job.n_extrema = 1, job.nan = job.wants_index ? FK_NAN_AS_WORST : FK_NAN_LOSES;
            if (fk_is_float(dtype) || (dtype == FK_TIME && !job.wants_index)) check_variant(h, job);
        }
    }
}
