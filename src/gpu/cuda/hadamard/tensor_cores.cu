#include "gpu/cuda/hadamard/tensor_cores.cuh"

#include "gpu/cuda/tile_load.cuh"

namespace {

/* A piece has room for its float32 values. 16-bit items fill the first half, and the second half
 * once they have their signs. */
constexpr int PIECE_BYTES = PIECE * sizeof(float), HALF_PIECE_BYTES = PIECE_BYTES / 2;

__device__ float *tile() { return dynamic_shared<float>() + ZERO_BYTES / sizeof(float); }
__device__ int lane_index() { return threadIdx.x % WARP; }

/* The transforms of one block. */
struct Share {
    int64_t first, origin; /* its first transform, and that one's first item in the result */
    int items;
};

/* Where an item of a block's transforms lies. */
struct Place {
    uint32_t transform;
    int position; /* in its transform */
    float *shared;

    __device__ __forceinline__ Place(const TensorJob &job, uint32_t index) : transform(index) {
        const uint32_t column = job.width.take_digit(transform),
                       row = job.rows.take_digit(transform);
        position = row * job.width.value + column;
        shared = tile() + (row * job.pitch + transform * job.width.value + column);
    }
};

/* Calls `body` with the place of each of this thread's runs of `count` items. */
template <class Body>
__device__ __forceinline__ void for_each_run(const TensorJob &job, const Share &share, int count,
                                             Body body) {
#pragma unroll 2
    for (int index = threadIdx.x * count; index < share.items; index += blockDim.x * count)
        body(Place(job, index));
}

/* ---- The input ---- */

/* Starts to copy up to one vector, and fills the rest of it with zeros. */
__device__ void start_copy(float *shared, const char *src, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     uint32_t(__cvta_generic_to_shared(shared))),
                 "l"(src), "r"(bytes));
#else
    memset(shared, 0, VECTOR_BYTES), memcpy(shared, src, bytes);
#endif
}

__device__ __forceinline__ void load_tile(const TensorJob &job, const Share &share, int size) {
    const FastPass &pass = job.pass;
    const char *const first =
        static_cast<const char *>(pass.src) + share.first * pass.src_stride * size;
    const int count = VECTOR_BYTES / size;
    for (int i = threadIdx.x; i < ZERO_BYTES / VECTOR_BYTES; i += blockDim.x)
        dynamic_shared<uint4>()[i] = {};
    if (pass.is_dense) {
#pragma unroll 2
        for (int index = threadIdx.x * count; index < share.items; index += blockDim.x * count)
            start_copy(Place(job, index).shared, first + index * size, VECTOR_BYTES);
    } else {
        for_each_run(job, share, count, [&](Place at) {
            const int inside = min(max(pass.src_length - at.position, 0), count);
            start_copy(at.shared,
                       first + (inside ? at.transform * pass.src_stride + at.position : 0) * size,
                       inside * size);
        });
    }
#if __CUDA_ARCH__ >= 900
    if (job.ahead && threadIdx.x == 0 && blockIdx.x + job.ahead + 1 < gridDim.x && pass.is_dense)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                         first + int64_t{job.ahead} * share.items * size),
                     "r"(share.items * size));
#endif
    wait_for_own_copies();
}

template <int COUNT>
__device__ __forceinline__ Run<float, COUNT> signs_at(const TensorJob &job, const Share &share,
                                                      Place at) {
    const FastPass &pass = job.pass;
    const int64_t start = int(pass.signs_length) == pass.length
                              ? 0
                              : (share.origin + at.transform * pass.length) % pass.signs_length;
    return *reinterpret_cast<const Run<float, COUNT> *>(pass.signs_before + start + at.position);
}

/* Flips the signs of 16-bit items. Returns false in the whole block if that is not their product,
 * because some sign is neither 1 nor -1. */
