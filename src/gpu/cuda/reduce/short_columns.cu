/* Adjacent slices of wide items, of which each thread takes one, or one part of one. A warp's loads
 * then fill whole sectors at any alignment, and a block has nothing to merge. */
#include "gpu/cuda/reduce/loads.cuh"
#include "gpu/cuda/reduce/plan.cuh"
#include "gpu/cuda/reduce/results.cuh"

namespace {

constexpr int THREADS = 128;

/* The block index counts extrema, slices and then parts. A slice's last group of items moves back
 * to overlap the one before it. */
template <class K>
__global__ void __launch_bounds__(THREADS, 8)
    reduce_short_columns(const __grid_constant__ SmallReduction job, Divisor blocks_per_part) {
    constexpr int GROUP = SHORT_COLUMN_GROUP_BYTES / sizeof(typename K::Bits);
    const int which = blockIdx.x & (job.n_extrema - 1), length = int(job.length);
    uint32_t part = blockIdx.x >> (job.n_extrema - 1);
    const int64_t slice = int64_t{blocks_per_part.take_digit(part)} * THREADS + threadIdx.x,
                  stride = job.reduced.at[0].strides[INPUT];
    const fk_key_rule rule = job.extrema[which].rule;
    const char *const top = job.data + job.kept.offsets(slice).of[INPUT];
    grid_dependency_sync();
    if (slice >= job.slices) return;
    auto is_final = [&](typename K::Key key) {
        return !job.wants_index && K::has_one_item(key, rule);
    };
    typename K::Key best = K::LOWEST;
    int index = 0;
#pragma unroll 1
    for (int next = part * GROUP; next < length; next += job.parts * GROUP) {
        const int start = min(next, length - GROUP);
        Items<K, GROUP> group;
        const char *address = top + start * stride;
#pragma unroll
        for (int i = 0; i < GROUP; i++, address += stride) group.items[i] = item_at<K>(address);
        const auto key = K::of_vector(group, rule);
        if (key > best && !is_final(key)) index = start + K::find(group, key, rule);
        best = max(best, key);
    }
    if (job.partials) {
        auto *const partials = static_cast<Partial<typename K::Key> *>(job.partials);
        partials[(which * job.parts + part) * job.slices + slice] = {best, index};
        return;
    }
    const auto winner = !job.wants_values             ? 0
                        : K::has_one_item(best, rule) ? K::item_of(best, rule)
                                                      : item_at<K>(top + index * stride);
    write_results<K>(job, which, job.kept.offsets(slice), best, winner, index);
}

} // namespace

void launch_short_columns(const StreamGuard &stream, const Reduction &job) {
    const int64_t blocks = ceil_div(job.slices, THREADS);
    with_keys(job.dtype, [&](auto keys) {
        if constexpr (sizeof(typename decltype(keys)::Bits) >= LEAST_SHORT_COLUMN_ITEM)
            stream.launch(reduce_short_columns<decltype(keys)>,
                          Grid(blocks * job.n_extrema * job.parts, 1, true), THREADS, 0,
                          with_few_loops(job), Divisor(blocks));
    });
}
