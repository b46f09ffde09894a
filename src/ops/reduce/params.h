/* The parameters of a reduction, for every backend.
 *
 * The call has one input, whose reduced axes are not empty. For each extremum in turn, its outputs
 * are the values, if they are wanted, and then the indices, if they are wanted. An output has the
 * input's shape, with length 1 on the reduced axes, and does not overlap the input. Values have the
 * input's dtype. Indices are bool or any integer, and count the reduced axes in C order. They need
 * one reduced axis, or all of them. */
#ifndef FK_OPS_REDUCE_PARAMS_H
#define FK_OPS_REDUCE_PARAMS_H

#include "core/array.h"
#include "core/ordering.h"

typedef struct {
    uint64_t axes;
    fk_nan_policy nan;
    bool has_values, has_indices;
    int n_extrema; /* 1, or 2 for a minimum and a maximum */
    fk_reduce_kind extrema[2];
} fk_reduce_params;

/* The policy of NumPy's functions. nanmax skips NaN and NaT, but nanargmax skips only NaN. */
static inline fk_nan_policy fk_nan_policy_for(fk_dtype dtype, bool skips_nan, bool has_indices) {
    if (!skips_nan) return FK_NAN_WINS;
    if (has_indices) return fk_is_float(dtype) ? FK_NAN_AS_WORST : FK_NAN_WINS;
    return fk_is_float(dtype) || dtype == FK_TIME ? FK_NAN_LOSES : FK_NAN_WINS;
}

/* Each returns one of the call's outputs `out`, or NULL if that output is not wanted. */
static inline const fk_array *fk_reduce_values(const fk_reduce_params *params, const fk_array *out,
                                               int extremum) {
    return params->has_values ? &out[extremum << params->has_indices] : NULL;
}

static inline const fk_array *fk_reduce_indices(const fk_reduce_params *params, const fk_array *out,
                                                int extremum) {
    return params->has_indices ? &out[(extremum << params->has_values) + params->has_values] : NULL;
}

#endif
