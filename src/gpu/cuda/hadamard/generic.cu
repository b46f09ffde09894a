/* The generic kernels, for any dtype, strides, padding and order. Each pass transforms one digit of
 * the index in shared memory, for a batch of all the other indices. The base matrix is a pass of
 * its own. */
#include <type_traits>

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/hadamard/plan.cuh"

namespace {

enum { DST, SRC, POSITION };
constexpr int THREADS = 256, TILE_BITS = 12;
/* A tile holds at most 2^BATCH_BITS transforms; at least 2^RUN_BITS where those lie side by side.
 */
constexpr int BATCH_BITS = 9, RUN_BITS = 4;

/* An array along the axis. Complex items are two real ones. */
struct AxisView {
    char *data;
    int64_t step;
    fk_dtype dtype;
    fk_order order;
    const void *signs;
};

struct Pass {
    AxisView dst, src;
    int64_t available, signs_length, batches, divisor;
    double factor;
    int *overflow;
    int length_bits, divisor_bits, done, stages, batch_bits; /* divisor_bits: its log2, or -1 */
    bool batch_is_inner;
    Loops<3> batch;
};

using Wide = unsigned __int128;

/* The type of the signs, and of the base matrix's entries. */
template <class Work> using Factor = std::conditional_t<sizeof(Work) == 16, int64_t, Work>;

template <class Work>
using Signed = std::conditional_t<sizeof(Work) == 16, __int128,
                                  std::conditional_t<sizeof(Work) == 8, int64_t, int32_t>>;

template <class Work>
constexpr fk_dtype DTYPE = std::is_same_v<Work, float>    ? FK_FLOAT32
                           : std::is_same_v<Work, double> ? FK_FLOAT64
                           : sizeof(Work) == 4            ? FK_INT32
                           : sizeof(Work) == 8            ? FK_INT64
                                                          : WIDE_WORK;

/* Returns whether the value fits. */
template <class Work> __device__ bool write_integer(char *at, fk_dtype dtype, Work value) {
    if (dtype == DTYPE<Work>) return as<Work>(at) = value, true;
    if (dtype == FK_INT32) return (as<int32_t>(at) = int32_t(value)) == Signed<Work>(value);
    return (as<int64_t>(at) = int64_t(value)) == Signed<Work>(value);
}

template <class Sum> __device__ Sum floor_divide(const Pass &pass, Sum sum) {
    if (pass.divisor_bits >= 0) return sum >> pass.divisor_bits;
    const Sum sign = -Sum(sum < 0), magnitude = sum ^ sign;
    if constexpr (sizeof(Sum) == 16) {
        /* A wide sum is below 2^95 and its divisor below 2^31, so two 64-bit steps do. */
        const uint64_t upper = uint64_t(magnitude >> 32), quotient = upper / pass.divisor;
        const uint64_t lower = (upper - quotient * pass.divisor) << 32 | uint32_t(magnitude);
        return (Sum(quotient) << 32 | lower / pass.divisor) ^ sign;
    }
    return Sum(uint64_t(magnitude) / pass.divisor) ^ sign;
}

/* Returns the position in `order` of the coefficient whose natural index is `position`. */
__device__ int64_t permuted_index(int64_t position, int bits, fk_order order) {
    if (order == FK_NATURAL || bits == 0) return position;
    const uint64_t dyadic = __brevll(position) >> (64 - bits);
    return position >> bits << bits |
           (order == FK_SEQUENCY ? fk_sequency_of_dyadic(dyadic, bits) : dyadic);
}

template <class Work>
__device__ Work with_sign(const Pass &pass, const AxisView &axis_view, int64_t position,
                          Work value) {
    const auto *signs = static_cast<const Factor<Work> *>(axis_view.signs);
    return signs ? value * Work(signs[position % pass.signs_length]) : value;
}

template <class Work> __device__ Work load(const Pass &pass, int64_t offset, int64_t position) {
    int64_t place = permuted_index(position, pass.length_bits, pass.src.order);
    char *at = pass.src.data + offset + place * pass.src.step;
    Work value = place >= pass.available         ? 0
                 : pass.src.dtype == DTYPE<Work> ? as<Work>(at)
                                                 : read<Work>(at, pass.src.dtype);
    return with_sign(pass, pass.src, position, value);
}

template <class Work>
__device__ void store(const Pass &pass, int64_t offset, int64_t position, Work value) {
    char *at = pass.dst.data + offset +
               permuted_index(position, pass.length_bits, pass.dst.order) * pass.dst.step;
    if constexpr (std::is_floating_point_v<Work>) {
        write_float(at, pass.dst.dtype,
                    with_sign(pass, pass.dst, position, value * Work(pass.factor)));
    } else {
        value = with_sign(pass, pass.dst, position, Work(floor_divide(pass, Signed<Work>(value))));
        if (!write_integer(at, pass.dst.dtype, value) && pass.overflow) *pass.overflow = 1;
    }
}

/* Shared memory holds the start of each transform of a tile, and then the tile. */
constexpr int STARTS_BYTES = sizeof(Offsets<3>) << BATCH_BITS;

template <class Work>
__global__ void __launch_bounds__(THREADS) butterflies(const __grid_constant__ Pass pass) {
    extern __shared__ __align__(16) char shared[];
    auto *starts = reinterpret_cast<Offsets<3> *>(shared);
    Work *tile = reinterpret_cast<Work *>(shared + STARTS_BYTES);
    const int64_t first = int64_t{blockIdx.x} << pass.batch_bits;
    const int batch_items = int(min(int64_t{1} << pass.batch_bits, pass.batches - first));
    const int items = 1 << (pass.batch_bits + pass.stages);
    const int digit_shift = pass.batch_is_inner ? pass.batch_bits : 0,
              batch_shift = pass.batch_is_inner ? 0 : pass.stages;
    auto batch_item_of = [&](int i) { return i >> batch_shift & ((1 << pass.batch_bits) - 1); };
    auto position_of = [&](int i) {
        return starts[batch_item_of(i)].of[POSITION] +
               (int64_t{i >> digit_shift & ((1 << pass.stages) - 1)} << pass.done);
    };

    for (int i = threadIdx.x; i < batch_items; i += THREADS)
        starts[i] = pass.batch.offsets(first + i);
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < items; i += THREADS)
        tile[i] = batch_item_of(i) < batch_items
                      ? load<Work>(pass, starts[batch_item_of(i)].of[SRC], position_of(i))
                      : 0;
    /* Two stages at a time halve the traffic through shared memory. */
    int bit = digit_shift;
    for (; bit + 2 <= digit_shift + pass.stages; bit += 2) {
        __syncthreads();
        for (int quad = threadIdx.x; quad < items / 4; quad += THREADS) {
            Work *points = tile + quad + 3 * (quad >> bit << bit);
            const Work a = points[0], b = points[1 << bit], c = points[2 << bit],
                       d = points[3 << bit];
            const Work low_sum = a + b, low_difference = a - b;
            const Work high_sum = c + d, high_difference = c - d;
            points[0] = low_sum + high_sum, points[1 << bit] = low_difference + high_difference;
            points[2 << bit] = low_sum - high_sum,
                        points[3 << bit] = low_difference - high_difference;
        }
    }
    if (bit < digit_shift + pass.stages) {
        __syncthreads();
        for (int pair = threadIdx.x; pair < items / 2; pair += THREADS) {
            int low = pair + (pair >> bit << bit), high = low + (1 << bit);
            Work a = tile[low], b = tile[high];
            tile[low] = a + b;
            tile[high] = a - b;
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < items; i += THREADS)
        if (batch_item_of(i) < batch_items)
            store(pass, starts[batch_item_of(i)].of[DST], position_of(i), tile[i]);
}

constexpr int MATMUL_ROWS = 8;

/* Column by column, `pitch` entries apart. */
template <class Work>
__global__ void unpack_base_matrix(Work *matrix, const uint8_t *packed_signs, int order,
                                   int pitch) {
    const int column = blockIdx.x;
    for (int row = threadIdx.x; row < pitch; row += blockDim.x)
        matrix[column * pitch + row] =
            Work(row < order ? base_entry(packed_signs, order, row, column) : 0);
}

/* Each thread forms MATMUL_ROWS rows of one product. The source has the working type. */
template <class Work>
__global__ void base_matmul(const __grid_constant__ Pass pass, const Factor<Work> *matrix,
                            int order, int pitch) {
    const int groups = pitch / MATMUL_ROWS, first_row = blockIdx.x % groups * MATMUL_ROWS;
    const int64_t batch_item = int64_t{blockIdx.x / groups} * THREADS + threadIdx.x;
    if (batch_item >= pass.batches) return;
    const Offsets<3> start = pass.batch.offsets(batch_item);
    Work sums[MATMUL_ROWS] = {};
    for (int64_t column = 0; column < order; column++) {
        Work item = as<Work>(pass.src.data + start.of[SRC] +
                             (start.of[POSITION] + (column << pass.done)) * pass.src.step);
        for (int r = 0; r < MATMUL_ROWS; r++)
            sums[r] += Work(matrix[column * pitch + first_row + r]) * item;
    }
#pragma unroll
    for (int r = 0; r < MATMUL_ROWS; r++)
        if (first_row + r < order)
            store(pass, start.of[DST], start.of[POSITION] + (int64_t{first_row + r} << pass.done),
                  sums[r]);
}

AxisView axis_view_of(const View &view, int axis) {
    return {view.data, view.strides[axis], fk_part_dtype(view.dtype), FK_NATURAL, nullptr};
}

/* A pass over a digit of `extent` values above `done` bits. */
Pass plan_pass(const AxisTransform &job, const View &dst, const View &src, int done, int64_t extent,
               int tile_bits, bool first, bool last) {
    const fk_hadamard_params &params = job.params;
    Pass pass;
    pass.dst = axis_view_of(dst, job.axis), pass.src = axis_view_of(src, job.axis);
    if (first)
        pass.src.order = params.inverse ? params.order : FK_NATURAL,
        pass.src.signs = params.inverse ? nullptr : params.signs;
    if (last)
        pass.dst.order = params.inverse ? FK_NATURAL : params.order,
        pass.dst.signs = params.inverse ? params.signs : nullptr;
    pass.available = src.shape[job.axis], pass.signs_length = params.signs_length;
    pass.factor = last ? params.factor : 1, pass.divisor = last ? params.divisor : 1;
    pass.divisor_bits = pass.divisor & (pass.divisor - 1) ? -1 : floor_log2(pass.divisor);
    pass.overflow = last ? job.overflow : nullptr;
    pass.length_bits = floor_log2(job.length), pass.done = done, pass.stages = floor_log2(extent);

    if (fk_is_complex(dst.dtype)) pass.batch.add({2, {dst.itemsize / 2, src.itemsize / 2}});
    for (int axis = 0; axis < dst.ndim; axis++)
        if (axis != job.axis)
            pass.batch.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
    pass.batch.add({int64_t{1} << done, {0, 0, 1}});
    pass.batch.add({dst.shape[job.axis] / (extent << done), {0, 0, extent << done}});
    auto distance = [&](auto &loop) {
        return loop.strides[DST] + loop.strides[POSITION] * pass.dst.step;
    };
    pass.batch.simplify(distance);
    pass.batches = pass.batch.size();
    pass.batch_is_inner =
        pass.batch.count && std::abs(distance(pass.batch.at[0])) < std::abs(pass.dst.step) << done;
    pass.batch_bits = std::min({tile_bits - pass.stages, BATCH_BITS, ceil_log2(pass.batches)});
    return pass;
}

template <class Work>
void transform_as(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                  const View &src) {
    const bool tile_fits =
        STARTS_BYTES + (int(sizeof(Work)) << TILE_BITS) <= stream.props().shared_bytes;
    const int tile_bits = tile_fits ? TILE_BITS : TILE_BITS - 1;
    /* The first pass leaves room for the items that lie between those of the axis. */
    const int64_t part_bytes = dst.itemsize >> fk_is_complex(dst.dtype),
                  inner = std::abs(dst.strides[job.axis]) / part_bytes;
    const bool output_holds_intermediate =
        has_working_type(dst, job.params.work) && job.params.order == FK_NATURAL;
    const bool fits = job.stages <= tile_bits && !output_holds_intermediate;
    const int first_stages =
        std::min(job.stages, tile_bits - (fits ? 0 : std::min(RUN_BITS, ceil_log2(inner))));
    const bool needs_scratch =
        job.base.packed_signs || (first_stages < job.stages && !output_holds_intermediate);
    const int order = int(job.base.order), pitch = int(ceil_div(order, MATMUL_ROWS)) * MATMUL_ROWS;
    DeviceBuffer scratch(stream), packed_signs(stream), entries(stream);
    Factor<Work> *matrix = nullptr;
    if (job.base.packed_signs) {
        matrix = reinterpret_cast<Factor<Work> *>(entries.allocate(order * pitch * sizeof *matrix));
        stream.launch(unpack_base_matrix<Factor<Work>>, order, 128, 0, matrix,
                      upload_base_matrix(stream, packed_signs, job.base), order, pitch);
    }
    const View intermediate = needs_scratch ? working_like(scratch, dst, job.params.work) : dst;

    int done = 0;
    do {
        int stages = done ? std::min(job.stages - done, tile_bits - RUN_BITS) : first_stages;
        bool last = done + stages == job.stages && !job.base.packed_signs;
        Pass pass = plan_pass(job, last ? dst : intermediate, done ? intermediate : src, done,
                              int64_t{1} << stages, tile_bits, done == 0, last);
        stream.launch(butterflies<Work>, ceil_div(pass.batches, int64_t{1} << pass.batch_bits),
                      THREADS, STARTS_BYTES + (int(sizeof(Work)) << (pass.batch_bits + stages)),
                      pass);
        stream.note_write(pass.dst.data);
        done += stages;
    } while (done < job.stages);
    if (!job.base.packed_signs) return;
    Pass pass = plan_pass(job, dst, intermediate, done, order, tile_bits, false, true);
    stream.launch(base_matmul<Work>, ceil_div(pass.batches, THREADS) * (pitch / MATMUL_ROWS),
                  THREADS, 0, pass, static_cast<const Factor<Work> *>(matrix), order, pitch);
    stream.note_write(dst.data);
}

} // namespace

void generic_transform(const StreamGuard &stream, const AxisTransform &job, const View &dst,
                       const View &src) {
    switch (job.params.work) {
    case FK_FLOAT32: return transform_as<float>(stream, job, dst, src);
    case FK_FLOAT64: return transform_as<double>(stream, job, dst, src);
    case FK_INT32: return transform_as<uint32_t>(stream, job, dst, src);
    case WIDE_WORK: return transform_as<Wide>(stream, job, dst, src);
    case FK_INT64: return transform_as<uint64_t>(stream, job, dst, src);
    default: throw CudaError{cudaErrorInvalidValue};
    }
}
