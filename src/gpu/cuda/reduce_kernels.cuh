/* Threads look for the best key of each band, a few items in a row of the slice, and remember the
 * first band that holds it. Only the winning band is read again, to find the item. Merging is by
 * (key, position), so the answer does not depend on how the work was split. */
#pragma once

#include "gpu/cuda/keys.cuh"
#include "gpu/cuda/layout.cuh"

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

/* Blocks that a multiprocessor is asked to hold. Crowding spills registers, which pays only for
 * clusters of rows: they need room for all their blocks at once. */
constexpr int ROOMY_BLOCKS = 4;
#if __CUDA_ARCH__ >= 900
constexpr int CROWDED_BLOCKS = 6;
#else
constexpr int CROWDED_BLOCKS = ROOMY_BLOCKS;
#endif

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

template <class K>
constexpr int COLUMNS_PER_THREAD =
    sizeof(typename K::Bits) == 1 ? 8 : 16 / sizeof(typename K::Bits);

template <class K> __device__ typename K::Bits item_at(const char *address) {
    return *reinterpret_cast<const typename K::Bits *>(address);
}

template <class K, int COUNT> union alignas(COUNT * sizeof(typename K::Bits)) Items {
    typename K::Bits items[COUNT];
    uint32_t words[COUNT * sizeof(typename K::Bits) / 4];
};

template <class K> using Band = Items<K, 16 / sizeof(typename K::Bits)>;

template <class K> __device__ typename K::Key key_of(const Band<K> &band, const fk_key_rule &rule) {
    if constexpr (K::HAS_PAIRS) {
        typename K::Key low, high;
        K::of_pairs(band.words, rule, low, high);
        return max(low, high);
    } else {
        return K::of_best(band.items, rule);
    }
}

/* Memory is at full speed in runs of 256 bytes. Where a warp reads shorter ones and other warps
 * want the rest, `in_long_runs` has L2 fetch it all at once. */
template <class Loaded>
__device__ Loaded load(const void *from, [[maybe_unused]] bool in_long_runs) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Loaded) == 16) {
        if (in_long_runs) {
            Loaded loaded;
            uint32_t *words = loaded.words;
            asm volatile("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(from));
            return loaded;
        }
    }
#endif
    return *static_cast<const Loaded *>(from);
}

/* In each of the walks, a thread takes every `stride`th band from band `first` on. */

template <class K>
__device__ void walk_items(const Reduction &job, const fk_key_rule &rule, const char *slice,
                           int64_t first, int64_t stride, Candidate<typename K::Key> &best) {
#pragma unroll 2
    for (int64_t index = first; index < job.length; index += stride) {
        Offsets<2> at = job.reduced.offsets(index);
        best.merge({K::of(item_at<K>(slice + at.of[INPUT]), rule), at.of[FLAT]});
    }
}

template <class K>
__device__ void walk_row(const PlainReduction &job, const fk_key_rule &rule, const char *row,
                         int64_t first, int64_t stride, Candidate<typename K::Key> &best) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int64_t head = min(job.length, int64_t(-uintptr_t(row) % 16 / SIZE)),
                  bands = (job.length - head) / COUNT;
    const auto *aligned = reinterpret_cast<const Band<K> *>(row + head * SIZE);
    typename K::Key best_key = K::LOWEST;
    int64_t best_band = first;
    for (int64_t next = first; next < bands; next += BANDS_IN_FLIGHT * stride) {
        Band<K> loaded[BANDS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++) /* a band that is seen again cannot win */
            loaded[i] = aligned[next + i * stride < bands ? next + i * stride : next];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++)
            if (auto key = key_of<K>(loaded[i], rule); key > best_key)
                best_key = key, best_band = next + i * stride;
    }
    if (first < bands) best = {best_key, head + best_band * COUNT};
    for (int64_t loose = first; loose < job.length - bands * COUNT; loose += stride) {
        int64_t index = loose < head ? loose : loose + bands * COUNT;
        best.merge({K::of(item_at<K>(row + index * SIZE), rule), index});
    }
}

