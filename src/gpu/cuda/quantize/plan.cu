/* Chooses the tiles and the passes over the values.
 *
 * The kernels take aligned rows of the usual floats, and rotate them if the rotation is a power of
 * two that fits a tile. Any other layout or rotation goes through a temporary, one slab at a time,
 * which the cast or the Hadamard transform fills or empties. */
#include <cmath>

#include "core/slabs.h"
#include "gpu/cuda/hadamard/butterflies.cuh"
#include "gpu/cuda/ops.cuh"
#include "gpu/cuda/quantize/tiles.cuh"

namespace {

constexpr int64_t VECTOR_BYTES = 16;
/* For each multiprocessor. It is half of what one works on at a time. */
constexpr int PREFETCHED_ITEMS = 16 * WARP_ITEMS;

bool suits_kernels(fk_dtype dtype) {
    return dtype == FK_FLOAT32 || dtype == FK_FLOAT16 || dtype == FK_BFLOAT16;
}

/* Sets the job's rows. Returns false if the kernels cannot take the values as they lie. */
bool describe_rows(QuantizeTiles &job, const fk_array &values) {
    Loops<2> loops;
    for (int axis = values.ndim - 1; axis >= 0; axis--)
        loops.add({values.shape[axis], {values.strides[axis], loops.size()}});
    loops.simplify([](auto &loop) { return loop.strides[1]; });
    job.values = values.data, job.dtype = values.dtype, job.count = loops.size(), job.pitch = 0;
    if (!suits_kernels(values.dtype) || intptr_t(values.data) % VECTOR_BYTES || loops.count > 2)
        return false;
    if (loops.count && loops.at[0].strides[0] != values.itemsize) return false;
    if (loops.count < 2) return true;
    job.pitch = loops.at[1].strides[0];
    if (!job.pitch || job.pitch % VECTOR_BYTES || loops.at[0].extent % RUN ||
        job.count / RUN > INT32_MAX / 2)
        return false;
    job.row_runs = loops.at[0].extent / RUN;
    return true;
}

/* Whether a tile of so many items fits shared memory, beside the peaks of its blocks. */
bool fits_tile(const DeviceProps &props, int64_t items, int64_t block) {
    return items <= MAX_TILE_ITEMS &&
           (padded_index(int(round_up(items, WARP_ITEMS))) + items / block + 2) *
                   int64_t{sizeof(float)} <=
               props.shared_bytes;
}

/* A multiple of `unit` that leaves few threads idle, and is no larger than it has to be for that.
 */
int choose_tile_items(int64_t unit) {
    constexpr int64_t LEAST = 2 * WARP_ITEMS, MOST = 6 * WARP_ITEMS;
    auto use = [](int64_t items) { return double(items) / double(round_up(items, WARP_ITEMS)); };
    int64_t best = std::max<int64_t>(LEAST / unit, 1) * unit;
    for (int64_t items = best + unit; items <= MOST && use(best) < 0.95; items += unit)
        if (use(items) > use(best)) best = items;
    return int(best);
}

class Plan {
  public:
    Plan(const StreamGuard &stream, const fk_call &call)
        : stream(stream), call(call), params(call.params.quantize),
          decodes(call.op == FK_DEQUANTIZE), values(decodes ? call.out[0] : call.in[0]),
          last_axis(values.ndim - 1), rotation(params.rotation), signs(stream), temporary(stream) {
        describe_parts();
        fk_view_of(&slab, &values, values.shape);
        if (fk_array_size(&values) == 0) return; /* One empty tile stores the global scale. */
        plan_rotation();
        if (rotates_slabs || !describe_rows(job, values)) plan_slabs();
        plan_tiles();
    }

    /* One pass over the values, in which each slab goes through the phases from `first` to `last`.
     */
    void run_pass(fk_quantize_phase first, fk_quantize_phase last) {
        ptrdiff_t start[FK_MAX_DIMS] = {};
        do {
            fk_view views[2];
            const fk_array *part = fk_slab_at(&views[0], &values, slab.shape, start), *tiled = part;
            if (slab_memory) tiled = fk_c_order_view(&views[1], slab_memory, slab_dtype, part);
            if (slab_memory && !decodes) fill_temporary(*tiled, *part, start);
            describe_slab(*tiled, start);
            for (int phase = first; phase <= last; phase++) {
                job.phase = fk_quantize_phase(phase);
                (decodes ? launch_decode : launch_encode)(stream, job);
            }
            if (slab_memory && decodes) empty_temporary(*tiled, *part, start);
            stream.note_write(call.out->data);
        } while (job.count && fk_next_slab(&values, slab.shape, start));
    }

