/* What encoding and decoding share: a tile's place in the arrays, and its rotation.
 *
 * A thread's values are in one of two layouts. In global memory it takes RUNS runs, which are a
 * warp's runs apart, so that the warp's accesses are coalesced. For the codes it takes adjacent
 * items. The values change their layout, and go through further stages, in shared memory. */
#pragma once

#include <utility>

#include "gpu/cuda/hadamard/row_access.cuh"
#include "gpu/cuda/quantize/tiles.cuh"

constexpr int RUNS = THREAD_ITEMS / RUN;
using Values = float[THREAD_ITEMS];

/* Positions count from the start of the tile. */
struct Tile {
    const QuantizeTiles &job;
    const int64_t origin; /* among the launch's items */
    const int items;
    const int own; /* the first of this thread's adjacent items */
    float *const shared = dynamic_shared<float>();

    __device__ explicit Tile(const QuantizeTiles &job)
        : job(job), origin(int64_t{blockIdx.x} * job.tile_items),
          items(int(min(int64_t{job.tile_items}, job.count - origin))),
          own(threadIdx.x * THREAD_ITEMS) {}

    /* ---- The values in global memory ---- */

    __device__ int run_start(int r) const {
        return (own & -WARP_ITEMS) + (r * WARP + threadIdx.x % WARP) * RUN;
    }

    /* Whether the values are contiguous, and all of this warp's exist. */
    __device__ bool is_plain() const { return !job.pitch && (own | (WARP_ITEMS - 1)) < items; }

    template <class Item> __device__ Item *plain_address(Item *values, int r) const {
        return values + origin + run_start(0) + r * WARP * RUN;
    }

    template <class Item> __device__ Item *run_address(Item *values, int r) const {
        if (!job.pitch) return plain_address(values, r);
        uint32_t row = uint32_t((origin + run_start(r)) / RUN);
        const uint32_t column = job.row_runs.take_digit(row);
        return reinterpret_cast<Item *>(job.values + row * job.pitch) + int64_t{column} * RUN;
    }

    /* ---- The blocks ---- */

    struct Blocks {
        int64_t first;   /* of those that the tile touches */
        uint32_t offset; /* of the tile in that block, as job.short_block counts it */
    };

    __device__ Blocks blocks() const {
        if (job.tile_blocks) return {job.first_block + int64_t{blockIdx.x} * job.tile_blocks, 0};
        const int64_t item = job.first + origin, first = item / job.block;
        const int64_t left = (first + 1) * job.block - item, length = job.short_block.value;
        return {first, uint32_t(length - min(left, length))};
    }

    __device__ int32_t *shared_peaks() const {
        return reinterpret_cast<int32_t *>(shared + padded_index(blockDim.x * THREAD_ITEMS));
    }

    __device__ char *scale_address(int64_t block) const {
        if (!job.swizzled_columns) return job.scales + block * fk_scale_bytes(job.scale_type);
        const uint64_t columns = job.swizzled_columns, row = uint64_t(block) / columns;
        return job.scales + fk_swizzled_row_offset(row, columns) +
               fk_swizzled_column_offset(block - row * columns);
    }

    /* This thread's codes. They are moved byte by byte if they are misaligned or incomplete. */
    template <int BITS> struct Codes {
        using Words = Packed<uint32_t, BITS>;
        char *const address;
        const int bytes;

        __device__ explicit Codes(const Tile &tile)
            : address(tile.job.codes +
                      uint64_t(tile.job.first + tile.origin + tile.own) * BITS / 8),
              bytes(min(tile.items - tile.own, THREAD_ITEMS) * BITS / 8) {}

        __device__ bool are_whole() const {
            return bytes == sizeof(Words) && uintptr_t(address) % alignof(Words) == 0;
        }
    };

    /* ---- The rotation ---- */

