#include "core/parallel.h"

/* Several ranges per thread even out a thread that starts late or is interrupted. */
enum { RANGES_PER_THREAD = 8 };

typedef struct {
    fk_range_task *task;
    void *job;
    ptrdiff_t units, ranges;
} split;

static void run_range(void *argument, ptrdiff_t range, char *scratch) {
    const split *work = argument;
    work->task(work->job, fk_share_start(work->units, work->ranges, range),
               fk_share_start(work->units, work->ranges, range + 1), scratch);
}

void fk_parallel_for(fk_cpu_context *cpu, fk_range_task *task, void *job, ptrdiff_t units,
                     ptrdiff_t bytes) {
    int threads = fk_thread_count(cpu, bytes);
    if (threads == 1 || units == 1) {
        task(job, 0, units, cpu->scratch);
        return;
    }
    split work = {task, job, units, fk_min(units, threads * RANGES_PER_THREAD)};
    int used = fk_pool_run(threads, run_range, &work, work.ranges, cpu->scratch);
    cpu->threads_used = (int)fk_max(cpu->threads_used, used);
}
