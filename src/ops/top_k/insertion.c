#include "ops/top_k/insertion.h"

#include "convert/conversion.h"
#include "core/thread_pool.h"
#include "ops/copy/copy2d.h"

enum {
    MAX_K = 16,
    /* With a greater k, an ascending column would take several times as long as a random one. */
    MAX_K_OF_LONG_COLUMNS = 8,
    /* A tile is no wider than this. Memory is slow in shorter runs, and the state outgrows L1. */
    TILE_BYTES = 2048,
    /* The usual and the largest size of a gathered tile. */
    GATHERED_BYTES = 8 << 10,
    MAX_GATHERED_BYTES = 128 << 10,
};

typedef struct {
    _Alignas(FK_CACHE_LINE) char state[2 * MAX_K * TILE_BYTES];
    char row_ids[MAX_K * TILE_BYTES];
    char gathered[MAX_GATHERED_BYTES];
} insertion_scratch;

_Static_assert(sizeof(insertion_scratch) <= FK_SCRATCH_BYTES, "a tile fits the scratch");

/* Compares the cycles for one slice, as measured with AVX2. */
static bool is_faster_than_selection(const fk_top_k_work *w, bool is_gathered) {
    enum { PER_PLACE = 2, PER_GATHERED_VECTOR = 4, PER_SELECTION = 350, PER_SELECTED = 25 };
    const ptrdiff_t vectors = fk_ceil_div(w->length, w->kernels->lanes);
    const bool selection_gathers = w->is_swapped || w->along.strides[FK_ITEMS] != w->rule.type.size;
    return vectors * (PER_PLACE * w->k + PER_GATHERED_VECTOR * (is_gathered - selection_gathers)) <
           PER_SELECTION + PER_SELECTED * w->k;
}

bool fk_plan_insertion(fk_top_k_work *w, int threads, ptrdiff_t slices) {
    const ptrdiff_t size = w->rule.type.size, lanes = w->kernels->lanes;
    if (!w->kernels->insert_columns || w->k > MAX_K || w->rows.count ||
        w->length / 2 > fk_largest_signed(size))
        return false;
    const bool are_adjacent = w->inner.strides[FK_ITEMS] == size && w->inner.extent >= lanes;
    if (are_adjacent && !w->is_swapped) {
        const ptrdiff_t share = slices / threads * size / FK_CACHE_LINE * FK_CACHE_LINE;
        if ((threads > 1 && !share) ||
            (w->k > MAX_K_OF_LONG_COLUMNS && !is_faster_than_selection(w, false)))
            return false;
        const ptrdiff_t widest = (threads > 1 ? fk_min(share, TILE_BYTES) : TILE_BYTES) / size;
        w->inner_count =
            fk_round_up(fk_ceil_div(w->inner.extent, fk_ceil_div(w->inner.extent, widest)), lanes);
        w->outer_count = 1, w->is_gathered = false;
        return true;
    }
    const ptrdiff_t vectors = fk_max(2, GATHERED_BYTES / (w->length * lanes * size));
    const ptrdiff_t width = fk_min(vectors * lanes, TILE_BYTES / size);
    if (w->inner.extent * w->outer.extent < lanes / 2 ||
        w->length > MAX_GATHERED_BYTES / (width * size) || !is_faster_than_selection(w, true))
        return false;
    w->inner_count = fk_min(width, w->inner.extent), w->outer_count = width / w->inner_count;
    return w->is_gathered = true;
}

static void gather(const fk_top_k_work *w, const fk_top_k_tile *tile, char *buffer,
                   ptrdiff_t stride) {
    const ptrdiff_t size = w->rule.type.size, run = tile->inner_count * size;
    const char *items = w->items + tile->offsets[FK_ITEMS];
    fk_copy2d matrix = {buffer,
                        items,
                        tile->inner_count,
                        w->length,
                        size,
                        .dst_row = size,
                        .dst_column = stride,
                        .src_row = w->inner.strides[FK_ITEMS],
                        .src_column = w->along.strides[FK_ITEMS]};
    if (matrix.src_row == size) { /* Each run of adjacent slices moves as one wide item. */
        matrix.rows = tile->outer_count, matrix.item = matrix.dst_row = run;
        matrix.src_row = w->outer.strides[FK_ITEMS];
        fk_run_copy2d(w->isa, &matrix);
    } else {
        for (ptrdiff_t outer = 0; outer < tile->outer_count; outer++) {
            matrix.dst = buffer + outer * run,
            matrix.src = items + outer * w->outer.strides[FK_ITEMS];
            fk_run_copy2d(w->isa, &matrix);
        }
    }
    if (w->is_swapped) fk_swap_in_place(w->isa, buffer, w->length * stride / size, (int)size);
}

