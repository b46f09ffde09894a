/* The vector kernels for contiguous slices. kernels.h has their contracts. */
#ifndef FK_OPS_TOP_K_ROWS_H
#define FK_OPS_TOP_K_ROWS_H

#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/top_k/kernels.h"
#include "ops/top_k/vector_keys.h"

/* ---- The lower bound ---- */

/* Cuts the row into `layers` layers of `bytes` bytes, and stores the greatest key at each place of
 * a layer. Neighbouring items thus fall into different groups, so the best k items of a sorted row
 * are each the maximum of one. */
FK_INLINE void find_maxima(const fk_row *row, const vector_rule *rule, ptrdiff_t layers,
                           ptrdiff_t bytes, char *maxima, fk_key_type type) {
    enum { TOGETHER = 4 };
    const char *const items = row->items;
    const ptrdiff_t prefetch_step = TOGETHER * VEC_BYTES >> row->slowdown;
    ptrdiff_t prefetch_offset = row->prefetch_offset;
    /* The maxima start as the keys of the last layer, which is not whole. */
    const ptrdiff_t left = row->length * type.size - layers * bytes;
    ptrdiff_t started = 0;
    for (; started + VEC_BYTES <= left; started += VEC_BYTES)
        vec_store(maxima + started, load_keys(items + layers * bytes + started, rule, type));
    for (; started < bytes; started += VEC_BYTES)
        vec_store(maxima + started, vec_splat(fk_lowest_key(type), type.size));
    for (ptrdiff_t layer = 0; layer < layers; layer += TOGETHER) {
        const char *starts[TOGETHER];
        FK_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            starts[i] = items + fk_min(layer + i, layers - 1) * bytes;
        for (ptrdiff_t at = 0; at < bytes; at += VEC_BYTES, prefetch_offset += prefetch_step) {
            FK_UNROLL
            for (int line = 0; line < TOGETHER * VEC_BYTES; line += FK_CACHE_LINE)
                fk_prefetch_far(items, prefetch_offset + line);
            vec best = load_keys(starts[0] + at, rule, type);
            FK_UNROLL
            for (int i = 1; i < TOGETHER; i++)
                best = vec_max(best, load_keys(starts[i] + at, rule, type), type.size);
            vec_store(maxima + at, vec_max(best, vec_load(maxima + at), type.size));
        }
    }
}

FK_INLINE int64_t greatest_lane(vec keys, int size) {
    FK_UNROLL
    for (int step = __builtin_ctz(size); step < __builtin_ctz(VEC_BYTES); step++)
        keys = vec_max(keys, vec_swap(keys, 1 << step), size);
    return fk_read_bits((const char *)&keys, size);
}

/* Returns a key that at least k of the given keys reach, and at most an eighth more unless those
 * tie. */
FK_INLINE int64_t bisect(const char *keys, ptrdiff_t bytes, ptrdiff_t k, int size) {
    vec greatest = vec_load(keys), inverted_least = ~greatest;
    for (ptrdiff_t at = VEC_BYTES; at < bytes; at += VEC_BYTES) {
        greatest = vec_max(greatest, vec_load(keys + at), size);
        inverted_least = vec_max(inverted_least, ~vec_load(keys + at), size);
    }
    int64_t low = ~greatest_lane(inverted_least, size), high = greatest_lane(greatest, size);
    while (low < high) {
        const int64_t middle = fk_middle_key(low, high);
        const vec below = vec_splat(middle - 1, size);
        ptrdiff_t surplus = -k;
        for (ptrdiff_t at = 0; at < bytes; at += VEC_BYTES)
            surplus += mask_count(vec_greater(vec_load(keys + at), below, size), size);
        if ((size_t)surplus <= (size_t)k / 8 + 1) return middle;
        /* A branch would be mispredicted every other time. */
        const int64_t is_too_high = surplus >> 63;
        low = (low & is_too_high) | (middle & ~is_too_high);
        high = ((middle - 1) & is_too_high) | (high & ~is_too_high);
    }
    return low;
}

FK_INLINE int64_t lower_bound(const fk_row *row, const fk_top_k_rule *shared, ptrdiff_t k,
                              char *maxima, fk_key_type type) {
    /* With this many groups for each result, a fifth more than k items reach the bound. */
    enum { GROUPS_PER_RESULT = 3 };
    const vector_rule rule = vector_rule_of(shared, type);
    const ptrdiff_t lanes = VEC_BYTES / type.size, vectors = row->length / lanes;
    const ptrdiff_t wanted = fk_min(fk_ceil_div(GROUPS_PER_RESULT * k, lanes), vectors);
    if (wanted * lanes < k) return fk_lowest_key(type);
    find_maxima(row, &rule, vectors / wanted, wanted * VEC_BYTES, maxima, type);
    return bisect(maxima, wanted * VEC_BYTES, k, type.size);
}

/* ---- Collecting ---- */

/* A word has a bit for each of this many items, which is set if the item reaches the threshold. */
enum { WORD_ITEMS = 64 };

typedef struct {
    uint64_t bits;
    ptrdiff_t start;
} hit_word;

/* The floats that reach a threshold are one or two ranges of bit patterns, and testing those is
 * quicker than making keys. An item is outside a range if adding `offset` takes it above `limit`.
 */
typedef struct {
    vec offset, limit;
} bit_range;

typedef struct {
    vector_rule rule;
    vec threshold;
    bit_range ranges[2];
} item_test;

/* `low` and `high` are the bits after the rule's flip. */
FK_INLINE bit_range range_of(const fk_top_k_rule *rule, uint64_t low, uint64_t high,
                             fk_key_type type) {
    const uint64_t sign = (uint64_t)fk_lowest_key(type);
    return (bit_range){vec_splat(sign + (uint64_t)rule->flip - low, type.size),
                       vec_splat(sign + high - low, type.size)};
}

