/* Cuts an array into slabs, which are boxes of one shape, for work that goes through them in turn.
 */
#ifndef FK_CORE_SLABS_H
#define FK_CORE_SLABS_H

#include "core/array.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An array that owns its shape and strides. */
typedef struct {
    fk_array array;
    ptrdiff_t shape[FK_MAX_DIMS], strides[FK_MAX_DIMS];
} fk_view;

/* Makes `view` a view of the array with the given shape, and returns it. */
const fk_array *fk_view_of(fk_view *view, const fk_array *array, const ptrdiff_t *shape);

/* Makes `view` a dense array at `data`, with the shape and axis order of `model`, and returns it.
 */
const fk_array *fk_dense_view(fk_view *view, char *data, fk_dtype dtype, const fk_array *model);

/* The same in C order. */
const fk_array *fk_c_order_view(fk_view *view, char *data, fk_dtype dtype, const fk_array *model);

/* Shortens the slab's axes, from the outermost on, until it has at most `most_items`. Each axis
 * stays a multiple of its entry in `units`. An axis that is left longer than 1 ends the cutting,
 * unless `cuts_inside`. */
void fk_cut_slab(fk_view *slab, const ptrdiff_t *units, ptrdiff_t most_items, bool cuts_inside);

/* Makes `view` the array's part of the slab that starts at the indices `start`, and returns it. */
const fk_array *fk_slab_at(fk_view *view, const fk_array *array, const ptrdiff_t *slab_shape,
                           const ptrdiff_t *start);

/* Moves `start`, which was all zeros at first, to the next slab. Returns false after the last. */
bool fk_next_slab(const fk_array *array, const ptrdiff_t *slab_shape, ptrdiff_t *start);

#ifdef __cplusplus
}
#endif

#endif
