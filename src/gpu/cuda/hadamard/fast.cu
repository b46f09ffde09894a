/* Chooses the fast kernels for an axis, and divides its stages into passes. */
#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

bool has_fast_kernels(fk_dtype dtype) {
    return dtype == FK_FLOAT16 || dtype == FK_BFLOAT16 || dtype == FK_FLOAT32;
}

/* The fewest passes, and among those the smallest tile of rows: it is the fastest. */
int choose_row_stages(const StreamGuard &stream, int stages) {
    constexpr int FASTEST_STAGES = 13;
    if (stages <= max_row_stages(stream)) return stages;
    int column_passes = int(ceil_div(stages - max_row_stages(stream), max_column_stages(stream)));
    return std::max(FASTEST_STAGES, stages - column_passes * max_column_stages(stream));
}

void launch_passes(const StreamGuard &stream, const FastPass &whole, const View &dst,
                   int64_t inner) {
    DeviceBuffer scratch(stream);
    FastPass pass = whole;
    void *intermediate = nullptr;
    int done = 0;
    do {
        const int left = whole.stages - done;
        const bool along_rows = done == 0 && inner == 1;
        pass.stages = along_rows ? choose_row_stages(stream, left)
                                 : int(ceil_div(left, ceil_div(left, max_column_stages(stream))));
        const bool last = pass.stages == left;
        if (!last && !intermediate)
            intermediate = dst.dtype == FK_FLOAT32 ? dst.data : scratch.allocate(whole.count * 4);
        pass.dst = last ? whole.dst : intermediate,
        pass.dst_dtype = last ? whole.dst_dtype : FK_FLOAT32;
        pass.factor = last ? whole.factor : 1,
        pass.signs_after = last ? whole.signs_after : nullptr;
        along_rows ? launch_row_pass(stream, pass)
                   : launch_column_pass(stream, pass, inner << done);
        stream.note_write(pass.dst);
        pass.src = intermediate, pass.src_dtype = FK_FLOAT32;
        done += pass.stages;
    } while (done < whole.stages);
}

} // namespace

bool try_fast_transform(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                        const View &src) {
    const fk_hadamard_params &params = job.params;
    if (params.work != FK_FLOAT32 || params.order != FK_NATURAL || !has_fast_kernels(dst.dtype) ||
        !has_fast_kernels(src.dtype))
        return false;
    if (job.length == 1 || !dst.is_dense() || !src.is_laid_out_like(dst)) return false;
    const int64_t inner = dst.strides[job.axis] / dst.itemsize;
    if (inner == 1) {
        uintptr_t addresses = uintptr_t(src.data) | uintptr_t(dst.data) | uintptr_t(params.signs);
        if (addresses % 16 || (dst.size() | params.signs_length) % RUN ||
            params.signs_length > INT32_MAX)
            return false;
    } else if (params.signs || job.base.packed_signs) {
        return false;
    }
    const float *signs = static_cast<const float *>(params.signs);
    const FastPass pass = {dst.data,
                           src.data,
                           dst.dtype,
                           src.dtype,
                           dst.size(),
                           job.stages,
                           float(params.factor),
                           params.inverse ? nullptr : signs,
                           params.inverse ? signs : nullptr,
                           unsigned(params.signs_length)};
    if (job.base.packed_signs) return try_base_matrix_pass(stream, pass, job.base);
    launch_passes(stream, pass, dst, inner);
    return true;
}
