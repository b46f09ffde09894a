/* Splits a tile's stages into sweeps of the kernels. */
#ifndef FK_OPS_HADAMARD_RADIX_PLAN_H
#define FK_OPS_HADAMARD_RADIX_PLAN_H

#include "core/compiler.h"
#include "ops/hadamard/kernels.h"

/* A strip of lines stays in L1, beside its source, through all of its sweeps. */
enum { FK_STRIP_BYTES = 16 << 10 };

/* Where a stage should start, within the first page of scratch. Its loads then run a little ahead
 * of the stores to `output`, modulo a page, and the processor does not mistake one for the other.
 */
static inline char *fk_stage_for(char *scratch, const char *output) {
    return scratch + (((uintptr_t)output + 512) % FK_PAGE_BYTES & -(uintptr_t)FK_CACHE_LINE);
}

/* The first sweep reads `src`, the last writes `dst` and scales, and the others work in `stage`.
 * Any of the three may be the same sheet. */
typedef struct {
    const fk_hadamard_kernels *kernels;
    fk_sheet dst, stage, src;
    ptrdiff_t lines, width;
    double scale;
    fk_fetch next_input, output; /* what the sweeps should bring into cache */
} fk_sweeps;

/* The stages from `first` up to `end` inside each line, whose width is 2^end. */
void fk_sweep_along(const fk_sweeps *sweeps, int first, int end);

/* `stages` stages between lines, at least one. */
void fk_sweep_across(const fk_sweeps *sweeps, int stages);

#endif
