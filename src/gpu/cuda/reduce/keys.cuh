/* The sort keys of gpu/sort_key.h, for items of each size. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/sort_key.h"

template <class Pair> __device__ Pair from_bits(uint32_t bits) {
    return reinterpret_cast<Pair &>(bits);
}

/* A few consecutive items of a slice. */
template <class K, int COUNT> union alignas(COUNT * sizeof(typename K::Bits)) Items {
    typename K::Bits items[COUNT];
    uint32_t words[COUNT * sizeof(typename K::Bits) / 4];
};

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

    /* Whether an integer's key is its bits, flipped and biased. Testing this once for several items
     * takes the other cases out of the loop. */
    static __device__ bool is_plain(const fk_key_rule &rule) {
        return FLOATING || !(rule.is_bool || rule.is_magnitude);
    }

    static __device__ Key of(Bits item, const fk_key_rule &rule, bool is_known_plain = false) {
        Word bits = Word(item) << (WIDTH - 8 * sizeof(Bits));
        if (FLOATING) return float_key((bits & top(rule.keep)) ^ top(rule.flip), rule);
        if (!is_known_plain && sizeof(Bits) == 1 && rule.is_bool) bits = bits != 0;
        if (!is_known_plain && rule.is_magnitude && Key(bits) < 0) bits = -bits;
        return (bits ^ top(rule.flip)) + (sizeof(Bits) == 8 ? Word(rule.bias) : 0);
    }

    /* The best key of some items. Comparing floats as floats leaves only one key to compute, unless
     * one of them is a NaN. */
    template <int COUNT>
    static __device__ Key of_best(const Bits (&items)[COUNT], const fk_key_rule &rule) {
        auto best_of_all = [&](bool is_known_plain) {
            Key best = LOWEST;
#pragma unroll
            for (int i = 0; i < COUNT; i++) best = max(best, of(items[i], rule, is_known_plain));
            return best;
        };
        if constexpr (FLOATING && sizeof(Bits) >= 4) {
            if (Key key; try_floats(items, rule, key)) return key;
            return best_of_all(true);
        }
        return is_plain(rule) ? best_of_all(true) : best_of_all(false);
    }

    /* The best of each half of some words, masked and flipped. One instruction compares two pairs,
     * which the integer keys of 16-bit floats could not do at the speed of memory. */
    template <int COUNT>
    static __device__ uint32_t best_pair(const uint32_t (&words)[COUNT], const fk_key_rule &rule) {
        const uint32_t keep = uint32_t(rule.keep >> 48) * 0x10001,
                       flip = uint32_t(rule.flip >> 48) * 0x10001;
        auto best_by = [&](auto larger) {
            Pair best = from_bits<Pair>((words[0] & keep) ^ flip);
#pragma unroll
            for (int i = 1; i < COUNT; i++)
                best = larger(best, from_bits<Pair>((words[i] & keep) ^ flip));
            return reinterpret_cast<uint32_t &>(best);
        };
        return rule.skips_nan ? best_by([](Pair a, Pair b) { return __hmax2(a, b); })
                              : best_by([](Pair a, Pair b) { return __hmax2_nan(a, b); });
    }

    /* Comparing narrow items one by one could not keep up with memory, so they stay in their words.
     */
    template <int COUNT>
    static __device__ Key of_vector(const Items<Keys, COUNT> &vector, const fk_key_rule &rule) {
        if constexpr (HAS_PAIRS) {
            const uint32_t word = best_pair(vector.words, rule);
            const Pair pair = from_bits<Pair>(word),
                       swapped = from_bits<Pair>(__byte_perm(word, 0, 0x1032));
            const Pair best = rule.skips_nan ? __hmax2(pair, swapped) : __hmax2_nan(pair, swapped);
            return float_key(reinterpret_cast<const uint32_t &>(best) << 16, rule);
        } else if constexpr (FLOATING && sizeof(Bits) == 1) {
            if (Key key; try_float8_words(vector.words, rule, key)) return key;
        } else if constexpr (sizeof(Bits) <= 2) {
            if (is_plain(rule)) return of_integer_words(vector.words, rule);
        }
        return of_best(vector.items, rule);
    }

    /* Returns the position of the first item that has `key`. One of them does. */
    template <int COUNT>
    static __device__ int find(const Items<Keys, COUNT> &vector, Key key, const fk_key_rule &rule) {
        auto first_where = [&](auto matches) {
            int first = COUNT - 1;
#pragma unroll
            for (int i = COUNT - 2; i >= 0; i--)
                if (matches(vector.items[i])) first = i;
            return first;
        };
        if (FLOATING ? key == HIGHEST || key == LOWEST : !is_plain(rule))
            return first_where([&](Bits item) { return of(item, rule) == key; });
        const Word wanted = bits_of(key, rule), compared = !FLOATING ? ~Word{0}
                                                           : key     ? top(rule.keep)
                                                                     : HIGHEST;
        if constexpr (sizeof(Bits) <= 2)
            return find_in_words(vector.words, repeated(wanted), repeated(compared));
        else
            return first_where([&](Bits item) { return !((item ^ wanted) & compared); });
    }

    /* Whether only one item has this key. */
    static __device__ bool has_one_item(Key key, const fk_key_rule &rule) {
        return FLOATING ? key && key != HIGHEST && key != LOWEST && Key(top(rule.keep)) < 0
                        : is_plain(rule);
    }

    static __device__ Bits item_of(Key key, const fk_key_rule &rule) {
        return Bits(bits_of(key, rule) >> (WIDTH - ITEM_BITS));
    }

    /* The value that is returned for a winning item. */
    static __device__ Bits result_of(Bits item, const fk_key_rule &rule) {
        if (FLOATING) return item & Bits(rule.keep >> (64 - ITEM_BITS));
        if (sizeof(Bits) == 1 && rule.is_bool) return item != 0;
        return rule.is_magnitude && item >> (ITEM_BITS - 1) ? Bits(-item) : item;
    }

  private:
    static constexpr int ITEM_BITS = 8 * sizeof(Bits);
    static constexpr uint32_t LOWEST_BITS = sizeof(Bits) == 1 ? 0x01010101 : 0x00010001;

    /* The bits of an item that has this key, at the top of a word. The item is not a NaN, and the
     * rule is plain. */
    static __device__ Word bits_of(Key key, const fk_key_rule &rule) {
        if (FLOATING) return (key < 0 ? Word(-key) | Word(LOWEST) : Word(key)) ^ top(rule.flip);
        return (Word(key) - (sizeof(Bits) == 8 ? Word(rule.bias) : 0)) ^ top(rule.flip);
    }

    /* Returns false if one of the items is a NaN. */
    template <int COUNT>
    static __device__ bool try_floats(const Bits (&items)[COUNT], const fk_key_rule &rule,
                                      Key &key) {
        using Float = std::conditional_t<sizeof(Bits) == 4, float, double>;
        /* A rule changes only the sign, so the low half of a float64 needs no instructions. */
        const Word keep = top(rule.keep) | HIGHEST, flip = top(rule.flip) & LOWEST;
        Float values[COUNT];
        bool has_nan = false;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const Word bits = (items[i] & keep) ^ flip;
            values[i] = reinterpret_cast<const Float &>(bits);
        }
        Float best = values[0];
