/* The code that the fast kernels share. A thread does several stages in registers. The block then
 * exchanges its values through shared memory, so that each thread holds the points of the next
 * stages. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/hadamard/plan.cuh"
#include "gpu/cuda/hadamard/stages.cuh"

/* A pass that writes a dense array of `count` items. Signs repeat every `signs_length` items. */
struct FastPass {
    void *dst;
    const void *src;
    fk_dtype dst_dtype, src_dtype;
    int64_t count;
    int stages;
    float factor;
    const float *signs_before, *signs_after;
    unsigned signs_length;
    /* A source that is not dense has rows of `src_length` items, `src_stride` apart, which are
     * padded with zeros to `length`. Its last item lies before `src_end`. */
    bool is_dense;
    int length, src_length;
    int64_t src_stride;
    const char *src_end;
};

/* Stages along contiguous items. */
void launch_row_pass(const StreamGuard &stream, const FastPass &pass);
int max_row_stages(const StreamGuard &stream);

/* A thread loads runs of 2^RUN_BITS items, which are 16 bytes or more. */
constexpr int RUN_BITS = 3, RUN = 1 << RUN_BITS;

template <class Item, int COUNT>
struct alignas(COUNT * sizeof(Item) < 16 ? COUNT * sizeof(Item) : 16) Run {
    Item items[COUNT];
};

/* The words of a run, which the compiler keeps in registers as they are. */
template <class Item> using RunWords = Packed<uint32_t, RUN * sizeof(Item) / 4>;

template <class Item> __device__ float item_of(const RunWords<Item> &run, int i) {
    if constexpr (sizeof(Item) == 4)
        return __uint_as_float(run.items[i]);
    else
        return widen_half<Item>(run.items[i / 2], i % 2);
}

template <class Item>
__device__ __noinline__ RunWords<Item> load_last_run(const Item *items, int count) {
    Run<BitsOf<sizeof(Item)>, RUN> run = {};
#pragma unroll
    for (int i = 0; i < RUN; i++)
        if (i < count) run.items[i] = reinterpret_cast<const BitsOf<sizeof(Item)> *>(items)[i];
    return reinterpret_cast<RunWords<Item> &>(run);
}

/* Loads the run at each address(i), with zeros from its item left(i) on. */
template <class Item, int COUNT, class Address, class Left>
__device__ __forceinline__ void load_padded_runs(RunWords<Item> (&runs)[COUNT],
                                                 const FastPass &pass, Address address, Left left) {
    const bool has_whole_runs = pass.src_length % RUN == 0;
    auto is_inside = [&](int i) {
        return reinterpret_cast<const char *>(address(i) + RUN) <= pass.src_end;
    };
    auto load_where = [&](auto is_safe) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            runs[i] = {};
            if (left(i) > 0 && is_safe(i))
                runs[i] = *reinterpret_cast<const RunWords<Item> *>(address(i));
        }
    };
    if (has_whole_runs) return load_where([](int) { return true; });
    load_where(is_inside);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if (left(i) <= 0 || left(i) >= RUN) continue;
        if (!is_inside(i)) runs[i] = load_last_run(address(i), left(i));
#pragma unroll
        for (int word = 0; word < int(RUN * sizeof(Item) / 4); word++)
            runs[i].items[word] &= ~bits_from(left(i) * int(sizeof(Item)), word);
    }
}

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
