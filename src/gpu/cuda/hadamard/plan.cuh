/* The transform of one axis, as passes over memory. Every kernel does its stages in rising order,
 * as the CPU does, and so gives its bits. */
#pragma once

#include "gpu/cuda/layout.cuh"

constexpr fk_base_matrix NO_BASE = {1, nullptr, nullptr};

struct AxisTransform {
    fk_hadamard_params params; /* with its signs on the GPU; `axes` and `bases` are not used */
    int axis;
    fk_base_matrix base; /* NO_BASE for a power of two */
    int64_t length;      /* of one transform: the orders of the base's factors, times 2^stages */
    int stages;
    int *overflow; /* on the GPU: set to 1 if an integer result does not fit; or NULL */
    /* A power of two that is transformed after `axis` in the same, single pass; or -1. */
    int second_axis = -1, second_stages = 0;
};

/* Stands for the working type of wide sums, a 128-bit integer. Their signs are int64. */
constexpr fk_dtype WIDE_WORK = FK_BYTES;

inline int work_bytes(fk_dtype work) { return work == WIDE_WORK ? 16 : fk_dtype_size(work); }

/* The size of an item, or of each part of a complex item. */
inline int64_t part_bytes(const View &view) { return view.itemsize >> fk_is_complex(view.dtype); }

/* A view in scratch memory, shaped like `model`, of the working type or its complex form. */
View working_like(DeviceBuffer &scratch, const View &model, fk_dtype work);
bool has_working_type(const View &view, fk_dtype work);

/* One pass does `stages` stages, after the `done` of earlier passes. The last also applies the base
 * matrix and the scale. */
struct Pass {
    int done, stages;
    bool is_first, is_last;
    int tile_bytes;   /* the most shared memory that a block may use */
    int run_bytes;    /* the length of the runs that its tiles have room for */
    int cluster_bits; /* A tile may span a cluster of 2^cluster_bits blocks. */
};

struct Passes {
    static constexpr int MOST = 8;
    int count;
    Pass at[MOST];
    double cost; /* the predicted time, over that of a copy; infinite if there is no way */
};

Passes split_into_passes(const DeviceProps &props, const AxisTransform &job, const View &dst,
                         const View &src, int least_count = 1);

/* Where the arrays have different innermost axes, a tile has to span both of those and the stages.
 * It can then be faster to copy the source into the start of the destination, and transform it
 * there. */
struct Route {
    bool copies_first;
    Passes passes;
};

View start_of(const View &dst, const View &src);
Route choose_route(const DeviceProps &props, const AxisTransform &job, const View &dst,
                   const View &src);

/* Whether the results between passes cannot be kept in `dst`. */
bool needs_scratch_between_passes(const AxisTransform &job, const View &dst);

/* `dst` and `src` are in place or disjoint. */
void transform_axis(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                    const View &src);
