/* The transform of one axis, in as few passes through memory as the cache allows. */
#ifndef FK_OPS_HADAMARD_PASSES_H
#define FK_OPS_HADAMARD_PASSES_H

#include "core/parallel.h"
#include "fastkern.h"

/* `src` and `dst` are the same memory or disjoint, and differ in shape only along `axis`.
 * `intermediate` holds the working type between passes. It is `dst` if that has the working type,
 * and may be NULL if the length fits one tile. Only a length that fits one tile may have another
 * order than the natural one. `params->axes` is not used. Returns false if a float overflowed, or
 * if an integer did not fit the type that it was narrowed to. */
bool fk_transform_axis(fk_cpu_context *cpu, const fk_hadamard_params *params, int axis,
                       const fk_array *dst, const fk_array *intermediate, const fk_array *src);

#endif
