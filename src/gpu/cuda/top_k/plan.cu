/* Chooses the method of top_k, and the sizes of its groups. */
#include "gpu/cuda/top_k/plan.cuh"

#include <cmath>
#include <optional>

#include "gpu/cuda/ops.cuh"

namespace {

template <int OPERANDS>
bool copy_loops(Loops<OPERANDS, TOP_K_LOOPS> &few, const Loops<OPERANDS> &loops) {
    if (loops.count > TOP_K_LOOPS) return false;
    few.count = loops.count, few.at[0] = {1, {}};
    std::copy_n(loops.at, loops.count, few.at);
    return true;
}

/* Returns nothing if there are too many loops. */
std::optional<TopK> describe_top_k(const fk_call &call, const fk_array &in) {
    const fk_top_k_params &params = call.params.top_k;
    const fk_array &values = call.out[0], &indices = call.out[1];
    Loops<2> along;
    Loops<TOP_K_OPERANDS> kept;
    for (int axis = in.ndim - 1; axis >= 0; axis--) {
        if (params.is_flat || axis == params.axis)
            along.add({in.shape[axis], {in.strides[axis], along.size()}});
        else
            kept.add(
                {in.shape[axis], {in.strides[axis], values.strides[axis], indices.strides[axis]}});
    }
    along.simplify([](auto &loop) { return loop.strides[1]; });
    kept.simplify();
    TopK job;
    if (!copy_loops(job.along, along) || !copy_loops(job.kept, kept)) return std::nullopt;
    const fk_byte_range span = fk_span_of(&in);
    job.span = {reinterpret_cast<const char *>(span.start),
                reinterpret_cast<const char *>(span.end)};
    job.rule = fk_key_rule_for({in.dtype, params.kind, fk_nan_policy_for(in.dtype, true, false)});
    job.size = int(in.itemsize), job.position_bits = floor_log2(along.size() + 4) + 1;
    job.k = values.shape[params.axis], job.slices = kept.size();
    job.values = values.data, job.value_stride = values.strides[params.axis];
    job.indices = indices.data, job.index_stride = indices.strides[params.axis];
    job.adjacent = 1;
    for (int i = 0; i < kept.count; i++)
        if (std::abs(kept.at[i].strides[ITEMS]) < std::abs(job.along.at[0].strides[ITEMS]))
            job.adjacent *= kept.at[i].extent;
    job.is_shifted = false, job.top_level = 0, job.levels[0] = {in.data, along.size(), 0};
    return job;
}

/* A thread's time grows with k and the length. A block takes a longer but nearly constant time. */
bool suits_threads(const DeviceProps &props, const TopK &job) {
    constexpr int64_t SHORT = 64, SLICES_PER_MULTIPROCESSOR = 128;
    /* The lengths at which both are equally fast for k = 8, by the logarithm of the items' size. */
    constexpr int64_t LONGEST_ROW[] = {2560, 2560, 480, 190},
                      LONGEST_COLUMN[] = {3072, 3072, 1400, 450};
    if (job.k > MAX_K_OF_THREADS || job.along.count > 1) return false;
    if (job.slices < props.multiprocessors * SLICES_PER_MULTIPROCESSOR)
        return job.length() <= SHORT;
    const int64_t longest = (job.adjacent > 1 ? LONGEST_COLUMN : LONGEST_ROW)[floor_log2(job.size)];
    return job.length() <= (job.k > 8 ? longest * 2 / 3 : job.k <= 2 ? longest * 4 / 3 : longest);
}

/* Whether groups save more than the launch and the memory traffic that they cost. A block reads a
 * column slowly, so there even small groups do. */
bool suits_groups(const DeviceProps &props, const TopK &job) {
    constexpr int64_t SHORTEST_ROW = 2000, SHORTEST_OF_FEW_SLICES = 8192;
    constexpr int64_t ITEMS_PER_RESULT_OF_ROW = 48, ITEMS_PER_RESULT_OF_COLUMN = 20;
    if (job.slices <= props.multiprocessors && job.length() < SHORTEST_OF_FEW_SLICES) return false;
    if (job.adjacent > 1) return job.length() / job.k >= ITEMS_PER_RESULT_OF_COLUMN;
    /* A narrow item costs a block as much as a wide one, and costs the maxima half as much. */
    const int64_t length = job.length() * (job.size <= 2 ? 2 : 1);
    return length >= SHORTEST_ROW && length / job.k >= ITEMS_PER_RESULT_OF_ROW;
}

/* A group is at least a quad, and in a row at least a vector. For a small k it is large enough that
 * the maxima take under a tenth of the input's memory. */
int least_group_bits(const TopK &job) {
    constexpr int64_t SMALL_K = 16, ITEMS_PER_RESULT_OF_SMALL_K = 128;
    if (job.top_level) return 2;
    if (job.k <= SMALL_K || job.length() / job.k >= ITEMS_PER_RESULT_OF_SMALL_K) return 4;
    return job.adjacent > 1 ? 2 : std::max(2, floor_log2(VECTOR_BYTES / job.size));
}

/* A block reads the top level, and k groups at each level below. Those are about equally long. */
void add_levels_for_blocks(const DeviceProps &props, TopK &job, int64_t room) {
    constexpr int MOST_ITEMS_BITS = 15;
    const int most_bits = std::clamp(MOST_ITEMS_BITS - ceil_log2(job.k), 4, 10);
    for (;;) {
        const int64_t length = job.levels[job.top_level].length;
        if (length <= room && (job.top_level || !suits_groups(props, job))) return;
        const int excess_bits = ceil_log2(ceil_div(length, room));
        const int levels = std::max(1, int(ceil_div(excess_bits, most_bits)));
        const int balanced =
            int(std::lround(std::log2(double(length) / double(job.k)) / (levels + 1)));
        const int bits =
            std::max({balanced, int(ceil_div(excess_bits, levels)), least_group_bits(job)});
        add_level(job, std::min({bits, most_bits, floor_log2(length / job.k)}));
    }
}

/* Each level sorts k groups, so groups are no larger than it takes to keep their maxima few. */
void add_levels_for_merge_sort(TopK &job) {
    for (int64_t ratio; (ratio = job.levels[job.top_level].length / job.k) >= 16;)
        add_level(job, ratio >= 128 ? 4 : 2);
}

} // namespace

