/* Computes the maxima of groups. That is an ordinary reduction, unless groups span several loops.
 */
#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/top_k/plan.cuh"
#include "gpu/cuda/top_k/slice.cuh"

namespace {

constexpr int THREADS = 256;

/* A flat slice of several loops. Each thread takes one group. */
__global__ void __launch_bounds__(THREADS) reduce_flat_groups(const __grid_constant__ TopK job) {
    const Level &level = job.levels[1];
    const uint64_t group = uint64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (group >= uint64_t(level.length)) return;
    const Slice<WideEntry> slice(job, 0);
    WideEntry best = 0;
    slice.read(
        0, 0, 1 << level.group_bits, 1, [&](uint64_t i) { return (group << level.group_bits) + i; },
        [&](uint64_t, uint64_t key, uint64_t position) {
            const WideEntry entry = slice.entry_of(key, position);
            best = entry > best ? entry : best;
        });
    slice.copy_item(const_cast<char *>(level.data) + group * job.size, best);
}

/* The axes of the reduction are the items of a group, the groups, and then the kept loops. */
void reduce_groups(const StreamGuard &stream, const TopK &job, int level, fk_reduce_params params,
                   fk_dtype dtype) {
    constexpr int MAX_AXES = TOP_K_LOOPS + 2;
    const Level &below = job.levels[level - 1], &above = job.levels[level];
    const int64_t dense = job.adjacent * job.size,
                  step = level > 1 ? dense : job.along.at[0].strides[ITEMS];
    const int64_t group = int64_t{1} << above.group_bits;
    int64_t shape[MAX_AXES] = {group, above.length}, strides[MAX_AXES] = {step, step * group};
    int64_t out_shape[MAX_AXES] = {1, above.length}, out_strides[MAX_AXES] = {0, dense};
    for (int64_t i = 0, slices = 1; i < job.kept.count; slices *= job.kept.at[i++].extent) {
        auto stride_in = [&](const Level &in) {
            return slices * job.size * (slices < job.adjacent ? 1 : in.length);
        };
        shape[2 + i] = out_shape[2 + i] = job.kept.at[i].extent;
        strides[2 + i] = level > 1 ? stride_in(below) : job.kept.at[i].strides[ITEMS];
        out_strides[2 + i] = stride_in(above);
    }
    const int ndim = 2 + job.kept.count;
    const fk_array in = {const_cast<char *>(below.data), shape, strides, job.size, ndim, dtype};
    const fk_array out = {
        const_cast<char *>(above.data), out_shape, out_strides, job.size, ndim, dtype};
    params.axes = 1;
    reduce(stream, params, &out, in);
}

} // namespace

void compute_levels(const StreamGuard &stream, TopK &job, const fk_top_k_params &params,
                    fk_dtype dtype, DeviceBuffer &buffer) {
    constexpr int64_t ALIGNMENT = 256;
    auto bytes_of = [&](int level) {
        return round_up(job.slices * job.levels[level].length * job.size, ALIGNMENT);
    };
    int64_t bytes = 0;
    for (int level = 1; level <= job.top_level; level++) bytes += bytes_of(level);
    char *next = bytes ? buffer.allocate(bytes) : nullptr;
    for (int level = 1; level <= job.top_level; next += bytes_of(level++)) {
        job.levels[level].data = next;
        if (level == 1 && job.along.count > 1)
            stream.launch(reduce_flat_groups, ceil_div(job.levels[1].length, THREADS), THREADS, 0,
                          job);
        else
            reduce_groups(stream, job, level, fk_top_k_as_reduction(&params, dtype, false), dtype);
    }
}
