/* Candidates are ordered by a prefix, which is the top 16 bits of a key's distance from the
 * greatest key. That takes no branch that depends on the data. The few runs of equal prefixes are
 * then sorted in the same way. */
#include "ops/top_k/sort.h"

#include <string.h>

#include "core/intmath.h"

enum { PREFIX_BITS = 16, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEW_CANDIDATES = 3 };

typedef struct {
    int64_t greatest;
    int shift;
} prefix_rule;

static inline unsigned prefix_of(fk_candidate candidate, prefix_rule rule) {
    return (unsigned)(((uint64_t)rule.greatest - (uint64_t)candidate.key) >> rule.shift);
}

static void sort_by_insertion(fk_candidate *candidates, ptrdiff_t count) {
    for (ptrdiff_t i = 1; i < count; i++) {
        const fk_candidate moved = candidates[i];
        ptrdiff_t at = i;
        for (; at && candidates[at - 1].key < moved.key; at--) candidates[at] = candidates[at - 1];
        candidates[at] = moved;
    }
}

/* A prefix's place is the number of smaller ones. Returns whether some prefixes are equal. */
static bool order_by_counting(const fk_top_k_kernels *kernels, fk_candidate *candidates, int count,
                              fk_candidate *spare, prefix_rule rule) {
    int16_t prefixes[FK_MAX_RANKED], smaller[FK_MAX_RANKED];
    uint8_t equal[FK_MAX_RANKED], any_equal = 0;
    prefixes[0] = 0; /* GCC cannot tell that the loop runs. */
    for (int i = 0; i < count; i++) {
        spare[i] = candidates[i], equal[i] = 0;
        prefixes[i] = (int16_t)((int)prefix_of(spare[i], rule) + INT16_MIN);
    }
    kernels->count_smaller(prefixes, count, smaller);
    for (int i = 0; i < count; i++) {
        const uint8_t earlier = equal[smaller[i]]++;
        candidates[smaller[i] + earlier] = spare[i];
        any_equal |= earlier;
    }
    return any_equal;
}

static void order_by_radix(fk_candidate *candidates, ptrdiff_t count, fk_candidate *spare,
                           prefix_rule rule) {
    ptrdiff_t low[DIGITS] = {0}, high[DIGITS] = {0};
    for (ptrdiff_t i = 0; i < count; i++) {
        const unsigned prefix = prefix_of(candidates[i], rule);
        low[prefix % DIGITS]++, high[prefix / DIGITS]++;
    }
    for (ptrdiff_t digit = 0, low_start = 0, high_start = 0; digit < DIGITS; digit++) {
        const ptrdiff_t n_low = low[digit], n_high = high[digit];
        low[digit] = low_start, high[digit] = high_start;
        low_start += n_low, high_start += n_high;
    }
    for (ptrdiff_t i = 0; i < count; i++)
        spare[low[prefix_of(candidates[i], rule) % DIGITS]++] = candidates[i];
    for (ptrdiff_t i = 0; i < count; i++)
        candidates[high[prefix_of(spare[i], rule) / DIGITS]++] = spare[i];
}

void fk_sort_candidates(const fk_top_k_kernels *kernels, fk_candidate *candidates, ptrdiff_t count,
                        fk_candidate *spare) {
    if (count <= FEW_CANDIDATES) {
        sort_by_insertion(candidates, count);
        return;
    }
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (ptrdiff_t i = 0; i < count; i++) {
        least = candidates[i].key < least ? candidates[i].key : least;
        greatest = candidates[i].key > greatest ? candidates[i].key : greatest;
    }
    if (least == greatest) return;
    const int range_bits = 64 - __builtin_clzll((uint64_t)greatest - (uint64_t)least);
    const prefix_rule rule = {greatest, (int)fk_max(range_bits - PREFIX_BITS, 0)};
    if (count > FK_MAX_RANKED)
        order_by_radix(candidates, count, spare, rule);
    else if (!order_by_counting(kernels, candidates, (int)count, spare, rule))
        return;
    for (ptrdiff_t start = 0, end; rule.shift && start < count; start = end) {
        const unsigned prefix = prefix_of(candidates[start], rule);
        for (end = start + 1; end < count && prefix_of(candidates[end], rule) == prefix;) end++;
        if (end > start + 1) fk_sort_candidates(kernels, candidates + start, end - start, spare);
    }
}

void fk_merge_candidates(fk_candidate *merged, ptrdiff_t count, const fk_candidate *first,
                         ptrdiff_t n_first, const fk_candidate *second, ptrdiff_t n_second) {
    const fk_candidate *const first_end = first + n_first, *const second_end = second + n_second;
    for (; count && first < first_end && second < second_end; count--) {
        const bool takes_second = second->key > first->key;
        *merged++ = *(takes_second ? second : first);
        first += !takes_second, second += takes_second;
    }
    memcpy(merged, first < first_end ? first : second, count * sizeof *merged);
}
