/* Loads a tile's codes and scales, undoes the rotation, and stores the values. */
#include "gpu/cuda/quantize/tile.cuh"

namespace {

__device__ __noinline__ uint32_t load_bytes(const char *src, int count) {
    uint32_t word = 0;
    for (int i = 0; i < count && i < 4; i++) word |= uint32_t{uint8_t(src[i])} << 8 * i;
    return word;
}

/* This is fk_decode_item. A GPU is no slower on subnormal numbers, so an E2M1 code can simply
 * become the highest bits of a float32 with the least exponents. */
template <fk_code_type TYPE> __device__ float decode_item(uint32_t word) {
    if (TYPE == FK_E4M3_CODES) return to_float<1>(uint8_t(word >> 24), FK_FLOAT8_E4M3, false);
    if (TYPE == FK_E2M1_CODES) return __uint_as_float(int32_t(word) >> 6 & 0x81c00000) * 0x1p126f;
    return fk_decode_item(word, TYPE);
}

template <fk_code_type TYPE>
__device__ __forceinline__ void load_codes(const Tile &tile, Values &v) {
    constexpr int BITS = fk_code_bits(TYPE), PER_WORD = 32 / BITS;
    const Tile::Codes<BITS> codes(tile);
    Packed<uint32_t, BITS> words;
    if (codes.are_whole()) {
        words = as<decltype(words)>(codes.address);
    } else {
#pragma unroll
        for (int k = 0; k < BITS; k++)
            words.items[k] = load_bytes(codes.address + 4 * k, codes.bytes - 4 * k);
    }
#pragma unroll
    for (int i = 0; i < THREAD_ITEMS; i++)
        v[i] = decode_item<TYPE>(words.items[i / PER_WORD] << (32 - BITS * (i % PER_WORD + 1)));
}

/* Reads the scale of an item. */
struct ScaleReader {
    const Tile &tile;
    const QuantizeTiles &job = tile.job;
    const Tile::Blocks blocks = tile.blocks();
    const float global_scale =
        job.given_global_scale ? *job.given_global_scale : job.scaling.global_scale;

    __device__ uint32_t bits_at(int item) const {
        uint32_t block = blocks.offset + min(item, tile.items - 1);
        job.short_block.take_digit(block);
        char *address = tile.scale_address(blocks.first + block);
        return job.scale_type == FK_FLOAT32_SCALES ? as<uint32_t>(address) : as<uint8_t>(address);
    }

    __device__ float factor_of(uint32_t bits) const {
        return fk_decode_scale(bits, global_scale, job.scale_type);
    }
};

/* The scales are loaded first, so that they arrive together with the codes. */
__device__ __forceinline__ void load_values(const Tile &tile, Values &v) {
    constexpr int HALF = THREAD_ITEMS / 2;
    const QuantizeTiles &job = tile.job;
    const ScaleReader scales = {tile};
    const bool has_scales = job.scale_type != FK_NO_SCALES,
               are_halves_uniform = job.uniform_items >= HALF;
    uint32_t bits[2] = {};
    if (has_scales && are_halves_uniform) {
        bits[1] = bits[0] = scales.bits_at(tile.own);
        if (job.uniform_items == HALF) bits[1] = scales.bits_at(tile.own + HALF);
    }
    with_code_type(job.code_type, [&](auto type) { load_codes<type.value>(tile, v); });
    if (!has_scales) return;
    if (are_halves_uniform) {
        const float factors[2] = {scales.factor_of(bits[0]), scales.factor_of(bits[1])};
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i++) v[i] *= factors[i / HALF];
        return;
    }
    /* The warp goes through its items in shared memory, so that its loads of scales are coalesced.
     */
    tile.store_adjacent(v);
    __syncwarp();
#pragma unroll 1
    for (int i = 0, item = (tile.own & -WARP_ITEMS) + threadIdx.x % WARP; i < THREAD_ITEMS;
         i++, item += WARP)
        tile.shared[padded_index(item)] *= scales.factor_of(scales.bits_at(item));
    __syncwarp();
    tile.load_adjacent(v);
}

template <class Item>
__device__ __noinline__ void store_last_run(Item *dst, Run<Item, RUN> run, int count) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
        if (i < count) dst[i] = run.items[i];
}

/* A NaN stays one. */
__device__ float clamp_magnitude(float value, float top) {
#if __CUDA_ARCH__ >= 860
    asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(top));
    return value;
#else
    return fabsf(value) > top ? copysignf(top, value) : value;
#endif
}

__device__ __forceinline__ void store_values(const Tile &tile, Values &v) {
    const QuantizeTiles &job = tile.job;
#pragma unroll
    for (int i = 0; i < THREAD_ITEMS; i++) v[i] = clamp_magnitude(v[i], job.top);
    with_type(job.values, job.dtype, [&](auto *values) {
        using Items = Run<ItemOf<decltype(values)>, RUN>;
        Items runs[RUNS];
#pragma unroll
        for (int r = 0; r < RUNS; r++) narrow_items(runs[r].items, v + r * RUN);
        if (tile.is_plain()) {
#pragma unroll
            for (int r = 0; r < RUNS; r++)
                *reinterpret_cast<Items *>(tile.plain_address(values, r)) = runs[r];
            return;
        }
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            const int left = tile.items - tile.run_start(r);
            if (left >= RUN)
                *reinterpret_cast<Items *>(tile.run_address(values, r)) = runs[r];
            else if (left > 0)
                store_last_run(tile.run_address(values, r), runs[r], left);
        }
    });
}

template <int STAGES>
__global__ void __launch_bounds__(MAX_TILE_ITEMS / THREAD_ITEMS)
    decode_tiles(const __grid_constant__ QuantizeTiles job) {
    const Tile tile(job);
    Values v;
    load_values(tile, v);
    register_stages<THREAD_BITS>(v, 0, STAGES);
    tile.store_adjacent(v);
    tile.run_shared_stages<THREAD_BITS, STAGES>(v);
    tile.load_runs(v);
    if (STAGES) tile.apply_factor(v);
    if (STAGES >= RUN_BITS) tile.apply_signs(v);
    store_values(tile, v);
}

} // namespace

void launch_decode(const StreamGuard &stream, const QuantizeTiles &job) {
    launch_tiles(
        stream, job, [](auto stages) { return decode_tiles<stages.value>; }, ALL_TILE_STAGES);
}
