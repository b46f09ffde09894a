/* The steps of a reduction's plan, and the launches of its kernels. */
#pragma once

#include "gpu/cuda/reduce/params.cuh"

/* `out` holds the call's outputs. The input is aligned, and is not empty. */
Reduction describe_reduction(const fk_reduce_params &params, const fk_array *out, const View &in);

/* TILES may still turn out to be impossible, and ITEMS then takes its place. */
AccessPattern choose_pattern(const DeviceProps &props, const Reduction &job);

/* Returns the number of parts, at most `most`, into which to cut the work of each block so that no
 * wave of blocks leaves much of the GPU idle. The GPU has room for `room` blocks at once. */
int choose_parts_by_waves(int64_t blocks, int64_t room, int64_t most, const Reduction &job);

/* The blocks of launch_slices that a multiprocessor is asked to hold. More would spill registers.
 */
constexpr int SLICE_BLOCKS_PER_SM = 4;

void launch_slices(const StreamGuard &stream, const Reduction &job, AccessPattern pattern,
                   Grid grid);
void launch_short_rows(const StreamGuard &stream, const Reduction &job, Grid grid);

/* The items have at least the first number of bytes, and a slice has at least the second. */
constexpr int LEAST_SHORT_COLUMN_ITEM = 4, SHORT_COLUMN_GROUP_BYTES = 64;
void launch_short_columns(const StreamGuard &stream, const Reduction &job);
