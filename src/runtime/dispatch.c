/* The only place that chooses between the CPU and a GPU. */
#include "runtime/dispatch.h"

#include <stdatomic.h>
#include <stdio.h>

#include "core/compiler.h"
#include "core/layout.h"
#include "core/system.h"
#include "ops/copy/kernels.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/kernels.h"
#include "ops/hadamard/plan.h"
#include "ops/reduce/kernels.h"
#include "ops/reduce/plan.h"

enum {
    /* A thread reads this much in about the time that it takes to wake. */
    GRAIN_BYTES = 512 << 10,
    /* Source and destination of a larger copy do not stay in any core's share of the cache. */
    STREAM_BYTES = 16 << 20,
    /* The CPU is through this much before a GPU could have answered. */
    OFFLOAD_BYTES = 1 << 20,
    /* On this many times as much, timing a GPU tells more than its latency. */
    TIMED_FACTOR = 16,
};

fk_config fk_process_config = {1, FK_DEVICE_AUTO, FK_SCALAR};
fk_thresholds fk_process_thresholds;

/* A GPU has to promise this share of the CPU's time: predictions err, and it may have other work.
 */
static const double GPU_MARGIN = 0.9;

static _Thread_local fk_thread_state this_thread = {
    .overrides = {FK_INHERIT, FK_INHERIT, FK_INHERIT}};

fk_thread_state *fk_this_thread(void) { return &this_thread; }

static fk_config config_of(const fk_thread_state *thread) {
    fk_config config = fk_process_config;
    if (thread->overrides.threads != FK_INHERIT) config.threads = thread->overrides.threads;
    if (thread->overrides.device != FK_INHERIT) config.device = thread->overrides.device;
    if (thread->overrides.isa != FK_INHERIT) config.isa = thread->overrides.isa;
    return config;
}

fk_config fk_current_config(void) { return config_of(&this_thread); }

void fk_init(void) {
    fk_copy_kernels_scalar(&fk_copy_tables[FK_SCALAR]);
    fk_hadamard_kernels_scalar(fk_hadamard_tables[FK_SCALAR]);
    fk_reduce_tables[FK_SCALAR] = fk_reduce_kernels_scalar;
#ifdef __x86_64__
    if (fk_cpu_has(FK_AVX2)) {
        fk_copy_kernels_avx2(&fk_copy_tables[FK_AVX2]);
        fk_hadamard_kernels_avx2(fk_hadamard_tables[FK_AVX2]);
        fk_reduce_tables[FK_AVX2] = fk_reduce_kernels_avx2;
    }
    if (fk_cpu_has(FK_AVX512)) {
        fk_copy_kernels_avx512(&fk_copy_tables[FK_AVX512]);
        fk_hadamard_kernels_avx512(fk_hadamard_tables[FK_AVX512]);
        fk_reduce_tables[FK_AVX512] = fk_reduce_kernels_avx512;
    }
#elif defined(__aarch64__)
    fk_copy_kernels_neon(&fk_copy_tables[FK_NEON]);
    fk_hadamard_kernels_neon(fk_hadamard_tables[FK_NEON]);
    fk_reduce_tables[FK_NEON] = fk_reduce_kernels_neon;
#endif
    /* Row hints cost Zen 4 up to a third, and help Zen 3 and Xeons. Streaming saves a transform
     * about a fifth: on Zen 4 from where copies stream, and on a Xeon's threads from 64 MiB.
     * Only the x86 kernels can store past the cache; elsewhere it would just add a pass. */
    bool is_zen4 = fk_cpu_is_zen4_or_later(), can_stream = fk_cpu_has(FK_AVX2);
    fk_tuning tuning = {.grain_bytes = GRAIN_BYTES,
                        .stream_bytes = STREAM_BYTES,
                        .scatter_bytes = fk_cpu_near_cache_bytes() / 4,
                        .transform_bytes = is_zen4      ? STREAM_BYTES
                                           : can_stream ? 4 * STREAM_BYTES
                                                        : PTRDIFF_MAX,
                        .prefetch_bytes = is_zen4 ? PTRDIFF_MAX : 0};
    fk_process_thresholds = (fk_thresholds){tuning, OFFLOAD_BYTES, FK_CHUNK_BYTES};
    fk_pool_init();
    fk_gpu_init();
}

/* ---- The CPU ---- */