__device__ __forceinline__ bool flip_signs(const TensorJob &job, const Share &share) {
    uint32_t differences = 0;
    for_each_run(job, share, PIECE, [&](Place at) {
        const Run<float, PIECE> signs = signs_at<PIECE>(job, share, at);
        auto *const halves = reinterpret_cast<RunWords<__half> *>(at.shared);
        RunWords<__half> pairs = halves[0];
        for (int i = 0; i < PIECE / 2; i++) {
            const uint32_t low = __float_as_uint(signs.items[2 * i]),
                           high = __float_as_uint(signs.items[2 * i + 1]);
            differences |= (low ^ __float_as_uint(1)) | (high ^ __float_as_uint(1));
            pairs.items[i] ^= __byte_perm(low, high, 0x7632) & 0x80008000;
        }
        halves[1] = pairs;
    });
    return !__syncthreads_or(differences << 1 != 0);
}

/* Replaces each item by its product with its sign, as a float32. */
template <class Item>
__device__ __forceinline__ void multiply_by_signs(const TensorJob &job, const Share &share) {
    constexpr int COUNT = VECTOR_BYTES / sizeof(Item);
    for_each_run(job, share, COUNT, [&](Place at) {
        Run<float, COUNT> products = signs_at<COUNT>(job, share, at);
        Run<Item, COUNT> items;
        memcpy(&items, __builtin_assume_aligned(at.shared, VECTOR_BYTES), VECTOR_BYTES);
        for (int i = 0; i < COUNT; i++) products.items[i] *= float(items.items[i]);
        *reinterpret_cast<Run<float, COUNT> *>(at.shared) = products;
    });
}

/* ---- The factors ---- */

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
#pragma unroll 1
    for (int first = 0; first < factor.strips; first += factor.strips_at_once) {
        const int strip = first + own_strip, left = strip * PIECES * PIECE;
        const bool has_task = int(own_strip) < factor.strips_at_once && strip < factor.strips;
        WarpProduct<GROUPS, PIECES> product;
        if (has_task)
            multiply(product, left, factor.signs + task * factor.depths * WARP + lane_index());
        factor.tasks_per_strip.value > 1 ? __syncthreads() : __syncwarp();
        if (has_task) store(product, left, task * GROUPS * FRAGMENT + result_row(lane_index()));
    }
    __syncthreads();
}

/* Calls body(top, signs) for each depth, with its first row and the lane's word of signs. */
template <class Body>
__device__ __forceinline__ void for_each_depth(const TensorFactor &factor, const uint32_t *signs,
                                               Body body) {
    uint32_t next = *signs;
#pragma unroll 1
    for (int top = 0; top < factor.order; top += FRAGMENT) {
        const uint32_t word = next;
        if (top + FRAGMENT < factor.order) next = *(signs += WARP);
        body(top, word);
    }
}

/* column(piece) is the first float32 of the lane's column, whose rows are `stride` apart. */
template <class Product, class Column>
__device__ __forceinline__ void multiply_floats(Product &product, const TensorFactor &factor,
                                                const uint32_t *signs, int stride, Column column) {
    for_each_depth(factor, signs, [&](int top, uint32_t word) {
        const int first = top + first_of_pair(lane_index());
        product.add_floats(word, [&](int piece, int row) {
            return first + row < factor.order ? column(piece)[(first + row) * stride] : 0;
        });
    });
}

template <class Item, class Product>
__device__ __forceinline__ void multiply_items(Product &product, const TensorJob &job,
                                               const uint32_t *signs, int left) {
    const int lane = lane_index();
    const uint32_t zeros = dynamic_shared_address() + lane / FRAGMENT * PIECE_BYTES;
    const uint32_t first =
        zeros + ZERO_BYTES + left * sizeof(float) + (job.pass.signs_before ? HALF_PIECE_BYTES : 0);
    for_each_depth(job.factors[0], signs, [&](int top, uint32_t word) {
        const int row = top + lane % FRAGMENT;
        product.template add_items<Item>(
            word, row < job.factors[0].order ? first + row * job.pitch * sizeof(float) : zeros,
            PIECE_BYTES);
    });
}

