/* The serial inner loops of the reductions. */
#ifndef FK_OPS_REDUCE_KERNELS_H
#define FK_OPS_REDUCE_KERNELS_H

#include "core/cpu.h"
#include "core/ordering.h"

/* A job has at most this many slices, and at most this many bytes of adjacent slices. The state of
 * such a row of columns (16 KiB) stays in L1 beside the rows being read. */
enum { FK_JOB_SLICES = 4096, FK_JOB_BYTES = 8 << 10 };

typedef struct {
    fk_reduce_kind kind;
    char *found;   /* per slice: an aligned int64_t index, or else the winning value or magnitude */
    char *winners; /* NULL, or where the item of each index goes if fk_kernel_stores_winners */
    char *state;   /* 2 * FK_JOB_BYTES, aligned, in the kernel's own format */
} fk_job_extremum;

/* How a reduction of rows prefetches. */
typedef enum {
    FK_NO_PREFETCH,
    FK_PREFETCH_ONE_STREAM,
    FK_PREFETCH_STREAMS, /* for an input far larger than the cache, read in order with no gaps */
} fk_prefetch_mode;

/* One kernel call, which finds the winner of each of `count` slices of `length` items. A slice is
 * the set of items that one result is reduced from, and its winner is the first item with the
 * greatest sort key. A long slice may be split over several jobs, in order. Each job after the
 * first resumes from the same `state` and `found`. */
typedef struct {
    const char *data;
    ptrdiff_t length, count;
    ptrdiff_t stride;          /* between rows: the slices of `rows`, or the items of `columns` */
    ptrdiff_t step;            /* along a row, for the stepped kernels */
    ptrdiff_t prefetch_offset; /* how far ahead a reduction of columns prefetches, or 0 */
    ptrdiff_t first_index;     /* of the first item; a job resumes if this is not 0 */
    fk_dtype dtype;
    fk_nan_policy nan;
    bool wants_index;
    bool row_by_row; /* columns are read one row at a time, not in groups of rows */
    bool is_swapped; /* the items are in the other byte order; only vector kernels of columns take
                        it */
    fk_prefetch_mode prefetch_mode;
    ptrdiff_t lead_bytes; /* how far ahead rows are prefetched as one stream */
    int n_extrema;
    fk_job_extremum extrema[2];
} fk_reduce_job;

/* A kernel may return true if no later item could change any result. */
typedef bool fk_reduce_kernel(const fk_reduce_job *job);

typedef struct {
    fk_reduce_kernel *rows;    /* each slice is contiguous */
    fk_reduce_kernel *columns; /* the slices are adjacent, and there are at least `lanes` of them */
    /* NULL, or the same for rows of at least `lanes` items that are `step` bytes apart. They share
     * their state with the others. */
    fk_reduce_kernel *stepped_rows, *stepped_columns;
    ptrdiff_t lanes;
} fk_reduce_kernels;

/* The kernels for an ordering; a minimum and a maximum have the same ones. FK_NAN_AS_WORST
 * comes only with indices and one extremum, and magnitudes come only with FK_NAN_WINS. */
typedef const fk_reduce_kernels *fk_reduce_lookup(const fk_reduce_job *job);

/* Whether the job's kernel of columns can store the winning items beside their indices, which
 * spares reading them again. The keys of narrow floats do not tell the zeros or the NaNs apart. */
static inline bool fk_kernel_stores_winners(const fk_reduce_kernels *kernels,
                                            const fk_reduce_job *job) {
    const bool is_narrow_float = fk_is_float(job->dtype) && fk_dtype_size(job->dtype) < 4;
    return kernels->lanes > 1 && job->nan == FK_NAN_WINS && job->extrema[0].kind != FK_ABSMAX &&
           job->dtype != FK_BOOL && !is_narrow_float;
}

/* The plain C kernel, for any strides. It is the quickest to start. */
void fk_reduce_strided(const fk_reduce_job *job, ptrdiff_t between_slices, ptrdiff_t between_items);

extern fk_reduce_lookup *fk_reduce_tables[FK_ISA_COUNT];
FK_DECLARE_PER_ISA(fk_reduce_lookup, fk_reduce_kernels);

#endif
