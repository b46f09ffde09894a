/* Moves the values of one thread of a tile between the arrays and its registers. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/hadamard/stages.cuh"
#include "gpu/cuda/hadamard/tiles.cuh"

/* Integer working types are unsigned, so that their sums wrap. */
using Wide = unsigned __int128;

/* The type of the signs, and of the base matrix's entries. */
template <class Work> using Factor = std::conditional_t<sizeof(Work) == 16, int64_t, Work>;

template <class Work>
using Signed = std::conditional_t<sizeof(Work) == 16, __int128,
                                  std::conditional_t<sizeof(Work) == 8, int64_t, int32_t>>;

template <class Work>
constexpr fk_dtype DTYPE = std::is_same_v<Work, float>    ? FK_FLOAT32
                           : std::is_same_v<Work, double> ? FK_FLOAT64
                           : sizeof(Work) == 4            ? FK_INT32
                           : sizeof(Work) == 8            ? FK_INT64
                                                          : WIDE_WORK;

template <class Work> constexpr int REGISTER_BITS = register_bits_for(sizeof(Work));

/* Calls body(i, value) for each register i. `step(value, bit)` gives the value of the register that
 * also has that bit set, so each register costs one step. */
template <int BITS, int REGISTER = 0, class Value, class Step, class Body>
__device__ __forceinline__ void for_each_register(Value value, Step step, Body body) {
    if constexpr (BITS == 0) {
        body(REGISTER, value);
    } else {
        for_each_register<BITS - 1, REGISTER>(value, step, body);
        for_each_register<BITS - 1, REGISTER + (1 << (BITS - 1))>(step(value, BITS - 1), step,
                                                                  body);
    }
}

template <class Work, fk_dtype FROM, class Bits> __device__ Work widen(Bits bits) {
    constexpr fk_dtype_kind KIND = KIND_OF<FROM>;
    if constexpr (KIND == FK_KIND_BOOL)
        return bits != 0;
    else if constexpr (KIND == FK_KIND_SIGNED)
        return Work(std::make_signed_t<Bits>(bits));
    else if constexpr (KIND != FK_KIND_FLOAT)
        return Work(bits);
    else if constexpr (sizeof bits == 8)
        return Work(__longlong_as_double(bits));
    else
        return to_float<sizeof bits>(bits, FROM, false);
}

template <class Sum> __device__ __noinline__ Sum floor_divide(Sum sum, uint64_t divisor) {
    const Sum sign = -Sum(sum < 0), magnitude = sum ^ sign;
    if constexpr (sizeof(Sum) == 16) {
        /* A wide sum is below 2^95 and its divisor below 2^31, so two 64-bit steps do. */
        const uint64_t upper = uint64_t(magnitude >> 32), quotient = upper / divisor;
        const uint64_t lower = (upper - quotient * divisor) << 32 | uint32_t(magnitude);
        return (Sum(quotient) << 32 | lower / divisor) ^ sign;
    }
    return Sum(uint64_t(magnitude) / divisor) ^ sign;
}

