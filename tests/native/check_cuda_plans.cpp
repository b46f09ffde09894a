/* What the CUDA planners choose for random layouts, on the sizes of real GPUs. No kernel runs. */
#include <array>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "gpu/cuda/copy/tiles.cuh"
#include "gpu/cuda/hadamard/tensor_cores.cuh"
#include "gpu/cuda/hadamard/tiles.cuh"
#include "gpu/cuda/reduce/plan.cuh"
#include "gpu/cuda/reduce/tiles.cuh"

namespace {

constexpr DeviceProps H100 = {132, 227 << 10, 90}, T4 = {40, 64 << 10, 75};
constexpr int64_t ARRAY_BYTES = 256 << 20;
constexpr int CASES = 2000;

using Shape = std::vector<int64_t>;
std::mt19937_64 generator(0);
int failures;

#define EXPECT(condition) expect(condition, #condition, __LINE__)
void expect(bool holds, const char *condition, int line) {
    if (!holds && failures++ < 10) printf("line %d: %s does not hold\n", line, condition);
}

/* A C-contiguous array. Its memory is never touched. */
View array_of(const Shape &shape, fk_dtype dtype, intptr_t address = intptr_t{1} << 40) {
    int64_t strides[FK_MAX_DIMS], bytes = fk_dtype_size(dtype);
    for (int axis = int(shape.size()) - 1; axis >= 0; bytes *= shape[axis--]) strides[axis] = bytes;
    return fk_array{reinterpret_cast<char *>(address),
                    shape.data(),
                    strides,
                    fk_dtype_size(dtype),
                    int(shape.size()),
                    dtype};
}

View destination_of(const Shape &shape, fk_dtype dtype) {
    return array_of(shape, dtype, intptr_t{1} << 41);
}

Shape random_shape(int64_t items, int axes) {
    Shape shape;
    for (; axes > 1; axes--) {
        shape.push_back(std::max<int64_t>(
            2,
            int64_t(std::pow(double(items), std::uniform_real_distribution(0., .6)(generator)))));
        items = std::max<int64_t>(items / shape.back(), 2);
    }
    shape.push_back(items);
    std::shuffle(shape.begin(), shape.end(), generator);
    return shape;
}

fk_dtype random_dtype() {
    return std::array{FK_UINT8, FK_FLOAT16, FK_FLOAT32, FK_FLOAT64}[generator() % 4];
}

/* ---- Copies ---- */

CopyTiles plan_permutation(const DeviceProps &props, const View &src, const std::vector<int> &axes,
                           fk_dtype dtype) {
    Shape shape;
    for (const int axis : axes) shape.push_back(src.shape[axis]);
    const View dst = destination_of(shape, dtype);
    Loops<2> loops;
    for (int axis = 0; axis < dst.ndim; axis++)
        loops.add({shape[axis], {dst.strides[axis], src.strides[axes[axis]]}});
    loops.simplify();
    return plan_tiles(props, plan_cast(dtype, src.dtype, false), dst.data, src.data, loops).value();
}

void permutations_have_long_runs_and_repeat_little(const DeviceProps &props) {
    int short_runs = 0, conflicts = 0;
    for (int i = 0; i < CASES; i++) {
        const fk_dtype dtype = random_dtype();
        const View src =
            array_of(random_shape(ARRAY_BYTES / fk_dtype_size(dtype), 2 + i % 5), dtype);
        std::vector<int> axes(src.ndim);
        std::iota(axes.begin(), axes.end(), 0), std::shuffle(axes.begin(), axes.end(), generator);
        const CopyTiles job = plan_permutation(props, src, axes, dtype);
        EXPECT(job.shared_bytes() <= 48 << 10);
        EXPECT(job.grid.size * job.row_count * job.column_count <= 2 * src.size());
        short_runs += job.load.segment_bytes < 48 || job.column_count * src.itemsize < 128;
        conflicts += job.vectors && count_gather_accesses(job) > 4 * src.itemsize;
    }
    EXPECT(short_runs < CASES / 50);
    EXPECT(conflicts < CASES / 50);
}

void aligned_transpose_stores_only_vectors() {
    const CopyTiles job =
        plan_permutation(H100, array_of({16384, 8192}, FK_FLOAT16), {1, 0}, FK_FLOAT8_E4M3);
    EXPECT(job.single_tasks == 0);
    EXPECT(job.grid.size * job.row_count * job.column_count == 16384 * 8192);
}

/* ---- Reductions ---- */

Reduction argmax_of(const View &in, int axis) {
    Shape shape(in.shape, in.shape + in.ndim);
    shape[axis] = 1;
    const View out = destination_of(shape, FK_INT64);
    const fk_array indices = out.array();
    return describe_reduction({uint64_t{1} << axis, FK_NAN_WINS, false, true, 1, {FK_MAX}},
                              &indices, in);
}

View without_first_column(View view) {
    return view.shape[view.ndim - 1]--, view.data += view.itemsize, view;
}

void each_kind_of_reduction_has_its_pattern() {
    auto pattern = [](const View &in, int axis) {
        return choose_pattern(H100, argmax_of(in, axis));
    };
    EXPECT(pattern(array_of({64, 1 << 20}, FK_FLOAT32), 1) == AccessPattern::ROWS);
    EXPECT(pattern(array_of({65536, 1001}, FK_FLOAT32), 1) == AccessPattern::SHORT_ROWS);
    EXPECT(pattern(array_of({16384, 8192}, FK_FLOAT16), 0) == AccessPattern::COLUMNS);
    EXPECT(pattern(array_of({301, 200001}, FK_FLOAT32), 0) == AccessPattern::SHORT_COLUMNS);
    EXPECT(pattern(array_of({5880504, 22}, FK_INT16), 0) == AccessPattern::TILES);
    EXPECT(pattern(array_of({3, 22369616}, FK_FLOAT32), 0) == AccessPattern::TILES);
    EXPECT(pattern(without_first_column(array_of({20, 64, 104856}, FK_INT16)), 0) ==
           AccessPattern::TILES);
}

void no_large_reduction_goes_item_by_item(const DeviceProps &props) {
    for (int i = 0; i < CASES; i++) {
        const fk_dtype dtype = random_dtype();
        const View whole =
            array_of(random_shape(ARRAY_BYTES / fk_dtype_size(dtype), 2 + i % 5), dtype);
        const View in =
            i % 3 || whole.shape[whole.ndim - 1] < 16 ? whole : without_first_column(whole);
        const Reduction job = argmax_of(in, int(generator() % in.ndim));
        const AccessPattern pattern = choose_pattern(props, job);
        EXPECT(pattern != AccessPattern::ITEMS);
        if (pattern != AccessPattern::TILES) continue;
        const ReduceTiles tiles = plan_reduce_tiles(props, job).value();
        EXPECT(tiles.shared_bytes >= 10 << 10 && tiles.shared_bytes <= 48 << 10);
        EXPECT(tiles.load.segment_bytes >= 128);
        EXPECT(tiles.blocks() >= 2 * props.multiprocessors);
        EXPECT(tiles.parts == 1 || tiles.parts * job.slices * sizeof(Partial<int64_t>) <= 4 << 20);
    }
}

/* ---- Transforms ---- */

AxisTransform transform_of(const View &dst, int axis, fk_order order = FK_NATURAL) {
    static const uint8_t signs = 0;
    const int64_t length = dst.shape[axis], odd = length / lowest_bit(length);
    const fk_base_matrix base = odd > 1 ? fk_base_matrix{4 * odd, &signs, nullptr} : NO_BASE;
    fk_hadamard_params params = {};
    params.factor = 1, params.divisor = 1, params.order = order;
    params.work = dst.dtype == FK_FLOAT64 ? FK_FLOAT64 : FK_FLOAT32;
    return {params, axis, base, length, floor_log2(length / base.order), nullptr};
}

/* The accesses to shared memory that one instruction of the first warp takes in a round. */
int count_accesses(const Round &round, int work_bytes) {
    std::vector<int> in_bank(WARP * 4 / work_bytes);
    for (size_t lane = 0; lane < in_bank.size(); lane++) {
        uint32_t place = 0;
        for (int bit = 0; bit < WARP_BITS; bit++)
            place ^= lane >> bit & 1 ? round.thread_masks[bit] : 0;
        in_bank[place % in_bank.size()]++;
    }
    return *std::max_element(in_bank.begin(), in_bank.end());
}

void transforms_fit_the_gpu_and_have_whole_sectors(const DeviceProps &props) {
    int rounds = 0, conflicts = 0, passes = 0, short_runs = 0;
    for (int i = 0; i < CASES; i++) {
        const fk_dtype dtype = std::array{FK_BFLOAT16, FK_FLOAT32, FK_FLOAT64}[i % 3];
        const int64_t length = i % 4 ? int64_t{4} << generator() % 17
                                     : (12 + 8 * (generator() % 4)) << generator() % 11;
        Shape shape =
            random_shape(ARRAY_BYTES / fk_dtype_size(dtype) / length, 1 + generator() % 3);
        const int axis = int(generator() % (shape.size() + 1));
        shape.insert(shape.begin() + axis, length);
        const View dst = destination_of(shape, dtype), src = array_of(shape, dtype);
        const AxisTransform job = transform_of(dst, axis, i % 4 == 1 ? FK_SEQUENCY : FK_NATURAL);
        const Route route = choose_route(props, job, dst, src);
        const View between = destination_of(shape, job.params.work);
        EXPECT(!route.copies_first && route.passes.count >= 1 && route.passes.count <= 2);
        int stages = 0;
        for (const Pass *pass = route.passes.at; pass < route.passes.at + route.passes.count;
             pass++, passes++) {
            const TilePlan plan = plan_tile_pass(props, job, *pass, pass->is_last ? dst : between,
                                                 pass->is_first ? src : between);
            EXPECT(plan.shared_bytes <= props.shared_bytes &&
                   plan.threads <= max_tile_threads(plan.has_base));
            EXPECT(props.architecture >= 90 || plan.pass.cluster_bits == 0);
            short_runs += std::min(plan.run_bytes[DST], plan.run_bytes[SRC]) < 32;
            for (int r = 0; r < plan.pass.round_count; r++, rounds++) {
                stages += plan.pass.rounds[r].stages;
                conflicts += plan.shared_bytes &&
                             count_accesses(plan.pass.rounds[r], work_bytes(job.params.work)) > 2;
            }
        }
        EXPECT(stages == job.stages);
    }
    EXPECT(short_runs < passes / 20);
    EXPECT(conflicts < rounds / 50);
}

void usual_transforms_take_one_pass() {
    auto passes = [](const Shape &shape, fk_dtype dtype, int axis, fk_order order = FK_NATURAL) {
        const View dst = destination_of(shape, dtype);
        return choose_route(H100, transform_of(dst, axis, order), dst, array_of(shape, dtype))
            .passes.count;
    };
    EXPECT(passes({4096, 16383}, FK_FLOAT32, 0) == 1);
    EXPECT(passes({768, 87381}, FK_FLOAT32, 0) == 1);
    EXPECT(passes({1024, 65536}, FK_FLOAT32, 1) == 1);
    EXPECT(passes({32768, 4096}, FK_BFLOAT16, 1, FK_SEQUENCY) == 1);
    EXPECT(passes({4, 1 << 24}, FK_FLOAT32, 1) == 2);

    const View planes = destination_of({4096, 128, 128}, FK_FLOAT32);
    AxisTransform both = transform_of(planes, 2, FK_SEQUENCY);
    both.second_axis = 1, both.second_stages = 7;
    EXPECT(split_into_passes(H100, both, planes, array_of({4096, 128, 128}, FK_FLOAT32)).cost < 2);
}

void long_16_bit_rows_of_a_transposed_array_are_copied_first() {
    const View dst = destination_of({8192, 16384}, FK_FLOAT16);
    View src = array_of({16384, 8192}, FK_FLOAT16);
    std::swap(src.shape[0], src.shape[1]), std::swap(src.strides[0], src.strides[1]);
    const Route route = choose_route(H100, transform_of(dst, 1), dst, src);
    EXPECT(route.copies_first && route.passes.count == 1);
}

void model_widths_fit_the_tensor_cores_of_recent_gpus() {
    const uint8_t signs = 0; /* A planner does not read them. */
    for (const int order : {12, 20, 28, 36, 60, 148, 172, 428, 684, 924})
        for (int stages = 3; order << stages <= 32768; stages++) {
            FastPass pass = {};
            pass.dst_dtype = pass.src_dtype = FK_BFLOAT16, pass.stages = stages;
            pass.length = order << stages, pass.count = int64_t{pass.length} << 12;
            const fk_base_matrix base = {order, &signs, nullptr};
            const auto plan = plan_tensor_cores(H100, pass, base);
            EXPECT(plan && plan->kernel == TensorKernel::PLAIN &&
                   !plan_tensor_cores(T4, pass, base));
            EXPECT(plan && plan->shared_bytes <= H100.shared_bytes &&
                   plan->warps <= MAX_TENSOR_WARPS && plan->job.factors[0].strips_at_once > 0);
        }
}

} // namespace

int main() {
    for (const DeviceProps &props : {H100, T4}) {
        permutations_have_long_runs_and_repeat_little(props);
        no_large_reduction_goes_item_by_item(props);
        transforms_fit_the_gpu_and_have_whole_sectors(props);
    }
    aligned_transpose_stores_only_vectors();
    each_kind_of_reduction_has_its_pattern();
    usual_transforms_take_one_pass();
    model_widths_fit_the_tensor_cores_of_recent_gpus();
    long_16_bit_rows_of_a_transposed_array_are_copied_first();
    return failures != 0;
}
