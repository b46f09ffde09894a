/* A planned reduction, and how threads carry it out.
 *
 * A tile is a run of slices that one scan handles. Its reduced items come in steps, and if there
 * are too few tiles for the threads, the steps are shared out in parts whose winners are merged. */
#ifndef FK_OPS_REDUCE_PARALLEL_H
#define FK_OPS_REDUCE_PARALLEL_H

#include <stdatomic.h>

#include "core/loops.h"
#include "core/parallel.h"
#include "ops/reduce/merge.h"
#include "ops/reduce/gather.h"

/* Operands. Kept loops step through the input and each goal's values and indices; reduced loops
 * step through the input and the flat index. */
enum { FK_INPUT, FK_FLAT_INDEX = 1, FK_VALUES = 1, FK_INDICES = 2, FK_PER_GOAL = 2 };

typedef struct {
    const fk_reduce_args *args;
    fk_scan scan; /* with the input's first item, and no sizes yet */
    fk_feed feed;
    ptrdiff_t origins[FK_OPERANDS]; /* of the kept loops, some of which were turned round */

    /* A scan takes `length` steps of `along` in each of `count` steps of `across`. If the work
     * `folds`, nothing is kept: `across` is a reduced loop too, and all winners merge into one. */
    fk_loop along, across;
    ptrdiff_t length, count;
    bool folds;
    fk_loops tiles; /* in the order of memory */
    int across_at;  /* which of them counts the pieces of `across`, unless the work folds */
    fk_loops steps; /* innermost: the pieces of `along`; then, if it folds, those of `across` */

    ptrdiff_t parts;
    fk_candidate *candidates;      /* by tile, part, goal and slice, if there are several parts */
    atomic_ptrdiff_t settled_part; /* of a single tile: later parts cannot change its answers */
    atomic_bool met_nan;           /* NaNs are skipped, and yet one of them won */
} fk_reduce_work;

/* False if there is no memory, and then nothing was written. */
bool fk_do_reduce_work(fk_team *team, fk_reduce_work *work, ptrdiff_t bytes);

#endif
