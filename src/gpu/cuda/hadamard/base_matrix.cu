/* Whole transforms of length order << stages in one pass: the stages, and then the base matrix,
 * on the tensor cores. Older GPUs leave these to the generic kernels. */
#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

constexpr int BITS = 6, WARP_ITEMS = 32 << BITS, ROUND_STAGES = RUN_BITS + BITS;
/* A tile is at most this large, unless one transform is, so that three share a multiprocessor. */
constexpr int THREADS = 256, BLOCKS = 3, TILE_ITEMS = 16 << 10;

__device__ Run<float, 4> &four_at(float *tile, int i) {
    return *reinterpret_cast<Run<float, 4> *>(tile + shared_index<BITS>(i));
}

/* Leaves the tile in shared memory, with all stages done. */
__device__ __forceinline__ void all_stages(const FastPass &pass, float *tile, int64_t origin,
                                           int items) {
    for (int start = threadIdx.x / 32 * WARP_ITEMS; start < items;
         start += THREADS / 32 * WARP_ITEMS) {
        if (pass.stages >= ROUND_STAGES)
            first_rounds<BITS>(pass, tile, origin, start, items, ROUND_STAGES);
        else
            first_rounds<BITS>(pass, tile, origin, start, items, pass.stages);
    }
    for (int bit = ROUND_STAGES; bit < pass.stages; bit++) {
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

/* The tensor cores multiply a fragment of FRAGMENT_ROWS x FRAGMENT_DEPTH entries of the matrix by
 * eight columns. A warp takes FRAGMENTS such fragments, one above the other, and STRIP columns. */
constexpr int FRAGMENT_ROWS = 16, FRAGMENT_DEPTH = 8, FRAGMENTS = 2,
              GROUP_ROWS = FRAGMENTS * FRAGMENT_ROWS, STRIP = 32;

/* One block writes each fragment, in the order of their use. A lane's four entries are those that
 * the instruction expects from that lane. The matrix is padded with zeros. */
__global__ void make_fragments(Run<float, 4> *fragments, const uint8_t *packed_signs, int order) {
    const int depths = int(ceil_div(order, FRAGMENT_DEPTH)), pair = blockIdx.x / FRAGMENTS;
    for (int i = 0; i < 4; i++) {
        const int row = pair / depths * GROUP_ROWS + blockIdx.x % FRAGMENTS * FRAGMENT_ROWS +
                        threadIdx.x / 4 + i % 2 * 8;
        const int column = pair % depths * FRAGMENT_DEPTH + threadIdx.x % 4 + i / 2 * 4;
        fragments[blockIdx.x * 32 + threadIdx.x].items[i] =
            max(row, column) < order ? base_entry(packed_signs, order, row, column) : 0;
    }
}

__device__ void add_product([[maybe_unused]] float (&sums)[4],
                            [[maybe_unused]] const Run<float, 4> &fragment,
                            [[maybe_unused]] float upper, [[maybe_unused]] float lower) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(__float_as_uint(fragment.items[0])), "r"(__float_as_uint(fragment.items[1])),
          "r"(__float_as_uint(fragment.items[2])), "r"(__float_as_uint(fragment.items[3])),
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
    transform_with_base_matrix(const __grid_constant__ FastPass pass, int tile_items,
                               const Run<float, 4> *fragments, int order, int tiles_ahead) {
    extern __shared__ __align__(16) float tile[];
    const int64_t origin = int64_t{blockIdx.x} * tile_items;
    const int items = int(min(int64_t{tile_items}, pass.count - origin)), columns = items / order;
    all_stages(pass, tile, origin, items);
    prefetch_tile(pass, origin + int64_t{tiles_ahead} * tile_items, tile_items);

    const int lane = threadIdx.x % 32, major = lane / 4, minor = lane % 4;
    const int strips = (columns + STRIP - 1) / STRIP,
              row_groups = (order + GROUP_ROWS - 1) / GROUP_ROWS,
              depths = (order + FRAGMENT_DEPTH - 1) / FRAGMENT_DEPTH;
    for (int task = threadIdx.x / 32; task < strips * row_groups; task += THREADS / 32) {
        const int row_group = row_groups == 1 ? 0 : task / strips,
                  left = (task - row_group * strips) * STRIP;
        const int source = top_of(min(left + 4 * major, columns - 4), order, pass.stages);
        const Run<float, 4> *fragment = fragments + row_group * depths * FRAGMENTS * 32 + lane;
        float sums[FRAGMENTS][4][4] = {};
#pragma unroll 2
        for (int depth = 0; depth < depths; depth++, fragment += FRAGMENTS * 32) {
            const Run<float, 4> entries[FRAGMENTS] = {fragment[0], fragment[32]};
            Run<float, 4> x[2] = {};
            for (int half = 0; half < 2; half++)
                if (int row = depth * FRAGMENT_DEPTH + 4 * half + minor; row < order)
                    x[half] = four_at(tile, source + (row << pass.stages));
#pragma unroll
            for (int i = 0; i < TERMS * 4; i++) {
                float &upper = x[0].items[i % 4], &lower = x[1].items[i % 4];
                if (i >= 4) upper = remainder_of(upper), lower = remainder_of(lower);
                for (int p = 0; p < FRAGMENTS; p++)
                    add_product(sums[p][i % 4], entries[p], upper, lower);
            }
        }
        /* A lane is left with eight adjacent columns of every eighth row. */
        float v[2 * FRAGMENTS * RUN];
#pragma unroll
        for (int i = 0; i < 2 * FRAGMENTS * RUN; i++) v[i] = sums[i / 16][i % 4][i / 4 % 4];
        const int column = left + RUN * minor, row = row_group * GROUP_ROWS + major;
        if (column < columns && row < order)
            store_runs<2 * FRAGMENTS, RUN>(
                pass, v, origin + top_of(column, order, pass.stages) + (row << pass.stages),
                8 << pass.stages, (order - row + 7) / 8);
    }
}

} // namespace

bool try_base_matrix_pass(const StreamGuard &stream, const FastPass &pass, fk_base_matrix base) {
    const DeviceProps &props = stream.props();
    const int64_t length = base.order << pass.stages;
    if (props.architecture < 80 || pass.stages < RUN_BITS || length * 4 > props.shared_bytes)
        return false;
    /* A small array is cut finer, for the multiprocessors to share. */
    const int64_t wanted = std::min<int64_t>(TILE_ITEMS, pass.count / props.multiprocessors);
    const int items = int(std::max<int64_t>(1, wanted / length) * length);
    const int bytes = tile_bytes<BITS>(ceil_div(items, WARP_ITEMS) * WARP_ITEMS);
    if (bytes > props.shared_bytes) return false;

    const int64_t count =
        ceil_div(base.order, GROUP_ROWS) * FRAGMENTS * ceil_div(base.order, FRAGMENT_DEPTH);
    DeviceBuffer packed_signs(stream), memory(stream);
    auto *fragments =
        reinterpret_cast<Run<float, 4> *>(memory.allocate(count * 32 * sizeof(Run<float, 4>)));
    stream.launch(make_fragments, count, 32, 0, fragments,
                  upload_base_matrix(stream, packed_signs, base), int(base.order));
    stream.launch(pass.dst_dtype == FK_FLOAT32 ? transform_with_base_matrix<3>
                                               : transform_with_base_matrix<2>,
                  ceil_div(pass.count, items), THREADS, bytes, pass, items,
                  static_cast<const Run<float, 4> *>(fragments), int(base.order),
                  tiles_ahead(stream, pass, BLOCKS));
    stream.note_write(pass.dst);
    return true;
}
