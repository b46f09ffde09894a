/* A reduction, as the host describes it to the kernels. */
#pragma once

#include "gpu/cuda/layout.cuh"
#include "gpu/sort_key.h"

constexpr int REDUCE_THREAD_BITS = 8, REDUCE_THREADS = 1 << REDUCE_THREAD_BITS;

/* Kept loops step through the input and each extremum's results; reduced ones through the input and
 * the flat index. */
enum {
    INPUT,
    FLAT = 1,
    VALUES = 1,
    INDICES = 2,
    PER_EXTREMUM = 2,
    KEPT_OPERANDS = 1 + FK_MAX_OUTPUTS
};

enum class AccessPattern {
    ITEMS,   /* any layout; a vector is one item */
    ROWS,    /* a contiguous slice; a vector is an aligned 16 bytes */
    COLUMNS, /* adjacent slices, several per thread; a vector is VECTOR_ROWS items */
    PARTS,   /* the winners of an earlier launch */
};
constexpr int VECTOR_ROWS = 4, VECTORS_IN_FLIGHT = 4;

/* The most that every GPU with clusters allows. */
constexpr int CLUSTER_BLOCKS = 8;

template <class Key> struct Partial {
    Key key;
    int64_t position; /* the flat index at which its vector starts */

    __device__ void merge(Partial other) {
        if (other.key > key || (other.key == key && other.position < position)) *this = other;
    }
};

struct Extremum {
    fk_key_rule rule;
    char *values, *indices;
    fk_dtype index_type;
    int index_size;
};

/* An output is the slice, or the few adjacent slices, that one thread reads. A block reduces
 * several outputs, with 2^rank_bits threads for each. A thread's rank among those is the
 * `rank_bits` bits of its index from `first_rank_bit` on. */
struct ReduceParams {
    const char *data;
    int64_t slices, length;
    int first_rank_bit, rank_bits, parts, n_extrema, vector;
    bool wants_index;
    bool in_long_runs; /* what lies beside an item is wanted too */
    bool is_clustered; /* the parts are the blocks of a cluster, which merge their own results */
    void *partials;    /* by extremum, part and slice, if there are several parts */
    int *all_nan;      /* or NULL */
    Extremum extrema[2];
};

template <int CAPACITY> struct ReductionOf : ReduceParams {
    Loops<2, CAPACITY> reduced;
    Loops<KEPT_OPERANDS, CAPACITY> kept;
};

/* A launch takes longer the larger its arguments are, so the fast access patterns have room for few
 * loops. */
constexpr int FEW_LOOPS = 4;
using Reduction = ReductionOf<MAX_LOOPS>;
using SmallReduction = ReductionOf<FEW_LOOPS>;
