/* The cast of a few items in registers, which the kernels for runs and for tiles share. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/ops.cuh"

enum { DST, SRC };

/* The kernels are compiled for each pair of item sizes, and take the dtypes at run time. */
struct Cast {
    fk_dtype dst, src;
    fk_dtype_properties to, from;
    fk_cast_rule rule;
    enum { WRAP_INTEGERS, THROUGH_FLOAT, ITEM_BY_ITEM } method;
    float least, most; /* THROUGH_FLOAT takes the values between these */
};

/* Both arrays are real, and have aligned items. Returns false, with nothing queued, if the layout
 * does not suit tiles. */
bool try_casting_tiles(const StreamGuard &stream, const Cast &cast, char *dst, const char *src,
                       const Loops<2> &loops);

static __device__ __noinline__ uint64_t cast_item(uint64_t bits, const Cast &cast) {
    uint32_t out_of_range = 0;
    return fk_cast_item(bits, cast.to, cast.from, cast.rule, &out_of_range);
}

/* Each case has its own loop, so that the dtype is tested once. */
template <int SIZE, int COUNT>
__device__ __forceinline__ void widen_items(float (&values)[COUNT], const BitsOf<SIZE> (&in)[COUNT],
                                            fk_dtype dtype, bool to_odd) {
    auto widen_as = [&](fk_dtype constant) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] = to_float<SIZE>(in[i], constant, to_odd);
    };
    switch (dtype) {
#define FK_DTYPE(id, name, size, kind, ...)                                                        \
    case FK_##id:                                                                                  \
        if constexpr (size == SIZE && FK_KIND_##kind <= FK_KIND_FLOAT) return widen_as(FK_##id);   \
        break;
#include "core/dtypes.def"
    }
    __builtin_unreachable();
}

template <int SIZE, int COUNT>
__device__ __forceinline__ void narrow_in_range(Packed<BitsOf<SIZE>, COUNT> &out,
                                                const float (&values)[COUNT], const Cast &cast) {
    if (SIZE < 8 && cast.to.kind != FK_KIND_FLOAT) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) out.items[i] = BitsOf<SIZE>(__float2int_rz(values[i]));
    } else if constexpr (SIZE == 1) {
        if (cast.dst == FK_FLOAT8_E4M3)
            narrow_to_float8(out.items, values, __NV_E4M3);
        else
            narrow_to_float8(out.items, values, __NV_E5M2);
    } else if constexpr (SIZE == 2) {
        if (cast.dst == FK_FLOAT16)
            narrow_items(reinterpret_cast<__half(&)[COUNT]>(out.items), values);
        else
            narrow_items(reinterpret_cast<__nv_bfloat16(&)[COUNT]>(out.items), values);
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            out.items[i] = SIZE == 4 ? __float_as_uint(values[i])
                                     : BitsOf<SIZE>(__double_as_longlong(values[i]));
    }
}

template <int DST_SIZE, int SRC_SIZE, int COUNT>
__device__ __forceinline__ Packed<BitsOf<DST_SIZE>, COUNT>
cast_items(const BitsOf<SRC_SIZE> (&in)[COUNT], const Cast &cast) {
    using Result = BitsOf<DST_SIZE>;
    Packed<Result, COUNT> out;
    if (cast.method == Cast::THROUGH_FLOAT) {
        float values[COUNT];
        widen_items<SRC_SIZE>(values, in, cast.src, DST_SIZE < 4);
        bool is_in_range = true;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            is_in_range &= (values[i] >= cast.least) & (values[i] <= cast.most);
        if (is_in_range) return narrow_in_range<DST_SIZE>(out, values, cast), out;
    } else if (cast.method == Cast::WRAP_INTEGERS) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            out.items[i] = cast.from.kind == FK_KIND_SIGNED
                               ? Result(std::make_signed_t<BitsOf<SRC_SIZE>>(in[i]))
                               : Result(in[i]);
        return out;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) out.items[i] = Result(cast_item(in[i], cast));
    return out;
}

/* Calls `body` with the two item sizes as integral constants. */
template <class Body> void with_sizes(const Cast &cast, Body body) {
    auto with_size = [](int size, auto then) {
        switch (size) {
        case 1: return then(std::integral_constant<int, 1>());
        case 2: return then(std::integral_constant<int, 2>());
        case 4: return then(std::integral_constant<int, 4>());
        default: return then(std::integral_constant<int, 8>());
        }
    };
    with_size(cast.to.size, [&](auto dst_size) {
        with_size(cast.from.size, [&](auto src_size) { body(dst_size, src_size); });
    });
}
