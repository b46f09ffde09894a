/* A warp's product of a base matrix and some columns in shared memory, on the tensor cores.
 *
 * One instruction multiplies a fragment of 16 x 16 entries by 16 rows of a piece, which is 8
 * columns. It takes 16-bit items and keeps float32 sums, so it is exact for float16 and bfloat16. A
 * float32 enters it as several bfloat16 terms. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/device.cuh"

/* A group is FRAGMENT rows of the result, and a depth is FRAGMENT rows of the input. */
constexpr int FRAGMENT = 16, PIECE_BITS = 3, PIECE = 1 << PIECE_BITS, MAX_GROUPS = 4;

/* The bytes of a row of a piece, as float32 values. */
constexpr int PIECE_BYTES = PIECE * sizeof(float);

/* The first of a lane's two rows in a group; the second is 8 further. With rows in this order, half
 * a warp stores to different banks. */
__host__ __device__ inline int result_row(int lane) { return lane / 4 % 4 * 2 + lane / 16; }

/* The first of a lane's two columns in a piece of the result, and of its rows in a depth. */
__host__ __device__ inline int first_of_pair(int lane) { return lane % 4 * 2; }

/* A lane holds four pairs of entries of each fragment. One word has their signs for every group:
 * pair i of those has its two signs i bits below the top of each half. */
constexpr int PAIRS_PER_FRAGMENT = 4;

template <class Item>
__device__ void add_product(float (&sums)[4], const uint32_t (&fragment)[PAIRS_PER_FRAGMENT],
                            uint32_t upper, uint32_t lower) {
#if __CUDA_ARCH__ >= 800
#define MULTIPLY(type)                                                                             \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                     \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                               \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(fragment[0]), "r"(fragment[1]), "r"(fragment[2]), "r"(fragment[3]), "r"(upper),      \
          "r"(lower))
    if constexpr (std::is_same_v<Item, __half>)
        MULTIPLY("f16");
    else
        MULTIPLY("bf16");
#undef MULTIPLY
#elif !defined(__CUDACC__) /* The tests compile this file for the host. */
    emulate_product<Item>(sums, fragment, upper, lower);
#else
    (void)sums, (void)fragment, (void)upper, (void)lower;
#endif
}

/* Loads a depth of two pieces of 16-bit items. Each lane gives the address of row `lane % 16` of
 * piece `lane / 16`. */
__device__ inline void load_two_pieces(uint32_t (&pairs)[4], uint32_t address) {
#ifdef __CUDACC__
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
#else
    emulate_transposed_load(pairs, address);
#endif
}

template <int GROUPS, int PIECES> class WarpProduct {
  public:
    /* The last index counts the lane's two columns, and then its two rows. */
    float sums[GROUPS][PIECES][4];

    /* `two` is 2. */
    __device__ __forceinline__ void start(uint32_t two) {
        this->two = two;
#pragma unroll
        for (int i = 0; i < GROUPS * PIECES * 4; i++)
            sums[i / 4 / PIECES][i / 4 % PIECES][i % 4] = 0;
    }

    /* Adds a depth of 16-bit items. `address` is the lane's for load_two_pieces. If FLIPS, each
     * row's items are followed by the sign bits to flip in them. */
    template <class Item, bool FLIPS>
    __device__ __forceinline__ void add_items(uint32_t signs, uint32_t address) {
        set_fragments(signs, std::is_same_v<Item, __half> ? FLOAT16_ONES : BFLOAT16_ONES);
#pragma unroll
        for (int piece = 0; piece < PIECES; piece += 2) {
            uint32_t pairs[4], flips[4] = {};
            load_two_pieces(pairs, address + piece * PIECE_BYTES / 2);
            if (FLIPS) load_two_pieces(flips, address + (PIECES + piece) * PIECE_BYTES / 2);
            add_piece<Item>(piece, pairs[0] ^ flips[0], pairs[1] ^ flips[1]);
            add_piece<Item>(piece + 1, pairs[2] ^ flips[2], pairs[3] ^ flips[3]);
        }
    }

    /* Adds a depth of float32 values. value(piece, row) returns the one in column `lane / 4` of the
     * piece, and in that row after the lane's first. */
    template <class Value> __device__ __forceinline__ void add_floats(uint32_t signs, Value value) {
#pragma unroll
        for (int first = 0; first < PIECES; first += SPLIT_PIECES) {
            float v[SPLIT_PIECES * 4];
#pragma unroll
            for (int i = 0; i < SPLIT_PIECES * 4; i++)
                v[i] = value(first + i / 4, i % 2 + i / 2 % 2 * 8);
            set_fragments(signs, BFLOAT16_ONES);
            add_term(first, v), drop_term(v, true);
            add_term(first, v), drop_term(v, false);
            add_term(first, v);
            uint32_t all_bits = 0;
            for (const float remainder : v) all_bits |= __float_as_uint(remainder);
            if (__any_sync(~0u, all_bits & 0xffff)) add_subnormal_terms(signs, first, v);
        }
    }

  private:
    static constexpr uint32_t FLOAT16_ONES = 0x3c003c00, BFLOAT16_ONES = 0x3f803f80;
    static constexpr int SPLIT_PIECES = 4;
    using Values = float[SPLIT_PIECES * 4];
    uint32_t fragments[GROUPS][PAIRS_PER_FRAGMENT], two;

    /* Logical operations limit the speed. A shift would be one, so this multiplies by a 2 that the
     * compiler cannot see. With the magnitudes in a register, each pair then takes one. */
    __device__ __forceinline__ void set_fragments(uint32_t signs, uint32_t magnitudes) {
        magnitudes = magnitudes / 2 * two;
#pragma unroll
        for (int i = 0; i < GROUPS * PAIRS_PER_FRAGMENT; i++, signs *= two)
            fragments[i / PAIRS_PER_FRAGMENT][i % PAIRS_PER_FRAGMENT] =
                (signs & 0x80008000) | magnitudes;
    }

    template <class Item>
    __device__ __forceinline__ void add_piece(int piece, uint32_t upper, uint32_t lower) {
#pragma unroll
        for (int group = 0; group < GROUPS; group++)
            add_product<Item>(sums[group][piece], fragments[group], upper, lower);
    }

    /* The upper half of a float32 is a bfloat16, and what that leaves gives the next term. */
    __device__ __forceinline__ void add_term(int first_piece, const Values &v) {
        auto pair = [&](int i) {
            return __byte_perm(__float_as_uint(v[i]), __float_as_uint(v[i + 1]), 0x7632);
        };
#pragma unroll
        for (int i = 0; i < SPLIT_PIECES; i++)
            add_piece<__nv_bfloat16>(first_piece + i, pair(4 * i), pair(4 * i + 2));
    }

    __device__ __forceinline__ static void drop_term(Values &v, bool may_be_infinite) {
#pragma unroll
        for (float &value : v) {
            const float term = __uint_as_float(__float_as_uint(value) & 0xffff0000);
            value = may_be_infinite && value == term ? 0 : value - term;
        }
    }

    /* Three terms leave out the bits below the smallest bfloat16. Two more hold those, multiplied
     * by 2^16, and the matrix is divided by that. */
    __device__ __forceinline__ void add_subnormal_terms(uint32_t signs, int first_piece,
                                                        Values &v) {
        constexpr uint32_t BFLOAT16_RECIPROCALS = 0x37803780;
        set_fragments(signs, BFLOAT16_RECIPROCALS);
#pragma unroll 1
        for (float factor : {65536.f, 1.f}) {
            drop_term(v, false);
            for (float &value : v) value *= factor;
            add_term(first_piece, v);
        }
    }
};
