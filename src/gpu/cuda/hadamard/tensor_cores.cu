#include "gpu/cuda/hadamard/tensor_cores.cuh"

#include "gpu/cuda/hadamard/tensor_stages.cuh"

namespace {

/* ---- The factors ---- */

__device__ int lane_index() { return threadIdx.x % WARP; }

/* Calls body(std::integral_constant) with the factor's number of groups. */
template <class Body>
__device__ __forceinline__ void with_groups(const TensorFactor &factor, Body body) {
    with_constant<MAX_GROUPS - 1>(factor.groups - 1, [&](auto fewer) {
        body(std::integral_constant<int, decltype(fewer)::value + 1>());
    });
}

/* For each of the warp's tasks, `multiply` adds up a strip's product and `store` then overwrites
 * rows of that strip. */
template <int GROUPS, int PIECES, class Multiply, class Store>
__device__ __forceinline__ void for_each_task(const TensorFactor &factor, Multiply multiply,
                                              Store store) {
    uint32_t own_strip = threadIdx.x / WARP;
    const int task = factor.tasks_per_strip.take_digit(own_strip);
    const bool shares_strips = GROUPS > 2 && factor.tasks_per_strip.value > 1;
#pragma unroll 1
    for (int first = 0; first < factor.strips; first += factor.strips_at_once) {
        const bool has_task = int(own_strip) < min(factor.strips_at_once, factor.strips - first);
        if (!has_task && !shares_strips) break;
        /* A spare warp repeats some work. Sums that it left undefined would hold registers
         * throughout. */
        const int left = (first + (has_task ? own_strip : 0)) * PIECES * PIECE;
        WarpProduct<GROUPS, PIECES> product;
        multiply(product, left, factor.signs + task * factor.depths * WARP + lane_index());
        shares_strips ? __syncthreads() : __syncwarp();
        if (has_task) store(product, left, task * GROUPS * FRAGMENT + result_row(lane_index()));
    }
    __syncthreads();
}

/* Starts the product, and calls body(top, signs) for each depth, with its first row and the lane's
 * word of signs. Few groups are all that their factor has. */
template <int GROUPS, int PIECES, class Body>
__device__ __forceinline__ void for_each_depth(WarpProduct<GROUPS, PIECES> &product,
                                               const TensorTile &tile, const TensorFactor &factor,
                                               const uint32_t *signs, Body body) {
    product.start(tile.job.two);
    if constexpr (GROUPS <= 2) {
#pragma unroll
        for (int depth = 0; depth < GROUPS; depth++) body(depth * FRAGMENT, signs[depth * WARP]);
    } else {
        static_assert(DEPTHS_AHEAD == 2);
        uint32_t next = signs[0], after_next = signs[WARP];
        int top = 0;
#pragma unroll 1
        do {
            const uint32_t word = next;
            next = after_next, after_next = signs[DEPTHS_AHEAD * WARP], signs += WARP;
            body(top, word);
        } while ((top += FRAGMENT) < factor.order);
    }
}

/* column(piece) is the address of the lane's column, whose rows are `stride` bytes apart. */
template <class Product, class Column>
__device__ __forceinline__ void multiply_floats(Product &product, const TensorTile &tile,
                                                const TensorFactor &factor, const uint32_t *signs,
                                                int stride, Column column) {
    for_each_depth(product, tile, factor, signs, [&](int top, uint32_t word) {
        const int first = top + first_of_pair(lane_index());
        product.add_floats(word, [&](int piece, int row) {
            return first + row < factor.order
                       ? shared_at<float>(column(piece) + (first + row) * stride)
                       : 0;
        });
    });
}

template <class Item, bool FLIPS, class Product>
__device__ __forceinline__ void multiply_items(Product &product, const TensorTile &tile,
                                               const uint32_t *signs, int left) {
    const TensorFactor &factor = tile.job.factors[0];
    const int lane = lane_index();
    const uint32_t piece = tile.start + lane / FRAGMENT * PIECE_BYTES / 2;
    for_each_depth(product, tile, factor, signs, [&](int top, uint32_t word) {
        const int row = top + lane % FRAGMENT;
        product.template add_items<Item, FLIPS>(
            word, piece + (row < factor.order ? left * int(sizeof(float)) + row * tile.job.pitch
                                              : -ZERO_BYTES));
    });
}

/* A lane holds the lowest bit of a column's index, and the bits that choose a piece. */
template <int GROUPS, int PIECES>
__device__ __forceinline__ void store_strip(const WarpProduct<GROUPS, PIECES> &product,
                                            const TensorTile &tile, int left, int top) {
    constexpr int BITS = PIECES == 16 ? 5 : PIECES == 8 ? 4 : 3;
    const TensorJob &job = tile.job;
    const int stages =
        job.strip_stages > PIECE_BITS ? job.strip_stages - 2 : min(job.strip_stages, 1);
    const uint32_t column = tile.start + (left + first_of_pair(lane_index())) * sizeof(float);
    with_constant<BITS>(stages, [&](auto count) {
#pragma unroll
        for (int half = 0; half < 2 * GROUPS; half++) {
            const int row = top + half * FRAGMENT / 2;
            if (row >= job.factors[0].order) break;
            float v[2 * PIECES];
#pragma unroll
            for (int i = 0; i < 2 * PIECES; i++)
                v[i] = product.sums[half / 2][i / 2][half % 2 * 2 + i % 2];
            register_stages<BITS>(v, 0, decltype(count)::value);
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++)
                shared_at<float2>(column + row * job.pitch +
                                  piece * PIECE_BYTES) = {v[2 * piece], v[2 * piece + 1]};
        }
    });
}

