/* A planned reduction, and how threads run it.
 *
 * A tile is a run of slices that one job handles. Its reduced items are read in steps. If there are
 * too few tiles for the threads, the steps are divided into parts, whose partial results are
 * merged. */
#ifndef FK_OPS_REDUCE_PARALLEL_H
#define FK_OPS_REDUCE_PARALLEL_H

#include <stdatomic.h>

#include "core/loops.h"
#include "core/parallel.h"
#include "ops/reduce/gather.h"
#include "ops/reduce/merge.h"
#include "ops/reduce/params.h"

/* Operands. Kept loops step through the input and each extremum's values and indices; reduced loops
 * step through the input and the flat index. */
enum { FK_INPUT, FK_FLAT_INDEX = 1, FK_VALUES = 1, FK_INDICES = 2, FK_PER_EXTREMUM = 2 };

typedef struct {
    const fk_reduce_params *params;
    const fk_array *out; /* the call's outputs */
    fk_reduce_job job;   /* with the input's first item, and no sizes yet */
    fk_gather_plan gather;
    ptrdiff_t origins[FK_OPERANDS]; /* of the kept loops, some of which were flipped */

    /* A job takes `length` steps of `along` in each of `count` steps of `across`. Where slices come
     * in runs, the input's stride in `across` is that of the runs. If `reduces_across`, then
     * `across` is a reduced loop too: a tile has one result, into which all winners merge. */
    fk_loop along, across;
    ptrdiff_t length, count;
    bool reduces_across;
    /* Whether a job's index counts the items of `along` and `steps` in turn, and so differs from
     * the flat index. Those loops are then in the order of the flat index. */
    bool counts_steps;
    fk_loops tiles; /* in the order of memory */
    int across_at;  /* the loop of `tiles` that counts the pieces of `across`, if it is kept */
    fk_loops steps; /* first the pieces of `along`, then those of `across` if it is reduced */

    ptrdiff_t parts;
    fk_partial *partials; /* by tile, part, extremum and slice, if there are several parts */
    atomic_ptrdiff_t
        early_exit_part; /* with a single tile, later parts cannot change the results */
    atomic_bool all_nan; /* NaNs are skipped, but some slice had nothing else */
} fk_reduce_work;

/* False if there is no memory, and then nothing was written. */
bool fk_run_reduce_work(fk_cpu_context *cpu, fk_reduce_work *work, ptrdiff_t bytes);

#endif
