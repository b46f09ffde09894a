/* Chooses the array that each axis is transformed into, and uploads the constants that the kernels
 * need. */
#include "gpu/cuda/hadamard/plan.cuh"

#include "gpu/cuda/ops.cuh"

namespace {

fk_dtype working_type(const View &like, fk_dtype work) {
    return fk_is_complex(like.dtype) ? fk_complex_dtype(work) : work;
}

bool has_base(const fk_hadamard_params &params, int axis) {
    return params.bases && params.bases[axis].packed_signs;
}

/* In natural order, the transform of two axes that continue each other is that of one long axis. */
void join_axes(fk_hadamard_params &params, View &out, View &in) {
    auto is_plain = [&](int axis) {
        return !has_base(params, axis) && in.shape[axis] == out.shape[axis];
    };
    for (int axis = out.ndim - 1, inner = -1; axis >= 0 && params.order == FK_NATURAL; axis--) {
        if (!(params.axes >> axis & 1)) continue;
        auto continues = [&](const View &view) {
            return view.strides[axis] == view.strides[inner] * view.shape[inner];
        };
        if (inner < 0 || !is_plain(inner) || !is_plain(axis) || !continues(out) || !continues(in)) {
            inner = axis;
            continue;
        }
        in.shape[inner] = out.shape[inner] *= out.shape[axis];
        in.shape[axis] = out.shape[axis] = 1;
        params.axes ^= uint64_t{1} << axis;
    }
}

/* Takes the highest of `axes` out of them, and the next one too if one pass is then faster than
 * two. */
AxisTransform take_next(const DeviceProps &props, const fk_hadamard_params &params, uint64_t &axes,
                        const View &out, const View &src) {
    constexpr double COST_OF_TWO_PASSES = 2;
    const int axis = floor_log2(axes);
    const fk_base_matrix base = has_base(params, axis) ? params.bases[axis] : NO_BASE;
    const int64_t length = fk_transform_length(&params, out.shape, axis);
    const AxisTransform job = {
        params, axis, base, length, floor_log2(length / fk_product_order(&base)), nullptr};
    axes ^= uint64_t{1} << axis;
    if (!axes || base.packed_signs || has_base(params, floor_log2(axes))) return job;
    AxisTransform both = job;
    both.second_axis = floor_log2(axes),
    both.second_stages = floor_log2(out.shape[both.second_axis]);
    if (split_into_passes(props, both, out, src).cost > COST_OF_TWO_PASSES) return job;
    axes ^= uint64_t{1} << both.second_axis;
    return both;
}

} // namespace

bool has_working_type(const View &view, fk_dtype work) {
    return view.dtype == working_type(view, work);
}

View working_like(DeviceBuffer &scratch, const View &model, fk_dtype work) {
    fk_dtype dtype = working_type(model, work);
    return temporary_like(scratch, model, dtype, work_bytes(work) * (dtype == work ? 1 : 2));
}

/* The arrays are aligned, and either disjoint or in place. Returns false if some result does not
 * fit. `out` holds the results between axes only if no later axis can fail to allocate. */
static bool transform(const StreamGuard &stream, const fk_hadamard_params &given, View out,
                      View in) {
    if (out.size() == 0) return true;
    fk_hadamard_params params = given;
    DeviceBuffer signs(stream), intermediate(stream);
    DeviceFlag overflowed(stream);
    if (params.signs && !params.signs_are_on_gpu) {
        char *uploaded = signs.allocate(params.signs_length * work_bytes(params.work));
        stream.upload(uploaded, params.signs, params.signs_length * work_bytes(params.work));
        params.signs = uploaded;
    }
    if (params.has_wide_sums) params.work = WIDE_WORK;
    int *overflow = params.checks_range ? overflowed.allocate() : nullptr;
    join_axes(params, out, in);
    const bool out_holds_work =
        has_working_type(out, params.work) && !params.bases && params.order == FK_NATURAL;
    View src = in, between = out;
    for (int axis = 0; axis < in.ndim; axis++)
        src.shape[axis] = std::min(in.shape[axis], out.shape[axis]);
    for (uint64_t axes = params.axes; axes;) {
        const bool is_first = axes == params.axes;
        AxisTransform job = take_next(stream.props(), params, axes, out, src);
        if (!axes) {
            job.overflow = overflow;
            transform_axis(stream, job, out, src);
            break;
        }
        if (is_first && !out_holds_work) between = working_like(intermediate, out, params.work);
        for (int axis = 0; axis < in.ndim; axis++)
            between.shape[axis] = (axes >> axis & 1 ? src : out).shape[axis];
        job.params.factor = 1, job.params.divisor = 1;
        transform_axis(stream, job, between, src);
        src = between;
    }
    return !overflowed.is_set();
}

/* An array that is misaligned, or that the kernels would overwrite too early, goes through a copy.
 */
fk_status run_hadamard(const StreamGuard &stream, const fk_call &call) {
    const View in = call.in[0], out = call.out[0];
    DeviceBuffer input(stream), output(stream);
    const fk_aliasing aliasing = fk_aliasing_of(call.in, call.out);
    const bool can_read_input =
        fk_is_aligned(call.in) &&
        (aliasing == FK_DISJOINT || (aliasing == FK_IN_PLACE && in.is_laid_out_like(out)));
    const View src = can_read_input ? in : temporary_copy(stream, input, in);
    const View dst =
        fk_is_aligned(call.out) ? out : temporary_like(output, out, out.dtype, out.itemsize);
    if (!transform(stream, call.params.hadamard, dst, src)) return FK_OVERFLOW;
    if (dst.data != out.data) copy(stream, out, dst);
    return FK_OK;
}
