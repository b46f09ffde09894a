/* Runs the passes of one axis. Dense rows of the usual floats have kernels of their own, which load
 * and store vectors. */
#include <optional>

#include "gpu/cuda/hadamard/tensor_cores.cuh"
#include "gpu/cuda/hadamard/tiles.cuh"
#include "gpu/cuda/ops.cuh"

namespace {

bool has_row_kernels(fk_dtype dtype) {
    return dtype == FK_FLOAT16 || dtype == FK_BFLOAT16 || dtype == FK_FLOAT32;
}

/* Returns the items from one row of `src` to the next, if its rows are evenly spaced in the order
 * of those of `dst`, which is dense; or 0. */
int64_t find_row_stride(int axis, const View &dst, const View &src) {
    const int64_t row_bytes = dst.shape[axis] * dst.itemsize;
    int64_t stride = round_up(src.shape[axis], RUN);
    for (int other = 0; other < dst.ndim; other++)
        if (dst.shape[other] > 1 && dst.strides[other] == row_bytes)
            stride = src.strides[other] / src.itemsize;
    for (int other = 0; other < dst.ndim; other++)
        if (other != axis && dst.shape[other] > 1 &&
            src.strides[other] != dst.strides[other] / row_bytes * stride * src.itemsize)
            return 0;
    return src.strides[axis] == src.itemsize && stride >= src.shape[axis] ? stride : 0;
}

std::optional<FastPass> describe_rows(const AxisTransform &job, const Pass &pass, const View &dst,
                                      const View &src) {
    const fk_hadamard_params &params = job.params;
    const bool applies_signs = params.inverse ? pass.is_last : true;
    const float *signs = applies_signs ? static_cast<const float *>(params.signs) : nullptr;
    if (!pass.is_first || !(pass.stages || job.base.packed_signs) || job.second_axis >= 0 ||
        params.work != FK_FLOAT32 || !has_row_kernels(dst.dtype) || !has_row_kernels(src.dtype) ||
        (params.order != FK_NATURAL && (params.inverse || pass.is_last)))
        return std::nullopt;
    if (dst.strides[job.axis] != dst.itemsize || !dst.is_dense() || !src.size() ||
        (uintptr_t(src.data) | uintptr_t(dst.data) | uintptr_t(signs)) % 16 ||
        (dst.size() | params.signs_length) % RUN || params.signs_length > INT32_MAX)
        return std::nullopt;
    const bool is_dense = src.is_laid_out_like(dst);
    const int64_t stride = is_dense ? job.length : find_row_stride(job.axis, dst, src);
    const bool has_one_transform =
        job.length == dst.shape[job.axis] && job.length >= RUN && job.length <= INT32_MAX;
    if (!is_dense && (!stride || stride * src.itemsize % 16 || !has_one_transform ||
                      (job.base.packed_signs && !pass.is_last)))
        return std::nullopt;
    const fk_array source = src.array();
    return FastPass{dst.data,
                    src.data,
                    dst.dtype,
                    src.dtype,
                    dst.size(),
                    pass.stages,
                    pass.is_last ? float(params.factor) : 1,
                    params.inverse ? nullptr : signs,
                    params.inverse ? signs : nullptr,
                    unsigned(params.signs_length),
                    is_dense,
                    int(job.length),
                    int(is_dense ? job.length : src.shape[job.axis]),
                    stride,
                    reinterpret_cast<const char *>(fk_span_of(&source).end)};
}

std::optional<TensorPlan> plan_whole_rows(const DeviceProps &props, const AxisTransform &job,
                                          const View &dst, const View &src) {
    const auto rows = job.base.packed_signs
                          ? describe_rows(job, {0, job.stages, true, true, 0, 0, 0}, dst, src)
                          : std::nullopt;
    return rows ? plan_tensor_cores(props, *rows, job.base) : std::nullopt;
}

/* Returns the view in which the axis has steps of `inner` items, and another axis counts those. */
View with_inner_axis(View view, int axis, int64_t inner) {
    int spare = 0;
    while (spare < view.ndim && view.shape[spare] > 1) spare++;
    view.ndim = std::max(view.ndim, spare + 1);
    view.shape[spare] = inner, view.strides[spare] = view.strides[axis];
    view.shape[axis] /= inner, view.strides[axis] *= inner;
    return view;
}

/* Each factor of a Kronecker product is a transform of its own. The innermost has the stages, the
 * padding and a forward transform's signs. The inverse's signs need a last transform of length 1.
 */
void transform_factor_by_factor(const StreamGuard &stream, const AxisTransform &whole,
                                const View &dst, const View &src) {
    const bool has_last_signs = whole.params.inverse && whole.params.signs;
    auto part_for = [&](const fk_base_matrix &factor, int stages, bool is_last) {
        AxisTransform part = whole;
        part.base = {factor.order, factor.packed_signs, nullptr}, part.stages = stages;
        part.params.block = part.length = factor.order << stages;
        if (!is_last) part.params.factor = 1, part.params.divisor = 1, part.overflow = nullptr;
        if (whole.params.inverse ? !is_last : &factor != &whole.base) part.params.signs = nullptr;
        return part;
    };
    DeviceBuffer scratch(stream);
    const View between = working_like(scratch, dst, whole.params.work);
    transform_axis(stream, part_for(whole.base, whole.stages, false), between, src);
    int64_t inner = whole.base.order << whole.stages;
    for (auto *factor = whole.base.outer; factor; inner *= factor->order, factor = factor->outer) {
        const bool is_last = !factor->outer && !has_last_signs;
        transform_axis(stream, part_for(*factor, 0, is_last),
                       with_inner_axis(is_last ? dst : between, whole.axis, inner),
                       with_inner_axis(between, whole.axis, inner));
    }
    if (has_last_signs) transform_axis(stream, part_for(NO_BASE, 0, true), dst, between);
}

} // namespace

