/* Splits a tile's stages into radix steps. A radix step is one kernel call over the tile. */
#ifndef FK_OPS_HADAMARD_RADIX_PLAN_H
#define FK_OPS_HADAMARD_RADIX_PLAN_H

#include "core/compiler.h"
#include "ops/hadamard/kernels.h"

/* A strip of lines stays in L1, beside its source, through all of its radix steps. */
enum { FK_STRIP_BYTES = 16 << 10 };

/* Returns where the buffer should start, within the first page of scratch memory. Its loads then
 * run slightly ahead of the stores to `output`, modulo a page, which avoids 4K aliasing. */
static inline char *fk_buffer_for(char *scratch, const char *output) {
    return scratch + (((uintptr_t)output + 512) % FK_PAGE_BYTES & -(uintptr_t)FK_CACHE_LINE);
}

/* The first step reads `src`, the last step writes `dst` and scales, and the others work in
 * `buffer`. Any of the three may be the same memory. */
typedef struct {
    const fk_hadamard_kernels *kernels;
    fk_view2d dst, buffer, src;
    ptrdiff_t lines, width;
    double scale;
    fk_prefetch_range next_input, output; /* what the radix steps should bring into cache */
} fk_radix_steps;

/* The stages from `first` up to `end` inside each line, whose width is 2^end. */
void fk_run_stages_along(const fk_radix_steps *steps, int first, int end);

/* `stages` stages between lines, at least one. */
void fk_run_stages_across(const fk_radix_steps *steps, int stages);

#endif
