#include "gpu/cuda/hadamard/matrix_cache.cuh"
#include "gpu/cuda/hadamard/stages.cuh"
#include "gpu/cuda/hadamard/tile_access.cuh"

namespace {

/* Calls body(i, offset) with the offset in shared memory of each register i. */
template <class Work, class Body>
__device__ __forceinline__ void for_each_offset(const Round &round, uint32_t first, Body body) {
    for_each_register<REGISTER_BITS<Work>>(
        first * uint32_t(sizeof(Work)),
        [&](uint32_t at, int bit) { return at ^ round.register_masks[bit]; }, body);
}

/* Calls body(i, value) with the value in shared memory of each register i. */
template <class Work, class Body>
__device__ __forceinline__ void for_each_shared(const Round &round, uint32_t first, Body body) {
    for_each_offset<Work>(round, first,
                          [&](int i, uint32_t at) { body(i, as<Work>(dynamic_shared() + at)); });
}

template <class Work> __device__ Work multiply_add(Factor<Work> entry, Work value, Work sum) {
    if constexpr (std::is_floating_point_v<Work>)
        return fma(entry, value, sum);
    else
        return Work(entry) * value + sum;
}

/* The highest register bits are rows of the base matrix, and the others are columns of the tile. */
template <int ROW_BITS, class Work, int COUNT>
__device__ __forceinline__ void multiply_by_base(Work (&v)[COUNT], const TilePass &pass,
                                                 const Round &round, uint32_t first,
                                                 int own_group) {
    constexpr int ROWS = 1 << ROW_BITS, COLUMNS = COUNT / ROWS;
    using Block = Packed<Factor<Work>, ROWS * ROWS>;
    const Block *const blocks = static_cast<const Block *>(pass.matrix) + own_group * pass.groups;
#pragma unroll
    for (int i = 0; i < COUNT; i++) v[i] = 0;
#pragma unroll 1
    for (int group = 0; group < pass.groups; group++) {
        const Block block = blocks[group];
        for_each_shared<Work>(round, group << pass.tile_bits | first, [&](int i, Work value) {
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                Work &sum = v[row * COLUMNS + i % COLUMNS];
                sum = multiply_add<Work>(block.items[i / COLUMNS * ROWS + row], value, sum);
            }
        });
    }
}

/* Behind a branch of its own, each stage would also cost a move for every butterfly. */
template <int MOST_FIRST, class Work, int COUNT>
__device__ __forceinline__ void do_stages(Work (&v)[COUNT], const Round &round) {
    constexpr int BITS = REGISTER_BITS<Work>;
    with_constant<MOST_FIRST>(round.first_stage, [&](auto first) {
        constexpr int FIRST = decltype(first)::value;
        with_constant<BITS - FIRST>(round.stages, [&](auto count) {
            register_stages<BITS>(v, FIRST, FIRST + decltype(count)::value);
        });
    });
}

/* One thread's share of a round. */
struct Task {
    uint32_t group, index;
    uint32_t first; /* its first register's place in its group's shared memory */
};

template <int NUMBER_BITS>
__device__ __forceinline__ Task task_of(const Round &round, uint32_t number, uint32_t group) {
    uint32_t masks = 0;
#pragma unroll
    for (int bit = 0; bit < NUMBER_BITS; bit++)
        if (number & 1 << bit) masks ^= round.thread_masks[bit];
    return {group, masks >> SHARED_MASK_BITS, masks % (1 << SHARED_MASK_BITS)};
}

/* Reads the last round's values from all blocks of the cluster. Afterwards, a block has to wait at
 * the cluster's barrier before it exits, since others may still read its shared memory. */
template <class Work, int COUNT>
__device__ __forceinline__ void read_from_cluster([[maybe_unused]] Work (&v)[COUNT],
                                                  [[maybe_unused]] const Round &round,
                                                  [[maybe_unused]] uint32_t first) {
#if __CUDA_ARCH__ >= 900
    const uint32_t tile = dynamic_shared_address();
    __cluster_barrier_arrive(), __cluster_barrier_wait();
    for_each_offset<Work>(round, first, [&](int i, uint32_t at) {
        uint32_t remote;
        BitsOf<sizeof(Work)> bits;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(remote)
            : "r"(tile + at % (1 << RANK_SHIFT)), "r"(at >> RANK_SHIFT));
        if constexpr (sizeof(Work) == 4)
            asm volatile("ld.shared::cluster.b32 %0, [%1];" : "=r"(bits) : "r"(remote) : "memory");
        else
            asm volatile("ld.shared::cluster.b64 %0, [%1];" : "=l"(bits) : "r"(remote) : "memory");
        v[i] = reinterpret_cast<Work &>(bits);
    });
#endif
}

/* The values that were read have been used by now, so this has nothing to order. */
__device__ inline void release_cluster() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive_relaxed();
#endif
}

__device__ inline void wait_for_cluster() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_wait();
#endif
}

