/* The bits of an index into a tile, as the two halves of a pass's planner see them. */
#pragma once

#include "gpu/cuda/hadamard/tiles.cuh"

constexpr int MAX_TILE_BITS = 32 - SHARED_MASK_BITS;

inline uint32_t bits_between(int first, int end) { return (1u << end) - (1u << first); }

struct BitList {
    int count = 0, at[MAX_TILE_BITS];

    void add(int bit) { at[count++] = bit; }
    const int *begin() const { return at; }
    const int *end() const { return at + count; }

    uint32_t mask_of_first(int most) const {
        uint32_t mask = 0;
        for (int i = 0; i < std::min(count, most); i++) mask |= 1u << at[i];
        return mask;
    }
    uint32_t mask() const { return mask_of_first(count); }
};

struct SideBits {
    BitList by_stride;    /* from the bit that moves least in memory */
    int most_vector_bits; /* The first so many of those choose an item of an aligned vector. */
};

/* Fills in the rounds, the vectors and the register steps of a pass that has everything else. */
void plan_rounds(TilePlan &plan, int work_bytes, const SideBits (&sides)[2]);
