/* Sends a call to the CPU, to the GPU, or to the cost model that chooses between them. */
#include "runtime/dispatch.h"

#include <stdio.h>

#include "runtime/backends.h"
#include "runtime/gpu_library.h"
#include "runtime/routing.h"

const char *const fk_backend_names[] = {"scalar", "neon",  "avx2", "avx512", "cuda",
                                        "metal",  "numpy", "dask", "jax"};
const char fk_reason_configured[] = "the device was chosen by config";
const char fk_reason_small[] = "too little work to pay for a transfer to a GPU";

static _Thread_local fk_thread_state this_thread;

fk_thread_state *fk_this_thread(void) { return &this_thread; }

const char *fk_explain_route(fk_thread_state *thread, const char *what, const char *cause) {
    snprintf(thread->message, sizeof thread->message, "%s: %s", what, cause);
    thread->route.gpu_seconds = thread->route.cpu_seconds = 0;
    return thread->route.reason = thread->message;
}

void fk_redirect_to_cpu(fk_call *call) {
    if (!fk_swaps_bytes(call) && !fk_metal_leaves_to_cpu(call)) return;
    const fk_gpu_plugin *plugin = fk_gpu_library();
    const bool needs_cpu = fk_is_on_device(call)
                               ? plugin && plugin->shares_memory
                               : fk_swaps_bytes(call) || call->config.device == FK_DEVICE_METAL;
    if (needs_cpu) call->place.gpu = FK_HOST, call->config.device = FK_DEVICE_CPU;
}

fk_status fk_check(const fk_call *call) {
    return fk_requires_gpu(call) ? fk_check_gpu_support(call, &this_thread) : FK_OK;
}

fk_status fk_run_without_gpu(const fk_call *call) {
    fk_thread_state *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* Otherwise the compiler looks up the address at each use. */
    return fk_run_on_cpu(call, thread, fk_reason_without_prediction(call));
}

fk_status fk_run(const fk_call *call) {
    if (fk_requires_gpu(call)) return fk_check_and_run_on_gpu(call, &this_thread);
    if (fk_may_use_gpu(call, fk_call_bytes(call))) return fk_run_where_faster(call, &this_thread);
    return fk_run_without_gpu(call);
}
