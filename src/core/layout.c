#include "core/layout.h"

#include "core/intmath.h"

/* The bytes that an array spans, leaving out the axes whose strides are multiples of `period`. */
static fk_byte_range span_within(const fk_array *array, ptrdiff_t period) {
    fk_byte_range range = {(intptr_t)array->data, (intptr_t)array->data + array->itemsize};
    for (int axis = 0; axis < array->ndim; axis++) {
        if (period && array->strides[axis] % period == 0) continue;
        ptrdiff_t reach = (array->shape[axis] - 1) * array->strides[axis];
        *(reach < 0 ? &range.start : &range.end) += reach;
    }
    return range;
}

fk_byte_range fk_span_of(const fk_array *array) { return span_within(array, 0); }

/* Views such as the left and right halves of a matrix interleave without touching: modulo some
 * stride, their bytes fall in separate ranges. */
static bool are_disjoint_modulo(const fk_array *a, const fk_array *b, ptrdiff_t period) {
    fk_byte_range first = span_within(a, period), second = span_within(b, period);
    ptrdiff_t gap = ((second.start - first.start) % period + period) % period;
    return gap >= first.end - first.start && gap + second.end - second.start <= period;
}

bool fk_may_overlap(const fk_array *a, const fk_array *b) {
    fk_byte_range first = span_within(a, 0), second = span_within(b, 0);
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

fk_aliasing fk_aliasing_of(const fk_array *in, const fk_array *out) {
    if (in->itemsize == out->itemsize && fk_same_layout(out, in)) return FK_IN_PLACE;
    return fk_may_overlap(out, in) ? FK_OVERLAPPING : FK_DISJOINT;
}

bool fk_is_aligned(const fk_array *array) {
    ptrdiff_t bits = (intptr_t)array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        bits |= array->shape[axis] > 1 ? array->strides[axis] : 0;
    return bits % fk_dtype_size(fk_part_dtype(array->dtype)) == 0;
}