template <class Item, int GROUPS>
__device__ __forceinline__ void apply_first_factor(const TensorTile &tile, Held held) {
    const TensorFactor &factor = tile.job.factors[0];
    for_each_task<GROUPS, pieces_per_strip(GROUPS, true)>(
        factor,
        [&](auto &product, int left, const uint32_t *signs) {
            if constexpr (sizeof(Item) == 2) {
                if (held == Held::ITEMS)
                    return multiply_items<Item, false>(product, tile, signs, left);
                if (held != Held::FLOATS)
                    return multiply_items<Item, true>(product, tile, signs, left);
            }
            multiply_floats(product, tile, factor, signs, tile.job.pitch, [&](int piece) {
                return tile.start + (left + lane_index() / 4) * sizeof(float) + piece * PIECE_BYTES;
            });
        },
        [&](const auto &product, int left, int top) { store_strip(product, tile, left, top); });
}

template <int GROUPS>
__device__ __forceinline__ void apply_later_factor(const TensorTile &tile,
                                                   const TensorFactor &factor) {
    constexpr int PIECES = pieces_per_strip(GROUPS, false);
    const int lane = lane_index(), stride = factor.adjacent.value * sizeof(float),
              columns = tile.job.factors[0].order * factor.row_columns.value;
    uint32_t starts[PIECES]; /* of the columns that the lane supplies */
    for_each_task<GROUPS, PIECES>(
        factor,
        [&](auto &product, int left, const uint32_t *signs) {
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) {
                /* Past the last column, that one is repeated. */
                uint32_t row = min(left + piece * PIECE + lane / 4, columns - 1);
                uint32_t run = factor.row_columns.take_digit(row);
                const uint32_t inside = factor.adjacent.take_digit(run);
                starts[piece] = tile.start + row * tile.job.pitch + run * stride * factor.order +
                                inside * sizeof(float);
            }
            multiply_floats(product, tile, factor, signs, stride,
                            [&](int piece) { return starts[piece]; });
        },
        [&](const auto &product, int left, int top) {
#pragma unroll
            for (int i = 0; i < 2 * PIECES; i++) {
                const int piece = i / 2, column = first_of_pair(lane) + i % 2;
                const uint32_t first = __shfl_sync(~0u, starts[piece], column * 4) + top * stride;
                const int rows = left + piece * PIECE + column < columns ? factor.order - top : 0;
#pragma unroll
                for (int half = 0; half < 2 * GROUPS; half++)
                    if (half * FRAGMENT / 2 < rows)
                        shared_at<float>(first + half * FRAGMENT / 2 * stride) =
                            product.sums[half / 2][piece][half % 2 * 2 + i % 2];
            }
        });
}

