/* Base matrices on the GPU, in the layouts that the kernels read. */
#pragma once

#include <functional>
#include <vector>

#include "gpu/cuda/device.cuh"

enum class MatrixLayout {
    FLOAT32_BLOCKS,
    FLOAT64_BLOCKS,
    INT32_BLOCKS,
    INT64_BLOCKS,
    FLOAT16_FRAGMENTS,
    BFLOAT16_FRAGMENTS
};

/* Returns 1 or -1, or 0 outside the matrix. */
inline int base_entry(fk_base_matrix base, int row, int column) {
    if (row >= base.order || column >= base.order) return 0;
    const uint8_t byte = base.packed_signs[row * fk_packed_row_bytes(base.order) + column / 4];
    return fk_packed_entry_is_negative(byte, column) ? -1 : 1;
}

/* Returns the GPU's copy of `bytes` bytes, which `fill` writes on the host the first time. It lies
 * in `scratch` if the cache has no room. */
const void *cached_matrix(const StreamGuard &stream, DeviceBuffer &scratch, fk_base_matrix base,
                          MatrixLayout layout, int64_t bytes,
                          const std::function<void(void *)> &fill);
