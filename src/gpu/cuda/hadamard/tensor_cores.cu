/* Whole transforms of length order << stages in one pass, for Ampere and later GPUs.
 *
 * A transform is a matrix with `order` rows. The base matrix mixes those rows, and the stages mix
 * the columns. The two steps commute, so the base matrix comes first, as a 16-bit product on the
 * tensor cores with float32 sums. That product is exact for 16-bit items. Other values enter it as
 * up to three bfloat16 terms, which hold all the bits of a float32. */
#include "gpu/cuda/digits.cuh"
#include "gpu/cuda/hadamard/butterflies.cuh"
#include "gpu/cuda/hadamard/matrix_cache.cuh"

namespace {

/* One instruction multiplies a fragment of 16 x 16 entries by 16 rows of 8 columns. A warp's task
 * is up to MAX_GROUPS groups of 16 rows of the result, in a strip of 64 columns. Columns are
 * counted through the transforms. */
constexpr int FRAGMENT = 16, MAX_GROUPS = 3, STRIP_BITS = 6, STRIP = 1 << STRIP_BITS;
/* The stages that are wider than a strip are done in a second round, from shared memory. */
constexpr int MAX_LATER_STAGES = 5;
/* Many small blocks hide each other's wait for memory best. */
constexpr int USUAL_TILE_ITEMS = 6 << 10, LEAST_WARPS = 4;

/* Groups and terms need registers, and so leave room for fewer threads. */
constexpr int max_threads(int groups, bool is_exact) {
    return groups == 3 ? 384 : groups == 1 && is_exact ? 768 : 512;
}

struct Job {
    FastPass pass;
    const uint4 *fragments;
    int order, depths;
    Divisor tasks_per_strip;
    int64_t transforms;
    int tile_transforms;
    bool stores_directly;
};

bool has_exact_items(const FastPass &pass) {
    return pass.src_dtype != FK_FLOAT32 && !pass.signs_before;
}

template <class Item>
__device__ void add_product(float (&sums)[4], uint4 fragment, uint32_t upper, uint32_t lower) {
#if __CUDA_ARCH__ >= 800
#define MULTIPLY(type)                                                                             \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                     \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                               \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(fragment.x), "r"(fragment.y), "r"(fragment.z), "r"(fragment.w), "r"(upper),          \
          "r"(lower))
    if constexpr (std::is_same_v<Item, __half>)
        MULTIPLY("f16");
    else
        MULTIPLY("bf16");
#undef MULTIPLY
#elif !defined(__CUDACC__) /* The tests compile this file for the host. */
    emulate_product<Item>(sums, fragment, upper, lower);
#else
    (void)sums, (void)fragment, (void)upper, (void)lower;
#endif
}

/* The first item of a column of the tile. */
__device__ int top_of(const Job &job, int column) {
    return ((column >> job.pass.stages) * job.order << job.pass.stages) +
           (column & ((1 << job.pass.stages) - 1));
}

/* A lane supplies RUN adjacent columns of four rows, one column to each of RUN instructions. */
constexpr int ROWS_PER_LANE = 4;