    QuantizeTiles job = {};
    bool splits_blocks = false, slabs_have_whole_blocks = true;

  private:
    void describe_parts() {
        const fk_array *parts = decodes ? call.in : call.out;
        job.codes = parts[FK_CODES].data, job.code_type = params.code_type,
        job.scale_type = params.scale_type;
        if (params.scale_type != FK_NO_SCALES) job.scales = parts[FK_SCALES].data;
        job.block = params.block,
        job.short_block = std::min<int64_t>(params.block, 2 * MAX_TILE_ITEMS);
        job.swizzled_columns = params.is_swizzled ? values.shape[last_axis] / params.block : 0;
        job.scaling = fk_scaling_for(params.code_type, params.scale_rule,
                                     params.global_scale ? params.global_scale : 1);
        if (!params.global_scale && call.n_in > 1)
            job.given_global_scale = reinterpret_cast<const float *>(call.in[call.n_in - 1].data);
        if (call.n_out > FK_GLOBAL_SCALE)
            job.stored_global_scale = reinterpret_cast<float *>(parts[FK_GLOBAL_SCALE].data);
        job.tile_items = WARP_ITEMS, job.factor = 1, job.top = INFINITY;
    }

    void plan_rotation() {
        if (rotation.signs && !rotation.signs_are_on_gpu) {
            char *uploaded = signs.allocate(rotation.signs_length * sizeof(float));
            stream.upload(uploaded, rotation.signs, rotation.signs_length * sizeof(float));
            rotation.signs = uploaded, rotation.signs_are_on_gpu = true;
        }
        const bool signs_suit =
            !rotation.signs || (rotation.block >= RUN && rotation.signs_length <= INT32_MAX / 2 &&
                                intptr_t(rotation.signs) % VECTOR_BYTES == 0);
        rotates_slabs = rotation.bases || !signs_suit ||
                        !fits_tile(stream.props(), rotation.block, params.block);
        if (rotates_slabs) return;
        job.stages = floor_log2(rotation.block), job.factor = float(rotation.factor);
        if ((job.signs = static_cast<const float *>(rotation.signs)))
            job.signs_length = rotation.signs_length;
    }

    /* A slab is a range of the array's C order. It is large enough to hide its launches, and small
     * beside the array. */
    void plan_slabs() {
        constexpr int64_t LEAST_ITEMS = 1 << 21, MOST_ITEMS = 1 << 24, SHARE = 16;
        const int64_t most =
            std::clamp<int64_t>(fk_array_size(&values) / SHARE, LEAST_ITEMS, MOST_ITEMS);
        const int64_t independent = fk_independent_items(&params);
        ptrdiff_t units[FK_MAX_DIMS];
        std::fill_n(units, last_axis, 1);
        units[last_axis] = independent <= most ? independent : fk_indivisible_items(&params);
        slab_dtype = rotates_slabs || !suits_kernels(values.dtype) ? FK_FLOAT32 : values.dtype;
        fk_c_order_view(&slab, nullptr, slab_dtype, &values);
        fk_cut_slab(&slab, units, most, true);
        slab_memory = temporary.allocate(fk_array_bytes(&slab.array) * (1 + clamps_slabs()));
        slabs_have_whole_blocks = slab.shape[last_axis] % params.block == 0;
    }

    void plan_tiles() {
        const int64_t least = std::max(int64_t{1} << job.stages, int64_t{THREAD_ITEMS}),
                      whole = fk_lcm(least, params.block);
        splits_blocks = !slabs_have_whole_blocks ||
                        !fits_tile(stream.props(), whole, params.block) ||
                        (decodes && whole > std::max<int64_t>(least, 4 * WARP_ITEMS));
        job.tile_items =
            choose_tile_items(splits_blocks ? std::max<int64_t>(least, WARP_ITEMS) : whole);
        job.tile_blocks = splits_blocks ? 0 : int(job.tile_items / params.block);
        job.tiles_ahead =
            stream.props().multiprocessors * std::max(1, PREFETCHED_ITEMS / job.tile_items);
        const fk_dtype_properties type = fk_dtype_info[slab_memory ? slab_dtype : values.dtype];
        if (!rotates_slabs)
            job.top = fk_float_of_bits(
                type.size == 4 ? FK_FLOAT_INFINITY - 1
                               : fk_widen_small_float(uint32_t(fk_max_finite_bits(type)), type));
    }

