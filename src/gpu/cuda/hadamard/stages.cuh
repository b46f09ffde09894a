/* Butterflies between the values that one thread holds in registers. */
#pragma once

#include <type_traits>

/* Calls `body` with `value`, which is at most MOST, as an integral constant. */
template <int MOST, class Body>
__device__ __forceinline__ void with_constant(int value, Body body) {
    if constexpr (MOST == 0)
        body(std::integral_constant<int, 0>());
    else if (value == MOST)
        body(std::integral_constant<int, MOST>());
    else
        with_constant<MOST - 1>(value, body);
}

/* Of the stages among the bits of the index into `v`, those from `first` up to `end`. */
template <int BITS, class Work>
__device__ __forceinline__ void register_stages(Work *v, int first, int end) {
#pragma unroll
    for (int bit = 0; bit < BITS; bit++) {
        if (bit < first || bit >= end) continue;
#pragma unroll
        for (int i = 0; i < 1 << BITS; i++) {
            if (i >> bit & 1) continue;
            const Work a = v[i], b = v[i + (1 << bit)];
            v[i] = a + b;
            v[i + (1 << bit)] = a - b;
        }
    }
}