template <class Item, bool IS_EXACT, int GROUPS> class Product {
  public:
    float sums[GROUPS][RUN][4] = {};

    /* `column` is the first that this lane supplies. */
    __device__ __forceinline__ Product(const Job &job, int64_t origin, int column, int first_group)
        : job(job) {
        const FastPass &pass = job.pass;
        const int transform = column >> pass.stages, lane = threadIdx.x % WARP;
        const int64_t first_transform = int64_t{blockIdx.x} * job.tile_transforms;
        items =
            static_cast<const Item *>(pass.src) + (first_transform + transform) * pass.src_stride;
        if (!IS_EXACT && pass.signs_before)
            signs =
                pass.signs_before + (int(pass.signs_length) == pass.length
                                         ? 0
                                         : (origin + transform * pass.length) % pass.signs_length);
        position = (lane % 4 * 2 << pass.stages) + (column & ((1 << pass.stages) - 1));
        next_fragments = job.fragments + first_group * job.depths * WARP + lane;
#pragma unroll(IS_EXACT ? 2 : 1)
        for (int depth = 0; depth < job.depths; depth++) {
            add_rows();
            position += FRAGMENT << pass.stages, next_fragments += GROUPS * WARP;
        }
    }

  private:
    const Job &job;
    const Item *items;
    const float *signs = nullptr;
    const uint4 *next_fragments;
    int position; /* in its transform, of the lane's first row at this depth */

    __device__ int position_of(int row) const {
        return position + ((row % 2 + row / 2 * 8) << job.pass.stages);
    }

    /* Rows beyond the matrix's order lie beyond the transform's end, and so are zeros. */
    __device__ __forceinline__ void add_rows() {
        RunWords<Item> rows[ROWS_PER_LANE];
        uint4 fragments[GROUPS];
#pragma unroll
        for (int group = 0; group < GROUPS; group++)
            fragments[group] = next_fragments[group * WARP];
        load_padded_runs<Item>(
            rows, job.pass, [&](int row) { return items + uint32_t(position_of(row)); },
            [&](int row) { return job.pass.src_length - position_of(row); });
        if constexpr (IS_EXACT)
            add_products<Item>(fragments, [&](int row, int c) {
                return __byte_perm(rows[row].items[c / 2], rows[row + 1].items[c / 2],
                                   c % 2 ? 0x7632 : 0x5410);
            });
        else
            add_terms(fragments, rows);
    }

    /* pair(row, column) returns the 16-bit items of that row and the next. */
    template <class Type, class Pair>
    __device__ __forceinline__ void add_products(const uint4 (&fragments)[GROUPS], Pair pair) {
#pragma unroll
        for (int c = 0; c < RUN; c++) {
            const uint32_t upper = pair(0, c), lower = pair(2, c);
#pragma unroll
            for (int group = 0; group < GROUPS; group++)
                add_product<Type>(sums[group][c], fragments[group], upper, lower);
        }
    }

    /* The upper half of a float32 is a bfloat16, and what that leaves gives the next term. */
    __device__ __forceinline__ void add_terms(const uint4 (&fragments)[GROUPS],
                                              const RunWords<Item> (&rows)[ROWS_PER_LANE]) {
        constexpr int MOST_TERMS = 3;
        float values[ROWS_PER_LANE][RUN];
#pragma unroll
        for (int row = 0; row < ROWS_PER_LANE; row++) {
            Run<float, RUN> factors = {};
            if (signs && position_of(row) < job.pass.length)
                factors = *reinterpret_cast<const Run<float, RUN> *>(signs + position_of(row));
            for (int c = 0; c < RUN; c++) values[row][c] = item_of<Item>(rows[row], c);
            for (int c = 0; c < RUN && (sizeof(Item) == 2 || signs); c++)
                values[row][c] *= factors.items[c];
        }
#pragma unroll
        for (int term = 0; term < MOST_TERMS; term++) {
            add_products<__nv_bfloat16>(fragments, [&](int row, int c) {
                return __byte_perm(__float_as_uint(values[row][c]),
                                   __float_as_uint(values[row + 1][c]), 0x7632);
            });
            uint32_t all_bits = 0;
            for (int i = 0; i < ROWS_PER_LANE * RUN; i++)
                all_bits |= __float_as_uint(values[i / RUN][i % RUN]);
            /* With signs of 1 and -1, a bfloat16 is one term, and a float16 is two. */
            if (term + 1 == MOST_TERMS ||
                (sizeof(Item) == 2 && !__any_sync(~0u, all_bits & 0xffff)))
                break;
#pragma unroll
            for (int i = 0; i < ROWS_PER_LANE * RUN; i++) {
                float &value = values[i / RUN][i % RUN];
                const float upper = __uint_as_float(__float_as_uint(value) & 0xffff0000);
                value = term == 0 && value == upper
                            ? 0
                            : value - upper; /* An infinity leaves nothing. */
            }
        }
    }
};

/* A lane holds 2 * RUN adjacent columns of a row, and the four lanes beside each other hold a
 * strip. */
__device__ __forceinline__ void strip_stages(float (&v)[2 * RUN], int stages) {
    stages > RUN_BITS ? register_stages<RUN_BITS + 1>(v, 0, RUN_BITS + 1)
                      : register_stages<RUN_BITS + 1>(v, 0, RUN_BITS);
#pragma unroll
    for (int lane_bit = 0; lane_bit < 2; lane_bit++) {
        if (RUN_BITS + 1 + lane_bit >= stages) break;
        const float own_sign = threadIdx.x >> lane_bit & 1 ? -1 : 1;
#pragma unroll
        for (int i = 0; i < 2 * RUN; i++)
            v[i] = fmaf(v[i], own_sign, __shfl_xor_sync(~0u, v[i], 1 << lane_bit));
    }
}

/* The lanes of two rows of a strip then write different banks. */
__device__ float *shared_item(int index, int stages) {
    return dynamic_shared<float>() +
           (index ^ (index >> 3 & 4) ^ (index >> max(stages, STRIP_BITS) & 1) << 3);
}

