/* A reduction, as the host describes it to the kernels. */
#pragma once

#include "gpu/cuda/tile_load.cuh"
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
    ITEMS,         /* any layout; a vector is one item */
    ROWS,          /* a contiguous slice; a vector is an aligned 16 bytes */
    SHORT_ROWS,    /* the same, for at most a warp each: see short_rows.cu */
    COLUMNS,       /* adjacent slices, several per thread; a vector is VECTOR_ROWS items */
    SHORT_COLUMNS, /* adjacent slices, one per thread: see short_columns.cu */
    TILES,         /* any layout without large gaps, through shared memory: see tiles.cuh */
    PARTS,         /* the winners of an earlier launch */
};
constexpr int VECTOR_ROWS = 4, VECTORS_IN_FLIGHT = 4, PARTS_IN_FLIGHT = 8;

constexpr int columns_per_thread(int item_bytes) {
    return item_bytes == 1 ? 8 : VECTOR_BYTES / item_bytes;
}

/* The most that every GPU with clusters allows. */
constexpr int CLUSTER_BLOCKS = 8;

template <class Key> struct alignas(16) Partial {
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
    Span span;
    fk_dtype dtype;
    bool are_rows_aligned; /* in their starts and their lengths, to vectors */
    int64_t slices, length;
    int first_rank_bit, rank_bits, parts, n_extrema;
    int vector; /* its items; for SHORT_ROWS, the vectors that a thread loads together */
    bool wants_values, wants_index, marks_all_nan;
    bool has_usual_outputs; /* they are aligned, and indices have 4 or 8 bytes */
    bool in_long_runs;      /* what lies beside an item is wanted too */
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

inline SmallReduction with_few_loops(const Reduction &job) {
    SmallReduction small;
    static_cast<ReduceParams &>(small) = job;
    small.reduced.count = job.reduced.count, small.kept.count = job.kept.count;
    std::copy_n(job.reduced.at, job.reduced.count, small.reduced.at);
    std::copy_n(job.kept.at, job.kept.count, small.kept.at);
    return small;
}
