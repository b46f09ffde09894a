/* Stages between distant items, for a tile of adjacent columns. */
#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

/* A thread holds 2^COLUMN_BITS values, and a tile is a warp wide at least. */
constexpr int COLUMN_BITS = 5, WARP_BITS = 5, SMALL_TILE_BITS = 13, LARGE_TILE_BITS = 14;

/* Stages between items that are `span` apart. A tile has 2^stages rows, and columns for the rest of
 * its bits; columns are counted through the whole array, so `span` may be anything. */
template <int TILE_BITS>
__global__ void __launch_bounds__(1 << (TILE_BITS - COLUMN_BITS), 2)
    transform_columns(const __grid_constant__ FastPass pass, int64_t span) {
    constexpr int VALUES = 1 << COLUMN_BITS, THREAD_BITS = TILE_BITS - COLUMN_BITS;
    extern __shared__ __align__(16) float tile[];
    const int width_bits = TILE_BITS - pass.stages, group = threadIdx.x >> width_bits,
              x = threadIdx.x & ((1 << width_bits) - 1);
    const int64_t column = (int64_t{blockIdx.x} << width_bits) + x;
    const int64_t top = (column / span * span << pass.stages) + column % span;
    const bool exists = top < pass.count;
    float v[VALUES];
    with_type(pass.src, pass.src_dtype, [&](auto *src) {
        src += (exists ? top : 0) + group * VALUES * span;
#pragma unroll
        for (int i = 0; i < VALUES; i++) v[i] = exists ? float(src[i * span]) : 0;
    });
    register_stages<COLUMN_BITS>(v, 0, COLUMN_BITS);
    if (pass.stages > COLUMN_BITS) {
#pragma unroll
        for (int i = 0; i < VALUES; i++) tile[((group * VALUES + i) << width_bits) + x] = v[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < VALUES; i++) v[i] = tile[(i << THREAD_BITS) + threadIdx.x];
        register_stages<COLUMN_BITS>(v, 2 * COLUMN_BITS - pass.stages, COLUMN_BITS);
    }
    if (exists)
        store_runs<VALUES, 1>(pass, v, top + group * span, span << (pass.stages - COLUMN_BITS));
}

/* The same for fewer than COLUMN_BITS stages, which need no exchange. */
template <int BITS>
__global__ void transform_few_rows(const __grid_constant__ FastPass pass, int64_t span) {
    const int64_t column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const int64_t top = (column / span * span << BITS) + column % span;
    if (top >= pass.count) return;
    float v[1 << BITS];
    with_type(pass.src, pass.src_dtype, [&](auto *src) {
        for (int i = 0; i < 1 << BITS; i++) v[i] = float(src[top + i * span]);
    });
    register_stages<BITS>(v, 0, BITS);
    store_runs<1 << BITS, 1>(pass, v, top, span);
}

} // namespace

int max_column_stages(const StreamGuard &stream) {
    const bool tile_fits = stream.props().shared_bytes >= int(sizeof(float)) << LARGE_TILE_BITS;
    return (tile_fits ? LARGE_TILE_BITS : SMALL_TILE_BITS) - WARP_BITS;
}

void launch_column_pass(const StreamGuard &stream, const FastPass &pass, int64_t span) {
    constexpr int THREADS = 256;
    void (*const few[])(FastPass, int64_t) = {transform_few_rows<1>, transform_few_rows<2>,
                                              transform_few_rows<3>, transform_few_rows<4>};
    if (pass.stages < COLUMN_BITS)
        return stream.launch(few[pass.stages - 1], ceil_div(pass.count >> pass.stages, THREADS),
                             THREADS, 0, pass, span);
    const int bits = std::max(SMALL_TILE_BITS, pass.stages + WARP_BITS);
    stream.launch(bits == SMALL_TILE_BITS ? transform_columns<SMALL_TILE_BITS>
                                          : transform_columns<LARGE_TILE_BITS>,
                  ceil_div(pass.count, int64_t{1} << bits), 1 << (bits - COLUMN_BITS),
                  int(sizeof(float)) << bits, pass, span);
}
