/* The transform of one axis, in as few trips through memory as the cache allows. */
#ifndef FK_OPS_HADAMARD_PASSES_H
#define FK_OPS_HADAMARD_PASSES_H

#include "core/parallel.h"
#include "fastkern.h"

/* `from` and `to` are the same places or apart, and differ in shape only along `axis`. `between`
 * holds the working type between trips: it is `to` if that has the working type, and may be NULL
 * if the length fits one tile. Only a length that fits one tile may have another order than the
 * natural one. `args->axes` is not used. Returns false if some integer did not fit the type that it
 * was narrowed to. */
bool fk_transform_axis(fk_team *team, const fk_hadamard_args *args, int axis, const fk_array *to,
                       const fk_array *between, const fk_array *from);

#endif
