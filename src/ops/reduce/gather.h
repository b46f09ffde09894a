/* Runs the kernels on slices of any layout, on one thread. */
#ifndef FK_OPS_REDUCE_GATHER_H
#define FK_OPS_REDUCE_GATHER_H

#include "ops/reduce/kernels.h"

/* What a thread's scratch holds during a reduction. */
typedef struct {
    struct {
        _Alignas(FK_CACHE_LINE) char state[2 * FK_JOB_BYTES];
        int64_t found[FK_JOB_SLICES];
        char winners[FK_JOB_BYTES];
    } extrema[2];
    _Alignas(FK_CACHE_LINE) char buffer[64 << 10];
} fk_reduce_scratch;

/* Items that are contiguous in neither direction, or only in short runs, are first gathered into a
 * buffer in L1, and so are most items in the other byte order. Long slices become its rows, and
 * short slices become its columns. */
typedef struct {
    fk_isa isa;
    const fk_reduce_kernels *kernels;
    ptrdiff_t size, between_items, between_slices, input_bytes;
    /* Slices come in runs of this many adjacent ones, and `between_slices` then leads to the next
     * run. */
    ptrdiff_t run;
    bool is_swapped;
    bool as_rows, is_buffered;
    ptrdiff_t max_slices; /* in one job */
} fk_gather_plan;

/* The bytes from a job's first slice to another. */
static inline ptrdiff_t fk_slice_offset(const fk_gather_plan *gather, ptrdiff_t slice) {
    if (gather->run == 1) return slice * gather->between_slices; /* which saves a division */
    return slice / gather->run * gather->between_slices + slice % gather->run * gather->size;
}

/* Chooses how to reduce `count` slices of `length` items. The caller sets the fields above
 * `as_rows`. */
void fk_plan_gather(fk_gather_plan *gather, ptrdiff_t length, ptrdiff_t count,
                    const fk_reduce_job *job);

/* Runs `job`, after setting its stride and step. If fewer slices than a vector's lanes are reduced
 * as columns, a whole vector of results is written. Returns true if no later item could change any
 * result. */
bool fk_reduce_slices(const fk_gather_plan *gather, fk_reduce_job *job, fk_reduce_scratch *scratch);

/* If every slice starts with a winning NaN, writes the indices and returns true. Otherwise returns
 * false. */
bool fk_exit_on_leading_nan(const fk_reduce_job *job, ptrdiff_t between_slices, ptrdiff_t size);

#endif
