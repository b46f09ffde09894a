/* The kernels of quantize and dequantize. To tell them from the blocks of a format, CUDA's blocks
 * are called tiles here. Each thread encodes or decodes THREAD_ITEMS adjacent items. */
#pragma once

#include "gpu/cuda/digits.cuh"

constexpr int THREAD_BITS = 5, THREAD_ITEMS = 1 << THREAD_BITS, WARP_ITEMS = WARP * THREAD_ITEMS;
constexpr int MAX_TILE_STAGES = 15, MAX_TILE_ITEMS = 1 << MAX_TILE_STAGES;

/* One launch, over values that are adjacent in the whole array's C order. */
struct QuantizeTiles {
    fk_quantize_phase phase;
    int64_t first, count; /* `first` counts the whole array's items */
    int tile_items;       /* a multiple of THREAD_ITEMS and of the rotation */
    int tiles_ahead;      /* the distance to the tile that a tile prefetches */

    /* The values are float32, float16 or bfloat16, and are aligned to 16 bytes. Unless `pitch` is
     * 0, they lie in rows of `row_runs` runs, which are that many bytes apart. */
    char *values;
    fk_dtype dtype;
    Divisor row_runs;
    int64_t pitch;
    float top; /* Decoded values are clamped to this magnitude. */

    /* The rotation has the length 2^stages, which is at least a run if there are signs. */
    int stages;
    float factor;
    const float *signs; /* NULL, or aligned to 16 bytes */
    Divisor signs_length;

    char *codes, *scales; /* of the whole array */
    fk_code_type code_type;
    fk_scale_type scale_type;
    int64_t swizzled_columns; /* the scales in a row, or 0 if they are not swizzled */

    int64_t block, first_block;
    Divisor short_block; /* the block, or any length beyond a tile if the block is that long */
    int tile_blocks;     /* 0 unless each tile holds whole blocks */
    /* A power of two up to WARP_ITEMS. No aligned run of so many items in a tile spans two blocks.
     */
    int uniform_items;
    /* Where threads have to share the peak of a block, so many peaks follow the items in shared
     * memory. */
    int shared_peaks;
    int32_t *split_peaks; /* one for each block of the whole array, or NULL */

    /* The global scale is that of `scaling`, unless one of the next two is not NULL. */
    fk_scaling scaling;
    const float *given_global_scale;
    int32_t *largest_peak;
    float *stored_global_scale; /* or NULL */

    int64_t tiles() const { return std::max<int64_t>(ceil_div(count, tile_items), 1); }
    int threads() const { return int(round_up(tile_items, WARP_ITEMS)) / THREAD_ITEMS; }
    int shared_bytes() const;
};

/* Where a tile's item lies in shared memory. The padding keeps every access free of bank conflicts.
 */
__host__ __device__ constexpr int padded_index(unsigned item) {
    return item + (item >> 5 << 2) + (item >> 8 << 3);
}

inline int QuantizeTiles::shared_bytes() const {
    return (padded_index(threads() * THREAD_ITEMS) + shared_peaks) * int(sizeof(float));
}

void launch_encode(const StreamGuard &stream, const QuantizeTiles &job);
void launch_decode(const StreamGuard &stream, const QuantizeTiles &job);
