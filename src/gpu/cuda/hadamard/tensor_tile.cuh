/* A tile of the tensor-core kernels in shared memory, and how its input gets there. */
#pragma once

#include "gpu/cuda/hadamard/tensor_cores.cuh"
#include "gpu/cuda/tile_load.cuh"

constexpr int QUAD = 4, QUAD_BYTES = QUAD * sizeof(float);
using Quad = Run<float, QUAD>;

/* The transforms of one block. */
struct TensorTile {
    const TensorJob &job;
    int64_t first; /* its first transform */
    uint32_t items;
    uint32_t start; /* its address in shared memory */

    __device__ __forceinline__ uint32_t address_of(uint32_t index) const {
        return start + index * uint32_t{sizeof(float)} + job.width.quotient(index) * job.row_skip +
               job.length.quotient(index) * job.transform_skip;
    }

    /* 16-bit items fill the first half of their strip's row, since asynchronous copies to scattered
     * addresses are slow. */
    __device__ __forceinline__ uint32_t address_of_input(uint32_t index, int size) const {
        const uint32_t column =
            index + (job.length.quotient(index) - job.width.quotient(index)) * job.width.value;
        return address_of(index) - (column & (job.strip_width - 1)) * (sizeof(float) - size);
    }

    /* Calls `body` with the first index of each of this thread's runs of `count` items. */
    template <class Body> __device__ __forceinline__ void for_each_run(int count, Body body) const {
#pragma unroll 4
        for (uint32_t index = threadIdx.x * count; index < items; index += blockDim.x * count)
            body(index);
    }
};

/* Starts to copy up to one vector, and fills the rest of it with zeros. */
__device__ inline void start_copy(uint32_t shared, const char *src, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(src),
                 "r"(bytes));
#else
    shared_at<uint4>(shared) = {}, memcpy(&shared_at<uint4>(shared), src, bytes);
#endif
}

__device__ inline void prefetch_later_tile([[maybe_unused]] const TensorTile &tile,
                                           [[maybe_unused]] int size) {
#if __CUDA_ARCH__ >= 900
    const TensorJob &job = tile.job;
    const uint32_t later = blockIdx.x + job.blocks_ahead, bytes = tile.items * size;
    if (threadIdx.x == 0 && job.pass.is_dense && later + 1 < gridDim.x)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                         static_cast<const char *>(job.pass.src) + int64_t{later} * bytes),
                     "r"(bytes));
#endif
}

__device__ __forceinline__ void start_loads(const TensorTile &tile, int size) {
    const TensorJob &job = tile.job;
    const FastPass &pass = job.pass;
    const char *const first =
        static_cast<const char *>(pass.src) + tile.first * pass.src_stride * size;
    const int count = VECTOR_BYTES / size;
    if (!pass.is_dense)
        return tile.for_each_run(count, [&](uint32_t index) {
            const int transform = job.length.quotient(index),
                      position = index - transform * pass.length;
            const int inside = min(max(pass.src_length - position, 0), count);
            start_copy(tile.address_of_input(index, size),
                       first + (inside ? transform * pass.src_stride + position : 0) * size,
                       inside * size);
        });
    tile.for_each_run(count, [&](uint32_t index) {
        start_copy(tile.address_of_input(index, size), first + index * size, VECTOR_BYTES);
    });
}

template <int COUNT>
__device__ __forceinline__ Run<float, COUNT> signs_at(const TensorTile &tile, const float *signs,
                                                      uint32_t index) {
    const FastPass &pass = tile.job.pass;
    const uint32_t transform = tile.job.length.quotient(index);
    if (int(pass.signs_length) != pass.length)
        signs += (tile.first + transform) % (pass.signs_length / pass.length) * pass.length;
    return *reinterpret_cast<const Run<float, COUNT> *>(signs + (index - transform * pass.length));
}

/* Puts the signs' sign bits beside the 16-bit items. Returns whether some sign is neither 1 nor -1.
 */
__device__ __forceinline__ bool store_sign_bits(const TensorTile &tile) {
    const float *const all_signs = tile.job.pass.signs_before;
    uint32_t differences = 0;
    tile.for_each_run(PIECE, [&](uint32_t index) {
        const Run<float, PIECE> signs = signs_at<PIECE>(tile, all_signs, index);
        RunWords<__half> pairs;
        for (int i = 0; i < PIECE / 2; i++) {
            const uint32_t low = __float_as_uint(signs.items[2 * i]),
                           high = __float_as_uint(signs.items[2 * i + 1]);
            differences |= (low ^ __float_as_uint(1)) | (high ^ __float_as_uint(1));
            pairs.items[i] = __byte_perm(low, high, 0x7632) & 0x80008000;
        }
        shared_at<RunWords<__half>>(tile.address_of_input(index, 2) + tile.job.strip_width * 2) =
            pairs;
    });
    return differences << 1 != 0;
}

/* Loads each item's product with its sign, as a float32. */
template <class Item> __device__ __forceinline__ void load_products(const TensorTile &tile) {
    const FastPass &pass = tile.job.pass;
    const Item *const first = static_cast<const Item *>(pass.src) + tile.first * pass.src_stride;
    auto load_with = [&](auto items_at) {
        tile.for_each_run(QUAD, [&](uint32_t index) {
            const Run<Item, QUAD> items = items_at(index);
            Quad products = signs_at<QUAD>(tile, pass.signs_before, index);
            for (int i = 0; i < QUAD; i++) products.items[i] *= float(items.items[i]);
            shared_at<Quad>(tile.address_of(index)) = products;
        });
    };
    if (pass.is_dense)
        return load_with([&](uint32_t index) {
            return *reinterpret_cast<const Run<Item, QUAD> *>(first + index);
        });
    load_with([&](uint32_t index) {
        const int transform = tile.job.length.quotient(index),
                  position = index - transform * pass.length;
        Run<Item, QUAD> items;
        for (int i = 0; i < QUAD; i++)
            items.items[i] = position + i < pass.src_length
                                 ? first[transform * pass.src_stride + position + i]
                                 : Item(0.f);
        return items;
    });
}

enum class Held { ITEMS, ITEMS_AND_SIGN_BITS, FLOATS };

/* Waits until the whole block can read the tile, and returns what it holds. */
template <class Item, bool MAY_HAVE_SIGNS>
__device__ __forceinline__ Held load_tile(const TensorTile &tile) {
    static_assert(ZERO_BYTES <= WARP * VECTOR_BYTES, "one warp clears the zeros");
    if (threadIdx.x < ZERO_BYTES / VECTOR_BYTES) dynamic_shared<uint4>()[threadIdx.x] = {};
    const bool has_signs = MAY_HAVE_SIGNS && tile.job.pass.signs_before;
    prefetch_later_tile(tile, sizeof(Item));
    if (sizeof(Item) == 2 || !has_signs) start_loads(tile, sizeof(Item));
    if (!has_signs) {
        TileLoad::wait();
        return sizeof(Item) == 2 ? Held::ITEMS : Held::FLOATS;
    }
    if constexpr (sizeof(Item) == 2) {
        const bool must_multiply = store_sign_bits(tile);
        wait_for_own_copies();
        if (!__syncthreads_or(must_multiply)) return Held::ITEMS_AND_SIGN_BITS;
    }
    load_products<Item>(tile);
    __syncthreads();
    return Held::FLOATS;
}
