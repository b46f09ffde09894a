/* The CPU resources of one call, as the dispatcher hands them to a plan. */
#ifndef FK_CORE_PARALLEL_H
#define FK_CORE_PARALLEL_H

#include "core/cpu.h"
#include "core/intmath.h"
#include "core/thread_pool.h"

/* The sizes at which a plan changes its method. They depend on the processor. */
typedef struct {
    ptrdiff_t grain_bytes;       /* the least that is worth a thread */
    ptrdiff_t stream_bytes;      /* a copy of this size uses streaming stores */
    ptrdiff_t scatter_bytes;     /* the same for a transpose, whose misses cost more */
    ptrdiff_t transform_bytes;   /* the same for a batch of Hadamard transforms */
    ptrdiff_t prefetch_bytes;    /* a reduction or a large cast of this size prefetches its rows */
    ptrdiff_t cast_stream_bytes; /* a large cast of this size uses streaming stores */
    ptrdiff_t spread_bytes;      /* a reduction of this size prefetches several streams */
    ptrdiff_t lead_bytes;        /* how far ahead a reduction prefetches one stream */
} fk_tuning;

typedef struct {
    fk_isa isa;
    int threads;      /* the most that may be used */
    int threads_used; /* the most that any step has used */
    fk_tuning tuning;
    char *scratch; /* the calling thread's */
} fk_cpu_context;

/* The number of threads that is worth using for a step over `bytes` bytes. */
static inline int fk_thread_count(const fk_cpu_context *cpu, ptrdiff_t bytes) {
    if (bytes < 2 * cpu->tuning.grain_bytes) return 1;
    return (int)fk_min(cpu->threads, bytes / cpu->tuning.grain_bytes);
}

/* Does the units of work from `begin` up to `end`. */
typedef void fk_range_task(void *job, ptrdiff_t begin, ptrdiff_t end, char *scratch);

/* Splits `units` units of work, which touch `bytes` bytes in all, over the threads. */
void fk_parallel_for(fk_cpu_context *cpu, fk_range_task *task, void *job, ptrdiff_t units,
                     ptrdiff_t bytes);

#endif