/* ---- The kernels ---- */

__device__ __forceinline__ TensorTile own_tile(const TensorJob &job) {
    const int64_t first = int64_t{blockIdx.x} * job.tile_transforms;
    uint32_t start = dynamic_shared_address() + ZERO_BYTES;
    asm volatile("" : "+r"(start)); /* The compiler would otherwise work it out at every use. */
    return {job, first,
            uint32_t(min(int64_t{job.tile_transforms}, job.transforms - first)) * job.pass.length,
            start};
}

template <class Item, bool MAY_HAVE_SIGNS, int GROUPS>
__global__ void __launch_bounds__((MAY_HAVE_SIGNS ? MAX_TENSOR_WARPS : PLAIN_TENSOR_WARPS) * WARP)
    transform_on_tensor_cores(const __grid_constant__ TensorJob job) {
    const TensorTile tile = own_tile(job);
    apply_first_factor<Item, GROUPS>(tile, load_tile<Item, MAY_HAVE_SIGNS>(tile));
    finish_stages<Item, MAY_HAVE_SIGNS>(tile);
}

__global__ void __launch_bounds__(MAX_TENSOR_WARPS *WARP)
    transform_any_on_tensor_cores(const __grid_constant__ TensorJob job) {
    const TensorTile tile = own_tile(job);
    Held held;
    with_type(nullptr, job.pass.src_dtype,
              [&](auto *src) { held = load_tile<ItemOf<decltype(src)>, true>(tile); });
    with_groups(job.factors[0], [&](auto groups) {
        job.pass.src_dtype == FK_FLOAT16
            ? apply_first_factor<__half, decltype(groups)::value>(tile, held)
            : apply_first_factor<__nv_bfloat16, decltype(groups)::value>(tile, held);
    });
#pragma unroll 1
    for (int i = 1; i < job.factor_count; i++)
        with_groups(job.factors[i], [&](auto groups) {
            apply_later_factor<decltype(groups)::value>(tile, job.factors[i]);
        });
    with_type(nullptr, job.pass.dst_dtype,
              [&](auto *dst) { finish_stages<ItemOf<decltype(dst)>, true>(tile); });
}

using Kernel = void (*)(TensorJob);

template <class Item, bool MAY_HAVE_SIGNS> Kernel kernel_with(int groups) {
    const Kernel kernels[MAX_GROUPS] = {transform_on_tensor_cores<Item, MAY_HAVE_SIGNS, 1>,
                                        transform_on_tensor_cores<Item, MAY_HAVE_SIGNS, 2>,
                                        transform_on_tensor_cores<Item, MAY_HAVE_SIGNS, 3>,
                                        transform_on_tensor_cores<Item, MAY_HAVE_SIGNS, 4>};
    return kernels[groups - 1];
}

Kernel choose_kernel(const TensorPlan &plan) {
    const int groups = plan.job.factors[0].groups;
    const fk_dtype dtype = plan.job.pass.src_dtype;
    if (plan.kernel == TensorKernel::GENERAL) return transform_any_on_tensor_cores;
    if (plan.kernel == TensorKernel::PLAIN)
        return dtype == FK_FLOAT16 ? kernel_with<__half, false>(groups)
                                   : kernel_with<__nv_bfloat16, false>(groups);
    return dtype == FK_FLOAT32   ? kernel_with<float, true>(groups)
           : dtype == FK_FLOAT16 ? kernel_with<__half, true>(groups)
                                 : kernel_with<__nv_bfloat16, true>(groups);
}

} // namespace

void launch_tensor_cores(const StreamGuard &stream, const TensorPlan &plan) {
    const TensorJob &job = plan.job;
    stream.launch(choose_kernel(plan), ceil_div(job.transforms, job.tile_transforms),
                  plan.warps * WARP, plan.shared_bytes, job);
    stream.note_write(job.pass.dst);
}
