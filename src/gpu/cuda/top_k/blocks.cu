/* A block takes one slice. It keeps the keys of the top level in shared memory, and lists about k
 * of the best. At each level below, it lists the items of the listed groups that reach the same
 * key. If those are too many, it selects among them again. The last list is sorted. */
#include "gpu/cuda/top_k/block_sort.cuh"
#include "gpu/cuda/top_k/plan.cuh"
#include "gpu/cuda/top_k/radix_select.cuh"

namespace {

constexpr int MAX_THREADS = 1024;

/* Where the parts of shared memory start. The keys share their place with the second list. */
struct SharedLayout {
    int list_room; /* in entries */
    int first_list, second_list, bytes;

    SharedLayout(const TopK &job, int threads, int64_t keys)
        : list_room(int(job.k + job.k / 2) + WARP) {
        const int entry = entry_bytes(job);
        const int list_bytes = int(round_up(list_slots(list_room) * entry, VECTOR_BYTES));
        first_list = int(sizeof(SelectionMemory) + threads * BINS_PER_THREAD * sizeof(uint32_t));
        second_list = first_list + list_bytes;
        bytes = second_list + std::max(list_bytes, int(keys) * (entry == 16 ? 8 : 4));
    }
};

/* Lists the entries that reach `bound`, in any order and as far as there is room. Returns how many
 * reach it. */
template <class Entry, class Source>
__device__ __forceinline__ int collect(const Slice<Entry> &slice, Source source, Entry bound,
                                       SharedList<Entry> list, int room, SelectionMemory &shared) {
    __syncthreads();
    if (threadIdx.x == 0) shared.listed = 0;
    __syncthreads();
    source([&](auto key, auto position) {
        const Entry entry = slice.entry_of(key, position);
        if (entry < bound) return;
        if (const int slot = atomicAdd(&shared.listed, 1u); slot < room) list[slot] = entry;
    });
    __syncthreads();
    return shared.listed;
}

template <class Entry>
__device__ void write_in_order(const Slice<Entry> &slice, SharedList<Entry> list, int count, int k,
                               int few) {
    /* For this few, counting each entry's place is quicker than sorting. */
    if (count > few) {
        list.sort(count);
        for (int place = threadIdx.x; place < k; place += blockDim.x)
            slice.write(place, list[place]);
        return;
    }
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const Entry entry = list[i];
        int place = 0;
#pragma unroll 8
        for (int other = 0; other < count; other++) place += list[other] > entry;
        if (place < k) slice.write(place, entry);
    }
}

template <class Entry>
__global__ void __launch_bounds__(MAX_THREADS)
    select_in_blocks(const __grid_constant__ TopK job, SharedLayout layout, int few) {
    using Word = WordOf<Entry>;
    SelectionMemory &shared = *dynamic_shared<SelectionMemory>();
    SharedList<Entry> list = {reinterpret_cast<Entry *>(dynamic_shared() + layout.first_list)},
                      other = {reinterpret_cast<Entry *>(dynamic_shared() + layout.second_list)};
    const Slice<Entry> slice(job, blockIdx.x);
    /* Listing a few more than k often saves a pass. */
    const int k = int(job.k), limit = k + k / 8 + 4, n_keys = int(job.levels[job.top_level].length);
    grid_dependency_sync();

    /* Each thread reads back only the keys that it stored. */
    Word *const keys = reinterpret_cast<Word *>(other.slots);
    slice.read(
        job.top_level, threadIdx.x, n_keys, blockDim.x, [](Word i) { return i; },
        [&](Word i, Word key, Word) { keys[i] = key; });
    auto top_level = [&](auto body) {
#pragma unroll 4
        for (int i = threadIdx.x; i < n_keys; i += blockDim.x) body(keys[i], Word(i));
    };
    Entry bound = radix_select(slice, top_level, k, limit, shared);
    int count = collect(slice, top_level, bound, list, layout.list_room, shared);

    for (int level = job.top_level - 1; level >= 0; level--) {
        const SharedList<Entry> groups = list;
        const Word n_groups = count;
        list = other, other = groups;
        auto in_groups = [&](auto body) {
            auto group_at = [&](Word j) { return groups[uint32_t(j)]; };
            slice.read(
                level, threadIdx.x, slice.count_in_groups(level, n_groups), blockDim.x,
                [&](Word i) { return slice.position_in_groups(level, n_groups, group_at, i); },
                [&](Word, Word key, Word position) { body(key, position); });
        };
        bound = slice.entry_of(slice.key_of(bound), slice.position_mask());
        while ((count = collect(slice, in_groups, bound, list, layout.list_room, shared)) >
               layout.list_room)
            bound = radix_select(slice, in_groups, k, limit, shared);
    }
    write_in_order(slice, list, count, k, few);
}

/* Few slices get more threads each, which shortens the time that one takes. */
int count_threads(const DeviceProps &props, const TopK &job) {
    const int64_t ITEMS_PER_THREAD = tune("IPT", 32), LEAST_ITEMS_PER_THREAD = tune("LIPT", 4),
                  THREADS_PER_MULTIPROCESSOR = 1024;
    int64_t items = job.levels[job.top_level].length;
    for (int level = 1; level <= job.top_level; level++)
        items = std::max(items, job.k << job.levels[level].group_bits);
    const int64_t to_fill = props.multiprocessors * THREADS_PER_MULTIPROCESSOR / job.slices;
    const int64_t wanted = std::max({items * 3 / 2 / ITEMS_PER_THREAD, job.k / tune("KPT", 2),
                                     std::min(to_fill, items / LEAST_ITEMS_PER_THREAD)});
    return 1 << floor_log2(std::clamp<int64_t>(wanted, WARP, MAX_THREADS));
}

} // namespace

int64_t top_level_room(const DeviceProps &props, const TopK &job) {
    constexpr int64_t MAX_K = 4096, MAX_KEY_BYTES = 64 << 10;
    if (job.k > MAX_K) return -1;
    const SharedLayout layout(job, MAX_THREADS, 0);
    if (layout.bytes > props.shared_bytes) return -1;
    return std::min<int64_t>(props.shared_bytes - layout.second_list, MAX_KEY_BYTES) /
           (entry_bytes(job) == 16 ? 8 : 4);
}

void launch_blocks(const StreamGuard &stream, const TopK &job) {
    const int threads = count_threads(stream.props(), job);
    const SharedLayout layout(job, threads, job.levels[job.top_level].length);
    with_entry_type(job, [&](auto entry) {
        stream.launch(select_in_blocks<decltype(entry)>, Grid(job.slices, 1, true), threads,
                      layout.bytes, job, layout, tune("FEW", 96));
    });
}
