/* Whole contiguous transforms with a base matrix, in one pass, for Ampere and later GPUs.
 *
 * A transform is a matrix with as many rows as the outermost factor of its base matrix. A block's
 * tile has several transforms side by side in shared memory, with room for a float32 for each item.
 * The factors and the stages commute. The outermost factor comes first, because its product is
 * exact and fastest on 16-bit input. The other factors follow, in place. Each warp multiplies a
 * strip of adjacent columns at a time, and does those stages that its registers then hold. The last
 * round does the other stages, and stores the results. */
#pragma once

#include <optional>

#include "gpu/cuda/digits.cuh"
#include "gpu/cuda/hadamard/butterflies.cuh"
#include "gpu/cuda/hadamard/warp_product.cuh"

/* A transform with more factors would not fit shared memory. */
constexpr int MAX_FACTORS = 4, MAX_TENSOR_WARPS = 16;

/* So many warps fit a multiprocessor's registers, if they run a plain kernel. */
constexpr int PLAIN_TENSOR_WARPS = 20;

/* A warp's task is some groups of a strip. It keeps at most 64 sums in each lane. */
__host__ __device__ constexpr int pieces_per_strip(int groups, bool is_outermost) {
    return groups > 2 ? 4 : (is_outermost ? 16 : 8) / groups;
}

/* A strip of zeros stands for the rows beyond a factor's order. It comes before the tile. */
constexpr int ZERO_BYTES = pieces_per_strip(1, true) * PIECE_BYTES;

/* Divides numbers below 2^16 by one from 2 up to that, in one instruction. */
struct SmallDivisor {
    uint32_t value, multiplier;

    SmallDivisor() = default;
    SmallDivisor(int divisor) : value(divisor), multiplier(UINT32_MAX / divisor + 1) {}

    __device__ uint32_t quotient(uint32_t number) const {
        return uint32_t(uint64_t{number} * multiplier >> 32);
    }
};

constexpr int MAX_TENSOR_TILE_ITEMS = 1 << 16;

/* A warp reads its signs this far ahead, so their array has as many spare depths. */
constexpr int DEPTHS_AHEAD = 2;

struct TensorFactor {
    const uint32_t *signs; /* by task of a strip, by depth, and by lane */
    int order, depths, groups;
    Divisor tasks_per_strip;
    int strips, strips_at_once;
    /* For a later factor, a row of the tile has `row_columns` of its columns. Runs of `adjacent` of
     * those lie side by side. */
    Divisor row_columns, adjacent;
};

struct TensorJob {
    FastPass pass;
    int64_t transforms;
    int tile_transforms;
    int pitch;                    /* of the tile's rows, in bytes */
    SmallDivisor length, width;   /* of one transform, and of one of its rows */
    int row_skip, transform_skip; /* the bytes that are added to an item's place for each row or
                                     transform before it */
    int strip_width;              /* for the first factor */
    int strip_stages, last_round_stages; /* The strips' stages skip the second and the third. */
    int factor_count;
    TensorFactor factors[MAX_FACTORS];
    int blocks_ahead; /* A block prefetches the input of the block that comes so much later. */
    uint32_t two;     /* for WarpProduct */
};

constexpr int MAX_LAST_ROUND_STAGES = 4;

/* The usual jobs have a kernel for their dtype and their number of groups. They have one factor,
 * and keep their dtype. A plain job is a usual one with 16-bit items and no signs. */
enum class TensorKernel { PLAIN, USUAL, GENERAL };

struct TensorPlan {
    TensorJob job; /* without the factors' signs */
    TensorKernel kernel;
    int warps, shared_bytes;
};

/* Returns nothing if the kernel cannot do the transform. */
std::optional<TensorPlan> plan_tensor_cores(const DeviceProps &props, const FastPass &pass,
                                            const fk_base_matrix &base);

/* Gives the plan its factors' signs. `scratch` holds any that the cache has no room for. */
void upload_factors(const StreamGuard &stream, DeviceBuffer (&scratch)[MAX_FACTORS],
                    TensorPlan &plan, const fk_base_matrix &base);

void launch_tensor_cores(const StreamGuard &stream, const TensorPlan &plan);
