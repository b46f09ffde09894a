/* One slice, as the threads of a block read its levels and write its results. */
#pragma once

#include "gpu/cuda/top_k/entries.cuh"

static __device__ __noinline__ int64_t offset_in_loops(const Loops<2, TOP_K_LOOPS> &loops,
                                                       int64_t position) {
    return loops.offsets(position).of[ITEMS];
}

template <class Entry> class Slice {
  public:
    using Word = WordOf<Entry>; /* for a key, or for a position */

    __device__ Slice(const TopK &job, int64_t number)
        : job(job), number(number), at(job.kept.offsets(number)) {}

    __device__ Entry entry_of(Word key, Word position) const {
        return Entry{key} << job.position_bits | (position_mask() - position);
    }
    __device__ Word key_of(Entry entry) const { return Word(entry >> job.position_bits); }
    __device__ Word position_of(Entry entry) const { return ~Word(entry) & position_mask(); }
    __device__ Word position_mask() const { return (Word{1} << job.position_bits) - 1; }

    /* For each i below `count`, one of the block's threads calls body(i, key, position) for the
     * item of the level at position_at(i). */
    template <class PositionAt, class Body>
    __device__ __forceinline__ void read(int level, Word first, Word count, Word step,
                                         PositionAt position_at, Body body) const {
        constexpr int IN_FLIGHT = sizeof(Word) == 8 ? 4 : 8;
        const char *const items = first_item(level);
        const int64_t stride = level ? job.adjacent * job.size : job.along.at[0].strides[ITEMS];
        for (; first < count; first += IN_FLIGHT * step) {
            Word positions[IN_FLIGHT], words[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                positions[i] = position_at(min(first + i * step, count - 1));
            if (level == 0 && job.along.count > 1) {
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; i++)
                    words[i] = load(items + offset_in_loops(job.along, positions[i]));
            } else {
                with_bits([&](auto bits) {
#pragma unroll
                    for (int i = 0; i < IN_FLIGHT; i++)
                        words[i] = load<decltype(bits)>(items + int64_t(positions[i]) * stride);
                });
            }
            make_keys(words, job.rule);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (first + i * step < count)
                    body(first + i * step, words[i] >> 8 * (sizeof(Word) - job.size), positions[i]);
        }
    }

    /* The number of a level's items that `groups` entries of the level above stand for, with the
     * tail. */
    __device__ Word count_in_groups(int level, Word groups) const {
        const int bits = job.levels[level + 1].group_bits;
        return (groups << bits) + Word(job.levels[level].length & ((1 << bits) - 1));
    }

    /* The position of item i of those. group_at(j) is the entry of the jth group. */
    template <class GroupAt>
    __device__ __forceinline__ Word position_in_groups(int level, Word groups, GroupAt group_at,
                                                       Word i) const {
        const Level &above = job.levels[level + 1];
        const Word j = i >> above.group_bits;
        const Word group = j < groups ? position_of(group_at(j)) : Word(above.length);
        return ((group - j) << above.group_bits) + i;
    }

    __device__ void copy_item(char *dst, Entry entry) const {
        const Word position = position_of(entry);
        const char *item =
            first_item(0) + (job.along.count > 1
                                 ? offset_in_loops(job.along, position)
                                 : int64_t(position) * job.along.at[0].strides[ITEMS]);
        with_bits([&](auto bits) {
            as<decltype(bits)>(global(dst)) =
                *reinterpret_cast<const decltype(bits) *>(global(item));
        });
    }

    __device__ void write(int64_t place, Entry entry) const {
        as<int64_t>(global(job.indices + at.of[TOP_INDICES] + place * job.index_stride)) =
            position_of(entry);
        copy_item(job.values + at.of[TOP_VALUES] + place * job.value_stride, entry);
    }

  private:
    const TopK &job;
    const int64_t number;
    const Offsets<TOP_K_OPERANDS> at;

    __device__ const char *first_item(int level) const {
        if (level == 0) return job.levels[0].data + at.of[ITEMS];
        const int64_t column = job.adjacent > 1 ? number % job.adjacent : 0;
        return job.levels[level].data +
               ((number - column) * job.levels[level].length + column) * job.size;
    }

    /* Calls `body` with an unsigned integer of the items' size. */
    template <class Body> __device__ __forceinline__ void with_bits(Body body) const {
        if constexpr (sizeof(Entry) == 16)
            if (job.size == 8) return body(uint64_t{});
        if constexpr (sizeof(Entry) >= 8)
            if (job.size == 4) return body(uint32_t{});
        job.size == 2 ? body(uint16_t{}) : body(uint8_t{});
    }

    /* Each returns an item at the top of a word. */
    template <class Bits> static __device__ Word load(const char *item) {
        return Word(*reinterpret_cast<const Bits *>(global(item)))
               << 8 * (sizeof(Word) - sizeof(Bits));
    }

    __device__ Word load(const char *item) const {
        Word word;
        with_bits([&](auto bits) { word = load<decltype(bits)>(item); });
        return word;
    }
};
