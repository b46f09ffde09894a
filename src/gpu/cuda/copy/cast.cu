/* Plans a cast, and runs the casts that need no tiles, in the destination's order. */
#include "gpu/cuda/copy/cast.cuh"

#include <cfloat>

#include "gpu/cuda/copy/runs.cuh"
#include "gpu/cuda/copy/tiles.cuh"

namespace {

template <int DST_SIZE, int SRC_SIZE, int WIDTH>
__global__ void __launch_bounds__(RUN_THREADS)
    cast_runs(const __grid_constant__ Runs job, const __grid_constant__ Cast cast) {
    using In = Words<SRC_SIZE, WIDTH>;
    In in[RUN_PARTS];
    job.run(
        [&](int part, const char *src) {
            in[part].words = *reinterpret_cast<const typename In::Stored *>(src);
        },
        [&](int part, char *dst) {
            Unpacked<SRC_SIZE> items[WIDTH];
#pragma unroll
            for (int i = 0; i < WIDTH; i++) items[i] = in[part].get(i);
            cast_items<DST_SIZE, SRC_SIZE>(dst, items, cast);
        });
}

__global__ void cast_unaligned(const __grid_constant__ Runs job,
                               const __grid_constant__ Cast cast) {
    uint64_t items[RUN_PARTS] = {};
    job.run(
        [&](int part, const char *src) {
            for (int i = 0; i < cast.from.size; i++)
                items[part] |= uint64_t{uint8_t(src[i])} << 8 * i;
        },
        [&](int part, char *dst) { store_bytes(dst, cast_item(items[part], cast), cast.to.size); });
}

/* A cast of real, aligned items. */
struct Job {
    char *dst;
    const char *src;
    Cast cast;
    Loops<2> loops;

    /* The items in a vector of the wider dtype. */
    int width() const { return VECTOR_BYTES / std::max(cast.to.size, cast.from.size); }

    /* Whether the innermost loop starts with an aligned vector in both arrays, wherever it starts.
     */
    bool starts_with_vectors() const {
        if (!loops.count || loops.at[0].strides[DST] != cast.to.size ||
            loops.at[0].strides[SRC] != cast.from.size)
            return false;
        uintptr_t dst_bits = uintptr_t(dst), src_bits = uintptr_t(src);
        for (int i = 1; i < loops.count; i++)
            dst_bits |= loops.at[i].strides[DST], src_bits |= loops.at[i].strides[SRC];
        return dst_bits % (width() * cast.to.size) == 0 &&
               src_bits % (width() * cast.from.size) == 0;
    }

