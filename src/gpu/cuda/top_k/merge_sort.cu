/* For a large k, each level's entries are sorted in global memory. Blocks sort chunks of them, and
 * pairs of runs are then merged until one is left. A run keeps only its best k entries. */
#include "gpu/cuda/top_k/block_sort.cuh"
#include "gpu/cuda/top_k/plan.cuh"
#include "gpu/cuda/top_k/slice.cuh"

namespace {

constexpr int THREADS = 256, CHUNK = THREADS * SORTED_PER_THREAD;

/* The entries of one level. Each slice has `room` for them, and a run starts at the place of its
 * first chunk. Each slice has `blocks` blocks of a launch. */
template <class Entry> struct Pass {
    const Entry *src;
    Entry *dst;
    int64_t room, count, k, blocks;

    __device__ int64_t slice() const { return blockIdx.x / blocks; }
    __device__ int64_t block() const { return blockIdx.x % blocks; }
};

/* Below the top level, `src` holds the sorted entries of the level above. */
template <class Entry>
__global__ void __launch_bounds__(THREADS)
    sort_chunks(const __grid_constant__ TopK job, int level, Pass<Entry> pass) {
    using Word = WordOf<Entry>;
    const Slice<Entry> slice(job, pass.slice());
    const SharedList<Entry> list = {dynamic_shared<Entry>()};
    const int64_t origin = pass.slice() * pass.room, first = pass.block() * CHUNK;
    const int count = int(min(int64_t{CHUNK}, pass.count - first));
    auto group_at = [&](Word j) { return pass.src[origin + j]; };
    auto position_at = [&](Word i) {
        const Word at = Word(first) + QUAD * i;
        return level == job.top_level ? at
                                      : slice.position_in_groups(level, Word(job.k), group_at, at);
    };
    slice.read(level, threadIdx.x, quads_for(count), THREADS, position_at,
               [&](Word at, const Quad<Word> &quad, Word position) {
                   for (int i = 0; i < QUAD; i++)
                       list[uint32_t(QUAD * at + i)] = slice.entry_of(quad.keys[i], position + i);
               });
    __syncthreads();
    list.sort(count);
    for (int i = threadIdx.x; i < count; i += THREADS) pass.dst[origin + first + i] = list[i];
}

/* Each thread moves one entry past the greater entries of the other run of its pair. */
template <class Entry>
__global__ void __launch_bounds__(THREADS) merge_runs(Pass<Entry> pass, int64_t run_length) {
    const int64_t kept = min(run_length, pass.k), thread = pass.block() * THREADS + threadIdx.x;
    const int64_t run = thread / kept, place = thread % kept, origin = pass.slice() * pass.room;
    if (run * run_length + place >= pass.count) return;
    const Entry entry = pass.src[origin + run * run_length + place];
    const int64_t other = (run ^ 1) * run_length;
    int64_t greater = 0, end = min(kept, pass.count - other);
    while (greater < end) {
        const int64_t middle = (greater + end) / 2;
        if (pass.src[origin + other + middle] > entry)
            greater = middle + 1;
        else
            end = middle;
    }
    if (place + greater < pass.k)
        pass.dst[origin + run / 2 * 2 * run_length + place + greater] = entry;
}

template <class Entry>
__global__ void __launch_bounds__(THREADS)
    write_sorted(const __grid_constant__ TopK job, Pass<Entry> pass) {
    const int64_t place = pass.block() * THREADS + threadIdx.x;
    if (place < job.k)
        Slice<Entry>(job, pass.slice()).write(place, pass.src[pass.slice() * pass.room + place]);
}

int64_t count_entries(const TopK &job, int level) {
    const int64_t length = job.levels[level].length;
    if (level == job.top_level) return length;
    const Level &above = job.levels[level + 1];
    return length - ((above.length - job.k) << above.group_bits);
}

template <class Entry> void sort_levels(const StreamGuard &stream, const TopK &job) {
    int64_t room = 0;
    for (int level = 0; level <= job.top_level; level++)
        room = std::max(room, count_entries(job, level));
    DeviceBuffer buffer(stream);
    Entry *src = reinterpret_cast<Entry *>(buffer.allocate(2 * job.slices * room * sizeof(Entry)));
    Entry *dst = src + job.slices * room;
    auto next_pass = [&](int64_t count, int64_t blocks) {
        std::swap(src, dst);
        return Pass<Entry>{src, dst, room, count, job.k, blocks};
    };
    for (int level = job.top_level; level >= 0; level--) {
        const int64_t count = count_entries(job, level);
        Pass<Entry> pass = next_pass(count, ceil_div(count, CHUNK));
        stream.launch(sort_chunks<Entry>, job.slices * pass.blocks, THREADS,
                      list_slots(CHUNK) * sizeof(Entry), job, level, pass);
        for (int64_t run_length = CHUNK; run_length < count; run_length *= 2) {
            pass =
                next_pass(count, ceil_div(ceil_div(count, run_length) * std::min(run_length, job.k),
                                          THREADS));
            stream.launch(merge_runs<Entry>, job.slices * pass.blocks, THREADS, 0, pass,
                          run_length);
        }
    }
    const Pass<Entry> pass = next_pass(job.k, ceil_div(job.k, THREADS));
    stream.launch(write_sorted<Entry>, job.slices * pass.blocks, THREADS, 0, job, pass);
}

} // namespace

void run_merge_sort(const StreamGuard &stream, const TopK &job) {
    with_entry_type(job, [&](auto entry) { sort_levels<decltype(entry)>(stream, job); });
}