static const char CHOSEN[] = "the device was chosen by config";
static const char SMALL[] = "too little work to pay for a trip to a GPU";
static const char IN_PLACE[] = "the call overwrites its input, which a failing GPU would lose";

/* Its scratch is NULL if there is no room. */
FK_INLINE fk_cpu_context team_of(fk_config config, fk_thread_state *thread) {
    if (!thread->scratch) thread->scratch = fk_new_thread_scratch();
    return (fk_cpu_context){config.isa, config.threads, 1, fk_process_thresholds.cpu,
                            thread->scratch};
}

FK_INLINE fk_status run_family(fk_cpu_context *cpu, const fk_call *call) {
    switch (call->op) {
    case FK_HADAMARD: return fk_hadamard(cpu, &call->hadamard, &call->out, &call->in);
    case FK_REDUCE: return fk_reduce(cpu, &call->reduce, &call->in);
    default: return fk_copy(cpu, &call->out, &call->in);
    }
}

FK_INLINE fk_status run_on_cpu(const fk_call *call, fk_config config, fk_thread_state *thread,
                               const char *reason) {
    fk_cpu_context cpu = team_of(config, thread);
    if (!cpu.scratch) return FK_NO_MEMORY;
    fk_status status = run_family(&cpu, call);
    thread->route = (fk_route){config.isa, cpu.threads_used, reason, 0, 0};
    return status;
}

/* ---- The GPU ---- */

static bool is_done(fk_status status) {
    return status == FK_OK || status == FK_ALL_NAN || status == FK_OVERFLOW;
}

static bool is_resident(const fk_call *call) { return call->place.gpu != FK_HOST; }

static const char *explain(fk_thread_state *thread, const char *what, const char *cause) {
    snprintf(thread->message, sizeof thread->message, "%s: %s", what, cause);
    thread->route.gpu_seconds = thread->route.cpu_seconds = 0;
    return thread->route.reason = thread->message;
}

/* Why the GPU cannot take a call, or NULL. The driver starts only for a call that has a kernel. */
static const char *find_obstacle(const fk_call *call, fk_device device) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin) return fk_gpu_unavailable_reason();
    bool is_cuda = plugin->kind == FK_GPU_CUDA;
    if (!is_resident(call) && device == (is_cuda ? FK_DEVICE_METAL : FK_DEVICE_CUDA))
        return is_cuda ? "the GPU library is for CUDA" : "the GPU library is for Metal";
    const char *refusal = plugin->refusal(call);
    if (!refusal && !is_resident(call) && !plugin->shares_memory)
        refusal = fk_pipeline_refusal(call);
    return refusal || fk_start_gpu() ? refusal : fk_gpu_unavailable_reason();
}

static fk_status check_gpu_takes(const fk_call *call, fk_device device, fk_thread_state *thread) {
    if (!fk_gpu_is_attached()) return FK_NEED_GPU_LIBRARY;
    const char *obstacle = find_obstacle(call, device);
    if (obstacle) explain(thread, "the GPU cannot be used", obstacle);
    return obstacle ? FK_GPU_UNSUPPORTED : FK_OK;
}

/* Several calls are all resident. */
static fk_status run_on_gpu(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done,
                            fk_config config, fk_thread_state *thread) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    char cause[FK_MESSAGE_BYTES];
    fk_cpu_context cpu = {.threads_used = 1};
    fk_status status;
    cause[0] = 0;
    if (is_resident(calls) || plugin->shares_memory) {
        int64_t start = thread->times_gpu ? fk_nanoseconds() : 0;
        status = plugin->run(calls, count, done, cause);
        if (start) thread->gpu_times.kernel += 1e-9 * (double)(fk_nanoseconds() - start);
    } else {
        cpu = team_of(config, thread);
        if (!cpu.scratch) return FK_NO_MEMORY;
        status = fk_offload(plugin, &cpu, calls, fk_process_thresholds.chunk_bytes,
                            thread->times_gpu ? &thread->gpu_times : NULL, cause);
    }
    thread->route = (fk_route){FK_BACKEND_CUDA + plugin->kind, cpu.threads_used,
                               is_resident(calls) ? "the data is on the GPU" : CHOSEN, 0, 0};
    if (!is_done(status)) explain(thread, "the GPU failed", cause);
    return status;
}