template <class K, int COUNT>
__device__ void walk_columns(const PlainReduction &job, const fk_key_rule &rule, const char *top,
                             int64_t first, int64_t stride,
                             Candidate<typename K::Key> (&best)[COUNT]) {
    const int64_t row_bytes = job.reduced.at[0].strides[INPUT];
    typename K::Key keys[COUNT];
    unsigned turns[COUNT] = {}, turn = 0;
    for (int c = 0; c < COUNT; c++) keys[c] = K::LOWEST;
    for (int64_t row = first * BAND_ROWS; row < job.length; row += stride * BAND_ROWS, turn++) {
        Items<K, COUNT> loaded[BAND_ROWS];
#pragma unroll
        for (int r = 0; r < BAND_ROWS; r++)
            loaded[r] = load<Items<K, COUNT>>(top + min(row + r, job.length - 1) * row_bytes,
                                              job.in_long_runs);
        typename K::Key band[COUNT];
#pragma unroll
        for (int c = 0; c < COUNT; c++) {
            if constexpr (K::HAS_PAIRS) {
                uint32_t words[BAND_ROWS];
                for (int r = 0; r < BAND_ROWS; r++) words[r] = loaded[r].words[c / 2];
                if (c % 2 == 0) K::of_pairs(words, rule, band[c], band[c | 1]);
            } else {
                typename K::Bits column[BAND_ROWS];
                for (int r = 0; r < BAND_ROWS; r++) column[r] = loaded[r].items[c];
                band[c] = K::of_best(column, rule);
            }
            if (band[c] > keys[c]) keys[c] = band[c], turns[c] = turn;
        }
    }
    for (int c = 0; c < COUNT && turn; c++)
        best[c] = {keys[c], (first + turns[c] * stride) * BAND_ROWS};
}

/* Results may lie at any address. */
__device__ inline void store_bytes(char *to, uint64_t bits, int size) {
    if (size == 8 && uintptr_t(to) % 8 == 0)
        *reinterpret_cast<uint64_t *>(to) = bits;
    else if (size == 4 && uintptr_t(to) % 4 == 0)
        *reinterpret_cast<uint32_t *>(to) = uint32_t(bits);
    else
        for (int i = 0; i < size; i++) to[i] = char(bits >> 8 * i);
}

template <class K>
__device__ void write_results(const Spread &job, int which, const Offsets<KEPT_OPERANDS> &at,
                              typename K::Key key, typename K::Bits winner, int64_t index) {
    const Goal &goal = job.goals[which];
    if (job.met_nan && key == K::LOWEST) *job.met_nan = 1;
    /* Everything is then NaN or the worst infinity, and NumPy lets those tie. */
    if (K::IS_FLOAT && goal.rule.skips_nan && key == -typename K::Key(K::top(goal.rule.infinity)))
        index = 0;
    if (goal.values)
        store_bytes(goal.values + (which ? at.of[VALUES + PER_GOAL] : at.of[VALUES]),
                    goal.rule.is_bool ? winner != 0 : winner, sizeof winner);
    if (goal.indices)
        store_bytes(goal.indices + (which ? at.of[INDICES + PER_GOAL] : at.of[INDICES]),
                    goal.index_type == FK_BOOL ? index != 0 : index, goal.index_size);
}

