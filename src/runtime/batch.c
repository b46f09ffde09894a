/* Runs many calls. Each small call is one thread's task. The other calls run one after another, on
 * all threads or on the GPU. */
#include "runtime/backends.h"
#include "runtime/dispatch.h"

/* Starting a call takes as long as reading this many bytes. */
enum { CALL_OVERHEAD_BYTES = 1024 };

typedef struct {
    const fk_call *calls;
    fk_status *statuses;
    fk_cpu_context cpu;
} small_calls;

static void run_small_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const small_calls *job = argument;
    fk_cpu_context one_thread = job->cpu;
    one_thread.threads = 1, one_thread.scratch = scratch;
    for (ptrdiff_t i = begin; i < end; i++)
        if (job->statuses[i] == FK_PENDING_SMALL)
            job->statuses[i] = fk_ops[job->calls[i].op]->run_cpu(&one_thread, &job->calls[i]);
}

/* Returns false if there is no memory for the thread's scratch. */
static bool run_small_calls(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                            fk_thread_state *thread) {
    const fk_call *small = NULL;
    ptrdiff_t total_bytes = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        if (statuses[i] != FK_PENDING || fk_requires_gpu(&calls[i])) continue;
        const ptrdiff_t bytes = fk_call_bytes(&calls[i]);
        if (bytes >= fk_process_thresholds.offload_bytes) continue;
        small = &calls[i], statuses[i] = FK_PENDING_SMALL;
        total_bytes += bytes + CALL_OVERHEAD_BYTES;
    }
    if (!small) return true;
    fk_cpu_context cpu = fk_cpu_context_for(small, thread);
    if (!cpu.scratch) return false;
    fk_parallel_for(&cpu, run_small_range, &(small_calls){calls, statuses, cpu}, count,
                    total_bytes);
    thread->route =
        (fk_route){cpu.isa, cpu.threads_used, fk_reason_without_prediction(small), 0, 0};
    return true;
}

fk_status fk_run_batch(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                       ptrdiff_t *position) {
    fk_thread_state *thread = fk_this_thread();
    if (!run_small_calls(calls, statuses, count, thread)) return *position = 0, FK_NO_MEMORY;
    for (ptrdiff_t i = 0; i < count; i++) {
        if (statuses[i] == FK_NO_MEMORY) return *position = i, FK_NO_MEMORY;
        if (statuses[i] != FK_PENDING) continue;
        /* Consecutive calls on a device go to the GPU library together. */
        ptrdiff_t on_device = 0, done = 0;
        while (i + on_device < count && statuses[i + on_device] == FK_PENDING &&
               fk_is_on_device(&calls[i + on_device]))
            on_device++;
        const fk_status status =
            on_device ? fk_run_on_gpu(&calls[i], on_device, &done, thread) : fk_run(&calls[i]);
        for (done = fk_min(done, on_device - 1); done > 0; done--) statuses[i++] = FK_OK;
        if (!fk_is_complete(status)) {
            if (status == FK_GPU_FELL_BACK) statuses[i] = FK_OK;
            return *position = i, status;
        }
        statuses[i] = status;
    }
    return FK_OK;
}
