/* Converts aligned items between a dtype and a working type, with the same results as the CPU. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "core/dtypes.h"

template <class T> __device__ T &as(char *address) { return *reinterpret_cast<T *>(address); }

/* A float is never read as an integer working type, so that case is left out of the kernels. */
template <class Work, class Float> __device__ Work widen_float([[maybe_unused]] Float value) {
    if constexpr (std::is_floating_point_v<Work>)
        return Work(value);
    else
        return 0;
}

/* Reads an item of any real dtype. Integer working types are unsigned, so that their sums wrap. */
template <class Work> __device__ __noinline__ Work read(char *at, fk_dtype dtype) {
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
    case FK_FLOAT16: return widen_float<Work>(__half2float(as<__half>(at)));
    case FK_BFLOAT16: return widen_float<Work>(__bfloat162float(as<__nv_bfloat16>(at)));
    case FK_FLOAT32: return widen_float<Work>(as<float>(at));
    case FK_FLOAT64: return widen_float<Work>(as<double>(at));
    case FK_COMPLEX64:
    case FK_COMPLEX128:
    case FK_TIME:
    case FK_BYTES: break;
    }
    return 0;
}

/* Rounds to any floating dtype. bfloat16 is reached through float32, as on the CPU. */
template <class Work> __device__ void write_float(char *at, fk_dtype dtype, Work value) {
    if (dtype == (sizeof(Work) == 4 ? FK_FLOAT32 : FK_FLOAT64)) { /* This is the common case. */
        as<Work>(at) = value;
        return;
    }
    switch (dtype) {
    case FK_FLOAT16:
        as<__half>(at) =
            sizeof(Work) == 4 ? __float2half_rn(float(value)) : __double2half(double(value));
        break;
    case FK_BFLOAT16: as<__nv_bfloat16>(at) = __float2bfloat16_rn(float(value)); break;
    case FK_FLOAT32: as<float>(at) = float(value); break;
    case FK_FLOAT64: as<double>(at) = value; break;
    case FK_BOOL:
    case FK_INT8:
    case FK_INT16:
    case FK_INT32:
    case FK_INT64:
    case FK_UINT8:
    case FK_UINT16:
    case FK_UINT32:
    case FK_UINT64:
    case FK_COMPLEX64:
    case FK_COMPLEX128:
    case FK_TIME:
    case FK_BYTES: break;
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
