/* The transform of one axis. The fast kernels take dense float16, bfloat16 and float32 arrays in
 * natural order; the generic ones take everything. All do their stages in rising order, as the CPU
 * does, and so give its bits. */
#pragma once

#include "gpu/cuda/layout.cuh"

struct AxisTransform {
    fk_hadamard_params params; /* with its signs on the GPU; `axes` and `bases` are not used */
    int axis;
    fk_base_matrix base; /* NULL packed_signs for a power of two */
    int64_t length;      /* of one transform: base.order << stages */
    int stages;
    int *overflow; /* on the GPU: set to 1 if an integer result does not fit; or NULL */
};

/* Stands for the working type of wide sums, a 128-bit integer. Their signs are int64. */
constexpr fk_dtype WIDE_WORK = FK_BYTES;

__host__ __device__ inline int base_entry(const uint8_t *packed_signs, int order, int row,
                                          int column) {
    const uint8_t byte = packed_signs[row * fk_packed_row_bytes(order) + column / 4];
    return fk_packed_entry_is_negative(byte, column) ? -1 : 1;
}

inline const uint8_t *upload_base_matrix(const StreamGuard &stream, DeviceBuffer &scratch,
                                         fk_base_matrix base) {
    const int64_t bytes = base.order * fk_packed_row_bytes(base.order);
    char *packed_signs = scratch.allocate(bytes);
    stream.upload(packed_signs, base.packed_signs, bytes);
    return reinterpret_cast<const uint8_t *>(packed_signs);
}

/* A view in scratch memory, shaped like `model`, of the working type or its complex form. */
View working_like(DeviceBuffer &scratch, const View &model, fk_dtype work);
bool has_working_type(const View &view, fk_dtype work);

/* `dst` and `src` are in place or disjoint. False, with nothing done, if the layout does not suit.
 */
bool try_fast_transform(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                        const View &src);

void generic_transform(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                       const View &src);
