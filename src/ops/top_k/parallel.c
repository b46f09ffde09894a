#include "ops/top_k/parallel.h"

#include <stdatomic.h>

#include "core/system.h"
#include "ops/top_k/insertion.h"
#include "ops/top_k/selection.h"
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

typedef void unit_task(const fk_top_k_work *w, const fk_top_k_tile *tile, ptrdiff_t begin,
                       ptrdiff_t end, char *memory, fk_part *parts, ptrdiff_t stride);

/* A unit is one part of one tile. A worker owns the memory for one, and claims units in turn. */
typedef struct {
    const fk_top_k_work *w;
    ptrdiff_t threads, bytes, tiles, n_parts, part_length;
    char *memory; /* of all workers, or NULL if a thread's scratch is enough */
    ptrdiff_t worker_bytes;
    unit_task *task;
    atomic_ptrdiff_t next_unit;

    /* These are for several parts. They are ordered by slice, and slices are numbered as if every
     * tile were full. Their lists lie in that order in one of two arrays. */
    fk_part *parts;
    ptrdiff_t to_other_array, parts_per_list;
} selection_run;

static fk_top_k_tile tile_number(const fk_top_k_work *w, ptrdiff_t number) {
    fk_cursor at;
    fk_cursor_seek(&at, &w->tiles, number);
    return fk_top_k_tile_at(w, &at);
}

static void run_unit(const selection_run *run, ptrdiff_t unit, char *memory) {
    const fk_top_k_work *w = run->w;
    const ptrdiff_t number = unit / run->n_parts, part = unit % run->n_parts,
                    begin = part * run->part_length;
    const fk_top_k_tile tile = tile_number(w, number);
    run->task(w, &tile, begin, fk_min(begin + run->part_length, w->length), memory,
              run->parts ? run->parts + number * w->inner_count * run->n_parts + part : NULL,
              run->n_parts);
}

static void run_worker(void *argument, ptrdiff_t worker, ptrdiff_t end_of_workers, char *scratch) {
    selection_run *run = argument;
    char *memory = run->memory ? run->memory + worker * run->worker_bytes : scratch;
    const ptrdiff_t units = run->tiles * run->n_parts,
                    claimed = fk_ceil_div(units, run->threads * CLAIMS_PER_THREAD);
    for (ptrdiff_t first; (first = atomic_fetch_add(&run->next_unit, claimed)) < units;)
        for (ptrdiff_t unit = first; unit < fk_min(first + claimed, units); unit++)
            run_unit(run, unit, memory);
    (void)end_of_workers;
}

static void run_units(fk_cpu_context *cpu, selection_run *run, unit_task *task) {
    run->task = task;
    atomic_store(&run->next_unit, 0);
    fk_parallel_for(cpu, run_worker, run, run->threads, run->bytes);
}

/* ---- Slices in parts ---- */

static ptrdiff_t count_slices(const selection_run *run) { return run->tiles * run->w->inner_count; }

/* Without a shared threshold, each part would sort k candidates of its own. */
static void share_thresholds(fk_cpu_context *cpu, selection_run *run) {
    run_units(cpu, run, fk_bound_parts);
    for (ptrdiff_t slice = 0; slice < count_slices(run); slice++) {
        fk_part *parts = run->parts + slice * run->n_parts;
        int64_t least = INT64_MAX;
        for (ptrdiff_t i = 0; i < run->n_parts; i++)
            least = parts[i].threshold < least ? parts[i].threshold : least;
        for (ptrdiff_t i = 0; i < run->n_parts; i++) parts[i].threshold = least;
    }
}

/* A merged list starts where the first of its pair does, in the other array. */
static void merge_pairs(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const selection_run *run = argument;
    const ptrdiff_t half = run->parts_per_list, pairs = fk_ceil_div(run->n_parts, 2 * half);
    for (; begin < end; begin++) {
        const ptrdiff_t part = begin % pairs * 2 * half;
        fk_part *first = run->parts + begin / pairs * run->n_parts + part;
        const fk_part second =
            part + half < run->n_parts ? first[half] : (fk_part){0, first->list, 0};
        const ptrdiff_t count = fk_min(first->count + second.count, run->w->k);
        fk_merge_candidates(first->list + run->to_other_array, count, first->list, first->count,
                            second.list, second.count);
        first->list += run->to_other_array, first->count = count;
    }
    (void)scratch;
}