/* Everything is allocated before anything is written. */
void transform_axis(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                    const View &given) {
    const DeviceProps &props = stream.props();
    const fk_dtype work = job.params.work;
    if (dst.size() == 0) return;
    DeviceBuffer scratch(stream),
        matrix_scratch[MAX_FACTORS] = {DeviceBuffer(stream), DeviceBuffer(stream),
                                       DeviceBuffer(stream), DeviceBuffer(stream)};
    auto run_whole_rows = [&](TensorPlan plan, auto before_launch) {
        upload_factors(stream, matrix_scratch, plan, job.base);
        before_launch(), launch_tensor_cores(stream, plan);
    };
    if (const auto plan = plan_whole_rows(props, job, dst, given))
        return run_whole_rows(*plan, [] {});
    if (job.base.outer) return transform_factor_by_factor(stream, job, dst, given);
    const Route route = choose_route(props, job, dst, given);
    const bool copies_first = route.copies_first;
    const View copied = start_of(dst, given);
    const View &src = copies_first ? copied : given;
    auto copy_if_wanted = [&] {
        if (copies_first)
            given.dtype == dst.dtype ? copy(stream, copied, given)
                                     : cast(stream, copied, given, false);
    };

    if (const auto plan = copies_first ? plan_whole_rows(props, job, dst, src) : std::nullopt)
        return run_whole_rows(*plan, copy_if_wanted);
    const Passes &passes = route.passes;
    if (!passes.count) throw CudaError{cudaErrorInvalidConfiguration};
    const View between = passes.count > 1 && needs_scratch_between_passes(job, dst)
                             ? working_like(scratch, dst, work)
                             : dst;
    const void *matrix = job.base.packed_signs
                             ? upload_matrix_blocks(stream, matrix_scratch[0], job.base, work)
                             : nullptr;
    copy_if_wanted();
    for (const Pass *pass = passes.at; pass < passes.at + passes.count; pass++) {
        const View &source = pass->is_first ? src : between,
                   &target = pass->is_last ? dst : between;
        const auto rows =
            matrix && pass->is_last ? std::nullopt : describe_rows(job, *pass, target, source);
        if (rows && pass->stages && pass->stages <= max_row_stages(stream)) {
            launch_row_pass(stream, *rows);
            stream.note_write(target.data);
            continue;
        }
        TilePlan plan = plan_tile_pass(props, job, *pass, target, source);
        if (pass->is_last) plan.pass.matrix = matrix;
        launch_tile_pass(stream, plan, work);
    }
}
