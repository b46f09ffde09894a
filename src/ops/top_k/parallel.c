#include "ops/top_k/parallel.h"

#include <stdatomic.h>

#include "core/system.h"
#include "ops/top_k/insertion.h"
#include "ops/top_k/slices.h"
#include "ops/top_k/sort.h"

static void insert_tiles(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const fk_top_k_work *w = argument;
    fk_cursor at;
    for (fk_cursor_seek(&at, &w->tiles, begin); begin < end;
         begin++, fk_cursor_advance(&at, &w->tiles)) {
        const fk_top_k_tile tile = fk_top_k_tile_at(w, &at);
        fk_insert_tile(w, &tile, scratch);
    }
}

void fk_run_insertion(fk_cpu_context *cpu, fk_top_k_work *w, ptrdiff_t bytes) {
    fk_parallel_for(cpu, insert_tiles, w, fk_loops_size(&w->tiles), bytes);
}

enum {
    /* Several claims for each thread even out a thread that starts late or is interrupted. */
    CLAIMS_PER_THREAD = 8,
    /* Threads store the results of long lists in pieces of this many. */
    STORED_TOGETHER = 4096,
};

/* A unit is one part of one tile. A worker owns the memory for one, and claims units in turn. */
typedef struct {
    const fk_top_k_work *w;
    ptrdiff_t tiles, parts, part_length, units_per_claim;
    atomic_ptrdiff_t next_unit;
    char *memory; /* of all workers, or NULL if a thread's scratch is enough */
    ptrdiff_t worker_bytes;

    /* Only with several parts. Lists are ordered by tile, slice and part. A merged list starts
     * where that of its first part did, in the other array. */
    fk_candidate *lists, *merged;
    ptrdiff_t list_room;
    ptrdiff_t parts_per_list;
} selection_run;

static fk_top_k_tile tile_number(const fk_top_k_work *w, ptrdiff_t number) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, number);
    return fk_top_k_tile_at(w, &at);
}

static void select_unit(const selection_run *run, ptrdiff_t unit, char *memory) {
    const fk_top_k_work *w = run->w;
    const ptrdiff_t number = unit / run->parts, part = unit % run->parts;
    const ptrdiff_t begin = part * run->part_length, slice_room = run->parts * run->list_room;
    const fk_top_k_tile tile = tile_number(w, number);
    fk_candidate *lists =
        run->lists ? run->lists + number * w->inner_count * slice_room + part * run->list_room
                   : NULL;
    fk_select_tile(w, &tile, begin, fk_min(begin + run->part_length, w->length), memory, lists,
                   slice_room);
}

static void run_worker(void *argument, ptrdiff_t worker, ptrdiff_t end_of_workers, char *scratch) {
    selection_run *run = argument;
    char *memory = run->memory ? run->memory + worker * run->worker_bytes : scratch;
    const ptrdiff_t units = run->tiles * run->parts;
    for (ptrdiff_t first;
         (first = atomic_fetch_add(&run->next_unit, run->units_per_claim)) < units;)
        for (ptrdiff_t unit = first; unit < fk_min(first + run->units_per_claim, units); unit++)
            select_unit(run, unit, memory);
    (void)end_of_workers;
}

/* The length of the list that holds the best of `parts` parts, from `first_part` on. */
static ptrdiff_t list_length(const selection_run *run, ptrdiff_t first_part, ptrdiff_t parts) {
    const ptrdiff_t left = run->w->length - first_part * run->part_length;
    return fk_max(0, fk_min(fk_min(left, parts * run->part_length), run->w->k));
}

/* Whether a slice exists. Slices are numbered as if every tile were full. */
static bool find_slice(const selection_run *run, ptrdiff_t slice, fk_top_k_tile *tile) {
    *tile = tile_number(run->w, slice / run->w->inner_count);
    return slice % run->w->inner_count < tile->inner_count;
}

