/* The code that the fast kernels share. A thread does several stages in registers. The block then
 * exchanges its values through shared memory, so that each thread holds the points of the next
 * stages. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/hadamard/plan.cuh"

/* A pass over dense arrays of `count` items. Signs repeat every `signs_length` items. */
struct FastPass {
    void *dst;
    const void *src;
    fk_dtype dst_dtype, src_dtype;
    int64_t count;
    int stages;
    float factor;
    const float *signs_before, *signs_after;
    unsigned signs_length;
};

/* Each throws CudaError. Rows are contiguous; the items of a column are `span` apart. */
void launch_row_pass(const StreamGuard &stream, const FastPass &pass);
void launch_column_pass(const StreamGuard &stream, const FastPass &pass, int64_t span);
int max_row_stages(const StreamGuard &stream);
int max_column_stages(const StreamGuard &stream);

/* Whole contiguous transforms of length base.order << stages. False if one does not fit a block. */
bool try_base_matrix_pass(const StreamGuard &stream, const FastPass &pass, fk_base_matrix base);

/* A thread loads runs of 2^RUN_BITS items, which are 16 bytes or more. */
constexpr int RUN_BITS = 3, RUN = 1 << RUN_BITS;

template <class Item, int COUNT>
struct alignas(COUNT * sizeof(Item) < 16 ? COUNT * sizeof(Item) : 16) Run {
    Item items[COUNT];
};

/* Calls `body` with the data as a pointer to its real type, so that the choice is made once. */
template <class Body> __device__ void with_type(const void *data, fk_dtype dtype, Body body) {
    if (dtype == FK_FLOAT32)
        body(static_cast<float *>(const_cast<void *>(data)));
    else if (dtype == FK_FLOAT16)
        body(static_cast<__half *>(const_cast<void *>(data)));
    else
        body(static_cast<__nv_bfloat16 *>(const_cast<void *>(data)));
}

template <class Pointer> using ItemOf = std::remove_pointer_t<Pointer>;

/* Of the stages among the bits of the index into `v`, those from `first` up to `end`. */
template <int BITS> __device__ void register_stages(float *v, int first, int end) {
#pragma unroll
    for (int bit = 0; bit < BITS; bit++) {
        if (bit < first || bit >= end) continue;
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) {
            if (i >> bit & 1) continue;
            float a = v[i], b = v[i + (1 << bit)];
            v[i] = a + b;
            v[i + (1 << bit)] = a - b;
        }
    }
}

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
template <int BITS>
__device__ __forceinline__ void first_rounds(const FastPass &pass, float *tile, int64_t origin,
                                             int start, int items, int stages) {
    constexpr int RUNS = 1 << (BITS - RUN_BITS);
    const int lane = threadIdx.x % 32, first = start + lane * RUN;
    float v[1 << BITS];
    with_type(pass.src, pass.src_dtype, [&](auto *src) {
        Run<ItemOf<decltype(src)>, RUN> runs[RUNS];
#pragma unroll
        for (int r = 0; r < RUNS; r++)
            runs[r] = reinterpret_cast<decltype(+runs)>(
                src + origin)[min(unsigned(first) / RUN + r * 32, unsigned(items) / RUN - 1)];
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) v[i] = float(runs[i / RUN].items[i % RUN]);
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

/* Scales, signs and stores the first `count` of RUNS runs of WIDTH values, which start `stride`
 * apart from item `first` on. */
template <int RUNS, int WIDTH>
__device__ __forceinline__ void store_runs(const FastPass &pass, float *v, int64_t first,
                                           int64_t stride, int count = RUNS) {
#pragma unroll
    for (int i = 0; i < RUNS * WIDTH; i++) v[i] *= pass.factor;
    if (pass.signs_after) {
        unsigned phase = first % pass.signs_length, step = stride % pass.signs_length;
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            for (int i = 0; i < WIDTH; i++) v[r * WIDTH + i] *= pass.signs_after[phase + i];
            phase += step - (phase + step >= pass.signs_length ? pass.signs_length : 0);
        }
    }
    with_type(pass.dst, pass.dst_dtype, [&](auto *dst) {
        dst += first;
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            Run<ItemOf<decltype(dst)>, WIDTH> run;
            narrow_items(run.items, v + r * WIDTH);
            if (r < count) *reinterpret_cast<decltype(run) *>(dst + r * stride) = run;
        }
    });
}

/* Brings into L2 the tile that a later block will load, which then waits that much less. */
__device__ inline void prefetch_tile(const FastPass &pass, int64_t origin, int items) {
    const int size = pass.src_dtype == FK_FLOAT32 ? 4 : 2, per_line = 128 / size;
    for (int i = threadIdx.x * per_line; i < items && origin + i < pass.count;
         i += blockDim.x * per_line)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char *>(pass.src) +
                                                      (origin + i) * size));
}

/* Returns how many tiles ahead to prefetch: the number of blocks that run at once, or half of that
 * if more would not stay in L2. */
inline int tiles_ahead(const StreamGuard &stream, const FastPass &pass,
                       int blocks_per_multiprocessor) {
    return stream.props().multiprocessors * blocks_per_multiprocessor >>
           (pass.src_dtype == FK_FLOAT32);
}
