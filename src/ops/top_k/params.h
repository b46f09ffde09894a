/* The parameters of top_k, for every backend.
 *
 * The call has one input, and two outputs that are aligned and overlap nothing: the values, which
 * are copies of input items, and their int64 indices. An output has the input's shape, with length
 * k on `axis`, where k is from 1 to the length of a slice. Items are returned in the order of their
 * sort keys under FK_NAN_LOSES, and the lowest index wins a tie. */
#ifndef FK_OPS_TOP_K_PARAMS_H
#define FK_OPS_TOP_K_PARAMS_H

#include "ops/reduce/params.h"

typedef struct {
    int axis;
    /* Whether all items are one slice, in C order. The outputs' other axes then have length 1. */
    bool is_flat;
    bool is_swapped;     /* whether the items, and so the values, are in the other byte order */
    fk_reduce_kind kind; /* FK_MAX or FK_MIN */
} fk_top_k_params;

/* The reduction that gives the best item of each slice, and its index if that is wanted. */
static inline fk_reduce_params fk_top_k_as_reduction(const fk_top_k_params *params, fk_dtype dtype,
                                                     bool has_indices) {
    const uint64_t axes = params->is_flat ? UINT64_MAX : UINT64_C(1) << params->axis;
    fk_reduce_params reduction = fk_reduce_values_params(axes, params->kind, 1);
    reduction.nan = fk_nan_policy_for(dtype, true, false);
    reduction.has_indices = has_indices, reduction.is_swapped = params->is_swapped;
    return reduction;
}

#endif
