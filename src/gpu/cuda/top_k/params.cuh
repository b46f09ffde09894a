/* A top_k, as the host describes it to the kernels.
 *
 * A long slice is first reduced to the maxima of groups of consecutive items, and those perhaps
 * again. Each such array is a level, and level 0 is the input. The best k items of a level lie in
 * the groups of the best k items of the level above, or in the tail that fills no group. Only those
 * are read a second time, whatever the order of the input. */
#pragma once

#include "gpu/cuda/tile_load.cuh"
#include "gpu/sort_key.h"

/* The operands of the kept loops. */
enum { ITEMS, TOP_VALUES, TOP_INDICES, TOP_K_OPERANDS };

/* An input that needs more loops is copied to C order. The levels are enough for 2^40 items. */
constexpr int TOP_K_LOOPS = 6, MAX_LEVELS = 10;

struct Level {
    const char *data;
    int64_t length; /* of each slice */
    int group_bits; /* an item stands for 2^group_bits items of the level below */
};

struct TopK {
    Span span;
    fk_key_rule rule;
    int size;          /* of an item */
    int position_bits; /* with room for the positions of padding, just past the end */
    int64_t k, slices;
    char *values, *indices;
    int64_t value_stride, index_stride; /* to the next best item */

    Loops<2, TOP_K_LOOPS> along;             /* in C order, through the input and the index */
    Loops<TOP_K_OPERANDS, TOP_K_LOOPS> kept; /* in the order of memory */
    /* This many consecutive slices lie side by side, in the input and in every level. */
    int64_t adjacent;
    /* Whether quads and groups of the input start from the aligned vector that holds a slice's
     * first item. The items before that one are then padding. */
    bool is_shifted;
    int top_level;
    Level levels[MAX_LEVELS];

    __host__ __device__ int64_t length() const { return levels[0].length; }
};

/* Adds a level above the top one. Its memory is not allocated yet. */
inline void add_level(TopK &job, int group_bits) {
    if (job.top_level + 1 == MAX_LEVELS) throw CudaError{cudaErrorInvalidValue};
    const int64_t length = job.levels[job.top_level].length >> group_bits;
    job.levels[++job.top_level] = {nullptr, length, group_bits};
}
