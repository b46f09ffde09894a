/* The transform of one axis, in as few passes through memory as the cache allows. */
#ifndef FK_OPS_HADAMARD_PASSES_H
#define FK_OPS_HADAMARD_PASSES_H

#include "core/parallel.h"
#include "ops/hadamard/tile.h"

typedef struct {
    fk_cpu_context *cpu;
    fk_hadamard_params params; /* `axes` is not used */
    int axis;
    ptrdiff_t
        whole_items; /* of the array that this is a slab of; 0 for a temporary, which is in cache */
} fk_axis_call;

/* The working type, as a complex dtype if the array has one. */
static inline fk_dtype fk_working_dtype(const fk_hadamard_params *params, const fk_array *array) {
    return fk_is_complex(array->dtype) ? fk_complex_dtype(params->work) : params->work;
}

static inline bool fk_has_one_axis(const fk_hadamard_params *params) {
    return (params->axes & (params->axes - 1)) == 0;
}

static inline bool fk_sums_are_wide(const fk_hadamard_params *params, const fk_array *in) {
    return params->has_wide_sums && in->itemsize == 8;
}

/* A length that fits one tile is reordered inside the tile. A longer one needs its own pass. */
static inline bool fk_needs_reorder_pass(const fk_hadamard_params *params, const fk_array *out,
                                         int axis) {
    return params->order != FK_NATURAL &&
           fk_transform_length(params, out->shape, axis) > FK_ONE_TILE_LENGTH;
}

/* `src` and `dst` are the same memory or disjoint, and differ in shape only along the axis, which
 * needs no reorder pass. `intermediate` holds the working type between passes. It is `dst` if that
 * has the working type, and may be NULL if there is one pass. Returns false if a float overflowed,
 * or if an integer did not fit the type that it was narrowed to. */
bool fk_transform_axis(const fk_axis_call *call, const fk_array *dst, const fk_array *intermediate,
                       const fk_array *src);

bool fk_is_one_pass(const fk_axis_call *call, const fk_array *dst, const fk_array *src);

/* Converts finished sums as the last pass does, and returns whether they all fit. */
bool fk_narrow_sums(fk_cpu_context *cpu, const fk_array *dst, const fk_array *sums);

#endif
