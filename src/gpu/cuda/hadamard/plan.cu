/* Chooses the array that each axis is transformed into, and uploads the constants that the kernels
 * need. */
#include "gpu/cuda/hadamard/plan.cuh"

#include "gpu/cuda/ops.cuh"

namespace {

int size_of(fk_dtype work) {
    return work == WIDE_WORK ? 16 : work == FK_FLOAT32 || work == FK_INT32 ? 4 : 8;
}

fk_dtype working_type(const View &like, fk_dtype work) {
    if (like.dtype != FK_COMPLEX64 && like.dtype != FK_COMPLEX128) return work;
    return work == FK_FLOAT32 ? FK_COMPLEX64 : FK_COMPLEX128;
}

void transform_axis(const StreamGuard &stream, const fk_hadamard_params &params, int axis,
                    const View &dst, const View &src, int *overflow) {
    if (dst.size() == 0) return;
    const fk_base_matrix base = params.bases && params.bases[axis].packed_signs
                                    ? params.bases[axis]
                                    : fk_base_matrix{1, nullptr};
    const int64_t length = params.block ? params.block : dst.shape[axis];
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

/* `out` holds the results between axes only if no later axis can fail to allocate. */
bool transform(const StreamGuard &stream, const fk_hadamard_params &given, const View &out,
               const View &in) {
    if (out.size() == 0) return true;
    fk_hadamard_params params = given;
    DeviceBuffer signs(stream), intermediate(stream), flag(stream);
    if (params.signs && !params.signs_are_on_gpu) {
        char *uploaded = signs.allocate(params.signs_length * size_of(params.work));
        stream.upload(uploaded, params.signs, params.signs_length * size_of(params.work));
        params.signs = uploaded;
    }
    if (params.has_wide_sums) params.work = WIDE_WORK;
    int *overflow = nullptr, overflowed = 0;
    if (params.checks_range) {
        overflow = reinterpret_cast<int *>(flag.allocate(sizeof(int)));
        check(cudaMemsetAsync(overflow, 0, sizeof(int), stream.handle));
    }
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
    if (!overflow) return true;
    check(
        cudaMemcpyAsync(&overflowed, overflow, sizeof(int), cudaMemcpyDeviceToHost, stream.handle));
    check(cudaStreamSynchronize(stream.handle));
    return !overflowed;
}
