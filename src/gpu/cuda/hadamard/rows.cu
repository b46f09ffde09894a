/* Stages along contiguous items. Their number is a constant of each kernel: behind a branch, every
 * butterfly would cost a move as well. */
#include <utility>

#include "gpu/cuda/hadamard/row_access.cuh"

namespace {

constexpr int MAX_STAGES = 15, MIN_THREAD_BITS = 7, REGISTERS = 64 << 10;

/* Where item i of a tile lies in shared memory, for threads of 2^BITS values. The padding and the
 * exchanged halves keep every round free of bank conflicts. */
template <int BITS> __host__ __device__ constexpr int shared_index(int i) {
    return (i ^ (i >> 3 & 4)) + (i >> (RUN_BITS + BITS) << RUN_BITS);
}

template <int BITS> constexpr int tile_bytes(int64_t items) {
    return shared_index<BITS>(int(items)) * int(sizeof(float));
}

/* Each warp takes 32 << BITS items from item `start` of the tile through the first RUN_BITS + BITS
 * stages, into shared memory. The tile begins at item `origin`, and has `items` of them. */
template <int BITS, bool IS_DENSE>
__device__ __forceinline__ void first_rounds(const FastPass &pass, float *tile, int64_t origin,
                                             int start, int items, int stages) {
    constexpr int RUNS = 1 << (BITS - RUN_BITS);
    const int lane = threadIdx.x % 32, first = start + lane * RUN;
    float v[1 << BITS];
    with_type(pass.src, pass.src_dtype, [&](auto *src) {
        using Item = ItemOf<decltype(src)>;
        auto run_of = [&](int r) {
            return min(unsigned(first) / RUN + r * WARP, unsigned(items) / RUN - 1);
        };
        RunWords<Item> runs[RUNS];
        if constexpr (IS_DENSE) {
#pragma unroll
            for (int r = 0; r < RUNS; r++)
                runs[r] = reinterpret_cast<RunWords<Item> *>(src + origin)[run_of(r)];
        } else {
            const int length_bits = __ffs(pass.length) - 1;
            const unsigned start = unsigned(origin) & (pass.length - 1);
            src += (origin >> length_bits) * pass.src_stride;
            auto position = [&](int r) {
                return int((start + run_of(r) * RUN) & (pass.length - 1));
            };
            load_padded_runs<Item>(
                runs, pass,
                [&](int r) {
                    return src + ((start + run_of(r) * RUN) >> length_bits) * pass.src_stride +
                           position(r);
                },
                [&](int r) { return pass.src_length - position(r); });
        }
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) v[i] = item_of<Item>(runs[i / RUN], i % RUN);
    });
    if (pass.signs_before) {
        const unsigned phase = origin % pass.signs_length + first;
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            auto signs = *reinterpret_cast<const Run<float, RUN> *>(
                pass.signs_before + (phase + r * 32 * RUN) % pass.signs_length);
            for (int i = 0; i < RUN; i++) v[r * RUN + i] *= signs.items[i];
        }
    }
    register_stages<BITS>(v, 0, min(stages, RUN_BITS));
    float *const fours[2] = {tile + shared_index<BITS>(first),
                             tile + shared_index<BITS>(first + 4)};
#pragma unroll
    for (int i = 0; i < 1 << BITS; i += 4)
        *reinterpret_cast<float4 *>(fours[i >> 2 & 1] + shared_index<BITS>(i / RUN * 32 * RUN)) = {
            v[i], v[i + 1], v[i + 2], v[i + 3]};
    if (stages <= RUN_BITS) return;
    __syncwarp();

    const int own = start + (lane / RUN << (RUN_BITS + BITS)) + lane % RUN;
    float *const halves[2] = {tile + shared_index<BITS>(own), tile + shared_index<BITS>(own ^ 4)};
#pragma unroll
    for (int i = 0; i < 1 << BITS; i++) v[i] = halves[i >> 2 & 1][i * RUN];
    register_stages<BITS>(v, 0, stages - RUN_BITS);
#pragma unroll
    for (int i = 0; i < 1 << BITS; i++) halves[i >> 2 & 1][i * RUN] = v[i];
}

/* Brings into L2 the tile that a later block will load, which then waits that much less. */
__device__ void prefetch_tile(const FastPass &pass, int64_t origin, int items) {
    const int size = pass.src_dtype == FK_FLOAT32 ? 4 : 2, per_line = L2_LINE_BYTES / size;
    for (int i = threadIdx.x * per_line; i < items && origin + i < pass.count;
         i += blockDim.x * per_line)
        prefetch_to_l2(static_cast<const char *>(pass.src) + (origin + i) * size);
}