FK_INLINE ptrdiff_t read_row_id(const char *at, int size) {
    return (ptrdiff_t)((uint64_t)fk_read_bits(at, size) & UINT64_MAX >> (64 - 8 * size));
}

/* The places that no row has taken go to the first items that have the lowest key. */
static void fill_free_places(const fk_top_k_work *w, const fk_columns *job, ptrdiff_t column) {
    const fk_key_type type = w->rule.type;
    const char *items = job->items + column * type.size;
    for (ptrdiff_t place = 0, row = 0; place < job->k; place++) {
        char *row_id = job->row_ids + (place * job->count + column) * type.size;
        if (read_row_id(row_id, type.size) != job->length) continue;
        while (fk_top_k_key(items + row * job->stride, &w->rule, type) != fk_lowest_key(type))
            row++;
        fk_write_bits(row_id, type.size, row++);
    }
}

FK_INLINE void store_results(const fk_top_k_work *shared, const fk_top_k_tile *tile,
                             const fk_columns *job, int size) {
    const ptrdiff_t width = tile->inner_count, columns = width * tile->outer_count;
    const char *last_place = job->row_ids + (job->k - 1) * job->count * size;
    for (ptrdiff_t column = 0; column < columns; column++)
        if (read_row_id(last_place + column * size, size) == job->length)
            fill_free_places(shared, job, column);
    const fk_loop along = shared->along, inner = shared->inner;
    for (ptrdiff_t outer = 0; outer < tile->outer_count; outer++) {
        for (ptrdiff_t place = 0; place < job->k; place++) {
            const char *row_ids = job->row_ids + (place * job->count + outer * width) * size;
            const char *items = shared->items + fk_top_k_offset(shared, tile, 0, outer, FK_ITEMS);
            char *values = shared->values + fk_top_k_offset(shared, tile, 0, outer, FK_TOP_VALUES) +
                           place * along.strides[FK_TOP_VALUES];
            char *indices = shared->indices +
                            fk_top_k_offset(shared, tile, 0, outer, FK_TOP_INDICES) +
                            place * along.strides[FK_TOP_INDICES];
            for (ptrdiff_t i = 0; i < width; i++) {
                const ptrdiff_t row = read_row_id(row_ids + i * size, size);
                const char *item =
                    items + i * inner.strides[FK_ITEMS] + row * along.strides[FK_ITEMS];
                fk_write_bits(values + i * inner.strides[FK_TOP_VALUES], size,
                              fk_read_bits(item, size));
                fk_write_bits(indices + i * inner.strides[FK_TOP_INDICES], 8, row);
            }
        }
    }
}

void fk_insert_tile(const fk_top_k_work *w, const fk_top_k_tile *tile, char *memory) {
    enum { AHEAD_BYTES = 8 << 10, LEAST_ROWS_AHEAD = 4 };
    insertion_scratch *scratch = (insertion_scratch *)memory;
    const int size = w->rule.type.size;
    const ptrdiff_t count = tile->inner_count * tile->outer_count;
    fk_columns job = {w->items + tile->offsets[FK_ITEMS],
                      w->length,
                      w->along.strides[FK_ITEMS],
                      fk_max(count, w->kernels->lanes),
                      w->k,
                      0,
                      scratch->row_ids,
                      scratch->state};
    /* A last tile that is narrower than a vector also takes some columns of the tile before it. */
    const ptrdiff_t repeated_bytes = w->is_gathered ? 0 : (job.count - count) * size;
    job.items -= repeated_bytes;
    if (w->is_gathered) {
        /* The kernel prefetches the next tile, if that follows this one in memory. */
        job.prefetch_offset =
            (intptr_t)job.items - (intptr_t)scratch->gathered + count * w->length * size;
        job.items = scratch->gathered, job.stride = job.count * size;
        gather(w, tile, scratch->gathered, job.stride);
    } else {
        job.prefetch_offset = job.stride * fk_max(LEAST_ROWS_AHEAD, AHEAD_BYTES / (count * size));
    }
    w->kernels->insert_columns(&job, &w->rule);
    job.items += repeated_bytes, job.row_ids += repeated_bytes;
    switch (size) {
    case 1: store_results(w, tile, &job, 1); break;
    case 2: store_results(w, tile, &job, 2); break;
    case 4: store_results(w, tile, &job, 4); break;
    default: store_results(w, tile, &job, 8);
    }
}
