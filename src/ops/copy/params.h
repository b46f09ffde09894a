/* The parameters of a copy, for every backend.
 *
 * The call has one input and one output of the same shape, which may overlap. A plain copy moves
 * bytes, and needs equal item sizes. A cast needs two real dtypes or two complex ones, and
 * core/casts.h defines its results. */
#ifndef FK_OPS_COPY_PARAMS_H
#define FK_OPS_COPY_PARAMS_H

#include <stdbool.h>

typedef struct {
    bool is_cast; /* otherwise the other fields are not used */
    bool saturates;
    bool src_is_swapped, dst_is_swapped; /* whether the items are in the other byte order */
} fk_copy_params;

#endif