/* `index` is that in the tile of the first of the lane's `runs` runs. */
__device__ __forceinline__ void finish_row(const Job &job, float (&v)[2 * RUN], int64_t origin,
                                           int index, int runs) {
    const int stages = job.pass.stages, second_run = stages > RUN_BITS ? RUN : job.order * RUN;
    strip_stages(v, stages);
    if (job.stores_directly) {
        if (runs > 0) store_runs<2, RUN>(job.pass, v, origin + index, second_run, runs);
        return;
    }
#pragma unroll
    for (int i = 0; i < 2 * RUN; i += 4)
        if (i / RUN < runs)
            *reinterpret_cast<float4 *>(shared_item(index + i / RUN * second_run + i % RUN,
                                                    stages)) = {v[i], v[i + 1], v[i + 2], v[i + 3]};
}

template <class Item, bool IS_EXACT, int GROUPS>
__device__ __forceinline__ void first_round(const Job &job, int64_t origin, int columns) {
    const int lane = threadIdx.x % WARP,
              tasks = (columns + STRIP - 1) / STRIP * job.tasks_per_strip.value;
    for (int task = threadIdx.x / WARP; task < tasks; task += blockDim.x / WARP) {
        uint32_t strip = task;
        const int first_group = job.tasks_per_strip.take_digit(strip) * GROUPS,
                  left = strip * STRIP;
        const Product<Item, IS_EXACT, GROUPS> product(
            job, origin, min(left + lane / 4 * RUN, columns - RUN), first_group);
        const int column = left + lane % 4 * 2 * RUN, top = top_of(job, column),
                  runs = min((columns - column) / RUN, 2);
#pragma unroll
        for (int half = 0; half < 2 * GROUPS; half++) {
            const int first_row = first_group * FRAGMENT + half * FRAGMENT / 2,
                      row = first_row + lane / 4;
            if (first_row >= job.order) break;
            float v[2 * RUN];
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++)
                v[i] = product.sums[half / 2][i % RUN][half % 2 * 2 + i / RUN];
            finish_row(job, v, origin, top + (row << job.pass.stages), row < job.order ? runs : 0);
        }
    }
}

template <int STAGES>
__device__ __forceinline__ void second_round(const Job &job, int64_t origin, int items) {
    constexpr int WIDTH_BITS = STAGES <= 3 ? 2 : MAX_LATER_STAGES - STAGES, WIDTH = 1 << WIDTH_BITS,
                  RUNS = 1 << STAGES;
    for (int start = threadIdx.x * WIDTH; start < items >> STAGES; start += blockDim.x * WIDTH) {
        const int first = (start >> STRIP_BITS << (STRIP_BITS + STAGES)) + start % STRIP;
        const float *const own = shared_item(first, job.pass.stages);
        float v[RUNS * WIDTH];
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            const auto run = *reinterpret_cast<const Run<float, WIDTH> *>(own + r * STRIP);
            for (int i = 0; i < WIDTH; i++) v[r * WIDTH + i] = run.items[i];
        }
        register_stages<WIDTH_BITS + STAGES>(v, WIDTH_BITS, WIDTH_BITS + STAGES);
        store_runs<RUNS, WIDTH>(job.pass, v, origin + first, STRIP);
    }
}

template <class Item, bool IS_EXACT, int GROUPS>
__global__ void __launch_bounds__(max_threads(GROUPS, IS_EXACT))
    transform_on_tensor_cores(const __grid_constant__ Job job) {
    const int64_t first = int64_t{blockIdx.x} * job.tile_transforms,
                  origin = first * job.pass.length;
    const int transforms = int(min(int64_t{job.tile_transforms}, job.transforms - first));
    first_round<Item, IS_EXACT, GROUPS>(job, origin, transforms << job.pass.stages);
    if (job.stores_directly) return;
    __syncthreads();
    with_constant<MAX_LATER_STAGES>(max(job.pass.stages - STRIP_BITS, 0), [&](auto stages) {
        second_round<decltype(stages)::value>(job, origin, transforms * job.pass.length);
    });
}

template <int GROUPS> auto kernel_for(const FastPass &pass) {
    if (pass.src_dtype == FK_FLOAT32) return transform_on_tensor_cores<float, false, GROUPS>;
    if (pass.src_dtype == FK_FLOAT16)
        return has_exact_items(pass) ? transform_on_tensor_cores<__half, true, GROUPS>
                                     : transform_on_tensor_cores<__half, false, GROUPS>;
    return has_exact_items(pass) ? transform_on_tensor_cores<__nv_bfloat16, true, GROUPS>
                                 : transform_on_tensor_cores<__nv_bfloat16, false, GROUPS>;
}

