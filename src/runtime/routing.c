#include "runtime/routing.h"

#include "core/system.h"
#include "runtime/backends.h"
#include "runtime/cost_model.h"
#include "runtime/gpu_library.h"

/* Timing a GPU on this many times the offload threshold measures more than its latency. */
enum { TIMED_FACTOR = 16 };

/* A GPU is used if it needs at most this share of the CPU's time. Predictions have errors, and the
 * GPU may have other work. */
static const double GPU_MARGIN = 0.9;

/* The time that a GPU whose driver has not started would have saved so far. */
static atomic_int_least64_t missed_savings_ns;

/* For a GPU that shares memory: its seconds per byte for each workload, scaled like the model's
 * prediction for the CPU. It is 0 until both have been timed. */
static _Atomic double timed_cost[FK_WORKLOAD_COUNT];

static bool always_pinned(const char *start, int64_t bytes) {
    return (void)start, (void)bytes, true;
}
static bool never_pinned(const char *start, int64_t bytes) {
    return (void)start, (void)bytes, false;
}

/* Times the call on both, after one run in which the GPU compiles its kernels. A failure is ignored
 * here, since the real run will meet it again. */
static void time_both(const fk_call *call, fk_cost cost, fk_thread_state *thread,
                      double cpu_seconds) {
    bool works = fk_is_complete(fk_check_and_run_on_gpu(call, thread));
    int64_t start = fk_nanoseconds();
    works = works && fk_is_complete(fk_check_and_run_on_gpu(call, thread));
    int64_t middle = fk_nanoseconds();
    if (works && fk_is_complete(fk_run_on_cpu(call, thread, ""))) {
        double ratio = (double)(middle - start + 1) / (double)(fk_nanoseconds() - middle + 1);
        atomic_store(&timed_cost[cost.workload], ratio * cpu_seconds / (double)cost.bytes);
    }
}

/* Returns 0 if the GPU could not be timed, so that the call is tried there and reports why. */
static double predict_gpu(const fk_call *call, fk_cost cost, const fk_cpu_context *cpu,
                          fk_thread_state *thread, double cpu_seconds) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin) return 0;
    if (!plugin->shares_memory)
        return fk_gpu_seconds(cpu, call, fk_gpu_is_started() ? plugin->is_pinned : never_pinned);
    if (atomic_load(&timed_cost[cost.workload]) == 0) time_both(call, cost, thread, cpu_seconds);
    const double per_byte = atomic_load(&timed_cost[cost.workload]);
    return per_byte ? fk_current_rates().call_seconds + per_byte * (double)cost.bytes : 0;
}

/* The call does not overwrite its input, so the CPU can start again after any failure. */
static fk_status try_gpu(const fk_call *call, fk_thread_state *thread) {
    fk_status status = fk_check_and_run_on_gpu(call, thread);
    bool failed =
        status == FK_GPU_OUT_OF_MEMORY || status == FK_GPU_FAILED || status == FK_GPU_PARTIAL_WRITE;
    if (status != FK_GPU_UNSUPPORTED && !failed) return status;
    status = fk_run_on_cpu(call, thread, thread->message);
    return failed && status == FK_OK ? FK_GPU_FELL_BACK : status;
}

/* Starting CUDA is slow, so it waits until the calls so far would have saved that time, or until
 * another library has paid for it. */
static bool may_start_gpu(const fk_gpu_plugin *plugin, const fk_call *call,
                          const fk_cpu_context *cpu, double limit) {
    if (fk_gpu_is_started() || plugin->shares_memory) return true;
    if (1e-9 * (double)atomic_load(&missed_savings_ns) >= fk_current_rates().start_seconds)
        return true;
    if (fk_gpu_seconds(cpu, call, always_pinned) >= limit || !fk_process_uses_cuda()) return false;
    fk_start_gpu(); /* The prediction can then ask the driver which arrays are pinned. */
    return true;
}

fk_status fk_run_where_faster(const fk_call *call, fk_thread_state *thread) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin)
        return fk_run_on_cpu(
            call, thread,
            fk_explain_route(thread, "the GPU cannot be used", fk_gpu_unavailable_reason()));
    if (fk_call_aliasing(call) != FK_DISJOINT)
        return fk_run_on_cpu(call, thread,
                             "the call overwrites its input, which a failing GPU would lose");
    if (plugin->kind == FK_GPU_METAL && call->op == FK_HADAMARD)
        return fk_run_on_cpu(call, thread,
                             "Metal flushes subnormal numbers, so its answer could differ");
    const fk_cost cost = fk_ops[call->op]->cost(call);
    if (plugin->shares_memory && atomic_load(&timed_cost[cost.workload]) == 0 &&
        cost.bytes < TIMED_FACTOR * fk_process_thresholds.offload_bytes)
        return fk_run_on_cpu(call, thread, fk_reason_small);

    const fk_cpu_context cpu = fk_cpu_context_for(call, thread);
    const double cpu_seconds = fk_cpu_seconds(&cpu, cost), limit = GPU_MARGIN * cpu_seconds;
    const bool may_start = may_start_gpu(plugin, call, &cpu, limit);
    const double gpu_seconds = predict_gpu(call, cost, &cpu, thread, cpu_seconds);
    const bool gpu_is_faster = gpu_seconds < limit, misses_saving = gpu_is_faster && !may_start;
    if (misses_saving)
        atomic_fetch_add(&missed_savings_ns, (int64_t)(1e9 * (cpu_seconds - gpu_seconds)));
    fk_status status =
        gpu_is_faster && may_start ? try_gpu(call, thread) : fk_run_on_cpu(call, thread, "");
    if (fk_is_complete(status) && thread->route.reason != thread->message) {
        thread->route.reason =
            misses_saving ? "the savings so far would not pay for starting the GPU" : "";
        thread->route.gpu_seconds = gpu_seconds, thread->route.cpu_seconds = cpu_seconds;
    }
    return status;
}
