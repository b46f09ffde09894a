/* Chooses the tile and the warps for tensor_cores.cu, and lays out the factors' signs. */
#include "gpu/cuda/hadamard/matrix_cache.cuh"
#include "gpu/cuda/hadamard/tensor_cores.cuh"

namespace {

/* For each multiprocessor, the input is fetched into L2 this far ahead. */
constexpr int PREFETCHED_BYTES = 32 << 10;

/* The fewest tasks that cover a strip, with as few groups in each as that allows. */
TensorFactor describe_factor(int order) {
    TensorFactor factor = {};
    factor.order = order, factor.depths = int(ceil_div(order, FRAGMENT));
    factor.tasks_per_strip = ceil_div(factor.depths, MAX_GROUPS);
    factor.groups = int(ceil_div(factor.depths, factor.tasks_per_strip.value));
    return factor;
}

int strip_width(const TensorJob &job, int factor) {
    return pieces_per_strip(job.factors[factor].groups, factor == 0) * PIECE;
}

/* Rows that are an odd number of vectors apart start in different banks. */
int pitch_for(const TensorJob &job, int transforms) {
    return int(round_up(transforms * job.width.value, strip_width(job, 0)) + 4) * sizeof(float);
}

int64_t shared_bytes_for(const TensorJob &job, int transforms) {
    return ZERO_BYTES + int64_t{job.factors[0].order} * pitch_for(job, transforms);
}

/* A tile has whole strips if those fit. A small array is cut finer, for the multiprocessors to
 * share. */
int count_tile_transforms(const DeviceProps &props, const TensorJob &job) {
    /* Many small blocks hide each other's wait for memory best. */
    constexpr int USUAL_TASKS = 2;
    const int64_t strip = strip_width(job, 0), width = job.width.value;
    const int64_t strips = std::min(ceil_div(USUAL_TASKS, job.factors[0].tasks_per_strip.value),
                                    job.transforms * width / strip / props.multiprocessors);
    int transforms = int(std::max<int64_t>(std::max<int64_t>(strips, 1) * strip / width, 1));
    while (transforms &&
           shared_bytes_for(job, transforms) >
               std::min<int64_t>(props.shared_bytes, MAX_TENSOR_TILE_ITEMS * sizeof(float)))
        transforms--;
    return transforms;
}

void count_strips(TensorJob &job) {
    const int row_items = job.tile_transforms * job.width.value;
    job.factors[0].strips = int(ceil_div(row_items, strip_width(job, 0)));
    for (int i = 1, adjacent = job.width.value; i < job.factor_count; i++) {
        TensorFactor &factor = job.factors[i];
        factor.adjacent = adjacent /= factor.order;
        factor.row_columns = row_items / factor.order;
        factor.strips =
            int(ceil_div(job.factors[0].order * factor.row_columns.value, strip_width(job, i)));
    }
}

/* The blocks that fit a multiprocessor share its registers, and the first factor's strips divide
 * nearly evenly among the warps. All tasks of a strip run at once. */
int count_warps(const DeviceProps &props, const TensorPlan &plan) {
    const TensorFactor &first = plan.job.factors[0];
    const int tasks = first.tasks_per_strip.value;
    /* Larger blocks hide the wait for signs better, and smaller ones the later factors' barriers.
     */
    const bool is_plain = plan.kernel == TensorKernel::PLAIN;
    const int most_blocks = is_plain ? 3 : plan.kernel == TensorKernel::USUAL ? 2 : 4;
    const int blocks = std::clamp(props.shared_bytes / plan.shared_bytes, 1, most_blocks);
    const int most_warps =
        std::min((is_plain ? PLAIN_TENSOR_WARPS : MAX_TENSOR_WARPS) / blocks, MAX_TENSOR_WARPS);
    const int most_strips = std::max(most_warps / tasks, 1);
    int warps = int(ceil_div(first.strips, ceil_div(first.strips, most_strips))) * tasks;
    for (int i = 1; i < plan.job.factor_count; i++)
        warps = std::max<int>(warps, plan.job.factors[i].tasks_per_strip.value);
    return warps;
}

void fill_signs(uint32_t *words, const TensorFactor &factor, const fk_base_matrix &matrix) {
    for (int top = 0; top < factor.order; top += factor.groups * FRAGMENT)
        for (int left = 0; left < factor.order; left += FRAGMENT)
            for (int lane = 0; lane < WARP; lane++, words++)
                for (int i = 0; i < 2 * factor.groups * PAIRS_PER_FRAGMENT; i++) {
                    const int pair = i / 2, half = i % 2;
                    const int row = top + pair / PAIRS_PER_FRAGMENT * FRAGMENT + result_row(lane) +
                                    pair % 2 * 8,
                              column = left + first_of_pair(lane) + half + pair / 2 % 2 * 8;
                    if (row < factor.order && column < factor.order &&
                        fk_base_entry(&matrix, row, column) < 0)
                        *words |= 0x8000u << 16 * half >> pair;
                }
}

} // namespace

