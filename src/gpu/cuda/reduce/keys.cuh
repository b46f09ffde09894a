/* The sort keys of gpu/sort_key.h, for items of each size. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/sort_key.h"

/* `Bits` is an unsigned type of the item's size. `Pair` holds two 16-bit floats, or is void. */
template <class Bits_, bool FLOATING, class Pair = void> struct Keys {
    using Bits = Bits_;
    using Word = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;
    using Key = std::make_signed_t<Word>;
    static constexpr int WIDTH = 8 * sizeof(Word);
    static constexpr Key HIGHEST = ~Word{0} >> 1, LOWEST = ~HIGHEST;
    static constexpr bool IS_FLOAT = FLOATING, HAS_PAIRS = !std::is_void_v<Pair>;

    static __device__ Word top(uint64_t constant) { return Word(constant >> (64 - WIDTH)); }

    /* Returns the key of a float that has already been masked and flipped. */
    static __device__ Key float_key(Word bits, const fk_key_rule &rule) {
        Key magnitude = bits & HIGHEST;
        if (magnitude > Key(top(rule.max_non_nan))) return rule.skips_nan ? LOWEST : HIGHEST;
        return Key(bits) < 0 ? -magnitude : magnitude;
    }

    static __device__ Key of(Bits item, const fk_key_rule &rule) {
        Word bits = Word(item) << (WIDTH - 8 * sizeof(Bits));
        if (FLOATING) return float_key((bits & top(rule.keep)) ^ top(rule.flip), rule);
        if (sizeof(Bits) == 1 && rule.is_bool) bits = bits != 0;
        if (rule.is_magnitude && Key(bits) < 0) bits = -bits;
        return (bits ^ top(rule.flip)) + (sizeof(Bits) == 8 ? Word(rule.bias) : 0);
    }

    /* The best key of some items. Comparing float32 as floats leaves only one key to compute. */
    template <int COUNT>
    static __device__ Key of_best(const Bits (&items)[COUNT], const fk_key_rule &rule) {
#if __CUDA_ARCH__ >= 800
        if constexpr (FLOATING && sizeof(Bits) == 4) {
            float best;
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                float item = __uint_as_float((items[i] & top(rule.keep)) ^ top(rule.flip));
                if (i == 0)
                    best = item;
                else if (rule.skips_nan)
                    best = fmaxf(best, item);
                else
                    asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(item));
            }
            return float_key(__float_as_uint(best), rule);
        } else
#endif
        {
            Key best = LOWEST;
#pragma unroll
            for (int i = 0; i < COUNT; i++) best = max(best, of(items[i], rule));
            return best;
        }
    }

    /* The best key of each half of some words. One instruction compares two pairs, which the
     * integer keys of 16-bit floats could not do at the speed of memory. */
    template <int COUNT>
    static __device__ void of_pairs(const uint32_t (&words)[COUNT], const fk_key_rule &rule,
                                    Key &low, Key &high) {
        const uint32_t keep = uint32_t(rule.keep >> 48) * 0x10001,
                       flip = uint32_t(rule.flip >> 48) * 0x10001;
        Pair best;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            uint32_t word = (words[i] & keep) ^ flip;
            Pair pair = reinterpret_cast<Pair &>(word);
            best = i == 0 ? pair : rule.skips_nan ? __hmax2(best, pair) : __hmax2_nan(best, pair);
        }
        low = float_key(reinterpret_cast<uint32_t &>(best) << 16, rule);
        high = float_key(reinterpret_cast<uint32_t &>(best) & 0xffff0000, rule);
    }
};

/* The keys of a dtype. Dtypes of the same size and kind share their kernels. */
template <fk_dtype DTYPE> struct KeysOf {
    static constexpr int SIZE = fk_dtype_size(DTYPE);
    using Bits = BitsOf<SIZE>;
    using Pair = std::conditional_t<DTYPE == FK_FLOAT16, __half2,
                                    std::conditional_t<DTYPE == FK_BFLOAT16, __nv_bfloat162, void>>;
    using Type = Keys<Bits, fk_is_float(DTYPE), Pair>;
};
