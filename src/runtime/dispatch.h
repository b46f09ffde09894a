/* The entry points of the C core, which run calls and record where they ran. */
#ifndef FK_RUNTIME_DISPATCH_H
#define FK_RUNTIME_DISPATCH_H

#include "runtime/config.h"
#include "runtime/route.h"

/* Whether the call has to run on a GPU: its data is there, or its settings name one. */
static inline bool fk_requires_gpu(const fk_call *call) {
    return fk_is_on_device(call) || call->config.device > FK_DEVICE_CPU;
}

/* Moves to the CPU a call that swaps bytes or that Metal leaves to the CPU, whichever device is
 * configured. The memory of a Metal array is the host's. */
void fk_redirect_to_cpu(fk_call *call);

/* Completes a call with the settings that it runs under. */
static inline void fk_apply_config(fk_call *call, fk_config config) {
    call->config = config;
    if (fk_requires_gpu(call)) fk_redirect_to_cpu(call);
}

/* Whether the call may run on a GPU, given its fk_call_bytes. Before the first such call, the
 * caller sets the cost model's rates and attaches the GPU library. */
static inline bool fk_may_use_gpu(const fk_call *call, ptrdiff_t bytes) {
    return fk_requires_gpu(call) ||
           (call->config.device == FK_DEVICE_AUTO && bytes >= fk_process_thresholds.offload_bytes);
}

/* Runs a call where it is best run, and records that as this thread's route. After a status that
 * concerns the GPU, the route's reason holds the explanation. */
fk_status fk_run(const fk_call *call);

/* The same, for a call of which fk_may_use_gpu is false. */
fk_status fk_run_without_gpu(const fk_call *call);

/* Returns FK_GPU_UNSUPPORTED if fk_run would, and otherwise FK_OK. It runs nothing. */
fk_status fk_check(const fk_call *call);

/* Runs the calls whose status is FK_PENDING, in any order, and sets those statuses. They have the
 * same settings and have passed fk_check, and no call's output overlaps another call's arrays. If a
 * call fails or falls back to the CPU, this returns its status and `position`, and other calls may
 * still be pending. */
fk_status fk_run_batch(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                       ptrdiff_t *position);

#endif
