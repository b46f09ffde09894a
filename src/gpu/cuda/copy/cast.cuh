/* The cast of a few items in registers, which the kernels for runs and for tiles share. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/ops.cuh"

/* The kernels are compiled for each pair of item sizes, and take the dtypes at run time. */
struct Cast {
    fk_dtype dst, src;
    fk_dtype_properties to, from;
    fk_cast_rule rule;
    enum { WRAP_INTEGERS, THROUGH_FLOAT, ITEM_BY_ITEM } method;
    /* THROUGH_FLOAT takes the values between these. The source may have no others. */
    float least, most;
    bool is_always_in_range;
};

Cast plan_cast(fk_dtype dst, fk_dtype src, bool saturates);

/* The cast that copies words of this size. */
Cast plan_copy(int word_bytes);

static __device__ __noinline__ uint64_t cast_item(uint64_t bits, const Cast &cast) {
    uint32_t out_of_range = 0;
    return fk_cast_item(bits, cast.to, cast.from, cast.rule, &out_of_range);
}

/* An item in a register of its own, with zeros above it. */
template <int SIZE> using Unpacked = BitsOf<(SIZE < 4 ? 4 : SIZE)>;

/* Items as they lie in memory. Keeping them in whole words spares the compiler a move for each. */
template <int SIZE, int COUNT> struct Words {
    static constexpr int BYTES = SIZE * COUNT, PER_WORD = SIZE < 4 ? 4 / SIZE : 1;
    using Word = std::conditional_t<(BYTES < 4), BitsOf<BYTES>, Unpacked<SIZE>>;
    using Stored = Packed<Word, BYTES / sizeof(Word)>;
    Stored words;

    /* It takes the low bytes of each item. */
    __device__ __forceinline__ void pack(const Unpacked<SIZE> (&items)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i += PER_WORD) {
            Unpacked<SIZE> word = items[i];
            if constexpr (SIZE == 2 && COUNT > 1) word = __byte_perm(word, items[i + 1], 0x5410);
            if constexpr (SIZE == 1 && COUNT > 1) word = __byte_perm(word, items[i + 1], 0x0040);
            if constexpr (SIZE == 1 && COUNT > 2)
                word = __byte_perm(word, __byte_perm(items[i + 2], items[i + 3], 0x0040), 0x5410);
            words.items[i / PER_WORD] = Word(word);
        }
    }

    __device__ Unpacked<SIZE> get(int i) const {
        return BitsOf<SIZE>(words.items[i / PER_WORD] >> shift_of(i));
    }

    __device__ void set(int i, BitsOf<SIZE> item) {
        words.items[i / PER_WORD] ^= Word(Word(item ^ get(i)) << shift_of(i));
    }

  private:
    __device__ static int shift_of(int i) { return i % PER_WORD * SIZE * 8; }
};

/* Each case has its own loop, so that the dtype is tested once. */
template <int SIZE, int COUNT>
__device__ __forceinline__ void widen_items(float (&values)[COUNT],
                                            const Unpacked<SIZE> (&in)[COUNT], fk_dtype dtype,
                                            bool to_odd) {
    auto widen_as = [&](fk_dtype constant) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            values[i] = to_float<SIZE>(BitsOf<SIZE>(in[i]), constant, to_odd);
    };
