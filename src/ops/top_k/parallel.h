/* Shares the tiles of top_k among threads. If there are too few tiles, their slices are cut into
 * parts, whose sorted candidates are then merged in pairs. */
#ifndef FK_OPS_TOP_K_PARALLEL_H
#define FK_OPS_TOP_K_PARALLEL_H

#include "core/parallel.h"
#include "ops/top_k/work.h"

/* In each, `bytes` is the size of a read that would take as long as the work. */
void fk_run_insertion(fk_cpu_context *cpu, fk_top_k_work *w, ptrdiff_t bytes);

/* False if there is no memory, and then nothing was written. */
bool fk_run_selections(fk_cpu_context *cpu, const fk_top_k_work *w, ptrdiff_t bytes);

#endif