Method plan_top_k(const DeviceProps &props, TopK &job) {
    constexpr int64_t LEAST_ROOM_PER_RESULT = 4;
    if (suits_threads(props, job)) return Method::THREADS;
    const int64_t room = top_level_room(props, job);
    if (room >= std::min(job.length(), LEAST_ROOM_PER_RESULT * job.k)) {
        add_levels_for_blocks(props, job, room);
        job.is_shifted = job.along.count == 1 && job.along.at[0].strides[ITEMS] == job.size &&
                         (!job.top_level || has_kernel_for_shifted_groups(job));
        return Method::BLOCKS;
    }
    add_levels_for_merge_sort(job);
    return Method::MERGE_SORT;
}

fk_status run_top_k(const StreamGuard &stream, const fk_call &call) {
    if (fk_array_size(call.out) == 0) return FK_OK;
    const fk_top_k_params &params = call.params.top_k;
    DeviceBuffer copied(stream), maxima(stream);
    View in = call.in[0];
    std::optional<TopK> job = describe_top_k(call, in.array());
    if (!job || !fk_is_aligned(call.in)) {
        for (int64_t axis = in.ndim - 1, stride = in.itemsize; axis >= 0;
             stride *= in.shape[axis--])
            in.strides[axis] = stride;
        in.data = copied.allocate(in.size() * in.itemsize);
        copy(stream, in, call.in[0]);
        if (!(job = describe_top_k(call, in.array()))) throw CudaError{cudaErrorInvalidValue};
    }
    if (job->k == 1) {
        reduce(stream, fk_top_k_as_reduction(&params, in.dtype, true), call.out, in);
    } else {
        const Method method = plan_top_k(stream.props(), *job);
        compute_levels(stream, *job, params, in.dtype, maxima);
        (method == Method::THREADS  ? launch_threads
         : method == Method::BLOCKS ? launch_blocks
                                    : run_merge_sort)(stream, *job);
    }
    stream.note_write(call.out->data);
    return FK_OK;
}