/* IS_USUAL leaves out the rarer dtypes, whose code would take registers from the others. */
template <class Work, int SIDE, bool IS_USUAL> class TileAccess {
    static constexpr int BITS = REGISTER_BITS<Work>, COUNT = 1 << BITS;
    static constexpr uint32_t ALL = ~0u >> (32 - COUNT);
    static constexpr bool IS_FLOAT = std::is_floating_point_v<Work>,
                          HAS_HALVES = std::is_same_v<Work, float>;
    template <class Item>
    static constexpr int MAX_VECTOR_BITS = !IS_USUAL           ? 0
                                           : sizeof(Item) == 2 ? 3
                                           : sizeof(Item) == 4 ? 2
                                                               : 1;

  public:
    /* `index` is that of the thread's first register in the tile. */
    __device__ __forceinline__ TileAccess(const TilePass &pass, uint32_t block, uint32_t index,
                                          uint32_t group)
        : pass(pass), side(pass.sides[SIDE]) {
        auto take = [&](int bits) {
            const uint32_t field = index & ((1u << bits) - 1);
            return index >>= bits, field;
        };
        const int64_t along = int64_t{group << pass.axis_bits | take(pass.axis_bits)} << pass.done;
        const uint32_t second = take(pass.second_bits), strided = take(pass.strided_bits);
        const int64_t flat = int64_t{block} << pass.flat_bits | index;
        const Offsets<BATCH_OPERANDS> at = pass.flat.offsets(flat);
        auto offset = [&](int operand) {
            return at.of[operand] + strided * pass.strided.strides[operand];
        };
        int64_t places[] = {along + offset(POSITION), second};
        if (side.order != FK_NATURAL) {
            places[0] = place_in_order(places[0], pass.length_bits, side.order);
            places[1] = place_in_order(places[1], pass.second_bits, side.order);
        }
        address = side.data + offset(SIDE) + places[0] * side.axis_strides[0] +
                  places[1] * side.axis_strides[1];
        sign = along + offset(SIGN);
        existing = flat < pass.flat_count ? ALL : 0;
        if (const int64_t left = pass.strided.extent - at.of[STRIDED];
            left < 1 << pass.strided_bits)
            existing &= registers_before(strided, int(left));
        wanted = existing;
        if (SIDE == SRC && side.is_padded) {
#pragma unroll 1
            for (int axis = 0; axis < 1 + (pass.second_bits > 0 || side.lengths[1] == 0); axis++)
                wanted &= ~padding(axis, axis ? places[1] : places[0]);
        }
#pragma unroll
        for (int bit = 0; bit < BITS; bit++) steps[bit] = side.steps[bit].bytes;
        if (side.order == FK_SEQUENCY) {
#pragma unroll
            for (int bit = 0; bit < BITS; bit++)
                steps[bit] -= 2 * (cleared(0, places[0], bit) * side.axis_strides[0] +
                                   cleared(1, places[1], bit) * side.axis_strides[1]);
        }
    }

    __device__ __forceinline__ void load(Work (&v)[COUNT]) const {
        if constexpr (!IS_USUAL) {
            switch (side.dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: load_any<FK_##id>(v); break;
#include "core/dtypes.def"
            }
        } else if (!HAS_HALVES || side.dtype == FK_FLOAT32) {
            load_usual<Work>(v);
        } else if constexpr (HAS_HALVES) {
            side.dtype == FK_FLOAT16 ? load_usual<__half>(v) : load_usual<__nv_bfloat16>(v);
        }
        apply_signs(v);
    }

    __device__ __forceinline__ void store(Work (&v)[COUNT]) const {
        scale(v);
        apply_signs(v);
        if ((IS_USUAL && !HAS_HALVES) || side.dtype == DTYPE<Work>) return store_usual<Work>(v);
        if constexpr (HAS_HALVES) {
            side.dtype == FK_FLOAT16 ? store_usual<__half>(v) : store_usual<__nv_bfloat16>(v);
        } else if constexpr (IS_FLOAT) {
            if (side.dtype == FK_FLOAT32)
                return store_each<float>(v, [](double value) { return float(value); });
            store_each<uint16_t>(v,
                                 [&](double value) { return round_to_16_bits(value, side.dtype); });
        } else if constexpr (sizeof(Work) > 4) {
            side.dtype == FK_INT32 ? store_checked<int32_t>(v) : store_checked<int64_t>(v);
        }
    }

  private:
    const TilePass &pass;
    const TileSide &side;
    char *address;
    int64_t steps[BITS], sign;
    /* These have a bit for each register that lies inside the batch, and that is not padding
     * either. */
    uint32_t existing, wanted;

    __device__ __forceinline__ uint32_t registers_before(uint32_t strided, int end) const {
        uint32_t found = 0;
        for_each_register<BITS>(
            strided, [&](uint32_t at, int bit) { return at ^ side.steps[bit].strided; },
            [&](int i, uint32_t at) { found |= uint32_t(int(at) < end) << i; });
        return found;
    }

    /* In sequency order, a register bit may clear bits of the place as well as set them. */
    __device__ __forceinline__ int64_t cleared(int axis, int64_t place, int bit) const {
        return side.order == FK_SEQUENCY ? place & side.steps[bit].places[axis] : 0;
    }

    __device__ __forceinline__ uint32_t padding(int axis, int64_t place) const {
        int64_t moves[BITS], furthest = place;
#pragma unroll
        for (int bit = 0; bit < BITS; bit++) furthest += side.steps[bit].places[axis];
        if (furthest < side.lengths[axis]) return 0;
#pragma unroll
        for (int bit = 0; bit < BITS; bit++)
            moves[bit] = side.steps[bit].places[axis] - 2 * cleared(axis, place, bit);
        auto signs_of = [&](auto left) {
            uint32_t found = 0;
            for_each_register<BITS>(
                left, [&](auto at, int bit) { return at - decltype(at)(moves[bit]); },
                [&](int, auto at) {
                    found = __funnelshift_l(uint32_t(uint64_t(int64_t{at}) >> 32), found, 1);
                });
            return __brev(found) >> (32 - COUNT);
        };
        const int64_t left = side.lengths[axis] - 1 - place;
        return furthest <= INT32_MAX ? signs_of(int32_t(left)) : signs_of(left);
    }

    /* Calls body(i, address) for the first register i of each vector. */
    template <int VECTOR_BITS, class Body>
    __device__ __forceinline__ void for_each_vector(Body body) const {
        for_each_register<BITS - VECTOR_BITS>(
            address, [&](char *at, int bit) { return at + steps[VECTOR_BITS + bit]; },
            [&](int i, char *at) { body(i << VECTOR_BITS, at); });
    }

    /* Here and below, all loads come before the first conversion, so that they are in flight
     * together. */
    template <class Bits> __device__ __forceinline__ void load_wanted(Bits (&items)[COUNT]) const {
        for_each_vector<0>([&](int i, char *at) { items[i] = wanted >> i & 1 ? as<Bits>(at) : 0; });
    }

    template <fk_dtype FROM> __device__ __forceinline__ void load_any(Work (&v)[COUNT]) const {
        constexpr fk_dtype_kind KIND = KIND_OF<FROM>;
        if constexpr (FROM == DTYPE<Work> || KIND < FK_KIND_FLOAT ||
                      (KIND == FK_KIND_FLOAT && IS_FLOAT && SIZE_OF<FROM> <= sizeof(Work))) {
            std::conditional_t<FROM == WIDE_WORK, Wide, BitsOf<SIZE_OF<FROM>>> items[COUNT];
            load_wanted(items);
#pragma unroll
            for (int i = 0; i < COUNT; i++) v[i] = widen<Work, FROM>(items[i]);
        } else {
            __builtin_unreachable();
        }
    }

    template <class Item, int VECTOR_BITS>
    __device__ __forceinline__ void load_vectors(Work (&v)[COUNT]) const {
        constexpr int WIDTH = 1 << VECTOR_BITS, PER_WORD = sizeof(Item) == 2 && WIDTH > 1 ? 2 : 1;
        using Word = std::conditional_t<sizeof(Item) != 2, Item, BitsOf<2 * PER_WORD>>;
        using Vector = Packed<Word, WIDTH / PER_WORD>;
        Vector vectors[COUNT / WIDTH];
        auto widen_all = [&] {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const Word word = vectors[i / WIDTH].items[i % WIDTH / PER_WORD];
                if constexpr (sizeof(Item) == 2)
                    v[i] = widen_half<Item>(word, i % PER_WORD);
                else
                    v[i] = word;
            }
        };
        if (wanted == ALL) {
            for_each_vector<VECTOR_BITS>(
                [&](int i, char *at) { vectors[i / WIDTH] = as<Vector>(at); });
            return widen_all();
        }
        for_each_vector<VECTOR_BITS>([&](int i, char *at) {
            vectors[i / WIDTH] = wanted >> i & 1 ? as<Vector>(at) : Vector{};
        });
        widen_all();
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (i % WIDTH) v[i] = wanted >> i & 1 ? v[i] : 0;
    }

    template <class Item> __device__ __forceinline__ void load_usual(Work (&v)[COUNT]) const {
        with_constant<MAX_VECTOR_BITS<Item>>(
            wanted == ALL || address <= side.last_safe ? side.vector_bits : 0,
            [&](auto bits) { load_vectors<Item, decltype(bits)::value>(v); });
    }

    template <class Item, class Narrow>
    __device__ __forceinline__ void store_each(const Work (&v)[COUNT], Narrow narrow) const {
        for_each_vector<0>([&](int i, char *at) {
            const Item item = narrow(v[i]);
            if (existing >> i & 1) as<Item>(at) = item;
        });
    }

    template <class Item>
    __device__ __forceinline__ void store_usual(const Work (&v)[COUNT]) const {
        if (!IS_USUAL || existing != ALL)
            return store_each<Item>(v, [](Work value) { return Item(value); });
        with_constant<MAX_VECTOR_BITS<Item>>(side.vector_bits, [&](auto bits) {
            constexpr int WIDTH = 1 << decltype(bits)::value,
                          PER_WORD = sizeof(Item) == 2 && WIDTH > 1 ? 2 : 1;
            using Vector =
                Packed<std::conditional_t<PER_WORD == 2, uint32_t, Item>, WIDTH / PER_WORD>;
            for_each_vector<decltype(bits)::value>([&](int first, char *at) {
                Vector vector;
#pragma unroll
                for (int i = 0; i < WIDTH; i += PER_WORD) {
                    if constexpr (PER_WORD == 2)
                        vector.items[i / 2] = round_pair<Item>(v[first + i], v[first + i + 1]);
                    else
                        vector.items[i] = Item(v[first + i]);
                }
                as<Vector>(at) = vector;
            });
        });
    }

    /* Registers outside the batch hold zeros, which always fit. */
    template <class Item>
    __device__ __forceinline__ void store_checked(const Work (&v)[COUNT]) const {
        bool fits = true;
        store_each<Item>(
            v, [&](Work value) { return fits &= Item(value) == Signed<Work>(value), Item(value); });
        if (!fits && pass.overflow) *pass.overflow = 1;
    }

    __device__ __forceinline__ void scale(Work (&v)[COUNT]) const {
        if constexpr (IS_FLOAT) {
            if (pass.factor == 1) return;
#pragma unroll
            for (int i = 0; i < COUNT; i++) v[i] *= Work(pass.factor);
        } else if (IS_USUAL || pass.divisor_bits >= 0) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) v[i] = Signed<Work>(v[i]) >> pass.divisor_bits;
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++) v[i] = floor_divide(Signed<Work>(v[i]), pass.divisor);
        }
    }

    /* A register outside the batch reads the first sign. */
    __device__ __forceinline__ void apply_signs(Work (&v)[COUNT]) const {
        using Sign = Factor<Work>;
        const auto *const signs = static_cast<const Sign *>(side.signs);
        if (!signs) return;
        /* The branch keeps the compiler from loading both halves at once, for which it has no
         * registers. */
        auto for_each_sign = [&](auto bits, auto body) {
            constexpr int VECTOR_BITS = decltype(bits)::value, HALF_BITS = BITS - VECTOR_BITS - 1;
            auto step = [&](const Sign *at, int bit) {
                return at + side.steps[VECTOR_BITS + bit].sign;
            };
            for_each_register<HALF_BITS>(signs + sign, step, body);
            if (!pass.zero)
                for_each_register<HALF_BITS, 1 << HALF_BITS>(step(signs + sign, HALF_BITS), step,
                                                             body);
        };
        if (!IS_USUAL || existing != ALL)
            return for_each_sign(std::integral_constant<int, 0>(), [&](int i, const Sign *at) {
                v[i] *= Work(*(existing >> i & 1 ? at : signs));
            });
        with_constant<MAX_VECTOR_BITS<Sign>>(side.sign_vector_bits, [&](auto bits) {
            constexpr int WIDTH = 1 << decltype(bits)::value;
            for_each_sign(bits, [&](int vector, const Sign *at) {
                const auto loaded = *reinterpret_cast<const Packed<Sign, WIDTH> *>(at);
                for (int i = 0; i < WIDTH; i++) v[vector * WIDTH + i] *= Work(loaded.items[i]);
            });
        });
    }
};