/* A lane holds the lowest bit of a column's index, and the bits that choose a piece. */
template <int GROUPS, int PIECES>
__device__ __forceinline__ void store_strip(const WarpProduct<GROUPS, PIECES> &product,
                                            const TensorJob &job, int left, int top) {
    constexpr int BITS = PIECES == 16 ? 5 : PIECES == 8 ? 4 : 3;
    const int stages =
        job.strip_stages > PIECE_BITS ? job.strip_stages - 2 : min(job.strip_stages, 1);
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
            float *const first = tile() + (row * job.pitch + left + first_of_pair(lane_index()));
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++)
                *reinterpret_cast<float2 *>(first + piece * PIECE) = {v[2 * piece],
                                                                      v[2 * piece + 1]};
        }
    });
}

/* `held` is the dtype of the tile's items. */
template <bool MAY_HOLD_FLOATS>
__device__ __forceinline__ void apply_first_factor(const TensorJob &job, fk_dtype held) {
    with_groups(job.factors[0], [&](auto groups) {
        constexpr int GROUPS = decltype(groups)::value, PIECES = pieces_per_strip(GROUPS, true);
        for_each_task<GROUPS, PIECES>(
            job.factors[0],
            [&](auto &product, int left, const uint32_t *signs) {
                if (MAY_HOLD_FLOATS && held == FK_FLOAT32)
                    multiply_floats(product, job.factors[0], signs, job.pitch, [&](int piece) {
                        return tile() + left + lane_index() / 4 + piece * PIECE;
                    });
                else if (held == FK_FLOAT16)
                    multiply_items<__half>(product, job, signs, left);
                else
                    multiply_items<__nv_bfloat16>(product, job, signs, left);
            },
            [&](const auto &product, int left, int top) { store_strip(product, job, left, top); });
    });
}

template <int GROUPS>
__device__ __forceinline__ void apply_later_factor(const TensorJob &job,
                                                   const TensorFactor &factor) {
    constexpr int PIECES = pieces_per_strip(GROUPS, false);
    const int lane = lane_index(), stride = factor.adjacent.value,
              columns = job.rows.value * factor.row_columns.value;
    int starts[PIECES]; /* of the columns that the lane supplies */
    for_each_task<GROUPS, PIECES>(
        factor,
        [&](auto &product, int left, const uint32_t *signs) {
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) {
                uint32_t row = min(left + piece * PIECE + lane / 4, columns - 1);
                uint32_t run = factor.row_columns.take_digit(row);
                const uint32_t inside = factor.adjacent.take_digit(run);
                starts[piece] = row * job.pitch + run * stride * factor.order + inside;
            }
            multiply_floats(product, factor, signs, stride,
                            [&](int piece) { return tile() + starts[piece]; });
        },
        [&](const auto &product, int left, int top) {
#pragma unroll
            for (int i = 0; i < 2 * PIECES; i++) {
                const int piece = i / 2, column = first_of_pair(lane) + i % 2;
                float *const first = tile() + __shfl_sync(~0u, starts[piece], column * 4);
#pragma unroll
                for (int half = 0; half < 2 * GROUPS; half++) {
                    const int row = top + half * FRAGMENT / 2;
                    if (row < factor.order && left + piece * PIECE + column < columns)
                        first[row * stride] = product.sums[half / 2][piece][half % 2 * 2 + i % 2];
                }
            }
        });
}

/* ---- The other stages ---- */

constexpr int QUAD = 4;
using Quad = Run<float, QUAD>;

__device__ Quad &quad_at(float *values) { return *reinterpret_cast<Quad *>(values); }

/* Returns `index` with `count` zeros inserted at a bit. */
__device__ int insert_zeros(int index, int bit, int count) {
    return (index >> bit << (bit + count)) + (index & ((1 << bit) - 1));
}

__device__ __forceinline__ void stage_in_place(const TensorJob &job, const Share &share,
                                               int stage) {
    for (int start = threadIdx.x * QUAD; start < share.items / 2; start += blockDim.x * QUAD) {
        float *const first = Place(job, insert_zeros(start, stage, 1)).shared;
        const Quad low = quad_at(first), high = quad_at(first + (1 << stage));
        Quad sums, differences;
        for (int i = 0; i < QUAD; i++)
            sums.items[i] = low.items[i] + high.items[i],
            differences.items[i] = low.items[i] - high.items[i];
        quad_at(first) = sums, quad_at(first + (1 << stage)) = differences;
    }
    __syncthreads();
}

