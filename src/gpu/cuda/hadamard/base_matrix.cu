/* Whole transforms of length order << stages in one pass: the stages, and then the base matrix,
 * on the tensor cores. Older GPUs leave these to the general kernels. */
#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

constexpr int BITS = 6, WARP_ITEMS = 32 << BITS, ROUND_STAGES = RUN_BITS + BITS;
/* A tile is at most this large, unless one transform is, so that three share a multiprocessor. */
constexpr int THREADS = 256, BLOCKS = 3, TILE_ITEMS = 16 << 10;

__device__ Run<float, 4> &four_at(float *tile, int i) {
    return *reinterpret_cast<Run<float, 4> *>(tile + slot<BITS>(i));
}

/* Leaves the tile in shared memory, with all stages done. */
__device__ __forceinline__ void all_stages(const Sweep &sweep, float *tile, int64_t origin,
                                           int items) {
    for (int start = threadIdx.x / 32 * WARP_ITEMS; start < items;
         start += THREADS / 32 * WARP_ITEMS) {
        if (sweep.stages >= ROUND_STAGES)
            first_rounds<BITS>(sweep, tile, origin, start, items, ROUND_STAGES);
        else
            first_rounds<BITS>(sweep, tile, origin, start, items, sweep.stages);
    }
    for (int bit = ROUND_STAGES; bit < sweep.stages; bit++) {
        __syncthreads();
        for (int pair = threadIdx.x * 4; pair < items / 2; pair += THREADS * 4) {
            const int low = pair + (pair >> bit << bit), high = low + (1 << bit);
            Run<float, 4> a = four_at(tile, low), b = four_at(tile, high), sum, difference;
            for (int i = 0; i < 4; i++)
                sum.items[i] = a.items[i] + b.items[i],
                difference.items[i] = a.items[i] - b.items[i];
            four_at(tile, low) = sum, four_at(tile, high) = difference;
        }
    }
    __syncthreads();
}

/* The first item of a column, where columns are counted through the tile's transforms. */
__device__ int top_of(int column, int order, int stages) {
    return ((column >> stages) * order << stages) + (column & ((1 << stages) - 1));
}

/* The tensor cores multiply PIECE_ROWS x PIECE_DEPTH entries of the matrix by eight columns. A warp
 * takes PIECES such pieces, one above the other, and STRIP columns. */
constexpr int PIECE_ROWS = 16, PIECE_DEPTH = 8, PIECES = 2, BAND_ROWS = PIECES * PIECE_ROWS,
              STRIP = 32;

/* A block for each piece, in the order of their use; a lane's four entries are those that the
 * instruction expects of it. The matrix is padded with zeros. */
__global__ void cut_into_pieces(Run<float, 4> *pieces, const uint8_t *quads, int order) {
    const int depths = int(ceil_div(order, PIECE_DEPTH)), pair = blockIdx.x / PIECES;
    for (int i = 0; i < 4; i++) {
        const int row = pair / depths * BAND_ROWS + blockIdx.x % PIECES * PIECE_ROWS +
                        threadIdx.x / 4 + i % 2 * 8;
        const int column = pair % depths * PIECE_DEPTH + threadIdx.x % 4 + i / 2 * 4;
        pieces[blockIdx.x * 32 + threadIdx.x].items[i] =
            max(row, column) < order ? base_entry(quads, order, row, column) : 0;
    }
}

__device__ void add_product([[maybe_unused]] float (&sums)[4],
                            [[maybe_unused]] const Run<float, 4> &piece,
                            [[maybe_unused]] float upper, [[maybe_unused]] float lower) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(__float_as_uint(piece.items[0])), "r"(__float_as_uint(piece.items[1])),
          "r"(__float_as_uint(piece.items[2])), "r"(__float_as_uint(piece.items[3])),
          "r"(__float_as_uint(upper)), "r"(__float_as_uint(lower)));
#endif
}

/* What the tensor cores leave of a value, of which they read only 11 bits. */
__device__ float remainder_of(float value) {
    const float read = __uint_as_float(__float_as_uint(value) & 0xffffe000);
    return value == read ? 0 : value - read; /* an infinity leaves nothing */
}

/* Values enter the product in TERMS terms: three hold all bits of a float32, and two hold twice as
 * many as a 16-bit result has. */