/* Without a base matrix, each thread has one task in a round. With one, all have equally many. */
template <class Work, bool IS_USUAL, bool HAS_BASE, bool IS_CLUSTER = false>
__global__ void __launch_bounds__(max_tile_threads(HAS_BASE))
    transform_tiles(const __grid_constant__ TilePass pass) {
    constexpr int BITS = REGISTER_BITS<Work>, MOST_FIRST = IS_USUAL ? MAX_PASSIVE_VECTOR_BITS : 0;
    constexpr int NUMBER_BITS = MAX_THREAD_BITS + (IS_CLUSTER ? MAX_CLUSTER_BITS : 0);
    const uint32_t block = IS_CLUSTER ? blockIdx.x >> pass.cluster_bits : blockIdx.x;
    const uint32_t thread =
        threadIdx.x + (blockIdx.x - (block << (IS_CLUSTER ? pass.cluster_bits : 0))) * blockDim.x;
    auto for_each_task = [&](const Round &round, auto body) {
        const int thread_bits = pass.tile_bits - BITS;
        int first = 0;
        do {
            const uint32_t number = first + thread;
            body(task_of<NUMBER_BITS>(round, number, HAS_BASE ? number >> thread_bits : 0));
        } while (HAS_BASE && (first += blockDim.x) < pass.groups << thread_bits);
    };
    Work v[1 << BITS];
    auto read = [&](const Round &round, const Task &task) {
        for_each_shared<Work>(round, task.group << pass.tile_bits | task.first,
                              [&](int i, Work value) { v[i] = value; });
    };
    /* If the compiler saw that these are the addresses that were read, it would keep all of them.
     */
    auto write = [&](const Round &round, const Task &task) {
        for_each_shared<Work>(round, task.group << pass.tile_bits | task.first | pass.zero,
                              [&](int i, Work &value) { value = v[i]; });
    };

    const Round &first = pass.rounds[0], &last = pass.rounds[MAX_ROUNDS - 1];
    const bool exchanges = HAS_BASE || IS_CLUSTER || pass.round_count > 1;
    for_each_task(first, [&](const Task &task) {
        TileAccess<Work, SRC, IS_USUAL>(pass, block, task.index, task.group).load(v);
        do_stages<MOST_FIRST>(v, first);
        if (exchanges)
            write(first, HAS_BASE ? task : task_of<NUMBER_BITS>(first, thread | pass.zero, 0));
    });
    if (exchanges) {
        __syncthreads();
#pragma unroll 1
        for (const Round *round = pass.rounds + 1; round < pass.rounds + pass.round_count - 1;
             round++) {
            for_each_task(*round, [&](const Task &task) {
                read(*round, task), do_stages<0>(v, *round), write(*round, task);
            });
            __syncthreads();
        }
    }
    for_each_task(last, [&](const Task &task) {
        if (HAS_BASE && (IS_USUAL || pass.matrix)) {
            with_constant<2>(IS_USUAL ? 2 : pass.row_bits, [&](auto bits) {
                multiply_by_base<decltype(bits)::value>(v, pass, last, task.first, task.group);
            });
        } else if constexpr (IS_CLUSTER) {
            read_from_cluster(v, last, task.first), do_stages<MOST_FIRST>(v, last),
                release_cluster();
        } else if (exchanges) {
            read(last, task), do_stages<MOST_FIRST>(v, last);
        }
        TileAccess<Work, DST, IS_USUAL>(pass, block, task.index, task.group).store(v);
    });
    if (IS_CLUSTER) wait_for_cluster();
}

template <class Work> auto kernel_for(const TilePlan &plan) {
    if constexpr (sizeof(Work) <= 8)
        if (plan.has_usual_dtypes)
            return plan.has_base            ? transform_tiles<Work, true, true>
                   : plan.pass.cluster_bits ? transform_tiles<Work, true, false, true>
                                            : transform_tiles<Work, true, false>;
    return transform_tiles<Work, false, true>;
}

template <class Entry>
const void *upload_blocks(const StreamGuard &stream, DeviceBuffer &scratch, fk_base_matrix base,
                          MatrixLayout layout) {
    const int order = int(base.order), rows = std::min(order, 4);
    return cached_matrix(stream, scratch, base, layout, order * order * sizeof(Entry),
                         [&](void *bytes) {
                             Entry *next = static_cast<Entry *>(bytes);
                             for (int top = 0; top < order; top += rows)
                                 for (int column = 0; column < order; column++)
                                     for (int row = top; row < top + rows; row++)
                                         *next++ = Entry(fk_base_entry(&base, row, column));
                         });
}

} // namespace

const void *upload_matrix_blocks(const StreamGuard &stream, DeviceBuffer &scratch,
                                 fk_base_matrix base, fk_dtype work) {
    return work == FK_FLOAT32
               ? upload_blocks<float>(stream, scratch, base, MatrixLayout::FLOAT32_BLOCKS)
           : work == FK_FLOAT64
               ? upload_blocks<double>(stream, scratch, base, MatrixLayout::FLOAT64_BLOCKS)
           : work == FK_INT32
               ? upload_blocks<int32_t>(stream, scratch, base, MatrixLayout::INT32_BLOCKS)
               : upload_blocks<int64_t>(stream, scratch, base, MatrixLayout::INT64_BLOCKS);
}

void launch_tile_pass(const StreamGuard &stream, const TilePlan &plan, fk_dtype work) {
    stream.launch(work == FK_FLOAT32   ? kernel_for<float>(plan)
                  : work == FK_FLOAT64 ? kernel_for<double>(plan)
                  : work == FK_INT32   ? kernel_for<uint32_t>(plan)
                  : work == FK_INT64   ? kernel_for<uint64_t>(plan)
                                       : kernel_for<Wide>(plan),
                  Grid(plan.blocks, 1 << plan.pass.cluster_bits), plan.threads, plan.shared_bytes,
                  plan.pass);
    stream.note_write(plan.pass.sides[DST].data);
}