/* Does the two stages that the strips skipped, and the last STAGES. A thread takes half of each of
 * its pieces, so that a warp's stores fill whole sectors, and reads the other half too. */
template <int STAGES>
__device__ __forceinline__ void last_round(const TensorJob &job, const Share &share) {
    constexpr int QUADS = 1 << STAGES;
    const int stages = job.pass.stages, first_stage = stages - STAGES;
    const bool has_whole_pieces = STAGES || stages >= PIECE_BITS;
    const int other_half = threadIdx.x % 2 ? -QUAD : QUAD;
    const float own_sign = threadIdx.x % 2 ? -1 : 1;
#pragma unroll(STAGES < 2 ? 4 >> STAGES : 1)
    for (int start = threadIdx.x * QUAD; start < share.items >> STAGES;
         start += blockDim.x * QUAD) {
        const int index = insert_zeros(start, first_stage, STAGES);
        float *const first = Place(job, index).shared;
        float v[QUADS * QUAD];
#pragma unroll
        for (int r = 0; r < QUADS; r++) {
            Quad own = quad_at(first + (r << first_stage));
            if (has_whole_pieces) {
                const Quad other = quad_at(first + (r << first_stage) + other_half);
                for (int i = 0; i < QUAD; i++)
                    own.items[i] = fmaf(own.items[i], own_sign, other.items[i]);
            }
            for (int i = 0; i < QUAD; i++) v[r * QUAD + i] = own.items[i];
        }
        if (STAGES || stages >= 2) register_stages<2 + STAGES>(v, 1, 2 + STAGES);
        store_runs<QUADS, QUAD>(job.pass, v, share.origin + index, 1 << first_stage);
    }
}

/* A plain job has 16-bit items, no signs before its transform, and one factor. */
template <bool IS_PLAIN, int THREADS>
__global__ void __launch_bounds__(THREADS)
    transform_on_tensor_cores(const __grid_constant__ TensorJob job) {
    const FastPass &pass = job.pass;
    const int64_t first = int64_t{blockIdx.x} * job.tile_transforms;
    const Share share = {first, first * pass.length,
                         int(min(int64_t{job.tile_transforms}, job.transforms - first)) *
                             pass.length};
    fk_dtype held = pass.src_dtype;
    !IS_PLAIN &&held == FK_FLOAT32 ? load_tile(job, share, 4) : load_tile(job, share, 2);
    if (!IS_PLAIN && pass.signs_before && (held == FK_FLOAT32 || !flip_signs(job, share))) {
        with_type(pass.src, held,
                  [&](auto *src) { multiply_by_signs<ItemOf<decltype(src)>>(job, share); });
        held = FK_FLOAT32;
    }
    __syncthreads();
    apply_first_factor<!IS_PLAIN>(job, held);
#pragma unroll 1
    for (int i = 1; !IS_PLAIN && i < job.factor_count; i++)
        with_groups(job.factors[i], [&](auto groups) {
            apply_later_factor<decltype(groups)::value>(job, job.factors[i]);
        });
#pragma unroll 1
    for (int stage = job.strip_stages; stage < pass.stages - job.last_round_stages; stage++)
        stage_in_place(job, share, stage);
    with_constant<MAX_LAST_ROUND_STAGES>(job.last_round_stages, [&](auto stages) {
        last_round<decltype(stages)::value>(job, share);
    });
}

} // namespace

void launch_tensor_cores(const StreamGuard &stream, const TensorPlan &plan) {
    const TensorJob &job = plan.job;
    const bool is_plain =
        job.pass.src_dtype != FK_FLOAT32 && !job.pass.signs_before && job.factor_count == 1;
    const int regs = getenv("H_REGS") ? atoi(getenv("H_REGS")) : 0;
    stream.launch(!is_plain || regs == 1 ? transform_on_tensor_cores<false, 512>
                  : regs == 80           ? transform_on_tensor_cores<true, 768>
                  : regs == 96           ? transform_on_tensor_cores<true, 640>
                                         : transform_on_tensor_cores<true, 512>,
                  ceil_div(job.transforms, job.tile_transforms), plan.warps * WARP,
                  plan.shared_bytes, job);
    stream.note_write(job.pass.dst);
}
