/* Which array each axis is transformed into, and the constants that the kernels need. */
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

void transform_axis(const Queue &queue, const fk_hadamard_args &args, int axis, const View &to,
                    const View &from, int *overflow) {
    if (to.size() == 0) return;
    const fk_base_matrix base =
        args.bases && args.bases[axis].quads ? args.bases[axis] : fk_base_matrix{1, nullptr};
    const int64_t length = args.block ? args.block : to.shape[axis];
    const AxisTransform job = {args, axis, base, length, floor_log2(length / base.order), overflow};
    if (!try_tuned_transform(queue, job, to, from)) general_transform(queue, job, to, from);
}

} // namespace

bool has_working_type(const View &view, fk_dtype work) {
    return view.dtype == working_type(view, work);
}

View working_like(Scratch &scratch, const View &model, fk_dtype work) {
    fk_dtype dtype = working_type(model, work);
    return temporary_like(scratch, model, dtype, size_of(work) * (dtype == work ? 1 : 2));
}

/* `out` holds the results between axes only if no later axis can fail to allocate. */
bool transform(const Queue &queue, const fk_hadamard_args &given, const View &out, const View &in) {
    if (out.size() == 0) return true;
    fk_hadamard_args args = given;
    Scratch signs(queue), between(queue), flag(queue);
    if (args.signs && !args.signs_are_on_gpu) {
        char *uploaded = signs.allocate(args.signs_length * size_of(args.work));
        queue.put(uploaded, args.signs, args.signs_length * size_of(args.work));
        args.signs = uploaded;
    }
    if (args.has_wide_sums) args.work = WIDE_WORK;
    int *overflow = nullptr, overflowed = 0;
    if (args.checks_range) {
        overflow = reinterpret_cast<int *>(flag.allocate(sizeof(int)));
        check(cudaMemsetAsync(overflow, 0, sizeof(int), queue.stream));
    }
    bool is_simple = has_working_type(out, args.work) && !args.bases && args.order == FK_NATURAL;
    View to = is_simple || __builtin_popcountll(args.axes) == 1
                  ? out
                  : working_like(between, out, args.work);
    View from = in;
    for (int axis = 0; axis < in.ndim; axis++)
        to.shape[axis] = from.shape[axis] = std::min(in.shape[axis], out.shape[axis]);
    for (int axis = out.ndim - 1; axis >= 0; axis--) {
        if (!(args.axes >> axis & 1)) continue;
        bool last = axis == __builtin_ctzll(args.axes);
        args.factor = last ? given.factor : 1;
        args.divisor = last ? given.divisor : 1;
        to.shape[axis] = out.shape[axis];
        transform_axis(queue, args, axis, last ? out : to, from, last ? overflow : nullptr);
        from = to;
    }
    if (!overflow) return true;
    check(
        cudaMemcpyAsync(&overflowed, overflow, sizeof(int), cudaMemcpyDeviceToHost, queue.stream));
    check(cudaStreamSynchronize(queue.stream));
    return !overflowed;
}
