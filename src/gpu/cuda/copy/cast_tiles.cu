/* A cast that also permutes axes. A block copies a tile of the source into shared memory as it is.
 * Each thread then gathers items that are adjacent in the destination, casts them, and stores them
 * together. All tiles have one shape: the last one on an axis moves back to overlap its neighbour,
 * so no access needs a bounds check. */
#include <cuda_pipeline.h>

#include <numeric>

#include "gpu/cuda/copy/cast.cuh"

namespace {

constexpr int THREADS = 256, VECTOR_BYTES = 16;
/* Memory is at full speed in runs of this length. */
constexpr int RUN_BYTES = 256;
/* Six tiles of this size fit one multiprocessor. A tile of a quarter of it starts too slowly. */
constexpr int TILE_BYTES = 32 << 10, MAX_SHARED_BYTES = 48 << 10;
/* The banks of shared memory repeat after this many bytes. */
constexpr int BANK_BYTES = 128;
constexpr int MAX_DIGITS = 6, MAX_GRID_LOOPS = 8;

/* One digit of an index into a tile. The reciprocal gives exact quotients below 2^16. */
struct Digit {
    uint32_t extent, reciprocal;
    int32_t global_stride, shared_stride;
};

struct Digits {
    int count = 0;
    bool is_valid = true;
    Digit at[MAX_DIGITS];
    int64_t span = 0; /* of the global offsets */

    void add(int64_t extent, int64_t global_stride, int64_t shared_stride) {
        if (extent == 1) return;
        span += extent * std::abs(global_stride);
        is_valid &= count < MAX_DIGITS && span <= INT32_MAX;
        if (is_valid)
            at[count++] = {uint32_t(extent), uint32_t(UINT32_MAX / extent + 1),
                           int32_t(global_stride), int32_t(shared_stride)};
    }

    __device__ __forceinline__ void locate(uint32_t index, int32_t &global, int32_t &shared) const {
        global = shared = 0;
#pragma unroll
        for (int i = 0; i < MAX_DIGITS; i++) {
            if (i == count) break;
            const uint32_t higher = __umulhi(index, at[i].reciprocal);
            const int32_t digit = index - higher * at[i].extent;
            global += digit * at[i].global_stride, shared += digit * at[i].shared_stride;
            index = higher;
        }
    }
};

struct GridLoop {
    uint32_t tiles;
    int64_t piece, last_start, strides[2];
};

struct Tiles {
    char *dst;
    const char *src;
    Cast cast;
    int word_bytes, words, items; /* The source is loaded in words. */
    Digits loads, stores;         /* of a word's index, and of an item's index */
    int grid_loops;
    GridLoop grid[MAX_GRID_LOOPS];
};

template <int BYTES> __device__ void load_words(const Tiles &job, const char *src, char *tile) {
#pragma unroll 4
    for (int word = threadIdx.x; word < job.words; word += THREADS) {
        int32_t global, shared;
        job.loads.locate(word, global, shared);
        if constexpr (BYTES >= 4)
            __pipeline_memcpy_async(tile + shared, src + global, BYTES);
        else
            as<BitsOf<BYTES>>(tile + shared) =
                __ldg(reinterpret_cast<const BitsOf<BYTES> *>(src + global));
    }
}

/* Returns the tile's place in the destination. Every pair of item sizes shares this code. */
__device__ __noinline__ char *load_tile(const Tiles &job) {
    extern __shared__ __align__(VECTOR_BYTES) char tile[];
    char *dst = job.dst;
    const char *src = job.src;
    uint32_t index = blockIdx.x;
    for (int i = 0; i < job.grid_loops; i++) {
        const GridLoop &loop = job.grid[i];
        const int64_t start = min(index % loop.tiles * loop.piece, loop.last_start);
        dst += start * loop.strides[DST], src += start * loop.strides[SRC];
        index /= loop.tiles;
    }
    switch (job.word_bytes) {
    case 1: load_words<1>(job, src, tile); break;
    case 2: load_words<2>(job, src, tile); break;
    case 4: load_words<4>(job, src, tile); break;
    case 8: load_words<8>(job, src, tile); break;
    default: load_words<16>(job, src, tile);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    return dst;
}

/* The `WIDTH` items of a vector lie along the first digit, or along the first two. */
template <int DST_SIZE, int SRC_SIZE, int WIDTH>
__global__ void __launch_bounds__(THREADS) cast_tiles(const __grid_constant__ Tiles job) {
    extern __shared__ __align__(VECTOR_BYTES) char tile[];
    char *dst = load_tile(job);
    __syncthreads();
    const Digit first = job.stores.at[0];
    const int carry = job.stores.at[1].shared_stride - int(first.extent) * first.shared_stride;
#pragma unroll 1
    for (int item = threadIdx.x * WIDTH; item < job.items; item += THREADS * WIDTH) {
        int32_t global, shared;
        job.stores.locate(item, global, shared);
        BitsOf<SRC_SIZE> in[WIDTH];
        if (first.extent % WIDTH == 0) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                in[i] = as<BitsOf<SRC_SIZE>>(tile + shared + i * first.shared_stride);
        } else {
            uint32_t digit = item - __umulhi(item, first.reciprocal) * first.extent;
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                in[i] = as<BitsOf<SRC_SIZE>>(tile + shared);
                shared += first.shared_stride;
                if (++digit == first.extent) digit = 0, shared += carry;
            }
        }
        as<Packed<BitsOf<DST_SIZE>, WIDTH>>(dst + global) =
            cast_items<DST_SIZE, SRC_SIZE>(in, job.cast);
    }
}