    void describe_slab(const fk_array &tiled, const ptrdiff_t *start) {
        describe_rows(job, tiled);
        job.first = 0;
        for (int axis = 0; axis <= last_axis; axis++)
            job.first = job.first * values.shape[axis] + start[axis];
        job.first_block = job.first / job.block;
        job.uniform_items = int(lowest_bit(job.block | job.first | job.tile_items | WARP_ITEMS));
        const bool peaks_stay_in_registers =
            job.block == job.uniform_items && 2 * job.block >= THREAD_ITEMS && !splits_blocks;
        const bool shares_peaks =
            !peaks_stay_in_registers && !decodes && job.scale_type != FK_NO_SCALES;
        job.shared_peaks = shares_peaks ? int(job.tile_items / job.block) + 2 : 0;
    }

    void rotate_slab(const fk_array &dst, const fk_array &src, const ptrdiff_t *start) const {
        fk_call transform = call;
        transform.in[0] = src, transform.out[0] = dst, transform.params.hadamard = rotation;
        if (rotation.signs) {
            /* A slab's signs start at its first column, and are as long as its rows or a rotation.
             */
            transform.params.hadamard.signs = static_cast<const float *>(rotation.signs) +
                                              start[last_axis] % rotation.signs_length;
            transform.params.hadamard.signs_length =
                std::min(rotation.signs_length, dst.shape[last_axis]);
        }
        run_hadamard(stream, transform);
    }

    void fill_temporary(const fk_array &tiled, const fk_array &part, const ptrdiff_t *start) const {
        const bool is_read_by_transform = rotates_slabs && suits_kernels(part.dtype);
        if (!is_read_by_transform)
            tiled.dtype == part.dtype ? copy(stream, tiled, part)
                                      : cast(stream, tiled, part, false);
        if (rotates_slabs) rotate_slab(tiled, is_read_by_transform ? part : tiled, start);
    }

    /* Values saturate at the range of float32, which a cast to float64 would not see to. They are
     * clamped on their way through a second temporary. */
    bool clamps_slabs() const { return decodes && rotates_slabs && values.dtype == FK_FLOAT64; }

    void empty_temporary(const fk_array &tiled, const fk_array &part,
                         const ptrdiff_t *start) const {
        if (rotates_slabs) rotate_slab(tiled, tiled, start);
        fk_array src = tiled;
        if (clamps_slabs()) {
            src.data += fk_array_bytes(&slab.array);
            cast(stream, src, tiled, true);
        }
        rotates_slabs || src.dtype != part.dtype ? cast(stream, part, src, true)
                                                 : copy(stream, part, src);
    }

    const StreamGuard &stream;
    const fk_call &call;
    const fk_quantize_params &params;
    const bool decodes;
    const fk_array &values;
    const int last_axis;
    fk_hadamard_params rotation; /* with its signs on the GPU */
    bool rotates_slabs = false;
    DeviceBuffer signs, temporary;
    fk_view slab; /* Without a temporary, the only slab is the whole array. */
    char *slab_memory = nullptr;
    fk_dtype slab_dtype = FK_FLOAT32;
};

} // namespace

fk_status run_quantize(const StreamGuard &stream, const fk_call &call) {
    const fk_quantize_params &params = call.params.quantize;
    const int64_t blocks = fk_array_size(call.in) / params.block;
    if (!blocks && params.scale_type != FK_E4M3_SCALES) return FK_OK;
    Plan plan(stream, call);
    DeviceFlag largest_peak(stream);
    DeviceBuffer split_peaks(stream);
    if (plan.splits_blocks) {
        plan.job.split_peaks =
            reinterpret_cast<int32_t *>(split_peaks.allocate(blocks * sizeof(int32_t)));
        check(cudaMemsetAsync(plan.job.split_peaks, 0, blocks * sizeof(int32_t), stream.handle));
    }
    if (params.is_swizzled && fk_array_size(&call.out[FK_SCALES]) > blocks)
        check(cudaMemsetAsync(plan.job.scales, 0, fk_array_size(&call.out[FK_SCALES]),
                              stream.handle));
    if (fk_computes_global_scale(&params, call.n_in)) {
        plan.job.largest_peak = largest_peak.allocate();
        plan.run_pass(FK_FIND_LARGEST_PEAK, FK_FIND_LARGEST_PEAK);
    }
    if (!plan.slabs_have_whole_blocks) plan.run_pass(FK_FIND_SPLIT_PEAKS, FK_FIND_SPLIT_PEAKS);
    plan.run_pass(plan.splits_blocks && plan.slabs_have_whole_blocks ? FK_FIND_SPLIT_PEAKS
                                                                     : FK_ENCODE,
                  FK_ENCODE);
    return FK_OK;
}

fk_status run_dequantize(const StreamGuard &stream, const fk_call &call) {
    if (fk_array_size(call.out)) Plan(stream, call).run_pass(FK_DECODE, FK_DECODE);
    return FK_OK;
}