/* Finds the winner in its band, and writes the results. */
template <class K, class Job>
__device__ void finish_slice(const Job &job, int which, int64_t slice,
                             Candidate<typename K::Key> best) {
    constexpr int SIZE = sizeof(typename K::Bits),
                  MOST = 16 / SIZE > BAND_ROWS ? 16 / SIZE : BAND_ROWS;
    const Goal &goal = job.goals[which];
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    const char *band = job.data + at.of[INPUT];
    for (int i = 0; i < job.reduced.count; i++) {
        const Loop<2> &loop = job.reduced.at[i];
        band += (job.band > 1 ? best.position : best.position / loop.strides[FLAT] % loop.extent) *
                loop.strides[INPUT];
    }
    const int last = job.band > 1 ? int(min(int64_t{job.band}, job.length - best.position)) - 1 : 0;
    typename K::Bits items[MOST], winner = 0;
    int64_t index = 0;
#pragma unroll
    for (int i = 0; i < MOST; i++)
        items[i] = item_at<K>(band + min(i, last) * job.reduced.at[0].strides[INPUT]);
#pragma unroll
    for (int i = MOST - 1; i >= 0; i--)
        if (K::of(items[i], goal.rule) == best.key) winner = items[i], index = best.position + i;
    write_results<K>(job, which, at, best.key, winner, index);
}

/* A thread for each contiguous slice of a few items. Its band is 1 unless every slice is aligned.
 */
template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS, 1)
    reduce_short_rows(const __grid_constant__ PlainReduction job) {
    constexpr int SIZE = sizeof(typename K::Bits), COUNT = 16 / SIZE;
    const int which = job.goal_count == 2 && blockIdx.x % 2, length = int(job.length);
    const int64_t slice =
        int64_t{blockIdx.x >> (job.goal_count - 1)} * REDUCE_THREADS + threadIdx.x;
    wait_for_turn();
    if (slice >= job.slices) return;
    const fk_key_rule rule = job.goals[which].rule;
    const Offsets<KEPT_OPERANDS> at = job.kept.offsets(slice);
    const char *row = job.data + at.of[INPUT];
    typename K::Key best = K::LOWEST;
    int index = 0;
    const int bands = job.band > 1 ? length / COUNT : 0;
    Band<K> winning;
    for (int next = 0; next < bands; next += BANDS_IN_FLIGHT) {
        Band<K> loaded[BANDS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT; i++)
            if (next + i < bands)
                loaded[i] = load<Band<K>>(row + 16 * (next + i), job.in_long_runs);
#pragma unroll
        for (int i = 0; i < BANDS_IN_FLIGHT && next + i < bands; i++)
            if (auto key = key_of<K>(loaded[i], rule); key > best || next + i == 0)
                best = key, winning = loaded[i], index = (next + i) * COUNT;
    }
    if (bands) {
        int first = COUNT - 1;
#pragma unroll
        for (int i = COUNT - 2; i >= 0; i--)
            if (K::of(winning.items[i], rule) == best) first = i;
        index += first;
    }
#pragma unroll 4
    for (int i = bands * COUNT; i < length; i++)
        if (auto key = K::of(item_at<K>(row + i * SIZE), rule); key > best) best = key, index = i;
    write_results<K>(job, which, at, best,
                     job.goals[which].values ? item_at<K>(row + index * SIZE) : 0, index);
}

/* Each block of the cluster has left its winners in `winners`, and finishes a share of them. */
template <class K, class Job>
__device__ void finish_in_cluster([[maybe_unused]] const Job &job, [[maybe_unused]] int which,
                                  [[maybe_unused]] int64_t first_slice, [[maybe_unused]] int count,
                                  [[maybe_unused]] Candidate<typename K::Key> *winners) {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive(), __cluster_barrier_wait();
    for (int i = threadIdx.x * job.parts + __clusterRelativeBlockRank(); i < count;
         i += REDUCE_THREADS * job.parts) {
        auto winner = winners[i];
#pragma unroll
        for (int part = 0; part < CLUSTER_BLOCKS; part++)
            winner.merge(*static_cast<decltype(winners)>(
                __cluster_map_shared_rank(winners + i, min(part, job.parts - 1))));
        finish_slice<K>(job, which, first_slice + i, winner);
    }
    __cluster_barrier_arrive(),
        __cluster_barrier_wait(); /* others may still read this block's memory */
#endif
}

/* Blocks count goals first, so that a second goal finds the data in L2; then slots; then parts.
 * Only a cluster's parts come before all those. */