#define FK_DTYPE(id, name, size, kind, ...)                                                        \
    if constexpr (size == SIZE && FK_KIND_##kind == FK_KIND_FLOAT)                                 \
        if (dtype == FK_##id) return widen_as(FK_##id);
#include "core/dtypes.def"
#define FK_DTYPE(id, name, size, kind, ...)                                                        \
    if constexpr (size == SIZE && FK_KIND_##kind < FK_KIND_FLOAT)                                  \
        if (dtype == FK_##id) return widen_as(FK_##id);
#include "core/dtypes.def"
    __builtin_unreachable();
}

/* One instruction rounds two values, to 16 bits or to 32. */
template <int SIZE, int COUNT, class Round>
__device__ __forceinline__ void narrow_pairs(Words<SIZE, COUNT> &out, const float (&values)[COUNT],
                                             Round round) {
    constexpr int PAIRS = (COUNT + 1) / 2;
    uint32_t pairs[PAIRS];
#pragma unroll
    for (int i = 0; i < PAIRS; i++) pairs[i] = round(values[2 * i], values[(2 * i + 1) % COUNT]);
    Words<2 * SIZE, PAIRS> packed;
    packed.pack(pairs);
    for (int i = 0; i * out.PER_WORD < COUNT; i++) out.words.items[i] = packed.words.items[i];
}

template <int SIZE, int COUNT>
__device__ __forceinline__ void narrow_in_range(Words<SIZE, COUNT> &out,
                                                const float (&values)[COUNT], const Cast &cast) {
    Unpacked<SIZE> items[COUNT];
    if (SIZE < 8 && cast.to.kind != FK_KIND_FLOAT) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) items[i] = __float2int_rz(values[i]);
        out.pack(items);
    } else if constexpr (SIZE == 1) {
        if (cast.dst == FK_FLOAT8_E4M3)
            narrow_pairs(out, values, [](float a, float b) {
                return __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E4M3);
            });
        else
            narrow_pairs(out, values, [](float a, float b) {
                return __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E5M2);
            });
    } else if constexpr (SIZE == 2) {
        if (cast.dst == FK_FLOAT16)
            narrow_pairs(out, values, [](float a, float b) { return round_pair<__half>(a, b); });
        else
            narrow_pairs(out, values,
                         [](float a, float b) { return round_pair<__nv_bfloat16>(a, b); });
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            items[i] = SIZE == 4 ? __float_as_uint(values[i])
                                 : Unpacked<SIZE>(__double_as_longlong(values[i]));
        out.pack(items);
    }
}

template <int COUNT>
__device__ __forceinline__ bool are_in_range(const float (&values)[COUNT], const Cast &cast) {
    bool is_in_range = true;
    if (cast.is_always_in_range) return true;
    if (cast.to.kind == FK_KIND_FLOAT) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) is_in_range &= fabsf(values[i]) <= cast.most;
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            is_in_range &= (values[i] >= cast.least) & (values[i] <= cast.most);
    }
    return is_in_range;
}

/* Casts the items, and stores them at `dst`, which is aligned for all of them together. */
template <int DST_SIZE, int SRC_SIZE, int COUNT>
__device__ __forceinline__ void cast_items(char *dst, const Unpacked<SRC_SIZE> (&in)[COUNT],
                                           const Cast &cast) {
    using Out = Words<DST_SIZE, COUNT>;
    Out out = {};
    if (cast.method == Cast::WRAP_INTEGERS) {
        const bool extends_sign = DST_SIZE > SRC_SIZE && cast.from.kind == FK_KIND_SIGNED;
        Unpacked<DST_SIZE> items[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            items[i] = extends_sign
                           ? Unpacked<DST_SIZE>(std::make_signed_t<BitsOf<SRC_SIZE>>(in[i]))
                           : Unpacked<DST_SIZE>(in[i]);
        out.pack(items);
        as<typename Out::Stored>(dst) = out.words;
        return;
    }
    uint32_t left = ~0u; /* a bit for each item that cast_item has to cast */
    if (cast.method == Cast::THROUGH_FLOAT) {
        float values[COUNT];
        widen_items<SRC_SIZE>(values, in, cast.src, DST_SIZE < 4);
        narrow_in_range(out, values, cast);
        if (are_in_range(values, cast)) {
            as<typename Out::Stored>(dst) = out.words;
            return;
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            left ^= uint32_t(values[i] >= cast.least && values[i] <= cast.most) << i;
    }
    Words<SRC_SIZE, COUNT> kept; /* It takes fewer registers than `in` during the calls. */
    kept.pack(in);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (left >> i & 1) out.set(i, BitsOf<DST_SIZE>(cast_item(kept.get(i), cast)));
    as<typename Out::Stored>(dst) = out.words;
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