std::optional<TensorPlan> plan_tensor_cores(const DeviceProps &props, const FastPass &pass,
                                            const fk_base_matrix &base) {
    TensorPlan plan = {};
    TensorJob &job = plan.job;
    if (props.architecture < 80 || pass.length > props.shared_bytes / int(sizeof(float)))
        return std::nullopt;
    for (const fk_base_matrix *factor = &base; factor; factor = factor->outer) {
        if (job.factor_count == MAX_FACTORS) return std::nullopt;
        job.factors[job.factor_count++] = describe_factor(int(factor->order));
    }
    std::reverse(job.factors, job.factors + job.factor_count);
    job.pass = pass, job.transforms = pass.count / pass.length;
    if (pass.length % (job.factors[0].order * PIECE)) return std::nullopt;
    job.length = pass.length, job.width = pass.length / job.factors[0].order, job.two = 2;
    job.tile_transforms = count_tile_transforms(props, job);
    if (!job.tile_transforms) return std::nullopt;
    job.pitch = pitch_for(job, job.tile_transforms);
    job.row_skip = job.pitch - int(job.width.value * sizeof(float));
    job.transform_skip = int(job.width.value * sizeof(float)) - job.factors[0].order * job.pitch;
    job.strip_width = strip_width(job, 0);
    job.strip_stages = std::min(pass.stages, floor_log2(job.strip_width));
    job.last_round_stages = std::min(pass.stages - job.strip_stages, MAX_LAST_ROUND_STAGES);
    count_strips(job);
    plan.shared_bytes = int(shared_bytes_for(job, job.tile_transforms));
    plan.kernel = job.factor_count > 1 || pass.src_dtype != pass.dst_dtype ? TensorKernel::GENERAL
                  : pass.signs_before || pass.signs_after || pass.src_dtype == FK_FLOAT32
                      ? TensorKernel::USUAL
                      : TensorKernel::PLAIN;
    plan.warps = count_warps(props, plan);
    for (TensorFactor &factor : job.factors)
        if (factor.order) factor.strips_at_once = plan.warps / factor.tasks_per_strip.value;
    job.blocks_ahead = PREFETCHED_BYTES * props.multiprocessors /
                       (job.tile_transforms * pass.length * fk_dtype_size(pass.src_dtype));
    return plan;
}

void upload_factors(const StreamGuard &stream, DeviceBuffer (&scratch)[MAX_FACTORS],
                    TensorPlan &plan, const fk_base_matrix &base) {
    const fk_base_matrix *matrix = &base;
    for (int i = plan.job.factor_count - 1; i >= 0; i--, matrix = matrix->outer) {
        TensorFactor &factor = plan.job.factors[i];
        const int64_t words = (factor.tasks_per_strip.value * factor.depths + DEPTHS_AHEAD) * WARP;
        factor.signs = static_cast<const uint32_t *>(cached_matrix(
            stream, scratch[i], *matrix, MatrixLayout::FRAGMENT_SIGNS, words * sizeof(uint32_t),
            [&](void *bytes) { fill_signs(static_cast<uint32_t *>(bytes), factor, *matrix); }));
    }
}
