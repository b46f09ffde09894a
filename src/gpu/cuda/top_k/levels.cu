/* Computes the maxima of groups. That is an ordinary reduction, except for small groups of
 * contiguous slices, which are faster when they are aligned, and for groups that span several
 * loops. */
#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/reduce/loads.cuh"
#include "gpu/cuda/top_k/plan.cuh"
#include "gpu/cuda/top_k/slice.cuh"

namespace {

constexpr int THREADS = 256;

constexpr int WARP_VECTORS = VECTORS_IN_FLIGHT * WARP;

/* Each warp takes WARP_VECTORS vectors of one slice, and each group is a vector of 2^lane_bits
 * lanes. */
template <class K>
__global__ void __launch_bounds__(THREADS)
    reduce_shifted_groups(const __grid_constant__ TopK job, int lane_bits,
                          Divisor warps_per_slice) {
    using Bits = typename K::Bits;
    const Level &level = job.levels[1];
    uint32_t slice = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    const int64_t first =
        int64_t{warps_per_slice.take_digit(slice)} * WARP_VECTORS + threadIdx.x % WARP;
    if (slice >= job.slices) return;
    const char *const items = global(job.levels[0].data) + job.kept.offsets(slice).of[ITEMS];
    const int padding = uintptr_t(items) % VECTOR_BYTES;
    const auto *const vectors = reinterpret_cast<const Vector<K> *>(items - padding) + first;
    const int64_t left = (level.length << lane_bits) - first;
    const bool is_partial = first == 0 && padding;
    Vector<K> loaded[VECTORS_IN_FLIGHT] = {};
#pragma unroll
    for (int i = 0; i < VECTORS_IN_FLIGHT; i++)
        if (i * WARP < left && (i || !is_partial)) loaded[i] = vectors[i * WARP];
    if (is_partial) { /* Copies of the first item take the place of the padding. */
#pragma unroll
        for (int i = 0; i < VECTOR_BYTES / int(sizeof(Bits)); i++)
            loaded[0].items[i] = item_at<K>(items + max(i * int(sizeof(Bits)) - padding, 0));
    }
    Bits *const maxima =
        reinterpret_cast<Bits *>(global(const_cast<char *>(level.data))) + slice * level.length;
    typename K::Key keys[VECTORS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < VECTORS_IN_FLIGHT; i++) keys[i] = K::of_vector(loaded[i], job.rule);
#pragma unroll 1
    for (int lane = 1; lane < 1 << lane_bits; lane *= 2) {
#pragma unroll
        for (auto &key : keys) key = max(key, __shfl_xor_sync(~0u, key, lane));
    }
    if (threadIdx.x & ((1 << lane_bits) - 1)) return;
#pragma unroll
    for (int i = 0; i < VECTORS_IN_FLIGHT; i++) {
        const bool is_nan = K::IS_FLOAT && keys[i] == K::LOWEST;
        if (i * WARP < left)
            maxima[(first + i * WARP) >> lane_bits] =
                is_nan ? Bits(-1) : K::item_of(keys[i], job.rule);
    }
}

int lane_bits_of(const TopK &job) {
    return job.levels[1].group_bits + floor_log2(job.size) - floor_log2(VECTOR_BYTES);
}

void launch_shifted_groups(const StreamGuard &stream, const TopK &job, fk_dtype dtype) {
    const int64_t warps = ceil_div(job.levels[1].length << lane_bits_of(job), WARP_VECTORS);
    with_keys(dtype, [&](auto keys) {
        stream.launch(reduce_shifted_groups<decltype(keys)>,
                      ceil_div(job.slices * warps, THREADS / WARP), THREADS, 0, job,
                      lane_bits_of(job), Divisor(warps));
    });
}

/* A flat slice of several loops. Each thread takes one group. */
__global__ void __launch_bounds__(THREADS) reduce_flat_groups(const __grid_constant__ TopK job) {
    const Level &level = job.levels[1];
    const uint64_t group = uint64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (group >= uint64_t(level.length)) return;
    const Slice<WideEntry> slice(job, 0);
    WideEntry best = 0;
    slice.read(
        0, 0, (1 << level.group_bits) / QUAD, 1,
        [&](uint64_t i) { return (group << level.group_bits) + QUAD * i; },
        [&](uint64_t, const Quad<uint64_t> &quad, uint64_t position) {
            for (int i = 0; i < QUAD; i++) {
                WideEntry entry = slice.entry_of(quad.keys[i], position + i);
                put_in_order(best, entry);
            }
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

bool has_kernel_for_shifted_groups(const TopK &job) {
    return !job.rule.is_bool && job.adjacent == 1 && lane_bits_of(job) >= 0 &&
           lane_bits_of(job) <= WARP_BITS;
}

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
        if (level == 1 && job.is_shifted)
            launch_shifted_groups(stream, job, dtype);
        else if (level == 1 && job.along.count > 1)
            stream.launch(reduce_flat_groups, ceil_div(job.levels[1].length, THREADS), THREADS, 0,
                          job);
        else
            reduce_groups(stream, job, level, fk_top_k_as_reduction(&params, dtype, false), dtype);
    }
}
