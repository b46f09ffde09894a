/* A block takes one slice. It keeps the keys of the top level in shared memory, and lists about k
 * of the best. At each level below, it lists the items of the listed groups that reach the same
 * key. If those are too many, it selects among them again. The last list is sorted. */
#include "gpu/cuda/top_k/bucket_sort.cuh"
#include "gpu/cuda/top_k/plan.cuh"
#include "gpu/cuda/top_k/radix_select.cuh"

namespace {

constexpr int MAX_THREADS = 1024, MOST_PADDING = VECTOR_BYTES;

/* Where the parts of shared memory start. The keys share their place with the second list. */
struct SharedLayout {
    int list_room; /* in entries */
    int first_list, second_list, bytes;

    SharedLayout(const TopK &job, int threads, int64_t keys)
        : list_room(int(job.k + job.k / 2) + WARP) {
        const int entry = entry_bytes(job);
        const int list_bytes = int(round_up(list_slots(list_room) * entry, VECTOR_BYTES));
        first_list = int(sizeof(Exchange) + threads * BINS_PER_THREAD * sizeof(uint32_t));
        second_list = first_list + list_bytes;
        bytes =
            second_list + std::max(list_bytes, int(round_up(keys, QUAD)) * (entry == 16 ? 8 : 4));
    }
};

/* Lists the entries of a level that reach `bound`, in any order and as far as there is room.
 * Returns how many reach it. */
template <class Entry, class Source, class Word = WordOf<Entry>>
__device__ __forceinline__ int collect(const Slice<Entry> &slice, Source source, Word length,
                                       Entry bound, Entry *list, int room) {
    const Word least_key = slice.key_of(bound);
    __syncthreads();
    if (threadIdx.x == 0) exchange().listed = 0;
    __syncthreads();
    source([&](const Quad<Word> &quad, Word first) {
        uint32_t hits = 0;
#pragma unroll
        for (int i = 0; i < QUAD; i++) hits |= uint32_t{quad.keys[i] >= least_key} << i;
        for (; hits; hits &= hits - 1) {
            const int i = __ffs(hits) - 1;
            const Word key = i & 2 ? (i & 1 ? quad.keys[3] : quad.keys[2])
                                   : (i & 1 ? quad.keys[1] : quad.keys[0]);
            const Entry entry = slice.entry_of(key, first + i);
            if (entry < bound || first + i >= length) continue;
            if (const int slot = atomicAdd(&exchange().listed, 1u); slot < room) list[slot] = entry;
        }
    });
    __syncthreads();
    return exchange().listed;
}

template <class Entry>
__global__ void __launch_bounds__(MAX_THREADS)
    select_in_blocks(const __grid_constant__ TopK job, SharedLayout layout) {
    using Word = WordOf<Entry>;
    Entry *list = reinterpret_cast<Entry *>(dynamic_shared() + layout.first_list),
          *other = reinterpret_cast<Entry *>(dynamic_shared() + layout.second_list);
    const Slice<Entry> slice(job, blockIdx.x);
    /* Listing a few more than k often saves a pass. */
    const int k = int(job.k), limit = k + k / 8 + 4;
    const Word top_length = Word(job.levels[job.top_level].length);
    const Word top_padding = slice.padding_before(job.top_level);
    const int n_quads = int(quads_for(top_length + top_padding));

    /* Each thread reads back only the keys that it stored. */
    Quad<Word> *const quads = reinterpret_cast<Quad<Word> *>(other);
    KeyRange<Word> seen;
    slice.read(
        job.top_level, threadIdx.x, n_quads, blockDim.x, [](Word i) { return QUAD * i; },
        [&](Word i, const Quad<Word> &quad, Word) { quads[i] = quad, seen.add(quad); });
    auto top_level = [&](auto body) {
#pragma unroll 2
        for (int i = threadIdx.x; i < n_quads; i += blockDim.x)
            body(Quad<Word>(quads[i]), Word(QUAD * i) - top_padding);
    };
    Entry bound = radix_select(slice, top_level, seen, k, limit);
    int count = collect(slice, top_level, top_length, bound, list, layout.list_room);

    for (int level = job.top_level - 1; level >= 0; level--) {
        Entry *const groups = list;
        const Word n_groups = count, length = Word(job.levels[level].length);
        list = other, other = groups;
        auto in_groups = [&](auto body) {
            auto group_at = [&](Word j) { return groups[j]; };
            slice.read(
                level, threadIdx.x, quads_for(slice.count_in_groups(level, n_groups)), blockDim.x,
                [&](Word i) {
                    return slice.position_in_groups(level, n_groups, group_at, QUAD * i);
                },
                [&](Word, const Quad<Word> &quad, Word position) { body(quad, position); });
        };
        bound = slice.entry_of(slice.key_of(bound), slice.position_mask());
        while ((count = collect(slice, in_groups, length, bound, list, layout.list_room)) >
               layout.list_room) {
            seen = {};
            in_groups([&](const Quad<Word> &quad, Word) { seen.add(quad); });
            bound = radix_select(slice, in_groups, seen, k, limit);
        }
    }
    write_in_order(slice, list, count, k, bound, other);
}

/* Few slices get more threads each, which shortens the time that one takes. */
int count_threads(const DeviceProps &props, const TopK &job) {
    constexpr int64_t ITEMS_PER_THREAD = 20, LEAST_ITEMS_PER_THREAD = 4, RESULTS_PER_THREAD = 2;
    constexpr int64_t THREADS_PER_MULTIPROCESSOR = 1536;
    int64_t items = job.levels[job.top_level].length;
    for (int level = 1; level <= job.top_level; level++)
        items = std::max(items, job.k << job.levels[level].group_bits);
    const int64_t to_fill = props.multiprocessors * THREADS_PER_MULTIPROCESSOR / job.slices;
    const int64_t wanted = std::max({items / ITEMS_PER_THREAD, job.k / RESULTS_PER_THREAD,
                                     std::min(to_fill, items / LEAST_ITEMS_PER_THREAD)});
    return 1 << floor_log2(std::clamp<int64_t>(wanted, WARP, MAX_THREADS));
}

} // namespace

int64_t top_level_room(const DeviceProps &props, const TopK &job) {
    constexpr int64_t MAX_K = 4096, MAX_KEY_BYTES = 64 << 10;
    if (job.k > MAX_K) return -1;
    const SharedLayout layout(job, MAX_THREADS, 0);
    const int key_bytes = entry_bytes(job) == 16 ? 8 : 4;
    if (layout.bytes > props.shared_bytes) return -1;
    const int free_bytes =
        props.shared_bytes - layout.second_list - (MOST_PADDING + QUAD) * key_bytes;
    return std::min<int64_t>(free_bytes, MAX_KEY_BYTES) / key_bytes;
}

/* The launch is not programmatic. Kernels that overlap have to share one split of L1 and shared
 * memory, which can halve the speed of either. */
void launch_blocks(const StreamGuard &stream, const TopK &job) {
    const int threads = count_threads(stream.props(), job);
    const SharedLayout layout(job, threads, job.levels[job.top_level].length + MOST_PADDING);
    with_entry_type(job, [&](auto entry) {
        stream.launch(select_in_blocks<decltype(entry)>, job.slices, threads, layout.bytes, job,
                      layout);
    });
}
