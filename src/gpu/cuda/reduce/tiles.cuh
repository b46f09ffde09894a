/* A reduction through tiles, for any axes and alignment.
 *
 * A block owns some slices, and loads one chunk of them after another into shared memory. Each
 * thread scans one reduced loop of the chunk. If a tile holds whole slices, and has enough of them,
 * a thread takes one slice at a time. Otherwise several threads share a slice, and merge at the
 * end. */
#pragma once

#include <optional>

#include "gpu/cuda/reduce/params.cuh"

constexpr int TILE_BLOCKS_PER_SM = 5;

/* What a thread leaves in shared memory for the merge takes at most this much. */
constexpr int MERGED_BYTES = 24;

struct ReduceTiles : ReduceParams {
    enum { SHARED = INPUT, SLOT = 2, RANK = 3 };
    TileLoad load;
    int shared_bytes;
    /* With several parts, the operand of the values counts slices instead. */
    Pieces<KEPT_OPERANDS> grid;
    /* The slices of a tile, for each extremum. If threads share slices, each slice is one task. */
    Walk<3> outputs[2];
    int output_count;
    Pieces<2> chunks;

    /* A thread scans every `ranks`th item of a piece of one loop, from its own rank on. */
    int scan_length, scan_stride;
    int64_t scan_flat_stride;
    Divisor ranks;

    bool shares_slices;
    Digits<4> threads; /* A thread's slot is its slice, plus a multiple of `output_count`. */
    int thread_count;

    int64_t blocks() const { return grid.size * parts * n_extrema; }
};

/* Returns nothing if the items are far apart, or if there are too many loops. */
std::optional<ReduceTiles> plan_reduce_tiles(const DeviceProps &props, const Reduction &job);

void launch_tiles(const StreamGuard &stream, const ReduceTiles &job);
