/* The transform of one axis. The tuned kernels take packed float16, bfloat16 and float32 arrays in
 * natural order; the general ones take everything. All do their stages in rising order, as the CPU
 * does, and so give its bits. */
#pragma once

#include "gpu/cuda/layout.cuh"

struct AxisTransform {
    fk_hadamard_args args; /* with its signs on the GPU; `axes` and `bases` are not used */
    int axis;
    fk_base_matrix base; /* NULL quads for a power of two */
    int64_t length;      /* of one transform: base.order << stages */
    int stages;
    int *overflow; /* on the GPU: set to 1 if an integer result does not fit; or NULL */
};

/* Stands for the working type of wide sums, a 128-bit integer. Their signs are int64. */
constexpr fk_dtype WIDE_WORK = FK_BYTES;

__host__ __device__ inline int base_entry(const uint8_t *quads, int order, int row, int column) {
    const unsigned quad = quads[row * ((order + 3) / 4) + column / 4];
    return (quad << 1 >> column % 4 ^ quad >> 3) & 1 ? -1 : 1;
}

inline const uint8_t *upload_quads(const Queue &queue, Scratch &scratch, fk_base_matrix base) {
    const int64_t bytes = base.order * ceil_div(base.order, 4);
    char *quads = scratch.allocate(bytes);
    queue.put(quads, base.quads, bytes);
    return reinterpret_cast<const uint8_t *>(quads);
}

/* A view in scratch memory, shaped like `model`, of the working type or its complex form. */
View working_like(Scratch &scratch, const View &model, fk_dtype work);
bool has_working_type(const View &view, fk_dtype work);

/* `to` and `from` are in place or apart. False, with nothing done, if the layout does not suit. */
bool try_tuned_transform(const Queue &queue, const AxisTransform &job, const View &to,
                         const View &from);

void general_transform(const Queue &queue, const AxisTransform &job, const View &to,
                       const View &from);
