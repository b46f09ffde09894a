/* The stages that follow the base matrix in the tensor-core kernels, and the stores of the results.
 */
#pragma once

#include "gpu/cuda/hadamard/tensor_tile.cuh"

/* Returns `index` with `count` zeros inserted at a bit. */
__device__ inline uint32_t insert_zeros(uint32_t index, int bit, int count) {
    return count ? (index >> bit << (bit + count)) + (index & ((1 << bit) - 1)) : index;
}

__device__ __forceinline__ void stage_in_place(const TensorTile &tile, int stage) {
    for (uint32_t start = threadIdx.x * QUAD; start < tile.items / 2; start += blockDim.x * QUAD) {
        const uint32_t first = tile.address_of(insert_zeros(start, stage, 1)),
                       second = first + (sizeof(float) << stage);
        const Quad low = shared_at<Quad>(first), high = shared_at<Quad>(second);
        Quad sums, differences;
        for (int i = 0; i < QUAD; i++)
            sums.items[i] = low.items[i] + high.items[i],
            differences.items[i] = low.items[i] - high.items[i];
        shared_at<Quad>(first) = sums, shared_at<Quad>(second) = differences;
    }
    __syncthreads();
}

/* Does the two stages that the strips skipped, and the last STAGES. A thread stores one vector of
 * each of its pieces, or half of one if registers are short. It reads each piece whole. */
template <class Item, bool MAY_HAVE_SIGNS, int STAGES>
__device__ __forceinline__ void last_round(const TensorTile &tile) {
    constexpr int RUNS = 1 << STAGES,
                  WIDTH_BITS = sizeof(Item) == 2 && STAGES < MAX_LAST_ROUND_STAGES ? 3 : 2,
                  WIDTH = 1 << WIDTH_BITS;
    const FastPass &pass = tile.job.pass;
    const int first_stage = pass.stages - STAGES;
    const bool has_second_stage = STAGES || pass.stages >= 2,
               has_third_stage = STAGES || pass.stages >= 3;
    /* For whole pieces, the choice of the half that is read first avoids bank conflicts. */
    const bool starts_high =
        threadIdx.x & (WIDTH == PIECE ? 4 : 1) && (WIDTH == QUAD || has_third_stage);
    const float own_sign = starts_high ? -1 : 1;
    Item *const dst = static_cast<Item *>(pass.dst) + tile.first * pass.length;
#pragma unroll(STAGES ? 1 : 2)
    for (uint32_t start = threadIdx.x * WIDTH; start < tile.items >> STAGES;
         start += blockDim.x * WIDTH) {
        const uint32_t index = insert_zeros(start, first_stage, STAGES),
                       piece = tile.address_of(WIDTH == PIECE ? index : index / PIECE * PIECE);
        float v[RUNS * WIDTH];
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            const uint32_t halves = piece + (r * sizeof(float) << first_stage);
            const Quad own = shared_at<Quad>(halves + starts_high * QUAD_BYTES),
                       other = shared_at<Quad>(halves + !starts_high * QUAD_BYTES);
            for (int i = 0; i < QUAD; i++) {
                const float a = own.items[i], b = other.items[i];
                float *const run = v + r * WIDTH;
                if constexpr (WIDTH == QUAD)
                    run[i] = has_third_stage ? fmaf(a, own_sign, b) : a;
                else
                    run[i] = has_third_stage ? a + b : a,
                    run[i + QUAD] = has_third_stage ? (a - b) * own_sign : b;
            }
        }
        if (has_second_stage) register_stages<WIDTH_BITS + STAGES>(v, 1, 2);
        register_stages<WIDTH_BITS + STAGES>(v, WIDTH_BITS, WIDTH_BITS + STAGES);
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            float *const run = v + r * WIDTH;
            const uint32_t at = index + (r << first_stage);
            for (int i = 0; i < WIDTH; i++) run[i] *= pass.factor;
            if (MAY_HAVE_SIGNS && pass.signs_after) {
                const Run<float, WIDTH> signs = signs_at<WIDTH>(tile, pass.signs_after, at);
                for (int i = 0; i < WIDTH; i++) run[i] *= signs.items[i];
            }
            Run<Item, WIDTH> items;
            narrow_items(items.items, run);
            *reinterpret_cast<Run<Item, WIDTH> *>(dst + at) = items;
        }
    }
}

template <class Item, bool MAY_HAVE_SIGNS>
__device__ __forceinline__ void finish_stages(const TensorTile &tile) {
    const TensorJob &job = tile.job;
#pragma unroll 1
    for (int stage = job.strip_stages; stage < job.pass.stages - job.last_round_stages; stage++)
        stage_in_place(tile, stage);
    with_constant<MAX_LAST_ROUND_STAGES>(job.last_round_stages, [&](auto stages) {
        last_round<Item, MAY_HAVE_SIGNS, decltype(stages)::value>(tile);
    });
}