static void store_merged(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const selection_run *run = argument;
    const fk_top_k_work *w = run->w;
    const ptrdiff_t pieces = fk_ceil_div(w->k, STORED_TOGETHER);
    for (; begin < end; begin++) {
        const ptrdiff_t slice = begin / pieces, first = begin % pieces * STORED_TOGETHER;
        const fk_top_k_tile tile = tile_number(w, slice / w->inner_count);
        if (slice % w->inner_count < tile.inner_count)
            fk_store_places(w, &tile, slice % w->inner_count, run->parts[slice * run->n_parts].list,
                            first, fk_min(first + STORED_TOGETHER, w->k));
    }
    (void)scratch;
}

static void select_in_parts(fk_cpu_context *cpu, selection_run *run) {
    /* Merging a candidate takes about as long as reading this much. */
    enum { BYTES_PER_CANDIDATE = 64 };
    const fk_top_k_work *w = run->w;
    const ptrdiff_t slices = count_slices(run), bytes = slices * w->k * BYTES_PER_CANDIDATE;
    if (!w->is_gathered && run->part_length / FK_BOUND_ITEMS_PER_RESULT < 2 * w->k)
        share_thresholds(cpu, run);
    run_units(cpu, run, fk_select_tile);
    for (run->parts_per_list = 1; run->parts_per_list < run->n_parts; run->parts_per_list *= 2) {
        fk_parallel_for(cpu, merge_pairs, run,
                        slices * fk_ceil_div(run->n_parts, 2 * run->parts_per_list), bytes);
        run->to_other_array = -run->to_other_array;
    }
    fk_parallel_for(cpu, store_merged, run, slices * fk_ceil_div(w->k, STORED_TOGETHER), bytes);
}

/* Two parts for each thread even out their times. But each part of a gathered slice sorts k
 * candidates, so those have to be few beside its items, unless it sorts all of them anyway. */
static ptrdiff_t choose_part_length(const fk_top_k_work *w, ptrdiff_t threads, ptrdiff_t tiles) {
    enum { LEAST_ITEMS_PER_RESULT = 128 };
    const ptrdiff_t length =
        fk_ceil_div(w->length, threads > 1 ? fk_ceil_div(2 * threads, tiles) : 1);
    if (!w->is_gathered || length <= w->k) return length;
    return fk_min(w->length, fk_max(length, LEAST_ITEMS_PER_RESULT * w->k));
}

bool fk_run_selections(fk_cpu_context *cpu, const fk_top_k_work *w, ptrdiff_t bytes) {
    selection_run run = {w, fk_thread_count(cpu, bytes), bytes, .tiles = fk_loops_size(&w->tiles)};
    run.part_length = choose_part_length(w, run.threads, run.tiles);
    run.n_parts = fk_ceil_div(w->length, run.part_length);
    run.threads = fk_min(run.threads, run.tiles * run.n_parts);
    run.worker_bytes = fk_round_up(fk_slices_memory_bytes(w, run.part_length), FK_CACHE_LINE);

    const ptrdiff_t own_bytes =
        run.worker_bytes > FK_SCRATCH_BYTES ? run.threads * run.worker_bytes : 0;
    const ptrdiff_t n_lists = run.n_parts > 1 ? count_slices(&run) * run.n_parts : 0;
    const ptrdiff_t list_room = fk_min(w->k, run.part_length);
    const ptrdiff_t all_bytes =
        own_bytes + n_lists * (ptrdiff_t)(sizeof(fk_part) + 2 * list_room * sizeof(fk_candidate));
    char *const block = all_bytes ? fk_allocate(all_bytes) : NULL;
    if (all_bytes && !block) return false;
    if (own_bytes) run.memory = block;
    if (n_lists) {
        fk_candidate *const lists = (fk_candidate *)(block + own_bytes);
        run.to_other_array = n_lists * list_room;
        run.parts = (fk_part *)(lists + 2 * run.to_other_array);
        for (ptrdiff_t i = 0; i < n_lists; i++)
            run.parts[i] = (fk_part){fk_lowest_key(w->rule.type), lists + i * list_room, 0};
        select_in_parts(cpu, &run);
    } else {
        run_units(cpu, &run, fk_select_tile);
    }
    if (block) fk_free(block);
    return true;
}
