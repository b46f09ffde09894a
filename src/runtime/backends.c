#include "runtime/backends.h"

#include "core/system.h"
#include "runtime/gpu_library.h"

/* Returns why the GPU cannot take a call, or NULL. */
static const char *why_unsupported(const fk_call *call) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin) return fk_gpu_unavailable_reason();
    const bool is_cuda = plugin->kind == FK_GPU_CUDA, is_on_host = !fk_is_on_device(call);
    if (is_on_host && call->config.device == (is_cuda ? FK_DEVICE_METAL : FK_DEVICE_CUDA))
        return is_cuda ? "the GPU library is for CUDA" : "the GPU library is for Metal";
    const char *reason = plugin->unsupported_reason(call);
    if (!reason && is_on_host && !plugin->shares_memory)
        reason = fk_offload_unsupported_reason(call);
    return reason || fk_start_gpu() ? reason : fk_gpu_unavailable_reason();
}

fk_status fk_check_gpu_support(const fk_call *call, fk_thread_state *thread) {
    const char *reason = why_unsupported(call);
    if (reason) fk_explain_route(thread, "the GPU cannot be used", reason);
    return reason ? FK_GPU_UNSUPPORTED : FK_OK;
}

fk_status fk_run_on_gpu(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done,
                        fk_thread_state *thread) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    char cause[FK_MESSAGE_BYTES];
    fk_cpu_context cpu = {.threads_used = 1};
    fk_status status;
    cause[0] = 0;
    if (fk_is_on_device(calls) || plugin->shares_memory) {
        int64_t start = thread->times_gpu ? fk_nanoseconds() : 0;
        status = plugin->run(calls, count, done, cause);
        if (start) thread->gpu_times.kernel += 1e-9 * (double)(fk_nanoseconds() - start);
    } else {
        cpu = fk_cpu_context_for(calls, thread);
        if (!cpu.scratch) return FK_NO_MEMORY;
        status = fk_offload(plugin, &cpu, calls, fk_process_thresholds.chunk_bytes,
                            thread->times_gpu ? &thread->gpu_times : NULL, cause);
    }
    thread->route =
        (fk_route){FK_BACKEND_CUDA + plugin->kind, cpu.threads_used,
                   fk_is_on_device(calls) ? "the data is on the GPU" : fk_reason_configured, 0, 0};
    if (!fk_is_complete(status)) fk_explain_route(thread, "the GPU failed", cause);
    return status;
}

fk_status fk_check_and_run_on_gpu(const fk_call *call, fk_thread_state *thread) {
    ptrdiff_t done;
    fk_status status = fk_check_gpu_support(call, thread);
    return status == FK_OK ? fk_run_on_gpu(call, 1, &done, thread) : status;
}
