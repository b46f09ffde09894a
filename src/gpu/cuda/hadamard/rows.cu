/* Stages along contiguous items. Their number is a constant of each kernel: behind a branch, every
 * butterfly would cost a move as well. */
#include <utility>

#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

constexpr int MAX_STAGES = 15, WARP_BITS = 5, MIN_THREAD_BITS = 7, REGISTERS = 64 << 10;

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

template <int STAGES, class S = Shape<STAGES>>
__global__ void __launch_bounds__(S::THREADS, S::BLOCKS)
    transform_rows(const __grid_constant__ FastPass pass, int tiles_ahead) {
    constexpr int BITS = S::BITS, GROUP_THREAD_BITS = S::GROUP_BITS - BITS,
                  WIDTH = 1 << S::LOW_BITS;
    constexpr int RUNS = (1 << BITS) / WIDTH, STRIDE = WIDTH << GROUP_THREAD_BITS;
    extern __shared__ __align__(16) float tile[];
    const int64_t origin = int64_t{blockIdx.x} << S::TILE_BITS;
    const int items = STAGES == S::TILE_BITS
                          ? 1 << STAGES
                          : int(min(int64_t{1} << S::TILE_BITS, pass.count - origin));
    first_rounds<BITS>(pass, tile, origin, threadIdx.x / 32 * 32 << BITS, items, STAGES);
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
    stream.launch(transform_rows<STAGES>, ceil_div(pass.count, items), S::THREADS,
                  tile_bytes<S::BITS>(items), pass, tiles_ahead(stream, pass, S::BLOCKS));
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
