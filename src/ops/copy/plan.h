/* Copies and casts between any two layouts. */
#ifndef FK_OPS_COPY_PLAN_H
#define FK_OPS_COPY_PLAN_H

#include "core/parallel.h"
#include "fastkern.h"

/* The arrays have one shape and item size, and no two items of `dst` overlap. If `src` overlaps
 * `dst`, the result is as if it had been copied first. */
fk_status fk_copy(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src);

/* The same for arrays that are the same memory or disjoint, where `src` may be shorter along
 * `axis`. The rest of `dst` is cleared. An item has at most 16 bytes. */
void fk_copy_padded(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src, int axis);

/* The same as fk_copy, for arrays of two dtypes. Returns FK_OVERFLOW if some value was out of
 * range. */
fk_status fk_cast(fk_cpu_context *cpu, const fk_copy_params *params, const fk_array *dst,
                  const fk_array *src);

#endif
