#include "ops/top_k/selection.h"

#include "core/intmath.h"
#include "ops/top_k/sort.h"

enum {
    /* Rising items need a sort for each bound, so theirs are taken from as much as stays in L2. */
    RISING_BOUND_BYTES = 256 << 10,
    /* Random items fill the candidates about each time that their number doubles. They seem to be
     * rising if that takes less than one part in this many. */
    RISING_PARTS = 8,
    /* The bound of fewer items for each result would leave out too few. */
    LEAST_ITEMS_PER_RESULT = 3,
};

static ptrdiff_t limit_for(ptrdiff_t k) { return 2 * k + 16; }

ptrdiff_t fk_selection_room(ptrdiff_t k, ptrdiff_t length) {
    return fk_min(limit_for(k), length) + FK_SPARE_CANDIDATES;
}

void fk_finish_selection(const fk_selector *selector, fk_selection *selection) {
    fk_sort_candidates(selector->kernels, selection->candidates, selection->count, selector->spare);
    selection->count = fk_min(selection->count, selector->k);
}

/* Collects from the row until its end, or until the selection is complete. If `may_want_bound`, it
 * also stops where the candidates have filled so soon that the items seem to be rising. */
static void collect_all(const fk_selector *selector, fk_selection *selection, fk_row *row,
                        bool may_want_bound) {
    const fk_key_type type = selector->rule.type;
    const ptrdiff_t limit = limit_for(selector->k);
    while (row->length && !selection->is_complete) {
        const fk_top_k_kernels *kernels = row->length < selector->kernels->lanes
                                              ? fk_top_k_kernels_scalar(type)
                                              : selector->kernels;
        const ptrdiff_t done = kernels->collect(row, &selector->rule, selection->threshold,
                                                selection->candidates, &selection->count, limit);
        row->items += done * type.size, row->length -= done, row->first_index += done;
        if (selection->count < limit) return;
        fk_finish_selection(selector, selection);
        /* A later item loses a tie, so it has to beat the last candidate. */
        const int64_t last = selection->candidates[selector->k - 1].key;
        selection->is_complete = last == fk_largest_signed(type.size);
        if (last >= selection->threshold) selection->threshold = last + !selection->is_complete;
        const ptrdiff_t seen = row->first_index - selection->first_index;
        selection->wants_bound =
            may_want_bound && row->first_index - selection->filling_from < seen / RISING_PARTS;
        selection->filling_from = row->first_index;
        if (selection->wants_bound) return;
    }
}

void fk_select_from(const fk_selector *selector, fk_selection *selection, const char *items,
                    ptrdiff_t length, ptrdiff_t first_index, ptrdiff_t next_offset) {
    const ptrdiff_t k = selector->k, size = selector->rule.type.size;
    const ptrdiff_t least = fk_max(LEAST_ITEMS_PER_RESULT * k, selector->kernels->lanes);
    fk_row rest = {items, length, first_index, next_offset ? selector->lead_bytes : 0, 0};
    while (rest.length && !selection->is_complete) {
        if (!selection->wants_bound || rest.length < least) {
            collect_all(selector, selection, &rest, true);
            continue;
        }
        const ptrdiff_t wanted =
            fk_max(FK_BOUND_ITEMS_PER_RESULT * k, selection->count ? RISING_BOUND_BYTES / size : 0);
        const ptrdiff_t count = rest.length < 2 * wanted ? rest.length : wanted;
        /* If all of a row is read twice, each read prefetches half of the next row. */
        const bool shares_prefetch = next_offset && count == length;
        fk_row window = {rest.items, count, rest.first_index, next_offset, shares_prefetch};
        if (next_offset && !shares_prefetch)
            window.prefetch_offset = selector->lead_bytes + 4 * fk_maxima_bytes(k, (int)size);
        const int64_t bound =
            selector->kernels->lower_bound(&window, &selector->rule, k, selector->maxima);
        const bool is_rising = bound > selection->threshold && selection->count;
        if (bound > selection->threshold) selection->threshold = bound;
        window.prefetch_offset = shares_prefetch ? next_offset + count * size / 2 : 0;
        collect_all(selector, selection, &window, false);
        rest.items += count * size, rest.length -= count, rest.first_index += count;
        selection->filling_from = rest.first_index, selection->wants_bound = is_rising;
    }
}