/* ---- The plan ---- */

class Planner {
  public:
    Planner(Tiles &job, const Loops<2> &loops)
        : job(job), loops(loops), sizes{job.cast.to.size, job.cast.from.size} {
        for (auto &order : orders) std::iota(order, order + loops.count, 0);
        std::sort(orders[SRC], orders[SRC] + loops.count, [&](int a, int b) {
            return uint64_t(std::abs(stride(a, SRC))) - 1 < uint64_t(std::abs(stride(b, SRC))) - 1;
        });
    }

    /* Returns false if the layout needs no tiles, or has too many axes for them. */
    bool plan() {
        if (orders[SRC][0] == 0 || stride(0, SRC) == 0) return false;
        choose_tile();
        choose_width();
        lay_out_loads();
        lay_out_stores();
        return lay_out_grid() && job.loads.is_valid && job.stores.is_valid &&
               shared_bytes <= MAX_SHARED_BYTES;
    }

    int width;
    int64_t shared_bytes, blocks;

  private:
    Tiles &job;
    const Loops<2> &loops;
    const int sizes[2];
    int orders[2][MAX_GRID_LOOPS]; /* the loops by their strides on each side; zero comes last */
    int64_t pieces[MAX_GRID_LOOPS], shared_strides[MAX_GRID_LOOPS];
    int64_t group_stride; /* in shared memory, from one vector to the next along the first loop */

    int64_t stride(int loop, int side) const { return loops.at[loop].strides[side]; }
    bool is_whole(int loop) const { return pieces[loop] == loops.at[loop].extent; }

    int64_t tile_items() const {
        return std::accumulate(pieces, pieces + loops.count, int64_t{1}, std::multiplies());
    }

    /* Widens the tile until it holds `bytes` along the innermost loops of one side. The pieces of a
     * loop are made equal, so that the last one overlaps little. */
    void widen_tile(int side, int64_t bytes) {
        int64_t run = sizes[side];
        for (int i = 0; i < loops.count && run < bytes; i++) {
            const int loop = orders[side][i];
            const int64_t extent = loops.at[loop].extent, wanted = ceil_div(bytes, run),
                          unit = std::min<int64_t>(VECTOR_BYTES, int64_t{1} << floor_log2(wanted)),
                          piece = ceil_div(ceil_div(extent, ceil_div(extent, wanted)), unit) * unit;
            pieces[loop] = std::max(pieces[loop], piece + piece / 4 >= extent ? extent : piece);
            run *= extent;
        }
    }

    void choose_tile() {
        int64_t runs[2] = {RUN_BYTES, RUN_BYTES};
        for (;; runs[runs[DST] < runs[SRC]] /= 2) {
            std::fill_n(pieces, loops.count, 1);
            widen_tile(DST, runs[DST]), widen_tile(SRC, runs[SRC]);
            if (tile_items() * sizes[SRC] <= TILE_BYTES) break;
        }
        const int64_t least = std::min<int64_t>(TILE_BYTES / 4 / sizes[SRC], loops.size());
        while (tile_items() < least) widen_tile(DST, runs[DST] *= 2);
        job.items = int(tile_items());
    }

    /* Returns the number of loops in one side's contiguous run, of at most `most_loops`, and the
     * bytes to which all runs' starts and lengths are aligned. */
    std::pair<int, int> find_run(int side, int most_loops) const {
        int count = 0;
        int64_t bytes = sizes[side];
        while (count < most_loops && stride(orders[side][count], side) == bytes &&
               (count == 0 || is_whole(orders[side][count - 1])))
            bytes *= pieces[orders[side][count++]];
        uintptr_t bits = uintptr_t(side == DST ? job.dst : job.src) | bytes | VECTOR_BYTES;
        for (int i = 0; i < loops.count; i++) {
            const int loop = orders[side][i];
            bits |= stride(loop, side) * (i < count ? loops.at[loop].extent : 1);
        }
        return {count, 1 << __builtin_ctzll(bits)};
    }