FK_NOINLINE fk_status run_forced(const fk_call *call, fk_config config, fk_thread_state *thread) {
    ptrdiff_t done;
    fk_status status = check_gpu_takes(call, config.device, thread);
    return status == FK_OK ? run_on_gpu(call, 1, &done, config, thread) : status;
}

/* The CPU takes over from a GPU that refuses or fails. The call leaves its input intact. */
static fk_status try_gpu(const fk_call *call, fk_config config, fk_thread_state *thread) {
    fk_status status = run_forced(call, config, thread);
    bool failed =
        status == FK_GPU_OUT_OF_MEMORY || status == FK_GPU_FAILED || status == FK_GPU_PARTIAL_WRITE;
    if (status != FK_GPU_UNSUPPORTED && !failed) return status;
    status = run_on_cpu(call, config, thread, thread->message);
    return failed && status == FK_OK ? FK_GPU_FELL_BACK : status;
}

/* ---- The choice between them ---- */

static atomic_bool has_rates;
/* What a GPU that has not started would have saved so far, in nanoseconds. */
static atomic_int_least64_t forgone;
/* For a GPU that shares memory, by kind of work: its seconds per byte, in the model's measure of
 * the CPU's. 0 until the two have been timed. */
static _Atomic double timed_cost[FK_WORK_COUNT];

void fk_set_rates(const fk_rates *rates) {
    fk_process_rates = *rates;
    atomic_store(&has_rates, true);
}

static bool always(const char *start, int64_t bytes) { return (void)start, (void)bytes, true; }
static bool never(const char *start, int64_t bytes) { return (void)start, (void)bytes, false; }

/* Runs the call on both, after one run that has the GPU compile its kernels. Any failure is left
 * for the real run to meet. */
static void time_both(const fk_call *call, fk_config config, fk_thread_state *thread,
                      double cpu_seconds) {
    bool works = is_done(run_forced(call, config, thread));
    int64_t start = fk_nanoseconds();
    works = works && is_done(run_forced(call, config, thread));
    int64_t middle = fk_nanoseconds();
    if (works && is_done(run_on_cpu(call, config, thread, ""))) {
        double ratio = (double)(middle - start + 1) / (double)(fk_nanoseconds() - middle + 1);
        atomic_store(&timed_cost[fk_work_of(call)],
                     ratio * cpu_seconds / (double)fk_work_bytes(call));
    }
}

/* 0 where the call itself has to show why the GPU did not take it. */
static double predict_gpu(const fk_call *call, const fk_cpu_context *cpu, fk_config config,
                          fk_thread_state *thread, double cpu_seconds) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin || !plugin->shares_memory)
        return fk_gpu_seconds(cpu, call, plugin && fk_gpu_is_started() ? plugin->is_pinned : never);
    _Atomic double *cost = &timed_cost[fk_work_of(call)];
    if (atomic_load(cost) == 0) time_both(call, config, thread, cpu_seconds);
    return atomic_load(cost)
               ? fk_process_rates.call_seconds + atomic_load(cost) * (double)fk_work_bytes(call)
               : 0;
}

FK_NOINLINE fk_status run_where_faster(const fk_call *call, fk_config config,
                                       fk_thread_state *thread) {
    if (!atomic_load(&has_rates)) return FK_NEED_RATES;
    if (fk_gpu_unavailable_reason())
        return run_on_cpu(call, config, thread,
                          explain(thread, "the GPU cannot be used", fk_gpu_unavailable_reason()));
    if (call->op != FK_REDUCE && fk_may_overlap(&call->out, &call->in))
        return run_on_cpu(call, config, thread, IN_PLACE);
    const fk_cpu_context cpu = team_of(config, thread);
    const double on_cpu = fk_cpu_seconds(&cpu, call), limit = GPU_MARGIN * on_cpu;
    const fk_gpu_plugin *plugin = fk_gpu_library();
    bool is_untimed =
        plugin && plugin->shares_memory && atomic_load(&timed_cost[fk_work_of(call)]) == 0;
    if (is_untimed && fk_work_bytes(call) < TIMED_FACTOR * fk_process_thresholds.offload_bytes)
        return run_on_cpu(call, config, thread, SMALL);
    bool may_start = fk_gpu_is_started() || (plugin && plugin->shares_memory) ||
                     1e-9 * (double)atomic_load(&forgone) >= fk_process_rates.start_seconds;
    if (!may_start && fk_gpu_seconds(&cpu, call, always) < limit && fk_process_uses_cuda()) {
        if (check_gpu_takes(call, FK_DEVICE_AUTO, thread) == FK_NEED_GPU_LIBRARY)
            return FK_NEED_GPU_LIBRARY;
        may_start = true;
    }
    const double gpu = predict_gpu(call, &cpu, config, thread, on_cpu);
    const bool waits = gpu < limit && !may_start;
    if (waits) atomic_fetch_add(&forgone, (int64_t)(1e9 * (on_cpu - gpu)));
    fk_status status = gpu < limit && may_start ? try_gpu(call, config, thread)
                                                : run_on_cpu(call, config, thread, "");
    if (is_done(status) && thread->route.reason != thread->message)
        thread->route = (fk_route){
            thread->route.backend, thread->route.threads,
            waits ? "the savings so far would not pay for starting the GPU" : "", gpu, on_cpu};
    return status;
}