    bool needs_tiles() const {
        if (loops.size() * VECTOR_BYTES <= SMALL_BYTES * width()) return false;
        const int64_t run = loops.at[0].extent;
        return !starts_with_vectors() || (loops.count > 1 && run % width()) ||
               run * std::min(cast.to.size, cast.from.size) < LONG_RUN_BYTES;
    }
};

void launch_runs(const StreamGuard &stream, Job job) {
    constexpr int64_t LONG_RUN_ITEMS = 1 << 16;
    const int width = job.width();
    Loop<2> &inner = job.loops.at[0];
    /* The few items after the last whole vector of a long run get a launch of their own. */
    if (job.loops.count == 1 && inner.extent > LONG_RUN_ITEMS && inner.extent % width) {
        Job rest = job;
        inner.extent -= rest.loops.at[0].extent %= width;
        rest.dst += inner.extent * inner.strides[DST],
            rest.src += inner.extent * inner.strides[SRC];
        launch_runs(stream, rest);
    }
    const bool uses_vectors = job.starts_with_vectors() && inner.extent % width == 0;
    if (uses_vectors)
        inner = {inner.extent / width, {inner.strides[DST] * width, inner.strides[SRC] * width}};
    const Runs runs(job.dst, job.src, job.loops);
    with_sizes(job.cast, [&](auto dst_size, auto src_size) {
        constexpr int DST_SIZE = decltype(dst_size)::value, SRC_SIZE = decltype(src_size)::value;
        stream.launch(
            uses_vectors
                ? cast_runs<DST_SIZE, SRC_SIZE, VECTOR_BYTES / std::max(DST_SIZE, SRC_SIZE)>
                : cast_runs<DST_SIZE, SRC_SIZE, 1>,
            runs.blocks(), RUN_THREADS, 0, runs, job.cast);
    });
}

/* Whether a float32 holds the source's values exactly, or rounds them as the cast has to. */
bool may_go_through_float(fk_dtype dst, fk_dtype src) {
    if (dst == FK_BOOL || (fk_is_integer(dst) && fk_dtype_size(dst) == 8)) return false;
    if (fk_dtype_size(src) <= 2 || src == FK_FLOAT32) return true;
    if (src == FK_FLOAT64) return fk_is_float(dst) && dst != FK_FLOAT64;
    return fk_dtype_size(src) == 4 && dst == FK_FLOAT32;
}

void cast_no_overlap(const StreamGuard &stream, const View &dst, const View &src, bool saturates) {
    Job job;
    job.dst = dst.data, job.src = src.data;
    job.cast = plan_cast(fk_part_dtype(dst.dtype), fk_part_dtype(src.dtype), saturates);
    if (fk_is_complex(dst.dtype)) job.loops.add({2, {job.cast.to.size, job.cast.from.size}});
    for (int axis = 0; axis < dst.ndim; axis++)
        job.loops.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
    job.loops.simplify();
    const fk_array in = src.array(), out = dst.array();
    if (!fk_is_aligned(&in) || !fk_is_aligned(&out)) {
        const Runs runs(job.dst, job.src, job.loops);
        stream.launch(cast_unaligned, runs.blocks(), RUN_THREADS, 0, runs, job.cast);
    } else if (!job.needs_tiles() || !try_tiles(stream, job.cast, job.dst, job.src, job.loops)) {
        launch_runs(stream, job);
    }
}

} // namespace

Cast plan_cast(fk_dtype dst, fk_dtype src, bool saturates) {
    const fk_dtype_properties to = fk_dtype_info[dst];
    Cast cast = {dst,
                 src,
                 to,
                 fk_dtype_info[src],
                 fk_cast_rule_for(dst, src, saturates),
                 Cast::ITEM_BY_ITEM,
                 -FLT_MAX,
                 FLT_MAX,
                 false};
    if (may_go_through_float(dst, src)) cast.method = Cast::THROUGH_FLOAT;
    if (fk_is_integer(dst) && fk_is_integer(src) && !saturates && dst != FK_BOOL && src != FK_BOOL)
        cast.method = Cast::WRAP_INTEGERS;
    if (fk_is_integer(dst)) {
        constexpr uint64_t LARGEST_FLOAT_IN_INT32 = INT32_MAX - 127;
        cast.least = float(fk_least_integer(to));
        cast.most = float(std::min(fk_largest_integer(to), LARGEST_FLOAT_IN_INT32));
    } else if (to.size < 4) {
        cast.most = fk_float_of_bits(fk_widen_small_float(uint32_t(fk_max_finite_bits(to)), to));
        cast.least = -cast.most;
    }
    cast.is_always_in_range = fk_is_integer(src) &&
                              float(fk_least_integer(cast.from)) >= cast.least &&
                              float(fk_largest_integer(cast.from)) <= cast.most;
    return cast;
}

Cast plan_copy(int word_bytes) {
    constexpr fk_dtype WORDS[] = {FK_UINT8, FK_UINT16, FK_UINT32, FK_UINT64};
    return plan_cast(WORDS[floor_log2(word_bytes)], WORDS[floor_log2(word_bytes)], false);
}

void cast(const StreamGuard &stream, const View &dst, const View &src, bool saturates) {
    const fk_array in = src.array(), out = dst.array();
    if (dst.size() == 0) return;
    DeviceBuffer buffer(stream);
    cast_no_overlap(stream, dst,
                    fk_may_overlap(&in, &out) ? temporary_copy(stream, buffer, src) : src,
                    saturates);
    stream.note_write(dst.data);
}