    void choose_width() {
        const bool has_vectors =
            find_run(DST, 1).second == VECTOR_BYTES || find_run(DST, 2).second == VECTOR_BYTES;
        width = has_vectors ? VECTOR_BYTES / sizes[DST] : 1;
    }

    /* Shared memory holds the tile in the source's order. Neighbouring threads read neighbouring
     * vectors of the first loop, so those are moved apart by one word, into other banks. */
    void lay_out_loads() {
        auto [run_loops, word] = find_run(SRC, loops.count);
        if (width == 1 && word > 4) word = std::max(4, sizes[SRC]);
        int64_t bytes = sizes[SRC];
        for (int i = 0; i < run_loops; i++)
            shared_strides[orders[SRC][i]] = bytes, bytes *= pieces[orders[SRC][i]];
        job.word_bytes = word, job.words = job.items * sizes[SRC] / word;
        job.loads.add(bytes / word, word, word);
        group_stride = 0;
        for (int i = run_loops; i < loops.count; i++) {
            const int loop = orders[SRC][i];
            shared_strides[loop] = bytes;
            if (loop == 0 && pieces[0] % width == 0 && width * bytes >= BANK_BYTES) {
                group_stride = ceil_div(width * bytes, BANK_BYTES) * BANK_BYTES + std::max(word, 4);
                job.loads.add(width, stride(0, SRC), bytes);
                job.loads.add(pieces[0] / width, width * stride(0, SRC), group_stride);
                bytes = pieces[0] / width * group_stride;
            } else {
                job.loads.add(pieces[loop], stride(loop, SRC), bytes);
                bytes *= pieces[loop];
            }
        }
        shared_bytes = bytes;
    }

    /* Eight vectors cover the banks, so a warp takes eight along the first loop from four runs. */
    void lay_out_stores() {
        constexpr int GROUPS = BANK_BYTES / VECTOR_BYTES;
        const int64_t groups = pieces[0] / width, step = stride(0, DST);
        const bool takes_four_runs = group_stride && width > 1 && groups % GROUPS == 0;
        const int64_t near_groups = takes_four_runs ? GROUPS : groups;
        if (group_stride) {
            job.stores.add(width, step, shared_strides[0]);
            job.stores.add(near_groups, width * step, group_stride);
        } else {
            job.stores.add(pieces[0], step, shared_strides[0]);
        }
        const int early = takes_four_runs ? orders[SRC][0] : 0;
        if (early) job.stores.add(pieces[early], stride(early, DST), shared_strides[early]);
        if (group_stride)
            job.stores.add(groups / near_groups, near_groups * width * step,
                           near_groups * group_stride);
        for (int loop = 1; loop < loops.count; loop++)
            if (loop != early)
                job.stores.add(pieces[loop], stride(loop, DST), shared_strides[loop]);
    }

    bool lay_out_grid() {
        job.grid_loops = 0, blocks = 1;
        for (int loop = 0; loop < loops.count; loop++) {
            const int64_t extent = loops.at[loop].extent, tiles = ceil_div(extent, pieces[loop]);
            if (tiles == 1) continue;
            job.grid[job.grid_loops++] = {uint32_t(tiles),
                                          pieces[loop],
                                          extent - pieces[loop],
                                          {stride(loop, DST), stride(loop, SRC)}};
            blocks *= tiles;
        }
        return blocks <= INT32_MAX;
    }
};

} // namespace

bool try_casting_tiles(const StreamGuard &stream, const Cast &cast, char *dst, const char *src,
                       const Loops<2> &loops) {
    if (loops.count < 2 || loops.count > MAX_GRID_LOOPS) return false;
    Tiles job = {};
    job.dst = dst, job.src = src, job.cast = cast;
    Planner planner(job, loops);
    if (!planner.plan()) return false;
    with_sizes(cast, [&](auto dst_size, auto src_size) {
        constexpr int DST_SIZE = decltype(dst_size)::value, SRC_SIZE = decltype(src_size)::value;
        stream.launch(planner.width == 1 ? cast_tiles<DST_SIZE, SRC_SIZE, 1>
                                         : cast_tiles<DST_SIZE, SRC_SIZE, VECTOR_BYTES / DST_SIZE>,
                      planner.blocks, THREADS, int(planner.shared_bytes), job);
    });
    return true;
}
