/* Loads a tile, rotates it, finds its scales and stores its codes. */
#include "gpu/cuda/quantize/tile.cuh"

namespace {

constexpr int HALF = THREAD_ITEMS / 2;

template <class Item>
__device__ __forceinline__ void load_plain_runs(const Tile &tile, Item *values,
                                                RunWords<Item> (&runs)[RUNS]) {
    const QuantizeTiles &job = tile.job;
#pragma unroll
    for (int r = 0; r < RUNS; r++)
        runs[r] = *reinterpret_cast<RunWords<Item> *>(tile.plain_address(values, r));
    /* The last tile is left out, because it may be short. */
    if (blockIdx.x + job.tiles_ahead + 1 < gridDim.x)
        prefetch_to_l2(values + tile.origin + (job.tiles_ahead * job.tile_items + tile.own));
}

/* Items beyond the tile's end are zeros. */
template <class Item>
__device__ __forceinline__ void load_any_runs(const Tile &tile, Item *values,
                                              RunWords<Item> (&runs)[RUNS]) {
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
        runs[r] = {};
        if (tile.run_start(r) + RUN <= tile.items)
            runs[r] = *reinterpret_cast<RunWords<Item> *>(tile.run_address(values, r));
    }
    if (tile.items % RUN == 0) return;
#pragma unroll
    for (int r = 0; r < RUNS; r++)
        if (tile.run_start(r) == (tile.items & -RUN))
            runs[r] = load_last_run(tile.run_address(values, r), tile.items % RUN);
}

__device__ __forceinline__ void load_values(const Tile &tile, Values &v) {
    with_type(tile.job.values, tile.job.dtype, [&](auto *values) {
        using Item = ItemOf<decltype(values)>;
        RunWords<Item> runs[RUNS];
        tile.is_plain() ? load_plain_runs(tile, values, runs) : load_any_runs(tile, values, runs);
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i++) v[i] = item_of<Item>(runs[i / RUN], i % RUN);
    });
}

/* From the layout of runs to that of adjacent items. The rotation's factor is left out. */
template <int STAGES> __device__ __forceinline__ void rotate(const Tile &tile, Values &v) {
    constexpr bool FITS_THREAD = STAGES <= THREAD_BITS;
    if (STAGES >= RUN_BITS) tile.apply_signs(v);
    register_stages<THREAD_BITS>(v, 0, min(STAGES, RUN_BITS));
    tile.store_runs(v);
    tile.run_shared_stages<RUN_BITS, FITS_THREAD ? 0 : STAGES>(v);
    tile.load_adjacent(v);
    if (FITS_THREAD) register_stages<THREAD_BITS>(v, RUN_BITS, STAGES);
}

/* ---- Scales ---- */

__device__ float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || a != a ? a : b;
#endif
}

/* Rounding keeps the order of products, so the factor can be applied to the peak alone. */
__device__ int32_t peak_of_half(const QuantizeTiles &job, const Values &v, int half) {
    float peak = fabsf(v[half * HALF]);
#pragma unroll
    for (int i = 1; i < HALF; i++) peak = max_or_nan(peak, fabsf(v[half * HALF + i]));
    return __float_as_uint(fabsf(peak * job.factor));
}

/* The largest among the `lanes` neighbouring lanes that this is one of. */
__device__ int32_t max_over_lanes(int32_t peak, int lanes) {
#if __CUDA_ARCH__ >= 800
    if (lanes == WARP) return __reduce_max_sync(~0u, peak);
#endif
    for (int distance = 1; distance < lanes; distance *= 2)
        peak = max(peak, __shfl_xor_sync(~0u, peak, distance));
    return peak;
}

__device__ void raise_largest_peak(const QuantizeTiles &job, const Values &v) {
    auto if_finite = [](int32_t peak) { return peak < FK_FLOAT_INFINITY ? peak : 0; };
    const int32_t largest = max_over_lanes(
        max(if_finite(peak_of_half(job, v, 0)), if_finite(peak_of_half(job, v, 1))), WARP);
    /* Few warps raise it, so the test spares most of the atomic operations on one address. */
    if (threadIdx.x % WARP == 0 && largest > *static_cast<volatile int32_t *>(job.largest_peak))
        atomicMax(job.largest_peak, largest);
}

