/* Loads and stores of runs of items, for the kernels along contiguous rows. */
#pragma once

#include "gpu/cuda/hadamard/butterflies.cuh"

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
