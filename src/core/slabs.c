#include "core/slabs.h"

#include <string.h>

#include "core/intmath.h"
#include "core/layout.h"

const fk_array *fk_view_of(fk_view *view, const fk_array *array, const ptrdiff_t *shape) {
    view->array = *array;
    memcpy(view->shape, shape, array->ndim * sizeof *shape);
    memcpy(view->strides, array->strides, array->ndim * sizeof *shape);
    view->array.shape = view->shape, view->array.strides = view->strides;
    return &view->array;
}

const fk_array *fk_dense_view(fk_view *view, char *data, fk_dtype dtype, const fk_array *model) {
    fk_view_of(view, model, model->shape);
    view->array.data = data, view->array.dtype = dtype, view->array.itemsize = fk_dtype_size(dtype);
    fk_dense_strides(view->strides, model, view->array.itemsize);
    return &view->array;
}

const fk_array *fk_c_order_view(fk_view *view, char *data, fk_dtype dtype, const fk_array *model) {
    fk_dense_view(view, data, dtype, model);
    ptrdiff_t stride = view->array.itemsize;
    for (int axis = model->ndim - 1; axis >= 0; stride *= view->shape[axis--])
        view->strides[axis] = stride;
    return &view->array;
}

void fk_cut_slab(fk_view *slab, const ptrdiff_t *units, ptrdiff_t most_items, bool cuts_inside) {
    uint64_t uncut = UINT64_MAX;
    for (ptrdiff_t items = fk_array_size(&slab->array); items > most_items;) {
        const int axis = fk_outermost_axis(&slab->array, uncut);
        if (axis < 0) return;
        uncut ^= (uint64_t)1 << axis;
        items /= slab->shape[axis];
        slab->shape[axis] = fk_max(1, most_items / items / units[axis]) * units[axis];
        items *= slab->shape[axis];
        if (slab->shape[axis] > 1 && !cuts_inside) return;
    }
}

const fk_array *fk_slab_at(fk_view *view, const fk_array *array, const ptrdiff_t *slab_shape,
                           const ptrdiff_t *start) {
    fk_view_of(view, array, slab_shape);
    for (int axis = 0; axis < array->ndim; axis++) {
        view->shape[axis] = fk_max(0, fk_min(slab_shape[axis], array->shape[axis] - start[axis]));
        if (view->shape[axis]) view->array.data += start[axis] * array->strides[axis];
    }
    return &view->array;
}

bool fk_next_slab(const fk_array *array, const ptrdiff_t *slab_shape, ptrdiff_t *start) {
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        if ((start[axis] += slab_shape[axis]) < array->shape[axis]) return true;
        start[axis] = 0;
    }
    return false;
}