/* Turns the peaks of a tile's blocks into multipliers, and stores their scales. */
template <int STAGES> struct Scaler {
    const Tile &tile;
    const QuantizeTiles &job = tile.job;
    const Tile::Blocks blocks = tile.blocks();
    fk_scaling scaling = job.scaling;
    int32_t *const shared_peaks = tile.shared_peaks();

    __device__ explicit Scaler(const Tile &tile) : tile(tile) {
        if (!job.stored_global_scale) return;
        if (job.largest_peak) scaling.global_scale = fk_global_scale_for(*job.largest_peak);
        if (job.given_global_scale)
            scaling = fk_with_global_scale(scaling, *job.given_global_scale);
        if (blockIdx.x == 0 && threadIdx.x == 0) *job.stored_global_scale = scaling.global_scale;
    }

    /* `block` counts from the tile's first. */
    __device__ float multiplier_for(int32_t peak, uint32_t block, bool stores) const {
        const fk_scale scale = fk_scale_for(peak, scaling, job.scale_type);
        if (stores) {
            char *address = tile.scale_address(blocks.first + block);
            job.scale_type == FK_FLOAT32_SCALES ? void(as<uint32_t>(address) = scale.bits)
                                                : void(*address = char(scale.bits));
        }
        return scale.multiplier;
    }

    /* Calls find(peaks), which merges this thread's peaks into those of the tile's blocks. Returns
     * the complete peaks, or NULL if this pass has only to merge them with other tiles'. */
    template <class Find> __device__ const int32_t *share_peaks(Find find) const {
        if (job.split_peaks && job.phase == FK_ENCODE) return job.split_peaks + blocks.first;
        /* The peaks have been cleared. A long rotation has since waited for every thread. */
        if (STAGES <= WARP_BITS + THREAD_BITS) __syncthreads();
        if (tile.own < tile.items) find(shared_peaks);
        __syncthreads();
        if (job.phase == FK_ENCODE) return shared_peaks;
        for (int i = threadIdx.x; i < job.shared_peaks; i += blockDim.x)
            if (shared_peaks[i]) atomicMax(job.split_peaks + blocks.first + i, shared_peaks[i]);
        return nullptr;
    }

    __device__ void scale_halves(const Values &v, float (&multipliers)[2]) const {
#pragma unroll
        for (int half = 0; half < 2; half++)
            multipliers[half] = multiplier_for(peak_of_half(job, v, half), 2 * threadIdx.x + half,
                                               tile.own + half * HALF < tile.items);
    }

    /* This and the next return false if there is nothing to encode. */
    __device__ bool scale_threads(const Values &v, float (&multipliers)[2]) const {
        int32_t peak = max_over_lanes(max(peak_of_half(job, v, 0), peak_of_half(job, v, 1)),
                                      job.uniform_items >> THREAD_BITS);
        uint32_t block = blocks.offset + tile.own;
        const bool starts_block = job.short_block.take_digit(block) == 0;
        if (job.shared_peaks) {
            const int32_t *peaks = share_peaks([&](int32_t *shared) {
                if ((tile.own & (job.uniform_items - 1)) == 0) atomicMax(shared + block, peak);
            });
            if (!peaks || tile.own >= tile.items) return false;
            peak = peaks[block];
        }
        multipliers[0] = multipliers[1] =
            multiplier_for(peak, block, starts_block && tile.own < tile.items);
        return true;
    }

    /* A thread's items lie in any number of blocks. Its loops over those work in shared memory,
     * where they also leave the products. */
    __device__ bool scale_items(Values &v) const {
        tile.apply_factor(v);
        tile.store_adjacent(v);
        float *const own = tile.shared + padded_index(tile.own);
        auto for_each_block = [&](auto body) {
            const int count = min(tile.items - tile.own, THREAD_ITEMS);
            uint32_t block = blocks.offset + tile.own, position = job.short_block.take_digit(block);
#pragma unroll 1
            for (int first = 0, end; first < count; first = end, block++, position = 0)
                body(block, first, end = min(count, first + int(job.short_block.value - position)),
                     position == 0);
        };
        const int32_t *peaks = share_peaks([&](int32_t *shared) {
            for_each_block([&](uint32_t block, int first, int end, bool) {
                int32_t peak = 0;
#pragma unroll 1
                for (int i = first; i < end; i++)
                    peak = max(peak, int32_t(__float_as_uint(fabsf(own[i]))));
                atomicMax(shared + block, peak);
            });
        });
        if (!peaks) return false;
        for_each_block([&](uint32_t block, int first, int end, bool starts_block) {
            const float multiplier = multiplier_for(peaks[block], block, starts_block);
#pragma unroll 1
            for (int i = first; i < end; i++) own[i] = multiplier ? own[i] * multiplier : 0;
        });
        tile.load_adjacent(v);
        return true;
    }
};

/* ---- Codes ---- */

/* Each of the three straight pieces of E2M1's curve is rounded by a sum with FK_ROUNDING_ADDEND.
 * The curve is concave, so its code is the least of them. The last piece is clamped to the codes 6
 * and 7, which costs no instruction. */
__device__ uint32_t e2m1_plus_addend(float value) {
    const float magnitude = fabsf(value);
    const float low = fmaf(magnitude, 2, FK_ROUNDING_ADDEND),
                middle = magnitude + (FK_ROUNDING_ADDEND + 2),
                high = __saturatef(fmaf(magnitude, 0.5f, -2)) + (FK_ROUNDING_ADDEND + 6);
    return __vimin3_u32(__float_as_uint(low), __float_as_uint(middle), __float_as_uint(high));
}

/* The codes of fk_encode_item that fill a word. Those of 4 bits are appended by a multiplication
 * and a sum, and the rounding addends that come with them are taken out once. */
