#include "core/layout.h"

#include "core/intmath.h"
#include "core/system.h"

typedef struct {
    intptr_t start, end;
} byte_range;

/* The bytes that an array spans, leaving out the axes whose strides are multiples of `period`. */
static byte_range span_within(const fk_array *array, ptrdiff_t period) {
    byte_range range = {(intptr_t)array->data, (intptr_t)array->data + array->itemsize};
    for (int axis = 0; axis < array->ndim; axis++) {
        if (period && array->strides[axis] % period == 0) continue;
        ptrdiff_t reach = (array->shape[axis] - 1) * array->strides[axis];
        *(reach < 0 ? &range.start : &range.end) += reach;
    }
    return range;
}

/* Views such as the left and right halves of a matrix interleave without touching: modulo some
 * stride, their bytes fall in separate ranges. */
static bool are_disjoint_modulo(const fk_array *a, const fk_array *b, ptrdiff_t period) {
    byte_range first = span_within(a, period), second = span_within(b, period);
    ptrdiff_t gap = ((second.start - first.start) % period + period) % period;
    return gap >= first.end - first.start && gap + second.end - second.start <= period;
}

bool fk_may_overlap(const fk_array *a, const fk_array *b) {
    byte_range first = span_within(a, 0), second = span_within(b, 0);
    if (first.end <= second.start || second.end <= first.start) return false;
    if (fk_array_size(a) == 0 || fk_array_size(b) == 0) return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] &&
            are_disjoint_modulo(a, b, fk_abs(a->strides[axis])))
            return false;
    return true;
}

/* Whether `axis` lies inside `other` in memory. Of equal strides, the later axis does. */
static bool lies_inside(const fk_array *array, int axis, int other) {
    ptrdiff_t stride = fk_abs(array->strides[axis]), outer = fk_abs(array->strides[other]);
    return stride < outer || (stride == outer && axis > other);
}

bool fk_may_overlap_itself(const fk_array *array) {
    for (int axis = 0; axis < array->ndim; axis++) {
        if (array->shape[axis] < 2) continue;
        ptrdiff_t inner_bytes = array->itemsize;
        for (int inner = 0; inner < array->ndim; inner++)
            if (lies_inside(array, inner, axis))
                inner_bytes += (array->shape[inner] - 1) * fk_abs(array->strides[inner]);
        if (fk_abs(array->strides[axis]) < inner_bytes) return true;
    }
    return false;
}

bool fk_same_layout(const fk_array *a, const fk_array *b) {
    if (a->data != b->data) return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return true;
}

void fk_dense_strides(ptrdiff_t *strides, const fk_array *model, ptrdiff_t itemsize) {
    for (int axis = 0; axis < model->ndim; axis++) {
        strides[axis] = itemsize;
        for (int inner = 0; inner < model->ndim; inner++)
            if (lies_inside(model, inner, axis)) strides[axis] *= model->shape[inner];
    }
}

bool fk_is_dense(const fk_array *array) {
    ptrdiff_t strides[FK_MAX_DIMS];
    fk_array dense = *array;
    fk_dense_strides(strides, array, array->itemsize);
    dense.strides = strides;
    return fk_same_layout(array, &dense);
}

int fk_outermost_axis(const fk_array *array, uint64_t axes) {
    int found = -1;
    for (int axis = 0; axis < array->ndim; axis++)
        if (axes >> axis & 1 && array->shape[axis] > 1 &&
            (found < 0 || lies_inside(array, found, axis)))
            found = axis;
    return found;
}

bool fk_temporary_like(fk_temporary *temporary, const fk_array *model, fk_dtype dtype,
                       ptrdiff_t itemsize) {
    ptrdiff_t bytes;
    if (__builtin_mul_overflow(fk_array_size(model), itemsize, &bytes)) return false;
    fk_dense_strides(temporary->strides, model, itemsize);
    temporary->array = (fk_array){fk_allocate(fk_max(bytes, 1)),
                                  model->shape,
                                  temporary->strides,
                                  itemsize,
                                  model->ndim,
                                  dtype};
    return temporary->array.data != NULL;
}