template <int TERMS>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    transform_mixed(const __grid_constant__ Sweep sweep, int tile_items,
                    const Run<float, 4> *pieces, int order, int tiles_ahead) {
    extern __shared__ __align__(16) float tile[];
    const int64_t origin = int64_t{blockIdx.x} * tile_items;
    const int items = int(min(int64_t{tile_items}, sweep.count - origin)), columns = items / order;
    all_stages(sweep, tile, origin, items);
    prefetch_tile(sweep, origin + int64_t{tiles_ahead} * tile_items, tile_items);

    const int lane = threadIdx.x % 32, major = lane / 4, minor = lane % 4;
    const int strips = (columns + STRIP - 1) / STRIP, bands = (order + BAND_ROWS - 1) / BAND_ROWS,
              depths = (order + PIECE_DEPTH - 1) / PIECE_DEPTH;
    for (int task = threadIdx.x / 32; task < strips * bands; task += THREADS / 32) {
        const int band = bands == 1 ? 0 : task / strips, left = (task - band * strips) * STRIP;
        const int source = top_of(min(left + 4 * major, columns - 4), order, sweep.stages);
        const Run<float, 4> *piece = pieces + band * depths * PIECES * 32 + lane;
        float sums[PIECES][4][4] = {};
#pragma unroll 2
        for (int depth = 0; depth < depths; depth++, piece += PIECES * 32) {
            const Run<float, 4> entries[PIECES] = {piece[0], piece[32]};
            Run<float, 4> x[2] = {};
            for (int half = 0; half < 2; half++)
                if (int row = depth * PIECE_DEPTH + 4 * half + minor; row < order)
                    x[half] = four_at(tile, source + (row << sweep.stages));
#pragma unroll
            for (int i = 0; i < TERMS * 4; i++) {
                float &upper = x[0].items[i % 4], &lower = x[1].items[i % 4];
                if (i >= 4) upper = remainder_of(upper), lower = remainder_of(lower);
                for (int p = 0; p < PIECES; p++)
                    add_product(sums[p][i % 4], entries[p], upper, lower);
            }
        }
        /* A lane is left with eight adjacent columns of every eighth row. */
        float v[2 * PIECES * RUN];
#pragma unroll
        for (int i = 0; i < 2 * PIECES * RUN; i++) v[i] = sums[i / 16][i % 4][i / 4 % 4];
        const int column = left + RUN * minor, row = band * BAND_ROWS + major;
        if (column < columns && row < order)
            store_runs<2 * PIECES, RUN>(
                sweep, v, origin + top_of(column, order, sweep.stages) + (row << sweep.stages),
                8 << sweep.stages, (order - row + 7) / 8);
    }
}

} // namespace

bool try_sweep_mixed(const Queue &queue, const Sweep &sweep, fk_base_matrix base) {
    const Limits &limits = queue.limits();
    const int64_t length = base.order << sweep.stages;
    if (limits.architecture < 80 || sweep.stages < RUN_BITS || length * 4 > limits.shared_bytes)
        return false;
    /* A small array is cut finer, for the multiprocessors to share. */
    const int64_t wanted = std::min<int64_t>(TILE_ITEMS, sweep.count / limits.multiprocessors);
    const int items = int(std::max<int64_t>(1, wanted / length) * length);
    const int bytes = tile_bytes<BITS>(ceil_div(items, WARP_ITEMS) * WARP_ITEMS);
    if (bytes > limits.shared_bytes) return false;

    const int64_t count =
        ceil_div(base.order, BAND_ROWS) * PIECES * ceil_div(base.order, PIECE_DEPTH);
    Scratch quads(queue), memory(queue);
    auto *pieces =
        reinterpret_cast<Run<float, 4> *>(memory.allocate(count * 32 * sizeof(Run<float, 4>)));
    queue.launch(cut_into_pieces, count, 32, 0, pieces, upload_quads(queue, quads, base),
                 int(base.order));
    queue.launch(sweep.to_type == FK_FLOAT32 ? transform_mixed<3> : transform_mixed<2>,
                 ceil_div(sweep.count, items), THREADS, bytes, sweep, items,
                 static_cast<const Run<float, 4> *>(pieces), int(base.order),
                 tiles_ahead(queue, sweep, BLOCKS));
    return true;
}
