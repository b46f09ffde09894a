#include "gpu/cuda/reduce/tiles.cuh"

#include "gpu/cuda/reduce/results.cuh"

namespace {

template <class K> struct Winner {
    typename K::Key key;
    typename K::Bits item;
    int64_t position;

    __device__ bool loses_to(typename K::Key other_key, int64_t other_position) const {
        return other_key > key || (other_key == key && other_position < position);
    }
};

/* The items that one thread scans in shared memory. It compares a group of them at a time, and the
 * last group moves back to overlap the one before it. */
template <class K> class Scan {
    using Key = typename K::Key;
    static constexpr int GROUP = 8;
    using Group = Items<K, GROUP>;

  public:
    __device__ Scan(uint32_t first, int stride, int count, const fk_key_rule &rule)
        : first(first), stride(stride), count(count), rule(rule) {}

    /* Returns the best key. Unless `is_final(key, least_index)` says that the key is all that is
     * needed, it also finds the first index that has this key. */
    template <class IsFinal>
    __device__ __forceinline__ Key find_best(int &index, IsFinal is_final) const {
        if constexpr (!K::IS_FLOAT && sizeof(typename K::Bits) <= 2)
            if (K::is_plain(rule)) return find_best_narrow_integer(index);
        Key best = K::LOWEST;
        index = 0;
        if (count < GROUP) {
            return count <= 2   ? find_best_of_few<2>(index, is_final)
                   : count <= 4 ? find_best_of_few<4>(index, is_final)
                                : find_best_of_few<GROUP>(index, is_final);
        }
#pragma unroll 1
        for (int next = 0; next < count; next += GROUP) {
            const int start = min(next, count - GROUP);
            if (const Key key = K::of_vector(gather(start), rule); key > best)
                best = key, index = start;
        }
        if (!is_final(best, index)) index += K::find(gather(index), best, rule);
        return best;
    }

    __device__ typename K::Bits item(int index) const {
        return shared_at<typename K::Bits>(first + index * stride);
    }

  private:
    const uint32_t first;
    const int stride, count;
    const fk_key_rule &rule;

    __device__ __forceinline__ Group gather(int start) const {
        Group group;
        uint32_t address = first + start * stride;
#pragma unroll
        for (int i = 0; i < GROUP; i++, address += stride)
            group.items[i] = shared_at<typename K::Bits>(address);
        return group;
    }

    /* There are more than MOST / 2 items, or only one. The last is repeated. */
    template <int MOST, class IsFinal>
    __device__ __forceinline__ Key find_best_of_few(int &index, IsFinal is_final) const {
        constexpr int LENGTH = MOST * sizeof(typename K::Bits) < 4 ? 4 : MOST;
        Items<K, LENGTH> group;
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            group.items[i] =
                i >= MOST ? group.items[0]
                          : item(i == 0 || (MOST > 2 && i <= MOST / 2) ? i : min(i, count - 1));
        const Key best = K::of_vector(group, rule);
        if (!is_final(best, 0)) index = K::find(group, best, rule);
        return best;
    }

    /* One multiplication and addition makes the key, with a count down from the index in its low
     * bits. */
    __device__ __forceinline__ Key find_best_narrow_integer(int &index) const {
        constexpr uint32_t UNIT = 1u << (32 - 8 * sizeof(typename K::Bits)), INDEX_BITS = 0xffff;
        const uint32_t flip = K::top(rule.flip), factor = flip % 2 ? -UNIT : UNIT,
                       term = flip | INDEX_BITS;
        auto key_at = [&](uint32_t address, int at) {
            return Key(shared_at<typename K::Bits>(address) * factor + (term - at));
        };
        Key best = K::LOWEST;
        if (count < GROUP) {
#pragma unroll
            for (int i = 0; i < GROUP - 1; i++) {
                best = max(best, key_at(first + i * stride, i));
                if (i + 1 == count) break;
            }
        } else {
#pragma unroll 1
            for (int next = 0; next < count; next += GROUP) {
                const int start = min(next, count - GROUP);
                uint32_t address = first + start * stride;
                Key in_group = K::LOWEST;
#pragma unroll
                for (int i = 0; i < GROUP; i++, address += stride)
                    in_group = max(in_group, key_at(address, i));
                best = max(best, in_group - start);
            }
        }
        index = ~best & INDEX_BITS;
        return (best & ~INDEX_BITS) | (flip & INDEX_BITS);
    }
};

/* The block index counts extrema first, so that the second extremum finds the data in L2. */
struct Place {
    int which, part;
    const char *data;
    int64_t values, indices;

