/* Runs a call on the backend that has been chosen for it, and records the route. */
#ifndef FK_RUNTIME_BACKENDS_H
#define FK_RUNTIME_BACKENDS_H

#include "core/compiler.h"
#include "ops/op.h"
#include "runtime/config.h"
#include "runtime/route.h"

/* The context's scratch is NULL if there is no memory. */
FK_INLINE fk_cpu_context fk_cpu_context_for(const fk_call *call, fk_thread_state *thread) {
    if (!thread->scratch) thread->scratch = fk_new_thread_scratch();
    return (fk_cpu_context){call->config.isa, call->config.threads, 1, fk_process_thresholds.cpu,
                            thread->scratch};
}

/* Why a call runs on the CPU, if the cost model was not asked. */
FK_INLINE const char *fk_reason_without_prediction(const fk_call *call) {
    return call->config.device == FK_DEVICE_CPU ? fk_reason_configured : fk_reason_small;
}

FK_INLINE fk_status fk_run_on_cpu(const fk_call *call, fk_thread_state *thread,
                                  const char *reason) {
    fk_cpu_context cpu = fk_cpu_context_for(call, thread);
    if (!cpu.scratch) return FK_NO_MEMORY;
    fk_status status = fk_ops[call->op]->run_cpu(&cpu, call);
    thread->route = (fk_route){call->config.isa, cpu.threads_used, reason, 0, 0};
    return status;
}

/* Returns FK_OK or FK_GPU_UNSUPPORTED. The driver is started only for a call that has a kernel. */
fk_status fk_check_gpu_support(const fk_call *call, fk_thread_state *thread);

/* Runs supported calls as the plug-in's `run` does. If there are several, all are on a device. */
fk_status fk_run_on_gpu(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done,
                        fk_thread_state *thread);

fk_status fk_check_and_run_on_gpu(const fk_call *call, fk_thread_state *thread);

#endif
