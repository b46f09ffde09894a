#include "ops/top_k/slices.h"

#include <string.h>

#include "convert/conversion.h"
#include "core/prefetch.h"
#include "ops/copy/copy2d.h"
#include "ops/top_k/selection.h"

enum {
    /* The bytes of adjacent slices in a tile. Memory is slow in shorter runs. */
    RUN_BYTES = 512,
    MAX_GATHERED_SLICES = RUN_BYTES / 2,
    /* The usual size of a gathered segment, which stays in L2. */
    SEGMENT_BYTES = 256 << 10,
    /* A segment grows with k, so that the first one gives a useful threshold. */
    SEGMENT_ITEMS_PER_RESULT = 64,
    /* A tile becomes narrower before its segment passes this size. */
    LARGE_SEGMENT_BYTES = 4 << 20,
    /* Contiguous slices share a tile up to this size, which spreads the cost of starting it. */
    ROWS_BYTES = 64 << 10,
};

void fk_plan_slices(fk_top_k_work *w) {
    const ptrdiff_t size = w->rule.type.size;
    const ptrdiff_t between_slices = fk_abs(w->inner.strides[FK_ITEMS]);
    w->is_gathered = w->is_swapped || w->rows.count || w->along.strides[FK_ITEMS] != size;
    w->outer_count = 1;
    if (!w->is_gathered) {
        w->inner_count = fk_max(1, fk_min(w->inner.extent, ROWS_BYTES / (w->length * size)));
        w->segment = w->length;
        return;
    }
    const ptrdiff_t wanted = fk_min(w->length, fk_min(w->k, INT32_MAX) * SEGMENT_ITEMS_PER_RESULT);
    ptrdiff_t widest = between_slices < fk_abs(w->along.strides[FK_ITEMS]) ? RUN_BYTES / size : 1;
    widest = fk_min(fk_min(widest, MAX_GATHERED_SLICES), LARGE_SEGMENT_BYTES / (wanted * size));
    const ptrdiff_t pieces = fk_ceil_div(w->inner.extent, fk_max(widest, 1));
    w->inner_count = fk_ceil_div(w->inner.extent, pieces);
    const ptrdiff_t run = w->inner_count * size;
    const ptrdiff_t longest =
        fk_min(fk_max(wanted, SEGMENT_BYTES / run), LARGE_SEGMENT_BYTES / run);
    w->segment = fk_ceil_div(w->length, fk_ceil_div(w->length, longest));
}

/* ---- The thread's memory ---- */

/* The offsets of its parts. */
typedef struct {
    ptrdiff_t spare, maxima, gathered, end;
    ptrdiff_t room, pitch; /* of each selection in candidates, and of each gathered row in bytes */
} memory_layout;

/* If one segment holds all items, the slices use one selection's room in turn. */
static memory_layout layout_for(const fk_top_k_work *w, ptrdiff_t length) {
    const int size = w->rule.type.size;
    memory_layout at = {.room = fk_selection_room(w->k, length)};
    const ptrdiff_t room_bytes = at.room * (ptrdiff_t)sizeof(fk_candidate);
    /* An odd number of cache lines keeps the rows in different sets of the cache. */
    at.pitch = fk_round_up(fk_min(w->segment, length) * size, FK_CACHE_LINE) | FK_CACHE_LINE;
    at.spare = (length > w->segment ? w->inner_count : 1) * room_bytes;
    at.maxima = fk_round_up(at.spare + room_bytes, FK_CACHE_LINE);
    at.gathered =
        fk_round_up(at.maxima + fk_maxima_bytes(fk_min(w->k, length), size), FK_CACHE_LINE);
    at.end = at.gathered + (w->is_gathered ? w->inner_count * at.pitch : 0);
    return at;
}

ptrdiff_t fk_slices_memory_bytes(const fk_top_k_work *w, ptrdiff_t length) {
    return layout_for(w, length).end;
}

/* ---- Gathering ---- */

/* Copies `length` items of a flat slice that has several loops, from item `first` on. */
static void gather_flat(const fk_top_k_work *w, ptrdiff_t first, ptrdiff_t length, char *dst) {
    const ptrdiff_t size = w->rule.type.size, extent = w->along.extent;
    for (const ptrdiff_t end = first + length; first < end;) {
        fk_cursor at;
        fk_cursor_seek(&at, &w->rows, first / extent);
        const ptrdiff_t column = first % extent, columns = fk_min(extent - column, end - first);
        const ptrdiff_t rows =
            columns < extent ? 1
                             : fk_min((end - first) / extent, w->rows.at[0].extent - at.indices[0]);
        const char *src = w->items + at.offsets[FK_ITEMS] + column * w->along.strides[FK_ITEMS];
        fk_run_copy2d(w->isa,
                      &(fk_copy2d){dst, src, rows, columns, size, .dst_row = columns * size,
                                   .dst_column = size, .src_row = w->rows.at[0].strides[FK_ITEMS],
                                   .src_column = w->along.strides[FK_ITEMS]});
        first += rows * columns, dst += rows * columns * size;
    }
}

