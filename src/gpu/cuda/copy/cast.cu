/* Plans a cast, and runs the casts that need no tiles, in the destination's order. */
#include "gpu/cuda/copy/cast.cuh"

#include <cfloat>

namespace {

constexpr int THREADS = 256;
/* With this many loads in flight for each thread, memory is at full speed. */
constexpr int PARTS = 4;

/* The outermost loop is cut into parts of `parts.extent` vectors, and a thread takes the same
 * vector of each. So it finds one address by division, and the others by the parts' strides. */
struct Runs {
    char *dst;
    const char *src;
    Cast cast;
    Loop<2> parts;
    int64_t count; /* of vectors */
    Loops<2> loops;
};

template <int DST_SIZE, int SRC_SIZE, int WIDTH>
__global__ void __launch_bounds__(THREADS) cast_runs(const __grid_constant__ Runs job) {
    using In = Packed<BitsOf<SRC_SIZE>, WIDTH>;
    using Out = Packed<BitsOf<DST_SIZE>, WIDTH>;
    const int64_t index = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (index >= job.parts.extent) return;
    const Offsets<2> at = job.loops.offsets(index);
    Packed<BitsOf<SRC_SIZE>, PARTS * WIDTH> in = {};
#pragma unroll
    for (int i = 0; i < PARTS; i++)
        if (index + i * job.parts.extent < job.count)
            reinterpret_cast<In *>(&in)[i] =
                *reinterpret_cast<const In *>(job.src + at.of[SRC] + i * job.parts.strides[SRC]);
    const auto out = cast_items<DST_SIZE, SRC_SIZE>(in.items, job.cast);
#pragma unroll
    for (int i = 0; i < PARTS; i++)
        if (index + i * job.parts.extent < job.count)
            as<Out>(job.dst + at.of[DST] + i * job.parts.strides[DST]) =
                reinterpret_cast<const Out *>(&out)[i];
}

__global__ void cast_unaligned(const __grid_constant__ Runs job) {
    const int64_t index = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (index >= job.count) return;
    const Offsets<2> at = job.loops.offsets(index);
    uint64_t bits = 0;
    for (int i = 0; i < job.cast.from.size; i++)
        bits |= uint64_t{uint8_t(job.src[at.of[SRC] + i])} << 8 * i;
    bits = cast_item(bits, job.cast);
    for (int i = 0; i < job.cast.to.size; i++) job.dst[at.of[DST] + i] = char(bits >> 8 * i);
}

/* Whether the innermost loop can be walked in aligned vectors of `width` items. */
bool has_vectors(const Runs &job, int width) {
    const Loop<2> &inner = job.loops.at[0];
    if (!job.loops.count || inner.extent % width || inner.strides[DST] != job.cast.to.size ||
        inner.strides[SRC] != job.cast.from.size)
        return false;
    uintptr_t dst_bits = uintptr_t(job.dst), src_bits = uintptr_t(job.src);
    for (int i = 1; i < job.loops.count; i++)
        dst_bits |= job.loops.at[i].strides[DST], src_bits |= job.loops.at[i].strides[SRC];
    return dst_bits % (width * job.cast.to.size) == 0 &&
           src_bits % (width * job.cast.from.size) == 0;
}

void launch_runs(const StreamGuard &stream, Runs job) {
    const int width = 16 / std::max(job.cast.to.size, job.cast.from.size);
    Loop<2> &inner = job.loops.at[0];
    /* The few items after the last whole vector of a long run get a launch of their own. */
    if (job.loops.count == 1 && inner.extent > THREADS * THREADS && inner.extent % width) {
        Runs rest = job;
        inner.extent -= rest.loops.at[0].extent %= width;
        rest.dst += inner.extent * inner.strides[DST],
            rest.src += inner.extent * inner.strides[SRC];
        launch_runs(stream, rest);
    }
    const bool uses_vectors = has_vectors(job, width);
    if (uses_vectors)
        inner = {inner.extent / width, {inner.strides[DST] * width, inner.strides[SRC] * width}};
    job.count = job.loops.size();
    const Loop<2> outermost = job.loops.take(job.loops.count - 1);
    const int64_t part = ceil_div(outermost.extent, PARTS);
    job.loops.add({part, {outermost.strides[DST], outermost.strides[SRC]}});
    job.parts = {job.loops.size(), {part * outermost.strides[DST], part * outermost.strides[SRC]}};
    with_sizes(job.cast, [&](auto dst_size, auto src_size) {
        constexpr int DST_SIZE = decltype(dst_size)::value, SRC_SIZE = decltype(src_size)::value;
        stream.launch(uses_vectors
                          ? cast_runs<DST_SIZE, SRC_SIZE, 16 / std::max(DST_SIZE, SRC_SIZE)>
                          : cast_runs<DST_SIZE, SRC_SIZE, 1>,
                      ceil_div(job.parts.extent, THREADS), THREADS, 0, job);
    });
}

/* Whether a float32 holds the source's values exactly, or rounds them as the cast has to. */
bool may_go_through_float(fk_dtype dst, fk_dtype src) {
    if (dst == FK_BOOL || (fk_is_integer(dst) && fk_dtype_size(dst) == 8)) return false;
    if (fk_dtype_size(src) <= 2 || src == FK_FLOAT32) return true;
    if (src == FK_FLOAT64) return fk_is_float(dst) && dst != FK_FLOAT64;
    return fk_dtype_size(src) == 4 && dst == FK_FLOAT32;
}

Cast plan_cast(fk_dtype dst, fk_dtype src, bool saturates) {
    const fk_dtype_properties to = fk_dtype_info[dst];
    Cast cast = {dst,
                 src,
                 to,
                 fk_dtype_info[src],
                 fk_cast_rule_for(dst, src, saturates),
                 Cast::ITEM_BY_ITEM,
                 -FLT_MAX,
                 FLT_MAX};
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
    return cast;
}

void cast_no_overlap(const StreamGuard &stream, const View &dst, const View &src, bool saturates) {
    Runs job;
    job.dst = dst.data, job.src = src.data;
    job.cast = plan_cast(fk_part_dtype(dst.dtype), fk_part_dtype(src.dtype), saturates);
    if (fk_is_complex(dst.dtype)) job.loops.add({2, {job.cast.to.size, job.cast.from.size}});
    for (int axis = 0; axis < dst.ndim; axis++)
        job.loops.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
    job.loops.simplify();
    const fk_array in = src.array(), out = dst.array();
    job.count = job.loops.size();
    if (!fk_is_aligned(&in) || !fk_is_aligned(&out))
        stream.launch(cast_unaligned, ceil_div(job.count, THREADS), THREADS, 0, job);
    else if (!try_casting_tiles(stream, job.cast, job.dst, job.src, job.loops))
        launch_runs(stream, job);
}

} // namespace

void cast(const StreamGuard &stream, const View &dst, const View &src, bool saturates) {
    const fk_array in = src.array(), out = dst.array();
    if (dst.size() == 0) return;
    DeviceBuffer buffer(stream);
    cast_no_overlap(stream, dst,
                    fk_may_overlap(&in, &out) ? temporary_copy(stream, buffer, src) : src,
                    saturates);
    stream.note_write(dst.data);
}