template <class K, Walk WALK, class Job, bool CROWDED = false>
__global__ void __launch_bounds__(REDUCE_THREADS, CROWDED ? CROWDED_BLOCKS : ROOMY_BLOCKS)
    reduce_slices(const __grid_constant__ Job job) {
    using Best = Candidate<typename K::Key>;
    constexpr int PER_SLOT = WALK == Walk::COLUMNS ? COLUMNS_PER_THREAD<K> : 1, WARP_BITS = 5;
    const int low = job.first_lane_bit, high = low + job.lane_bits,
              slots = REDUCE_THREADS >> job.lane_bits;
    const int parts = WALK == Walk::PARTS ? 1 : job.parts;
    const unsigned cluster = job.is_clustered ? blockIdx.x / parts : blockIdx.x;
    const unsigned groups = gridDim.x / job.goal_count / parts, block = cluster / job.goal_count;
    const int which = cluster % job.goal_count,
              part = job.is_clustered ? blockIdx.x % parts : block / groups;
    const int lane = threadIdx.x >> low & ((1 << job.lane_bits) - 1);
    const int slot = low ? threadIdx.x & (slots - 1) : threadIdx.x >> high;
    const int64_t first_slice = int64_t{block % groups} * slots * PER_SLOT,
                  slice = first_slice + slot * PER_SLOT;
    Best *const candidates =
        static_cast<Best *>(job.candidates) + int64_t{which} * job.parts * job.slices;

    wait_for_turn();
    Best best[PER_SLOT];
    for (int c = 0; c < PER_SLOT; c++) best[c] = {K::LOWEST, INT64_MAX};
    if (slice < job.slices) {
        const fk_key_rule rule = job.goals[which].rule;
        const char *data = job.data + job.kept.offsets(slice).of[INPUT];
        const int64_t first = (int64_t{part} << job.lane_bits) + lane,
                      stride = int64_t{parts} << job.lane_bits;
        if constexpr (WALK == Walk::ITEMS) walk_items<K>(job, rule, data, first, stride, best[0]);
        if constexpr (WALK == Walk::ROWS) walk_row<K>(job, rule, data, first, stride, best[0]);
        if constexpr (WALK == Walk::COLUMNS) walk_columns<K>(job, rule, data, first, stride, best);
        if constexpr (WALK == Walk::PARTS)
            for (int64_t i = first; i < job.parts; i += stride)
                best[0].merge(candidates[i * job.slices + slice]);
    }

    /* Lanes meet inside each warp by shuffles, and then across warps in shared memory. */
    for (int bit = low; bit < min(high, WARP_BITS); bit++)
        for (int c = 0; c < PER_SLOT; c++)
            best[c].merge({__shfl_xor_sync(~0u, best[c].key, 1 << bit),
                           __shfl_xor_sync(~0u, best[c].position, 1 << bit)});
    __shared__ Best met[PER_SLOT][REDUCE_THREADS];
    for (int c = 0; c < PER_SLOT; c++) met[c][threadIdx.x] = best[c];
    __syncthreads();
    __shared__ Best winners[REDUCE_THREADS];
    const int count = int(min(int64_t{slots} * PER_SLOT, job.slices - first_slice));
    for (int i = threadIdx.x; i < count; i += REDUCE_THREADS) {
        const Best *lanes = met[i % PER_SLOT] + (i / PER_SLOT << (low ? 0 : high));
        Best winner = lanes[0];
        for (int other = 1 << max(low, WARP_BITS); other < 1 << high;
             other += 1 << max(low, WARP_BITS))
            winner.merge(lanes[other]);
        if (job.is_clustered)
            winners[i] = winner;
        else if (parts > 1)
            candidates[part * job.slices + first_slice + i] = winner;
        else
            finish_slice<K>(job, which, first_slice + i, winner);
    }
    if (job.is_clustered) finish_in_cluster<K>(job, which, first_slice, count, winners);
}
