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
    FRAGMENT_SIGNS
};

/* Returns the GPU's copy of `bytes` bytes, which `fill` writes over zeros on the host the first
 * time. It lies in `scratch` if the cache has no room. */
const void *cached_matrix(const StreamGuard &stream, DeviceBuffer &scratch, fk_base_matrix base,
                          MatrixLayout layout, int64_t bytes,
                          const std::function<void(void *)> &fill);
