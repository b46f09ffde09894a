/* A reduction, as the host describes it to the kernels. */
#pragma once

#include "gpu/cuda/layout.cuh"
#include "gpu/sort_key.h"

constexpr int REDUCE_THREAD_BITS = 8, REDUCE_THREADS = 1 << REDUCE_THREAD_BITS;

/* Kept loops step through the input and each goal's results; reduced ones through the input and
 * the flat index. */
enum { INPUT, FLAT = 1, VALUES = 1, INDICES = 2, PER_GOAL = 2, KEPT_OPERANDS = 5 };

enum class Walk {
    ITEMS,   /* any layout; a band is one item */
    ROWS,    /* a contiguous slice; a band is an aligned 16 bytes */
    COLUMNS, /* adjacent slices, several per thread; a band is BAND_ROWS items */
    PARTS,   /* the winners of an earlier launch */
};
constexpr int BAND_ROWS = 4, BANDS_IN_FLIGHT = 4;

/* The most that every GPU with clusters allows. */
constexpr int CLUSTER_BLOCKS = 8;

template <class Key> struct Candidate {
    Key key;
    int64_t position; /* the flat index at which its band starts */

    __device__ void merge(Candidate other) {
        if (other.key > key || (other.key == key && other.position < position)) *this = other;
    }
};

struct Goal {
    fk_key_rule rule;
    char *values, *indices;
    fk_dtype index_type;
    int index_size;
};

/* A block has slots, each for one thread's worth of slices, times lanes that share those slices.
 * The lanes are the `lane_bits` bits of the thread's number from `first_lane_bit` on. */
struct Spread {
    const char *data;
    int64_t slices, length;
    int first_lane_bit, lane_bits, parts, goal_count, band;
    bool wants_index;
    bool in_long_runs; /* what lies beside an item is wanted too */
    bool is_clustered; /* the parts are the blocks of a cluster, which merge their winners
                          themselves */
    void *candidates;  /* by goal, part and slice, if there are several parts */
    int *met_nan;      /* or NULL */
    Goal goals[2];
};

template <int CAPACITY> struct ReductionOf : Spread {
    Loops<2, CAPACITY> reduced;
    Loops<KEPT_OPERANDS, CAPACITY> kept;
};

/* A launch takes longer the larger its arguments are, so the fast walks have room for few loops. */
constexpr int FEW_LOOPS = 4;
using Reduction = ReductionOf<MOST_LOOPS>;
using PlainReduction = ReductionOf<FEW_LOOPS>;