    __device__ explicit Place(const ReduceTiles &job) : which(blockIdx.x & (job.n_extrema - 1)) {
        const uint32_t block = blockIdx.x >> (job.n_extrema - 1), tiles = uint32_t(job.grid.size);
        part = job.parts > 1 ? block / tiles : 0;
        const Offsets<KEPT_OPERANDS> at = job.grid.offsets(block - part * tiles);
        data = job.data + at.of[INPUT];
        values = offset_for(which, at, VALUES), indices = offset_for(which, at, INDICES);
    }
};

template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS,
                                  blocks_that_fit(TILE_BLOCKS_PER_SM, REDUCE_THREADS))
    reduce_whole_slices(const __grid_constant__ ReduceTiles job) {
    const Place place(job);
    const Extremum &extremum = job.extrema[place.which];
    const fk_key_rule rule = extremum.rule;
    const Offsets<3> origin = {{dynamic_shared_address() + job.load.first_item(place.data),
                                intptr_t(extremum.values) + place.values,
                                intptr_t(extremum.indices) + place.indices}};
    grid_dependency_sync();
    job.load.start(place.data);
    TileLoad::wait();
    job.outputs[place.which].run(origin, [&](const Offsets<3> &at) {
        const Scan<K> scan(uint32_t(at.of[job.SHARED]), job.scan_stride, job.scan_length, rule);
        auto is_final = [&](typename K::Key key, int) {
            return !job.wants_index && K::has_one_item(key, rule);
        };
        int index;
        const auto key = scan.find_best(index, is_final);
        const auto winner = !job.wants_values  ? 0
                            : is_final(key, 0) ? K::item_of(key, rule)
                                               : scan.item(index);
        write_results<K>(job, extremum, reinterpret_cast<char *>(at.of[VALUES]),
                         reinterpret_cast<char *>(at.of[INDICES]), key, winner, index);
    });
}

template <class K>
__global__ void __launch_bounds__(REDUCE_THREADS,
                                  blocks_that_fit(TILE_BLOCKS_PER_SM, REDUCE_THREADS))
    reduce_shared_slices(const __grid_constant__ ReduceTiles job) {
    static_assert(sizeof(Winner<K>) <= MERGED_BYTES);
    const Place place(job);
    const fk_key_rule rule = job.extrema[place.which].rule;
    const bool has_work = int(threadIdx.x) < job.thread_count;
    const Offsets<4> own = job.threads.offsets(threadIdx.x);
    uint32_t count = job.scan_length - uint32_t(own.of[job.RANK]) + job.ranks.value - 1;
    job.ranks.take_digit(count);

    grid_dependency_sync();
    Winner<K> winner = {K::LOWEST, 0, INT64_MAX};
    for (uint32_t chunk = place.part; chunk < uint32_t(job.chunks.size); chunk += job.parts) {
        const Offsets<2> at = job.chunks.offsets(chunk);
        job.load.start(place.data + at.of[INPUT]);
        const Scan<K> scan(dynamic_shared_address() +
                               job.load.first_item(place.data + at.of[INPUT]) +
                               int(own.of[job.SHARED]),
                           job.scan_stride * int(job.ranks.value), int(count), rule);
        auto position_of = [&](int index) {
            return at.of[FLAT] + own.of[FLAT] + index * (job.scan_flat_stride * job.ranks.value);
        };
        auto cannot_win = [&](typename K::Key key, int index) {
            return !winner.loses_to(key, position_of(index));
        };
        TileLoad::wait();
        if (has_work) {
            int index;
            const auto key = scan.find_best(index, cannot_win);
            if (!cannot_win(key, index)) winner = {key, scan.item(index), position_of(index)};
        }
        __syncthreads();
    }

    Winner<K> *const slots = dynamic_shared<Winner<K>>();
    const int slot = threadIdx.x;
    if (has_work) slots[int(own.of[job.SLOT])] = winner;
    __syncthreads();
    for (int left = job.thread_count / job.output_count; left > 1; left -= left / 2) {
        if (slot < left / 2 * job.output_count) {
            const Winner<K> other = slots[slot + (left - left / 2) * job.output_count];
            if (slots[slot].loses_to(other.key, other.position)) slots[slot] = other;
        }
        __syncthreads();
    }
    if (slot >= job.output_count) return;
    winner = slots[slot];
    const Offsets<4> at = job.outputs[place.which].starts.offsets(slot);
    const Extremum &extremum = job.extrema[place.which];
    if (job.parts > 1)
        static_cast<Partial<typename K::Key> *>(
            job.partials)[(int64_t{place.which} * job.parts + place.part) * job.slices +
                          place.values + at.of[VALUES]] = {winner.key, winner.position};
    else
        write_results<K>(job, extremum, extremum.values + place.values + at.of[VALUES],
                         extremum.indices + place.indices + at.of[INDICES], winner.key, winner.item,
                         winner.position);
}

} // namespace

void launch_tiles(const StreamGuard &stream, const ReduceTiles &job) {
    with_keys(job.dtype, [&](auto keys) {
        using K = decltype(keys);
        stream.launch(job.shares_slices ? reduce_shared_slices<K> : reduce_whole_slices<K>,
                      Grid(job.blocks(), 1, true), int(round_up(job.thread_count, WARP)),
                      job.shared_bytes, job);
    });
}