/* Copies `length` items of each slice of the tile, from item `first` on, in blocks that fit L1. */
static void gather_slices(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t first,
                          ptrdiff_t length, char *dst, ptrdiff_t pitch) {
    enum { BLOCK_BYTES = 8 << 10 };
    const ptrdiff_t size = w->rule.type.size, step = w->along.strides[FK_ITEMS];
    const ptrdiff_t run = tile->inner_count * size;
    const ptrdiff_t block = fk_round_up(fk_ceil_div(BLOCK_BYTES, run), FK_CACHE_LINE / size);
    const bool are_adjacent = w->inner.strides[FK_ITEMS] == size;
    for (ptrdiff_t done = 0; done < length; done += block) {
        const char *src = w->items + tile->offsets[FK_ITEMS] + (first + done) * step;
        if (are_adjacent && step == run)
            fk_prefetch_run(src, block * run, block * run);
        else if (are_adjacent)
            for (ptrdiff_t i = block; i < 2 * block; i++) fk_prefetch_run(src, i * step, run);
        fk_run_copy2d(w->isa,
                      &(fk_copy2d){dst + done * size, src, tile->inner_count,
                                   fk_min(block, length - done), size, .dst_row = pitch,
                                   .dst_column = size, .src_row = w->inner.strides[FK_ITEMS],
                                   .src_column = step});
    }
}

/* ---- Results ---- */

static ptrdiff_t offset_in_flat_slice(const fk_top_k_work *w, ptrdiff_t index) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->rows, index / w->along.extent);
    return at.offsets[FK_ITEMS] + index % w->along.extent * w->along.strides[FK_ITEMS];
}

FK_INLINE void store_places_of_size(const fk_top_k_work *w, const fk_top_k_tile *tile,
                                    ptrdiff_t slice, const fk_candidate *sorted, ptrdiff_t begin,
                                    ptrdiff_t end, int size) {
    const fk_loop along = w->along;
    const bool is_one_run = !w->rows.count;
    const char *items = w->items + fk_top_k_offset(w, tile, slice, 0, FK_ITEMS);
    char *values = w->values + fk_top_k_offset(w, tile, slice, 0, FK_TOP_VALUES);
    char *indices = w->indices + fk_top_k_offset(w, tile, slice, 0, FK_TOP_INDICES);
    for (ptrdiff_t place = begin; place < end; place++) {
        const ptrdiff_t index = sorted[place].index;
        const char *item =
            items + (is_one_run ? index * along.strides[FK_ITEMS] : offset_in_flat_slice(w, index));
        fk_write_bits(values + place * along.strides[FK_TOP_VALUES], size,
                      fk_read_bits(item, size));
        fk_write_bits(indices + place * along.strides[FK_TOP_INDICES], 8, index);
    }
}

void fk_store_places(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t slice,
                     const fk_candidate *sorted, ptrdiff_t begin, ptrdiff_t end) {
    switch (w->rule.type.size) {
    case 1: store_places_of_size(w, tile, slice, sorted, begin, end, 1); break;
    case 2: store_places_of_size(w, tile, slice, sorted, begin, end, 2); break;
    case 4: store_places_of_size(w, tile, slice, sorted, begin, end, 4); break;
    default: store_places_of_size(w, tile, slice, sorted, begin, end, 8);
    }
}

/* ---- Selecting ---- */

static const char *row_of(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t slice,
                          ptrdiff_t first) {
    return w->items + fk_top_k_offset(w, tile, slice, 0, FK_ITEMS) + first * w->rule.type.size;
}

void fk_bound_parts(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                    ptrdiff_t end, char *memory, fk_part *parts, ptrdiff_t stride) {
    const ptrdiff_t length = end - begin;
    const ptrdiff_t share =
        fk_min(w->k, (ptrdiff_t)((double)w->k * (double)length / (double)w->length) + 1);
    if (length < fk_max(share, w->kernels->lanes)) return;
    for (ptrdiff_t slice = 0; slice < tile->inner_count; slice++) {
        const fk_row row = {row_of(w, tile, slice, begin), length, begin, 0, 0};
        parts[slice * stride].threshold =
            w->kernels->lower_bound(&row, &w->rule, share, memory + layout_for(w, length).maxima);
    }
}

void fk_select_tile(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                    ptrdiff_t end, char *memory, fk_part *parts, ptrdiff_t stride) {
    const int size = w->rule.type.size;
    const memory_layout at = layout_for(w, end - begin);
    const fk_selector selector = {
        w->kernels,        w->rule, w->k, w->lead_bytes, (fk_candidate *)(memory + at.spare),
        memory + at.maxima};
    const bool is_one_segment = end - begin <= w->segment;
    fk_selection selections[MAX_GATHERED_SLICES];
    for (ptrdiff_t first = begin; first < end; first += w->segment) {
        const ptrdiff_t length = fk_min(w->segment, end - first);
        if (w->rows.count)
            gather_flat(w, first, length, memory + at.gathered);
        else if (w->is_gathered)
            gather_slices(w, tile, first, length, memory + at.gathered, at.pitch);
        for (ptrdiff_t slice = 0; slice < tile->inner_count; slice++) {
            const ptrdiff_t own = is_one_segment ? 0 : slice;
            fk_selection *selection = &selections[own];
            fk_part *part = parts ? &parts[slice * stride] : NULL;
            if (first == begin) {
                const int64_t threshold = part ? part->threshold : fk_lowest_key(w->rule.type);
                *selection = fk_start_selection(&selector, (fk_candidate *)memory + own * at.room,
                                                begin, threshold);
            }
            if (w->is_gathered) {
                char *row = memory + at.gathered + slice * at.pitch;
                if (w->is_swapped) fk_swap_in_place(w->isa, row, length, size);
                fk_select_from(&selector, selection, row, length, first, 0);
            } else {
                fk_select_from(&selector, selection, row_of(w, tile, slice, first), length, first,
                               w->inner.extent > 1 ? w->inner.strides[FK_ITEMS] : length * size);
            }
            if (first + length < end) continue;
            fk_finish_selection(&selector, selection);
            if (part) {
                part->count = selection->count;
                memcpy(part->list, selection->candidates, part->count * sizeof *part->list);
            } else {
                fk_store_places(w, tile, slice, selection->candidates, 0, w->k);
            }
        }
    }
}