static void merge_pairs(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const selection_run *run = argument;
    const ptrdiff_t half = run->parts_per_list, pairs = fk_ceil_div(run->parts, 2 * half);
    for (fk_top_k_tile tile; begin < end; begin++) {
        const ptrdiff_t slice = begin / pairs, part = begin % pairs * 2 * half;
        const ptrdiff_t at = (slice * run->parts + part) * run->list_room;
        const ptrdiff_t n_second = list_length(run, part + half, half);
        if (find_slice(run, slice, &tile))
            fk_merge_candidates(run->merged + at, list_length(run, part, 2 * half), run->lists + at,
                                list_length(run, part, half),
                                run->lists + at + (n_second ? half * run->list_room : 0), n_second);
    }
    (void)scratch;
}

static void store_merged(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const selection_run *run = argument;
    const fk_top_k_work *w = run->w;
    const ptrdiff_t pieces = fk_ceil_div(w->k, STORED_TOGETHER);
    for (fk_top_k_tile tile; begin < end; begin++) {
        const ptrdiff_t slice = begin / pieces, first = begin % pieces * STORED_TOGETHER;
        if (find_slice(run, slice, &tile))
            fk_store_places(w, &tile, slice % w->inner_count,
                            run->lists + slice * run->parts * run->list_room, first,
                            fk_min(first + STORED_TOGETHER, w->k));
    }
    (void)scratch;
}

static void merge_and_store(fk_cpu_context *cpu, selection_run *run) {
    /* Merging a candidate takes about as long as reading this much. */
    enum { BYTES_PER_CANDIDATE = 64 };
    const ptrdiff_t slices = run->tiles * run->w->inner_count;
    for (run->parts_per_list = 1; run->parts_per_list < run->parts; run->parts_per_list *= 2) {
        const ptrdiff_t pairs = slices * fk_ceil_div(run->parts, 2 * run->parts_per_list);
        fk_parallel_for(cpu, merge_pairs, run, pairs,
                        pairs * list_length(run, 0, 2 * run->parts_per_list) * BYTES_PER_CANDIDATE);
        fk_candidate *const merged = run->merged;
        run->merged = run->lists, run->lists = merged;
    }
    fk_parallel_for(cpu, store_merged, run, slices * fk_ceil_div(run->w->k, STORED_TOGETHER),
                    slices * run->w->k * BYTES_PER_CANDIDATE);
}

bool fk_run_selections(fk_cpu_context *cpu, const fk_top_k_work *w, ptrdiff_t bytes) {
    const ptrdiff_t threads = fk_thread_count(cpu, bytes), tiles = fk_loops_size(&w->tiles);
    selection_run run = {.w = w, .tiles = tiles};
    run.part_length = fk_ceil_div(w->length, threads > 1 ? fk_ceil_div(2 * threads, tiles) : 1);
    run.parts = fk_ceil_div(w->length, run.part_length);
    run.units_per_claim = fk_ceil_div(tiles * run.parts, threads * CLAIMS_PER_THREAD);
    atomic_init(&run.next_unit, 0);
    run.list_room = run.parts > 1 ? list_length(&run, 0, 1) : 0;
    run.worker_bytes = fk_round_up(fk_slices_memory_bytes(w, run.part_length), FK_CACHE_LINE);

    const ptrdiff_t own_bytes =
        run.worker_bytes > FK_SCRATCH_BYTES ? threads * run.worker_bytes : 0;
    const ptrdiff_t listed = tiles * w->inner_count * run.parts * run.list_room;
    char *block = NULL;
    if (own_bytes || listed) {
        if (!(block = fk_allocate(own_bytes + 2 * listed * (ptrdiff_t)sizeof(fk_candidate))))
            return false;
        if (own_bytes) run.memory = block;
        if (listed)
            run.lists = (fk_candidate *)(block + own_bytes), run.merged = run.lists + listed;
    }
    fk_parallel_for(cpu, run_worker, &run, threads, bytes);
    if (listed) merge_and_store(cpu, &run);
    if (block) fk_free(block);
    return true;
}
