/* The steps of the plan of top_k, and the launches of its kernels. */
#pragma once

#include "gpu/cuda/top_k/params.cuh"

enum class Method {
    THREADS,    /* a thread keeps the best items of a short slice in registers */
    BLOCKS,     /* a block selects and sorts in shared memory */
    MERGE_SORT, /* for a k that does not fit there */
};

/* Chooses the method, and adds the levels that it needs. */
Method plan_top_k(const DeviceProps &props, TopK &job);

constexpr int MAX_K_OF_THREADS = 16;
/* A slice has one loop, and fewer than 2^16 items. */
void launch_threads(const StreamGuard &stream, const TopK &job);

/* The most items of the top level that a block has room for. It is negative if k alone is too
 * large.
 */
int64_t top_level_room(const DeviceProps &props, const TopK &job);
void launch_blocks(const StreamGuard &stream, const TopK &job);

void run_merge_sort(const StreamGuard &stream, const TopK &job);

/* Whether the first level can be computed if the input is shifted. */
bool has_kernel_for_shifted_groups(const TopK &job);

/* Allocates and computes the levels above the input. */
void compute_levels(const StreamGuard &stream, TopK &job, const fk_top_k_params &params,
                    fk_dtype dtype, DeviceBuffer &buffer);
