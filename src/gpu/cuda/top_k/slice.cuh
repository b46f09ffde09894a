/* One slice, as the threads of a block read its levels and write its results. */
#pragma once

#include "gpu/cuda/top_k/entries.cuh"

static __device__ __noinline__ int64_t offset_in_loops(const Loops<2, TOP_K_LOOPS> &loops,
                                                       int64_t position) {
    return loops.offsets(position).of[ITEMS];
}

/* The keys of four consecutive items, which threads handle together. A group is whole quads.
 * Outside a level there is padding, whose key is 0 and whose position is past the end or has
 * wrapped. */
constexpr int QUAD = 4;
template <class Word> struct alignas(VECTOR_BYTES) Quad {
    Word keys[QUAD];
};

template <class Word> __host__ __device__ Word quads_for(Word items) {
    return (items + QUAD - 1) / QUAD;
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

    /* Calls body(i, quad, position) for every `step`th i from `first` up to `count`, with the
     * level's quad that starts position_at(i) items into its padding. */
    template <class PositionAt, class Body>
    __device__ __forceinline__ void read(int level, Word first, Word count, Word step,
                                         PositionAt position_at, Body body) const {
        constexpr int IN_FLIGHT = 2;
        const char *const items = first_item(level);
        const int64_t stride = level ? job.adjacent * job.size : job.along.at[0].strides[ITEMS];
        const Word last = Word(job.levels[level].length - 1), padding = padding_before(level);
        const bool has_loops = level == 0 && has_several_loops();
        for (; first < count; first += IN_FLIGHT * step) {
            Word positions[IN_FLIGHT], words[IN_FLIGHT * QUAD];
            bool is_regular = !has_loops;
#pragma unroll
            for (int j = 0; j < IN_FLIGHT; j++) {
                positions[j] =
                    position_at(first + j * step < count ? first + j * step : first) - padding;
                is_regular &= max(positions[j], positions[j] + QUAD - 1) <= last;
            }
            with_bits([&](auto bits) {
                auto load_all = [&](auto offset_of) {
#pragma unroll
                    for (int i = 0; i < IN_FLIGHT * QUAD; i++)
                        words[i] =
                            load<decltype(bits)>(items + offset_of(positions[i / QUAD], i % QUAD));
                };
                if (is_regular && level == 0 && job.is_shifted)
                    load_aligned<decltype(bits)>(words, items, positions);
                else if (is_regular && stride == sizeof bits)
                    load_all([](Word position, int i) {
                        return (int64_t(position) + i) * int64_t{sizeof bits};
                    });
                else if (has_loops)
                    load_all([&](Word position, int i) {
                        return offset_in_loops(job.along, min(position + i, last));
                    });
                else
                    load_all([&](Word position, int i) {
                        return int64_t(min(position + i, last)) * stride;
                    });
            });
            make_keys(words, job.rule);
            if (!is_regular) {
#pragma unroll
                for (int i = 0; i < IN_FLIGHT * QUAD; i++)
                    if (positions[i / QUAD] + i % QUAD > last) words[i] = 0;
            }
#pragma unroll
            for (int j = 0; j < IN_FLIGHT; j++) {
                Quad<Word> quad;
#pragma unroll
                for (int i = 0; i < QUAD; i++)
                    quad.keys[i] = words[j * QUAD + i] >> 8 * (sizeof(Word) - job.size);
                if (j == 0 || first + j * step < count) body(first + j * step, quad, positions[j]);
            }
        }
    }

    __device__ Word padding_before(int level) const {
        if (level || !job.is_shifted) return 0;
        return uint32_t(uintptr_t(first_item(0)) % VECTOR_BYTES) >> (__ffs(job.size) - 1);
    }

    /* The number of a level's items that `groups` entries of the level above stand for, with the
     * tail. */
    __device__ Word count_in_groups(int level, Word groups) const {
        const int bits = job.levels[level + 1].group_bits;
        return (groups << bits) + Word(job.levels[level].length & ((1 << bits) - 1)) +
               padding_before(level);
    }

    /* The position of item i of those. group_at(j) is the entry of the jth group. */
    template <class GroupAt>
    __device__ __forceinline__ Word position_in_groups(int level, Word groups, GroupAt group_at,
                                                       Word i) const {
        const Level &above = job.levels[level + 1];
        const Word j = min(i >> above.group_bits, groups);
        const Word group = j < groups ? position_of(group_at(j)) : Word(above.length);
        return ((group - j) << above.group_bits) + i;
    }

    __device__ void copy_item(char *dst, Entry entry) const {
        const Word position = position_of(entry);
        const char *item =
            first_item(0) + (has_several_loops()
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

    __device__ bool has_several_loops() const { return sizeof(Entry) == 16 && job.along.count > 1; }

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

    template <class Bits, int QUADS>
    static __device__ __forceinline__ void
    load_aligned(Word (&words)[QUADS * QUAD], const char *items, const Word (&positions)[QUADS]) {
        struct alignas(sizeof(Bits) > 4 ? VECTOR_BYTES : QUAD * sizeof(Bits)) Loaded {
            Bits items[QUAD];
        };
#pragma unroll
        for (int j = 0; j < QUADS; j++) {
            const Loaded loaded = *reinterpret_cast<const Loaded *>(
                global(items) + uint64_t{positions[j]} * sizeof(Bits));
#pragma unroll
            for (int i = 0; i < QUAD; i++)
                words[j * QUAD + i] = Word(loaded.items[i]) << 8 * (sizeof(Word) - sizeof(Bits));
        }
    }

    /* Returns an item at the top of a word. */
    template <class Bits> static __device__ Word load(const char *item) {
        return Word(*reinterpret_cast<const Bits *>(global(item)))
               << 8 * (sizeof(Word) - sizeof(Bits));
    }
};