/* Returns how many tiles ahead to prefetch: the number of blocks that run at once, or half of that
 * if more would not stay in L2. */
int tiles_ahead(const StreamGuard &stream, const FastPass &pass, int blocks_per_multiprocessor) {
    return stream.props().multiprocessors * blocks_per_multiprocessor >>
           (pass.src_dtype == FK_FLOAT32);
}

/* A thread holds 2^BITS values. A group of whole warps holds whole transforms, and a block's tile
 * whole groups. */
template <int STAGES> struct Shape {
    static constexpr int BITS = STAGES < 13 ? 5 : 6;
    static constexpr int GROUP_BITS = std::max(STAGES, WARP_BITS + BITS);
    static constexpr int TILE_BITS = std::max(GROUP_BITS, MIN_THREAD_BITS + BITS);
    static constexpr int THREADS = 1 << (TILE_BITS - BITS);
    static constexpr int BLOCKS = REGISTERS / (2 << BITS) / THREADS;
    /* In the last round, the bits that no stage needs hold adjacent items, for wide stores. */
    static constexpr int LOW_BITS = std::min(2, 2 * BITS + RUN_BITS - GROUP_BITS);
};

template <int STAGES, bool IS_DENSE, class S = Shape<STAGES>>
__global__ void __launch_bounds__(S::THREADS, S::BLOCKS)
    transform_rows(const __grid_constant__ FastPass pass, int tiles_ahead) {
    constexpr int BITS = S::BITS, GROUP_THREAD_BITS = S::GROUP_BITS - BITS,
                  WIDTH = 1 << S::LOW_BITS;
    constexpr int RUNS = (1 << BITS) / WIDTH, STRIDE = WIDTH << GROUP_THREAD_BITS;
    float *const tile = dynamic_shared<float>();
    const int64_t origin = int64_t{blockIdx.x} << S::TILE_BITS;
    const int items = STAGES == S::TILE_BITS
                          ? 1 << STAGES
                          : int(min(int64_t{1} << S::TILE_BITS, pass.count - origin));
    first_rounds<BITS, IS_DENSE>(pass, tile, origin, threadIdx.x / 32 * 32 << BITS, items, STAGES);
    if (IS_DENSE)
        prefetch_tile(pass, origin + (int64_t{tiles_ahead} << S::TILE_BITS), 1 << S::TILE_BITS);
    GROUP_THREAD_BITS == WARP_BITS ? __syncwarp() : __syncthreads();

    const int first = (threadIdx.x >> GROUP_THREAD_BITS << S::GROUP_BITS) +
                      threadIdx.x % (1 << GROUP_THREAD_BITS) * WIDTH;
    const float *own = tile + shared_index<BITS>(first);
    float v[1 << BITS];
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
        auto run =
            *reinterpret_cast<const Run<float, WIDTH> *>(own + shared_index<BITS>(r * STRIDE));
        for (int i = 0; i < WIDTH; i++) v[r * WIDTH + i] = run.items[i];
    }
    register_stages<BITS>(v, RUN_BITS + BITS - GROUP_THREAD_BITS, STAGES - GROUP_THREAD_BITS);
    store_runs<RUNS, WIDTH>(pass, v, origin + first, STRIDE,
                            STAGES == S::TILE_BITS ? RUNS : (items - first + STRIDE - 1) / STRIDE);
}

template <int STAGES> void launch(const StreamGuard &stream, const FastPass &pass) {
    using S = Shape<STAGES>;
    const int64_t items = int64_t{1} << S::TILE_BITS;
    stream.launch(pass.is_dense ? transform_rows<STAGES, true> : transform_rows<STAGES, false>,
                  ceil_div(pass.count, items), S::THREADS, tile_bytes<S::BITS>(items), pass,
                  tiles_ahead(stream, pass, S::BLOCKS));
}

template <int... BELOW>
void launch_one_of(const StreamGuard &stream, const FastPass &pass,
                   std::integer_sequence<int, BELOW...>) {
    void (*const launchers[])(const StreamGuard &, const FastPass &) = {launch<BELOW + 1>...};
    launchers[pass.stages - 1](stream, pass);
}

} // namespace

int max_row_stages(const StreamGuard &stream) {
    int stages = MAX_STAGES;
    while (tile_bytes<6>(1 << stages) > stream.props().shared_bytes) stages--;
    return stages;
}

void launch_row_pass(const StreamGuard &stream, const FastPass &pass) {
    launch_one_of(stream, pass, std::make_integer_sequence<int, MAX_STAGES>());
}
