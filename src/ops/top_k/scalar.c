/* The kernels of top_k in plain C: the fallback, and the oracle for the vector kernels. */
#include "core/intmath.h"
#include "ops/top_k/kernels.h"

fk_top_k_lookup *fk_top_k_tables[FK_ISA_COUNT];

/* Item i is in group i modulo twice k. */
static int64_t lower_bound(const fk_row *row, const fk_top_k_rule *shared, ptrdiff_t k,
                           char *maxima) {
    const fk_top_k_rule rule = *shared;
    const ptrdiff_t size = rule.type.size, groups = 2 * k;
    int64_t low = fk_lowest_key(rule.type), high = ~low;
    if (row->length < groups) return low;
    for (ptrdiff_t first = 0; first < row->length; first += groups) {
        for (ptrdiff_t group = 0; group < fk_min(groups, row->length - first); group++) {
            const int64_t key = fk_top_k_key(row->items + (first + group) * size, &rule, rule.type);
            if (!first || key > fk_read_bits(maxima + group * size, size))
                fk_write_bits(maxima + group * size, size, key);
        }
    }
    while (low < high) {
        const int64_t middle = fk_middle_key(low, high);
        ptrdiff_t reaching = 0;
        for (ptrdiff_t group = 0; group < groups; group++)
            reaching += fk_read_bits(maxima + group * size, size) >= middle;
        if (reaching == k) return middle;
        if (reaching > k)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static ptrdiff_t collect(const fk_row *row, const fk_top_k_rule *shared, int64_t threshold,
                         fk_candidate *candidates, ptrdiff_t *count, ptrdiff_t limit) {
    const fk_top_k_rule rule = *shared;
    for (ptrdiff_t i = 0; i < row->length; i++) {
        const int64_t key = fk_top_k_key(row->items + i * rule.type.size, &rule, rule.type);
        if (key < threshold) continue;
        candidates[(*count)++] = (fk_candidate){key, row->first_index + i};
        if (*count >= limit) return i + 1;
    }
    return row->length;
}

static void count_smaller(const int16_t *numbers, int count, int16_t *counts) {
    for (int i = 0; i < count; i++) {
        int16_t smaller = 0;
        for (int other = 0; other < count; other++) smaller += numbers[other] < numbers[i];
        counts[i] = smaller;
    }
}

const fk_top_k_kernels *fk_top_k_kernels_scalar(fk_key_type type) {
    static const fk_top_k_kernels kernels = {lower_bound, collect, NULL, count_smaller, .lanes = 1};
    return (void)type, &kernels;
}