FK_INLINE ptrdiff_t bytes_of(const fk_call *call) {
    return fk_array_bytes(call->op == FK_REDUCE ? &call->in : &call->out);
}

fk_status fk_run(const fk_call *call) {
    fk_thread_state *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* or the compiler asks the loader for its address at each use */
    fk_config config = config_of(thread);
    if (is_resident(call) || config.device > FK_DEVICE_CPU) return run_forced(call, config, thread);
    if (config.device == FK_DEVICE_AUTO && bytes_of(call) >= fk_process_thresholds.offload_bytes)
        return run_where_faster(call, config, thread);
    return run_on_cpu(call, config, thread, config.device == FK_DEVICE_CPU ? CHOSEN : SMALL);
}

/* ---- Many calls ---- */

typedef struct {
    const fk_call *calls;
    fk_status *statuses;
    fk_cpu_context cpu;
} small_calls;

static void run_small_calls(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    small_calls *job = argument;
    fk_cpu_context worker = job->cpu;
    worker.threads = 1, worker.scratch = scratch;
    for (ptrdiff_t i = begin; i < end; i++)
        if (job->statuses[i] == FK_PENDING_SMALL)
            job->statuses[i] = run_family(&worker, &job->calls[i]);
}

/* Each small call is one thread's task. The others use all threads, or the GPU, one by one. */
fk_status fk_run_many(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                      ptrdiff_t *position) {
    enum { CALL_BYTES = 1024 }; /* starting a call takes as long as reading this much */
    fk_thread_state *thread = &this_thread;
    fk_config config = config_of(thread);
    fk_status status = FK_OK;
    ptrdiff_t small_bytes = 0, i;
    for (i = 0; i < count && status == FK_OK; i++) {
        if (statuses[i] != FK_PENDING && statuses[i] != FK_PENDING_SMALL) continue;
        if (is_resident(&calls[i]) || config.device > FK_DEVICE_CPU) {
            status = check_gpu_takes(&calls[i], config.device, thread);
        } else if (bytes_of(&calls[i]) < fk_process_thresholds.offload_bytes) {
            small_bytes += bytes_of(&calls[i]) + CALL_BYTES;
            statuses[i] = FK_PENDING_SMALL;
        }
    }
    if (status != FK_OK) return *position = i - 1, status;
    if (small_bytes) {
        fk_cpu_context cpu = team_of(config, thread);
        if (!cpu.scratch) return *position = 0, FK_NO_MEMORY;
        fk_parallel_for(&cpu, run_small_calls, &(small_calls){calls, statuses, cpu}, count,
                        small_bytes);
        thread->route = (fk_route){config.isa, cpu.threads_used,
                                   config.device == FK_DEVICE_CPU ? CHOSEN : SMALL, 0, 0};
    }
    for (i = 0; i < count; i++) {
        if (statuses[i] == FK_NO_MEMORY) return *position = i, FK_NO_MEMORY;
        if (statuses[i] != FK_PENDING) continue;
        ptrdiff_t resident = 0, done = 0;
        while (i + resident < count && statuses[i + resident] == FK_PENDING &&
               is_resident(&calls[i + resident]))
            resident++;
        status =
            resident ? run_on_gpu(&calls[i], resident, &done, config, thread) : fk_run(&calls[i]);
        for (done = fk_min(done, resident - 1); done > 0; done--) statuses[i++] = FK_OK;
        if (is_done(status) || status == FK_GPU_FELL_BACK) statuses[i] = status;
        if (!is_done(status)) return *position = i, status;
    }
    return FK_OK;
}
