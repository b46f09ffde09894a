/* Which of the tuned kernels take an axis, in which passes. */
#include "gpu/cuda/hadamard/butterflies.cuh"

namespace {

bool is_tuned(fk_dtype dtype) {
    return dtype == FK_FLOAT16 || dtype == FK_BFLOAT16 || dtype == FK_FLOAT32;
}

/* The fewest passes, and among those the smallest tile of rows: it is the fastest. */
int choose_row_stages(const Queue &queue, int stages) {
    constexpr int FASTEST_STAGES = 13;
    if (stages <= most_row_stages(queue)) return stages;
    int column_passes = int(ceil_div(stages - most_row_stages(queue), most_column_stages(queue)));
    return std::max(FASTEST_STAGES, stages - column_passes * most_column_stages(queue));
}

void launch_passes(const Queue &queue, const Sweep &whole, const View &to, int64_t inner) {
    Scratch scratch(queue);
    Sweep sweep = whole;
    void *between = nullptr;
    int done = 0;
    do {
        const int left = whole.stages - done;
        const bool along_rows = done == 0 && inner == 1;
        sweep.stages = along_rows ? choose_row_stages(queue, left)
                                  : int(ceil_div(left, ceil_div(left, most_column_stages(queue))));
        const bool last = sweep.stages == left;
        if (!last && !between)
            between = to.dtype == FK_FLOAT32 ? to.data : scratch.allocate(whole.count * 4);
        sweep.to = last ? whole.to : between, sweep.to_type = last ? whole.to_type : FK_FLOAT32;
        sweep.factor = last ? whole.factor : 1,
        sweep.signs_after = last ? whole.signs_after : nullptr;
        along_rows ? sweep_rows(queue, sweep) : sweep_columns(queue, sweep, inner << done);
        sweep.from = between, sweep.from_type = FK_FLOAT32;
        done += sweep.stages;
    } while (done < whole.stages);
}

} // namespace

bool try_tuned_transform(const Queue &queue, const AxisTransform &job, const View &to,
                         const View &from) {
    const fk_hadamard_args &args = job.args;
    if (args.work != FK_FLOAT32 || args.order != FK_NATURAL || !is_tuned(to.dtype) ||
        !is_tuned(from.dtype))
        return false;
    if (job.length == 1 || !to.is_packed() || !from.is_laid_out_like(to)) return false;
    const int64_t inner = to.strides[job.axis] / to.itemsize;
    if (inner == 1) {
        uintptr_t addresses = uintptr_t(from.data) | uintptr_t(to.data) | uintptr_t(args.signs);
        if (addresses % 16 || (to.size() | args.signs_length) % RUN ||
            args.signs_length > INT32_MAX)
            return false;
    } else if (args.signs || job.base.quads) {
        return false;
    }
    const float *signs = static_cast<const float *>(args.signs);
    const Sweep sweep = {to.data,
                         from.data,
                         to.dtype,
                         from.dtype,
                         to.size(),
                         job.stages,
                         float(args.factor),
                         args.inverse ? nullptr : signs,
                         args.inverse ? signs : nullptr,
                         unsigned(args.signs_length)};
    if (job.base.quads) return try_sweep_mixed(queue, sweep, job.base);
    launch_passes(queue, sweep, to, inner);
    return true;
}