/* For floats, the threshold is at most `max_non_nan`. The second range holds the negative numbers.
 */
FK_INLINE item_test test_for(const fk_top_k_rule *rule, int64_t threshold, fk_key_type type) {
    item_test test = {.rule = vector_rule_of(rule, type),
                      .threshold = vec_splat(threshold, type.size)};
    const uint64_t sign = (uint64_t)fk_lowest_key(type);
    if (threshold == fk_lowest_key(type)) {
        test.ranges[0] = test.ranges[1] = range_of(rule, 0, UINT64_MAX, type);
        return test;
    }
    test.ranges[0] = test.ranges[1] = range_of(rule, fk_max(threshold, 0), rule->max_non_nan, type);
    if (threshold <= 0)
        test.ranges[1] = range_of(rule, sign, sign + fk_min(-threshold, rule->max_non_nan), type);
    return test;
}

FK_INLINE vec_mask is_outside(vec bits, bit_range range, int size) {
    return vec_greater(vec_add(bits, range.offset, size), range.limit, size);
}

FK_INLINE vec_mask misses_at(const char *items, const item_test *test, bool has_two_ranges,
                             fk_key_type type) {
    if (type.kind != FK_FLOAT_KEYS)
        return vec_greater(test->threshold, load_keys(items, &test->rule, type), type.size);
    const vec_mask misses = is_outside(vec_load(items), test->ranges[0], type.size);
    return has_two_ranges ? misses & is_outside(vec_load(items), test->ranges[1], type.size)
                          : misses;
}

/* Stores the words that are not zero, for the items from `start` up to `end`. Returns their number.
 * Finding whether a word is zero is quicker than making it. No branch depends on the data. */
FK_INLINE ptrdiff_t find_hits(const fk_row *row, ptrdiff_t start, ptrdiff_t end,
                              const item_test *test, bool has_two_ranges, hit_word *words,
                              fk_key_type type) {
    const int size = type.size, lanes = VEC_BYTES / size;
    const char *const items = row->items;
    const ptrdiff_t prefetch_step = WORD_ITEMS * size >> row->slowdown;
    ptrdiff_t prefetch_offset = row->prefetch_offset + (start * size >> row->slowdown), count = 0;
    for (; start + WORD_ITEMS <= end; start += WORD_ITEMS, prefetch_offset += prefetch_step) {
        FK_UNROLL
        for (int line = 0; line < WORD_ITEMS * size; line += FK_CACHE_LINE)
            fk_prefetch(items, prefetch_offset + line);
        vec_mask misses = misses_at(items + start * size, test, has_two_ranges, type);
        FK_UNROLL
        for (int i = lanes; i < WORD_ITEMS; i += lanes)
            misses &= misses_at(items + (start + i) * size, test, has_two_ranges, type);
        words[count].start = start;
        count += !mask_all(misses, size);
    }
    for (hit_word *word = words; word < words + count; word++) {
        uint64_t misses = 0;
        FK_UNROLL
        for (int i = 0; i < WORD_ITEMS; i += lanes)
            misses |=
                mask_bits(misses_at(items + (word->start + i) * size, test, has_two_ranges, type),
                          size)
                << i;
        word->bits = ~misses;
    }
    if (start == end) return count;
    uint64_t misses = UINT64_MAX << (end - start);
    for (ptrdiff_t next = start; next < end; next += lanes) {
        const ptrdiff_t at = fk_min(next, end - lanes);
        misses |= mask_bits(misses_at(items + at * size, test, has_two_ranges, type), size) >>
                  (next - at) << (next - start);
    }
    words[count] = (hit_word){~misses, start};
    return count + (~misses != 0);
}

FK_INLINE ptrdiff_t collect(const fk_row *row, const fk_top_k_rule *shared, int64_t threshold,
                            fk_candidate *candidates, ptrdiff_t *count, ptrdiff_t limit,
                            fk_key_type type) {
    enum { WORDS = 32, BITS_TOGETHER = 4 };
    const fk_top_k_rule scalar_rule = *shared;
    if (type.kind == FK_FLOAT_KEYS && threshold > shared->max_non_nan) return row->length;
    const item_test test = test_for(shared, threshold, type);
    fk_candidate *const first_new = candidates + *count, *const last = candidates + limit;
    fk_candidate *next = first_new;
    ptrdiff_t done = 0;
    while (done < row->length && next < last) {
        hit_word words[WORDS + 1];
        const ptrdiff_t end = fk_min(done + WORDS * WORD_ITEMS, row->length);
        const ptrdiff_t n_words = type.kind == FK_FLOAT_KEYS && threshold <= 0
                                      ? find_hits(row, done, end, &test, true, words, type)
                                      : find_hits(row, done, end, &test, false, words, type);
        done = end;
        for (ptrdiff_t word = 0; word < n_words; word++) {
            uint64_t bits = words[word].bits;
            const ptrdiff_t start = words[word].start;
            if (next >= last) {
                done = start;
                break;
            }
            /* Writing a few too many is faster than a loop whose length is unpredictable. */
            fk_candidate *written = next;
            next += __builtin_popcountll(bits);
            do {
                FK_UNROLL
                for (int i = 0; i < BITS_TOGETHER; i++, bits &= bits - 1)
                    written++->index = start + __builtin_ctzll(bits | UINT64_C(1) << 63);
            } while (bits);
        }
    }
    const char *const items = row->items;
    const ptrdiff_t first_index = row->first_index;
    for (fk_candidate *added = first_new; added < next; added++)
        *added = (fk_candidate){fk_top_k_key(items + added->index * type.size, &scalar_rule, type),
                                first_index + added->index};
    *count = next - candidates;
    return done;
}

#endif
