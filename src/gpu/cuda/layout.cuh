/* Views of device memory, and loop nests that a kernel can walk from a flat index. */
#pragma once

#include <algorithm>
#include <cstdlib>

#include "core/layout.h"
#include "gpu/cuda/device.cuh"

/* An array that owns its shape and strides. */
struct View {
    char *data;
    int64_t itemsize;
    int ndim;
    fk_dtype dtype;
    int64_t shape[FK_MAX_DIMS], strides[FK_MAX_DIMS];

    View(const fk_array &array)
        : data(array.data), itemsize(array.itemsize), ndim(array.ndim), dtype(array.dtype) {
        std::copy_n(array.shape, ndim, shape);
        std::copy_n(array.strides, ndim, strides);
    }

    fk_array array() const { return {data, shape, strides, itemsize, ndim, dtype}; }

    int64_t size() const {
        const fk_array self = array();
        return fk_array_size(&self);
    }

    bool is_dense() const {
        const fk_array self = array();
        return fk_is_dense(&self);
    }

    /* Whether both have the same shape, and the same strides when those are counted in items. */
    bool is_laid_out_like(const View &other) const {
        for (int axis = 0; axis < ndim; axis++) {
            if (shape[axis] != other.shape[axis]) return false;
            if (shape[axis] > 1 && strides[axis] * other.itemsize != other.strides[axis] * itemsize)
                return false;
        }
        return true;
    }
};

/* Returns a dense view in the memory of `buffer`, with the shape and axis order of `model`. */
inline View temporary_like(DeviceBuffer &buffer, const View &model, fk_dtype dtype,
                           int64_t itemsize) {
    const fk_array layout = model.array();
    View view = model;
    fk_dense_strides(view.strides, &layout, itemsize);
    view.dtype = dtype, view.itemsize = itemsize,
    view.data = buffer.allocate(view.size() * itemsize);
    return view;
}

/* The operands of a loop over a destination and a source. */
enum { DST, SRC };

template <int OPERANDS> struct Loop {
    int64_t extent, strides[OPERANDS];
};

template <int OPERANDS> struct Offsets {
    int64_t of[OPERANDS];
};

/* No loop has one step, so 2^40 items, far more than a GPU holds, need at most 40; plans add a few.
 */
constexpr int MAX_LOOPS = 44;

/* The innermost loop comes first. */
template <int OPERANDS, int CAPACITY = MAX_LOOPS> struct Loops {
    int count = 0;
    Loop<OPERANDS> at[CAPACITY];

    void add(Loop<OPERANDS> loop) {
        if (loop.extent == 1) return;
        if (count == CAPACITY) throw CudaError{cudaErrorInvalidValue};
        at[count++] = loop;
    }

    /* A position that does not exist gives a loop of one step. */
    Loop<OPERANDS> take(int position) {
        if (position < 0 || position >= count) return {1, {}};
        Loop<OPERANDS> loop = at[position];
        std::copy(at + position + 1, at + count, at + position);
        count--;
        return loop;
    }

    int64_t size() const {
        int64_t size = 1;
        for (int i = 0; i < count; i++) size *= at[i].extent;
        return size;
    }

    /* Sorts the loops by `weight`, and joins those that continue each other in every operand. */
    template <class Weight> void simplify(Weight weight) {
        auto lighter = [&](auto &a, auto &b) { return std::abs(weight(a)) < std::abs(weight(b)); };
        for (int i = 1; i < count; i++)
            std::rotate(std::upper_bound(at, at + i, at[i], lighter), at + i, at + i + 1);
        for (int i = count - 1; i > 0; i--) {
            bool continues = true;
            for (int k = 0; k < OPERANDS; k++)
                continues &= at[i].strides[k] == at[i - 1].strides[k] * at[i - 1].extent;
            if (continues) at[i - 1].extent *= take(i).extent;
        }
    }

    void simplify() {
        simplify([](auto &loop) { return loop.strides[0]; });
    }

    __host__ __device__ Offsets<OPERANDS> offsets(uint64_t index) const {
        Offsets<OPERANDS> offsets = {};
        UNROLL(1)
        for (int i = 0; i < count; i++) {
            uint64_t outer = i + 1 < count ? index / uint64_t(at[i].extent) : 0;
            int64_t step = index - outer * at[i].extent;
            for (int k = 0; k < OPERANDS; k++) offsets.of[k] += step * at[i].strides[k];
            index = outer;
        }
        return offsets;
    }
};