/* The more groups a task has, the less often each item is loaded. */
int groups_for(int order) {
    return order > 3 * FRAGMENT && order <= 4 * FRAGMENT
               ? 2
               : int(std::min<int64_t>(ceil_div(order, FRAGMENT), MAX_GROUPS));
}

int shared_bytes_for(int64_t items) { return int(round_up(items, STRIP) * sizeof(float)); }

/* The most warps, up to `most`, among which the tasks divide nearly evenly. */
int count_warps(int tasks, int most) { return int(ceil_div(tasks, ceil_div(tasks, most))); }

} // namespace

bool suits_tensor_cores(const DeviceProps &props, const FastPass &pass, fk_base_matrix base) {
    return props.architecture >= 80 && pass.stages >= RUN_BITS &&
           pass.stages <= STRIP_BITS + MAX_LATER_STAGES &&
           base.order << pass.stages <= props.shared_bytes / int(sizeof(float)) - STRIP;
}

/* The fragments are in the order of their use, and a lane's eight entries are those that the
 * instruction expects from that lane. The matrix is padded with zeros. */
const void *upload_fragments(const StreamGuard &stream, DeviceBuffer &scratch, const FastPass &pass,
                             fk_base_matrix base) {
    const bool is_float16 = has_exact_items(pass) && pass.src_dtype == FK_FLOAT16;
    const uint16_t one = is_float16 ? 0x3c00 : 0x3f80, minus_one = one | 0x8000;
    const int depths = int(ceil_div(base.order, FRAGMENT)), groups = groups_for(int(base.order)),
              count = int(round_up(depths, groups)) * depths * FRAGMENT * FRAGMENT;
    auto fill = [&](void *bytes) {
        for (int i = 0; i < count; i++) {
            const int lane = i / 8 % WARP, fragment = i / 8 / WARP;
            const int group = fragment / groups / depths * groups + fragment % groups,
                      depth = fragment / groups % depths;
            const int entry = base_entry(base, group * FRAGMENT + lane / 4 + i / 2 % 2 * 8,
                                         depth * FRAGMENT + lane % 4 * 2 + i % 2 + i / 4 % 2 * 8);
            static_cast<uint16_t *>(bytes)[i] = entry > 0 ? one : entry < 0 ? minus_one : 0;
        }
    };
    return cached_matrix(stream, scratch, base,
                         is_float16 ? MatrixLayout::FLOAT16_FRAGMENTS
                                    : MatrixLayout::BFLOAT16_FRAGMENTS,
                         count * sizeof(uint16_t), fill);
}

void launch_tensor_core_pass(const StreamGuard &stream, const FastPass &pass, int order,
                             const void *fragments) {
    const DeviceProps &props = stream.props();
    const int depths = int(ceil_div(order, FRAGMENT)), groups = groups_for(order);
    Job job = {pass,
               static_cast<const uint4 *>(fragments),
               order,
               depths,
               ceil_div(depths, groups),
               pass.count / pass.length,
               0,
               false};
    /* In place, no warp may write before all have read. */
    job.stores_directly = pass.stages <= STRIP_BITS && pass.src != pass.dst;
    /* A tile has whole strips if those fit. A small array is cut finer, for the multiprocessors to
     * share. */
    const int64_t unit = std::max(1, STRIP >> pass.stages),
                  wanted = std::min<int64_t>(USUAL_TILE_ITEMS, pass.count / props.multiprocessors) /
                           pass.length;
    job.tile_transforms = int(std::max<int64_t>(1, wanted / unit) * unit);
    auto tile_bytes = [&] {
        return job.stores_directly ? 0 : shared_bytes_for(job.tile_transforms * pass.length);
    };
    while (tile_bytes() > props.shared_bytes) job.tile_transforms--;

    const int most_warps = max_threads(groups, has_exact_items(pass)) / WARP;
    const int blocks =
        std::clamp(props.shared_bytes / std::max(tile_bytes(), 1), 1, most_warps / LEAST_WARPS);
    const int warps = count_warps(int(ceil_div(job.tile_transforms << pass.stages, STRIP)) *
                                      job.tasks_per_strip.value,
                                  most_warps / blocks);
    stream.launch(groups == 1   ? kernel_for<1>(pass)
                  : groups == 2 ? kernel_for<2>(pass)
                                : kernel_for<MAX_GROUPS>(pass),
                  ceil_div(job.transforms, job.tile_transforms), warps * WARP, tile_bytes(), job);
    stream.note_write(pass.dst);
}
