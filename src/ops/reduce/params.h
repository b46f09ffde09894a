/* The parameters of a reduction, for every backend.
 *
 * The call has one input, whose reduced axes are not empty. For each extremum in turn, its outputs
 * are the values, if they are wanted, and then the indices, if they are wanted. An output has the
 * input's shape, with length 1 on the reduced axes, and does not overlap the input. Values have the
 * input's dtype in native byte order, but the magnitude of a signed integer is unsigned. Indices
 * are bool or any integer, and count the reduced axes in C order. FK_ABSMAX comes with values or
 * with indices, and not with both. */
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
    bool marks_all_nan; /* whether a slice of only NaN gets the index -1, in place of 0 */
    bool is_swapped;    /* whether the input's items are in the other byte order */
} fk_reduce_params;

/* The parameters for the values of one extremum, or of the minimum and the maximum if `kind` is
 * FK_MIN and there are two. Other operations start from these, so that no field is left unset. */
static inline fk_reduce_params fk_reduce_values_params(uint64_t axes, fk_reduce_kind kind,
                                                       int n_extrema) {
    const fk_reduce_params params = {axes,      FK_NAN_WINS,    true,  false,
                                     n_extrema, {kind, FK_MAX}, false, false};
    return params;
}

/* NaN and NaT are skipped alike, except by NumPy's nanargmax and nanargmin, which skip only NaN. */
static inline fk_nan_policy fk_nan_policy_for(fk_dtype dtype, bool skips_nan, bool is_nanarg) {
    if (!skips_nan) return FK_NAN_WINS;
    if (is_nanarg) return fk_is_float(dtype) ? FK_NAN_AS_WORST : FK_NAN_WINS;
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