    __device__ void apply_factor(Values &v) const {
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i++) v[i] *= job.factor;
    }

    /* For the layout of runs. */
    __device__ void apply_signs(Values &v) const {
        if (!job.signs) return;
        const uint32_t phase = uint32_t(uint64_t(job.first + origin) % job.signs_length.value);
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            uint32_t position = phase + run_start(r);
            const auto signs = *reinterpret_cast<const Run<float, RUN> *>(
                job.signs + job.signs_length.take_digit(position));
            for (int i = 0; i < RUN; i++) v[r * RUN + i] *= signs.items[i];
        }
    }

    /* Moves groups of WIDTH values, which are `stride` items apart from `first` on. */
    template <bool STORES, int WIDTH>
    __device__ void exchange(Values &v, int first, int stride) const {
        constexpr int PIECE = WIDTH < 4 ? WIDTH : 4;
        float *const start = shared + padded_index(first);
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i += PIECE) {
            auto &place = *reinterpret_cast<Run<float, PIECE> *>(
                start + padded_index(i / WIDTH * stride + i % WIDTH));
            Run<float, PIECE> piece;
            if (!STORES) piece = place;
            for (int k = 0; k < PIECE; k++)
                STORES ? piece.items[k] = v[i + k] : v[i + k] = piece.items[k];
            if (STORES) place = piece;
        }
    }

    __device__ void store_runs(Values &v) const {
        exchange<true, RUN>(v, run_start(0), WARP * RUN);
    }
    __device__ void load_runs(Values &v) const {
        exchange<false, RUN>(v, run_start(0), WARP * RUN);
    }
    __device__ void store_adjacent(Values &v) const { exchange<true, THREAD_ITEMS>(v, own, 0); }
    __device__ void load_adjacent(Values &v) const { exchange<false, THREAD_ITEMS>(v, own, 0); }

    /* Waits for the threads that share the first STAGES stages. */
    template <int STAGES> __device__ static void sync() {
        STAGES <= WARP_BITS + THREAD_BITS ? __syncwarp() : __syncthreads();
    }

    /* Does the stages from DONE up to END on the values that have just been stored in shared
     * memory, and leaves them ready to be loaded. */
    template <int DONE, int END> __device__ void run_shared_stages(Values &v) const {
        if constexpr (DONE >= END) {
            sync<END>();
        } else {
            /* A round of fewer stages leaves room for adjacent items, which move as vectors. */
            constexpr int NEXT = DONE + THREAD_BITS < END ? DONE + THREAD_BITS : END,
                          SPARE = THREAD_BITS - (NEXT - DONE), ADJACENT = SPARE < 2 ? SPARE : 2,
                          SHIFT = NEXT - THREAD_BITS, STRIDE = 1 << (SHIFT + ADJACENT);
            const int first =
                (threadIdx.x >> SHIFT << NEXT) + (threadIdx.x % (1 << SHIFT) << ADJACENT);
            sync<NEXT>();
            exchange<false, 1 << ADJACENT>(v, first, STRIDE);
            register_stages<THREAD_BITS>(v, SPARE, THREAD_BITS);
            exchange<true, 1 << ADJACENT>(v, first, STRIDE);
            run_shared_stages<NEXT, END>(v);
        }
    }
};

/* Calls `body` with the type of the codes as an integral constant. */
template <class Body> __device__ __forceinline__ void with_code_type(fk_code_type type, Body body) {
    with_constant<FK_CODE_TYPE_COUNT - 1>(type, [&](auto constant) {
        body(std::integral_constant<fk_code_type, fk_code_type(constant.value)>());
    });
}

/* The number of stages is a constant of each kernel, because behind a branch every butterfly would
 * cost a move as well. `kernel_for` takes that number as an integral constant. */
template <class KernelFor, int... STAGES>
void launch_tiles(const StreamGuard &stream, const QuantizeTiles &job, KernelFor kernel_for,
                  std::integer_sequence<int, STAGES...>) {
    void (*const kernels[])(QuantizeTiles) = {kernel_for(std::integral_constant<int, STAGES>())...};
    stream.launch(kernels[job.stages], job.tiles(), job.threads(), job.shared_bytes(), job);
}

constexpr std::make_integer_sequence<int, MAX_TILE_STAGES + 1> ALL_TILE_STAGES;
