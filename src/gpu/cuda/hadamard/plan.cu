/* Chooses the array that each axis is transformed into, and uploads the constants that the kernels
 * need. */
#include "gpu/cuda/hadamard/plan.cuh"

#include "gpu/cuda/ops.cuh"

namespace {

int size_of(fk_dtype work) { return work == WIDE_WORK ? 16 : fk_dtype_size(work); }

fk_dtype working_type(const View &like, fk_dtype work) {
    return fk_is_complex(like.dtype) ? fk_complex_dtype(work) : work;
}

void transform_axis(const StreamGuard &stream, const fk_hadamard_params &params, int axis,
                    const View &dst, const View &src, int *overflow) {
    if (dst.size() == 0) return;
    const fk_base_matrix base = params.bases && params.bases[axis].packed_signs
                                    ? params.bases[axis]
                                    : fk_base_matrix{1, nullptr};
    const int64_t length = fk_transform_length(&params, dst.shape, axis);
    const AxisTransform job = {params,  axis, base, length, floor_log2(length / base.order),
                               overflow};
    if (!try_fast_transform(stream, job, dst, src)) generic_transform(stream, job, dst, src);
}

} // namespace

bool has_working_type(const View &view, fk_dtype work) {
    return view.dtype == working_type(view, work);
}

View working_like(DeviceBuffer &scratch, const View &model, fk_dtype work) {
    fk_dtype dtype = working_type(model, work);
    return temporary_like(scratch, model, dtype, size_of(work) * (dtype == work ? 1 : 2));
}

/* The arrays are aligned, and either disjoint or in place. Returns false if some result does not
 * fit. `out` holds the results between axes only if no later axis can fail to allocate. */
static bool transform(const StreamGuard &stream, const fk_hadamard_params &given, const View &out,
                      const View &in) {
    if (out.size() == 0) return true;
    fk_hadamard_params params = given;
    DeviceBuffer signs(stream), intermediate(stream);
    DeviceFlag overflowed(stream);
    if (params.signs && !params.signs_are_on_gpu) {
        char *uploaded = signs.allocate(params.signs_length * size_of(params.work));
        stream.upload(uploaded, params.signs, params.signs_length * size_of(params.work));
        params.signs = uploaded;
    }
    if (params.has_wide_sums) params.work = WIDE_WORK;
    int *overflow = params.checks_range ? overflowed.allocate() : nullptr;
    bool is_simple =
        has_working_type(out, params.work) && !params.bases && params.order == FK_NATURAL;
    View dst = is_simple || __builtin_popcountll(params.axes) == 1
                   ? out
                   : working_like(intermediate, out, params.work);
    View src = in;
    for (int axis = 0; axis < in.ndim; axis++)
        dst.shape[axis] = src.shape[axis] = std::min(in.shape[axis], out.shape[axis]);
    for (int axis = out.ndim - 1; axis >= 0; axis--) {
        if (!(params.axes >> axis & 1)) continue;
        bool last = axis == __builtin_ctzll(params.axes);
        params.factor = last ? given.factor : 1;
        params.divisor = last ? given.divisor : 1;
        dst.shape[axis] = out.shape[axis];
        transform_axis(stream, params, axis, last ? out : dst, src, last ? overflow : nullptr);
        src = dst;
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
