/* The CPU resources of one call, as the dispatcher hands them to a plan. */
#ifndef FK_CORE_PARALLEL_H
#define FK_CORE_PARALLEL_H

#include "core/cpu.h"
#include "core/intmath.h"
#include "core/thread_pool.h"

/* Where large work begins. */
typedef struct {
    ptrdiff_t grain_bytes;     /* the least that is worth a thread */
    ptrdiff_t stream_bytes;    /* a copy of this much is stored past the cache */
    ptrdiff_t scatter_bytes;   /* the same for a transpose, whose misses cost more */
    ptrdiff_t transform_bytes; /* the same for a batch of Hadamard transforms */
    ptrdiff_t hinted_bytes;    /* rows are prefetched in a reduction of this much */
} fk_sizes;

typedef struct {
    fk_isa isa;
    int threads;      /* the most that may be used */
    int threads_used; /* the most that any step has used */
    fk_sizes sizes;
    char *scratch; /* the calling thread's */
} fk_team;

/* How many threads a step over so many bytes deserves. */
static inline int fk_team_size(const fk_team *team, ptrdiff_t bytes) {
    if (bytes < 2 * team->sizes.grain_bytes) return 1;
    return (int)fk_min(team->threads, bytes / team->sizes.grain_bytes);
}

/* Does the units of work from `begin` up to `end`. */
typedef void fk_range_task(void *job, ptrdiff_t begin, ptrdiff_t end, char *scratch);

/* Splits `units` units of work, which touch `bytes` bytes in all, over the team. */
void fk_team_run(fk_team *team, fk_range_task *task, void *job, ptrdiff_t units, ptrdiff_t bytes);

#endif
