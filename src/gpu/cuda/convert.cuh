/* Casts of aligned items, with the results that core/casts.h defines. The GPU's own instructions
 * cast the values that are in range, and fk_cast_item casts the others. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <type_traits>

#include "core/casts.h"

template <class T> __device__ T &as(char *address) { return *reinterpret_cast<T *>(address); }

template <int SIZE>
using BitsOf = std::conditional_t<SIZE <= 2, std::conditional_t<SIZE == 1, uint8_t, uint16_t>,
                                  std::conditional_t<SIZE == 4, uint32_t, uint64_t>>;

/* Device code cannot call the functions of core/dtypes.h. */
template <fk_dtype DTYPE> constexpr int SIZE_OF = fk_dtype_size(DTYPE);
template <fk_dtype DTYPE> constexpr fk_dtype_kind KIND_OF = fk_kind(DTYPE);

/* Items that one instruction moves, or as few as can. */
template <class Item, int COUNT>
struct alignas(sizeof(Item) * COUNT < 16 ? sizeof(Item) * COUNT : 16) Packed {
    Item items[COUNT];
};

/* ---- The GPU's own conversions ---- */

/* The result is exact, except from integers of 4 bytes and from float64, which round to nearest or
 * to odd. `SIZE` is the dtype's, and leaves the other cases out of the kernel. */
template <int SIZE> __device__ float to_float(BitsOf<SIZE> bits, fk_dtype dtype, bool to_odd) {
    if constexpr (SIZE == 1) {
        if (dtype == FK_FLOAT8_E4M3) return __half2float(__nv_cvt_fp8_to_halfraw(bits, __NV_E4M3));
        if (dtype == FK_FLOAT8_E5M2) return __half2float(__ushort_as_half(bits << 8));
        return dtype == FK_INT8 ? float(int8_t(bits)) : dtype == FK_BOOL ? bits != 0 : float(bits);
    } else if constexpr (SIZE == 2) {
        if (dtype == FK_BFLOAT16) return __uint_as_float(uint32_t(bits) << 16);
        if (dtype == FK_FLOAT16) return __half2float(__ushort_as_half(bits));
        return dtype == FK_INT16 ? float(int16_t(bits)) : float(bits);
    } else if constexpr (SIZE == 4) {
        if (dtype == FK_FLOAT32) return __uint_as_float(bits);
        return dtype == FK_INT32 ? float(int32_t(bits)) : float(bits);
    } else {
        const double value = __longlong_as_double(bits);
        if (!to_odd) return float(value);
        const float toward_zero = __double2float_rz(value);
        return __uint_as_float(__float_as_uint(toward_zero) | (toward_zero != value));
    }
}

/* One instruction rounds two values, and the compiler does not find it by itself. */
template <class Item> __device__ uint32_t round_pair(float low, float high) {
    if constexpr (std::is_same_v<Item, __half>) {
        const __half2 pair = __floats2half2_rn(low, high);
        return reinterpret_cast<const uint32_t &>(pair);
    } else {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
        return reinterpret_cast<const uint32_t &>(pair);
    }
}

template <class Item, int COUNT>
__device__ void narrow_items(Item (&items)[COUNT], const float *v) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if constexpr (sizeof(Item) == 4 || COUNT == 1)
            items[i] = Item(v[i]);
        else if (i % 2 == 0)
            reinterpret_cast<uint32_t &>(items[i]) = round_pair<Item>(v[i], v[i + 1]);
    }
}

/* Returns one of the two 16-bit floats in a word. */
template <class Item> __device__ float widen_half(uint32_t word, int which) {
    if constexpr (std::is_same_v<Item, __half>)
        return __half2float(__ushort_as_half(uint16_t(word >> 16 * which)));
    return __uint_as_float(which ? word & 0xffff0000 : word << 16);
}

/* Rounds once, to float16 or bfloat16. A NaN stays some NaN. */
static __device__ __noinline__ uint16_t round_to_16_bits(double value, fk_dtype dtype) {
    const float odd = to_float<8>(__double_as_longlong(value), FK_FLOAT64, true);
    return dtype == FK_FLOAT16 ? __half_as_ushort(__float2half_rn(odd))
                               : __bfloat16_as_ushort(__float2bfloat16_rn(odd));
}

/* The bits of one of a vector's words that lie in its bytes from `first` on. */
__device__ inline uint32_t bits_from(int first, int word) {
    return __funnelshift_lc(0, ~0u, max(8 * first - 32 * word, 0));
}

/* Stores an item at an address of any alignment. */
__device__ inline void store_bytes(char *dst, uint64_t bits, int size) {
#pragma unroll 1
    for (int i = 0; i < size; i++) dst[i] = char(bits >> 8 * i);
}