template <fk_code_type TYPE> __device__ uint32_t encode_word(const float *v, float multiplier) {
    constexpr int BITS = fk_code_bits(TYPE);
    constexpr uint32_t LOWEST_BITS = ~0u / ((1u << BITS) - 1), HALF_RANGE = 1u << (BITS - 1);
    uint32_t word = 0;
#pragma unroll
    for (int i = 32 / BITS - 1; i >= 0; i--) {
        const float product = v[i] * multiplier;
        if (TYPE == FK_SIGN_CODES)
            word |= uint32_t{v[i] > 0} << i;
        else if (TYPE == FK_E2M1_CODES)
            word =
                __funnelshift_l(__float_as_uint(product), word, 1) * 8 + e2m1_plus_addend(product);
        else if (TYPE == FK_INT4_CODES) /* The offset keeps a negative code from borrowing. */
            word = (word << BITS) + __float_as_uint(product + (FK_ROUNDING_ADDEND + HALF_RANGE));
        else if (TYPE == FK_INT8_CODES)
            word = i == 3 ? fk_encode_item(product, TYPE)
                          : __byte_perm(fk_encode_item(product, TYPE), word, 0x6540);
        else if (i % 2 == 0)
            word = word << 16 | __nv_cvt_float2_to_fp8x2({product, v[i + 1] * multiplier},
                                                         __NV_SATFINITE, __NV_E4M3);
    }
    if (BITS != 4) return word;
    word -= __float_as_uint(FK_ROUNDING_ADDEND) * LOWEST_BITS;
    return TYPE == FK_E2M1_CODES ? word : word ^ HALF_RANGE * LOWEST_BITS;
}

template <fk_code_type TYPE>
__device__ __forceinline__ void store_codes(const Tile &tile, const Values &v,
                                            const float (&multipliers)[2]) {
    constexpr int BITS = fk_code_bits(TYPE);
    const Tile::Codes<BITS> codes(tile);
    Packed<uint32_t, BITS> words;
#pragma unroll
    for (int k = 0; k < BITS; k++)
        words.items[k] = encode_word<TYPE>(v + k * 32 / BITS, multipliers[2 * k / BITS]);
    if (codes.are_whole()) return void(as<decltype(words)>(codes.address) = words);
#pragma unroll
    for (int k = 0; k < BITS; k++)
        store_bytes(codes.address + 4 * k, words.items[k], min(codes.bytes - 4 * k, 4));
}

/* Replaces the values of a block whose scale is NaN by zeros, and applies the rotation's factor.
 * That goes to the multiplier if the codes stay the same. They do if one of the two is a power of
 * two, and if the multiplier is so moderate that it stays normal and that a subnormal value becomes
 * a zero. */
template <int STAGES>
__device__ __forceinline__ void finish_scaling(const Tile &tile, Values &v,
                                               float (&multipliers)[2]) {
    const bool are_moderate = fminf(multipliers[0], multipliers[1]) > 0x1p-100f &&
                              fmaxf(multipliers[0], multipliers[1]) < 0x1p100f;
    if (!are_moderate) {
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i++)
            v[i] = multipliers[i / HALF] ? v[i] * tile.job.factor : 0;
    } else if (STAGES % 2 == 0 || tile.job.scale_type == FK_E8M0_SCALES) {
        multipliers[0] *= tile.job.factor, multipliers[1] *= tile.job.factor;
    } else {
        tile.apply_factor(v);
    }
}

template <int STAGES>
__global__ void __launch_bounds__(MAX_TILE_ITEMS / THREAD_ITEMS)
    encode_tiles(const __grid_constant__ QuantizeTiles job) {
    const Tile tile(job);
    Values v;
    load_values(tile, v);
#pragma unroll 1
    for (int i = threadIdx.x; i < job.shared_peaks; i += blockDim.x) tile.shared_peaks()[i] = 0;
    rotate<STAGES>(tile, v);
    if (job.phase == FK_FIND_LARGEST_PEAK) return raise_largest_peak(job, v);
    float multipliers[2] = {1, 1};
    if (job.scale_type == FK_NO_SCALES) {
        if (STAGES) tile.apply_factor(v);
    } else if (job.uniform_items < THREAD_ITEMS && job.shared_peaks) {
        if (!Scaler<STAGES>(tile).scale_items(v)) return;
    } else {
        const Scaler<STAGES> scaler(tile);
        if (job.uniform_items < THREAD_ITEMS)
            scaler.scale_halves(v, multipliers);
        else if (!scaler.scale_threads(v, multipliers))
            return;
        finish_scaling<STAGES>(tile, v, multipliers);
    }
    with_code_type(job.code_type,
                   [&](auto type) { store_codes<type.value>(tile, v, multipliers); });
}

} // namespace

void launch_encode(const StreamGuard &stream, const QuantizeTiles &job) {
    launch_tiles(
        stream, job, [](auto stages) { return encode_tiles<stages.value>; }, ALL_TILE_STAGES);
}