#pragma unroll
        for (int i = 1; i < COUNT; i++) {
#if __CUDA_ARCH__ >= 800
            if constexpr (sizeof(Bits) == 4) {
                asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(values[i]));
                continue;
            }
#endif
            has_nan |= values[i] != values[i];
            best = values[i] > best ? values[i] : best;
        }
        const Key bits = reinterpret_cast<const Key &>(best);
        key = bits < 0 ? -(bits & HIGHEST) : bits;
        return !has_nan && best == best;
    }

    /* Returns a word whose items all have the top bits of `bits`. */
    static __device__ uint32_t repeated(uint32_t bits) {
        return (bits >> (32 - ITEM_BITS)) * LOWEST_BITS;
    }

    /* A byte is compared as the top of 16 bits, where what lies below it can only break a tie. */
    template <int COUNT>
    static __device__ Key of_integer_words(const uint32_t (&words)[COUNT],
                                           const fk_key_rule &rule) {
        uint32_t best = 0x80008000;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const uint32_t word = words[i] ^ repeated(top(rule.flip));
            best = __vmaxs2(best, word);
            if (sizeof(Bits) == 1) best = __vmaxs2(best, word << 8);
        }
        constexpr uint32_t BELOW_ITEM = ~0u >> ITEM_BITS;
        return (max(Key(best), Key(best << 16)) & ~BELOW_ITEM) | (top(rule.flip) & BELOW_ITEM);
    }

    /* As the top bytes of bfloat16 values, float8 values keep their order and are all finite.
     * Returns false if one is a NaN. */
    template <int COUNT>
    static __device__ bool try_float8_words(const uint32_t (&words)[COUNT], const fk_key_rule &rule,
                                            Key &key) {
        __nv_bfloat162 best, largest;
#pragma unroll
        for (int i = 0; i < 2 * COUNT; i++) {
            const uint32_t word =
                (words[i / 2] & repeated(top(rule.keep))) ^ repeated(top(rule.flip));
            const auto pair = from_bits<__nv_bfloat162>(word << i % 2 * 8 & 0xff00ff00);
            best = i ? __hmax2(best, pair) : pair;
            largest = i ? __hmax2(largest, __habs2(pair)) : __habs2(pair);
        }
        key = float_key(__float_as_uint(__bfloat162float(__hmax(best.x, best.y))), rule);
        return __float_as_uint(__bfloat162float(__hmax(largest.x, largest.y))) <=
               top(rule.max_non_nan);
    }

    /* Subtracting 1 from each item of a word sets the top bit of the first item that is zero. */
    template <int COUNT>
    static __device__ int find_in_words(const uint32_t (&words)[COUNT], uint32_t wanted,
                                        uint32_t compared) {
        uint32_t first_zeros = 0;
        int first_word = 0;
#pragma unroll
        for (int i = COUNT - 1; i >= 0; i--) {
            const uint32_t difference = (words[i] ^ wanted) & compared;
            const uint32_t zeros =
                (difference - LOWEST_BITS) & ~difference & LOWEST_BITS << (ITEM_BITS - 1);
            if (zeros) first_zeros = zeros, first_word = i;
        }
        return unsigned(first_word * 32 + __ffs(first_zeros) - 1) / ITEM_BITS;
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

/* Calls `body` with the keys of a dtype, if it has any. */
template <class Body> void with_keys(fk_dtype dtype, Body body) {
    auto call_if_ordered = [&](auto constant) {
        if constexpr (fk_is_ordered(decltype(constant)::value))
            body(typename KeysOf<decltype(constant)::value>::Type());
    };
    switch (dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: return call_if_ordered(std::integral_constant<fk_dtype, FK_##id>());
#include "core/dtypes.def"
    }
}
