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
template <class Item, int COUNT>
__device__ void narrow_items(Item (&items)[COUNT], const float *v) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if constexpr (sizeof(Item) == 4 || COUNT == 1)
            items[i] = Item(v[i]);
        else if (i % 2)
            continue;
        else if constexpr (std::is_same_v<Item, __half>)
            reinterpret_cast<__half2 &>(items[i]) = __floats2half2_rn(v[i], v[i + 1]);
        else
            reinterpret_cast<__nv_bfloat162 &>(items[i]) = __floats2bfloat162_rn(v[i], v[i + 1]);
    }
}

template <int COUNT>
__device__ void narrow_to_float8(uint8_t (&items)[COUNT], const float *v,
                                 __nv_fp8_interpretation_t format) {
    if constexpr (COUNT == 1) items[0] = __nv_cvt_float_to_fp8(v[0], __NV_SATFINITE, format);
#pragma unroll
    for (int i = 0; i + 1 < COUNT; i += 2)
        reinterpret_cast<uint16_t &>(items[i]) =
            __nv_cvt_float2_to_fp8x2({v[i], v[i + 1]}, __NV_SATFINITE, format);
}

/* ---- Between any dtype and a working type, one item at a time ---- */

/* Reads an item of any real dtype. An integer working type is unsigned, so that its sums wrap, and
 * is read only from integers. */
template <class Work> __device__ __noinline__ Work read(char *at, fk_dtype dtype) {
    constexpr bool IS_FLOAT = std::is_floating_point_v<Work>;
    switch (dtype) {
    case FK_BOOL: return *at != 0;
    case FK_INT8: return Work(as<int8_t>(at));
    case FK_INT16: return Work(as<int16_t>(at));
    case FK_INT32: return Work(as<int32_t>(at));
    case FK_INT64: return Work(as<int64_t>(at));
    case FK_UINT8: return Work(as<uint8_t>(at));
    case FK_UINT16: return Work(as<uint16_t>(at));
    case FK_UINT32: return Work(as<uint32_t>(at));
    case FK_UINT64: return Work(as<uint64_t>(at));
    case FK_FLOAT8_E4M3:
    case FK_FLOAT8_E5M2:
        if constexpr (IS_FLOAT) return to_float<1>(as<uint8_t>(at), dtype, false);
        break;
    case FK_FLOAT16:
    case FK_BFLOAT16:
        if constexpr (IS_FLOAT) return to_float<2>(as<uint16_t>(at), dtype, false);
        break;
    case FK_FLOAT32:
        if constexpr (IS_FLOAT) return as<float>(at);
        break;
    case FK_FLOAT64:
        if constexpr (IS_FLOAT) return Work(as<double>(at));
        break;
    case FK_COMPLEX64:
    case FK_COMPLEX128:
    case FK_TIME:
    case FK_BYTES: break;
    }
    return 0;
}

/* Rounds once, to a float of at least 16 bits. A NaN stays some NaN. */
template <class Work> __device__ void write_float(char *at, fk_dtype dtype, Work value) {
    if (dtype == (sizeof(Work) == 4 ? FK_FLOAT32 : FK_FLOAT64)) { /* This is the common case. */
        as<Work>(at) = value;
        return;
    }
    float single = float(value);
    if constexpr (sizeof(Work) == 8)
        single = to_float<8>(__double_as_longlong(value), FK_FLOAT64, dtype != FK_FLOAT32);
    if (dtype == FK_FLOAT16) as<__half>(at) = __float2half_rn(single);
    if (dtype == FK_BFLOAT16) as<__nv_bfloat16>(at) = __float2bfloat16_rn(single);
    if (dtype == FK_FLOAT32) as<float>(at) = single;
    if (dtype == FK_FLOAT64) as<double>(at) = value;
}
