#include "runtime/cost_model.h"

#include <math.h>

#include "core/dtypes.h"
#include "core/layout.h"
#include "runtime/operands.h"
#include "runtime/staging.h"

fk_rates fk_process_rates;

/* A transform up to this long stays in cache. */
enum { CACHED_LENGTH = 1 << 16 };
/* What each further thread adds, as a share of the first. */
static const double THREAD_YIELD = 0.8;
/* The plain C kernels take about this many times as long as the vector ones. */
static const double SCALAR_FACTOR = 4;
/* A base matrix of this order takes as long as the rest of a short transform. */
static const double ORDER_PER_TRANSFORM = 48;

fk_work fk_work_of(const fk_call *call) {
    if (call->op != FK_HADAMARD) return call->op == FK_REDUCE ? FK_REDUCTION : FK_COPYING;
    const fk_hadamard_params *params = &call->hadamard;
    ptrdiff_t length = 1;
    for (int axis = 0; axis < call->out.ndim; axis++)
        if (params->axes >> axis & 1)
            length *= params->block ? params->block : call->out.shape[axis];
    return length > CACHED_LENGTH ? FK_LONG_TRANSFORM : FK_SHORT_TRANSFORM;
}

ptrdiff_t fk_work_bytes(const fk_call *call) {
    if (call->op != FK_HADAMARD) return fk_array_bytes(&call->in);
    return fk_array_size(&call->out) *
           fk_max(call->out.itemsize, fk_dtype_size(call->hadamard.work));
}

/* Seconds per byte are taken to be linear in the logarithm of the size, and to rise a little
 * further. */
static double rate_at(const double rates[FK_RATED_SIZES], ptrdiff_t bytes) {
    double place = fmax(0, (log2((double)bytes + 1) - FK_FIRST_RATED_BITS) / FK_RATED_STEP_BITS);
    int below = (int)fk_min((ptrdiff_t)place, FK_RATED_SIZES - 2);
    double slope = 1 / rates[below + 1] - 1 / rates[below],
           beyond = fmin(fmax(place - below - 1, 0), 0.5);
    return 1 / (1 / rates[below] + fmin(place - below, 1) * slope + beyond * fmax(slope, 0));
}

static double seconds_for(const fk_cpu_context *cpu, fk_work work, ptrdiff_t bytes, double effort) {
    double worker = rate_at(fk_process_rates.one_thread[work], bytes);
    double together = worker / effort * (1 + THREAD_YIELD * (fk_thread_count(cpu, bytes) - 1));
    return (double)bytes /
           fmin(together, fmax(worker, rate_at(fk_process_rates.all_threads[work], bytes)));
}

double fk_cpu_seconds(const fk_cpu_context *cpu, const fk_call *call) {
    double effort = cpu->isa == FK_SCALAR && call->op != FK_COPY ? SCALAR_FACTOR : 1;
    const fk_base_matrix *bases = call->op == FK_HADAMARD ? call->hadamard.bases : NULL;
    for (int axis = 0; bases && axis < call->out.ndim; axis++)
        if (bases[axis].packed_signs) effort *= 1 + (double)bases[axis].order / ORDER_PER_TRANSFORM;
    return seconds_for(cpu, fk_work_of(call), fk_work_bytes(call), effort);
}

static double pin_seconds(ptrdiff_t bytes) {
    return fk_process_rates.pin_seconds + (double)bytes / fk_process_rates.pin_rate;
}
static double link_seconds(ptrdiff_t bytes) { return (double)bytes / fk_process_rates.link_rate; }

/* The ring of buffers is larger than the cache, and threads share only one buffer at a time. */
static double staging_seconds(const fk_cpu_context *cpu, ptrdiff_t bytes) {
    fk_cpu_context stagers = *cpu;
    stagers.threads = fk_thread_count(cpu, 2 * fk_min(bytes, FK_BERTH_BYTES));
    ptrdiff_t rated = fk_max(bytes, FK_BERTHS * FK_BERTH_BYTES);
    double per_byte = seconds_for(&stagers, FK_COPYING, rated, 1) / (double)rated;
    return (double)bytes * fmax(per_byte, 1 / fk_process_rates.staging_rate);
}

/* Copies into a buffer overlap the transfers. Locking comes before them. */
bool fk_is_worth_pinning(const fk_cpu_context *cpu, const fk_array *array) {
    ptrdiff_t bytes = fk_array_bytes(array);
    return pin_seconds(bytes) + link_seconds(bytes) < staging_seconds(cpu, bytes) &&
           fk_is_dense(array);
}

double fk_gpu_seconds(const fk_cpu_context *cpu, const fk_call *call,
                      bool (*is_pinned)(const char *start, int64_t bytes)) {
    fk_operands operands;
    fk_list_operands(&operands, call);
    double before = fk_process_rates.call_seconds, staging[2] = {0}, link[2] = {0};
    for (int k = 0; k < operands.count; k++) {
        const fk_array *array = operands.at[k];
        ptrdiff_t bytes = fk_array_bytes(array);
        link[k > 0] += link_seconds(bytes);
        if (fk_is_dense(array) && is_pinned(array->data, bytes)) continue;
        if (!fk_is_worth_pinning(cpu, array))
            staging[k > 0] += staging_seconds(cpu, bytes);
        else if (k == 0 || array->data != call->in.data)
            before += pin_seconds(bytes);
    }
    double kernel = (double)fk_work_bytes(call) / fk_process_rates.kernel_rate;
    double in_turn = fmax(staging[0], link[0]) + kernel + fmax(staging[1], link[1]);
    int axis = fk_outermost_axis(&call->in, UINT64_MAX);
    if (axis < 0 || !(fk_independent_axes(call) >> axis & 1)) return before + in_turn;
    /* Chunks overlap, except for about one of them. */
    double slowest = fmax(staging[0] + staging[1], fmax(link[0], link[1]));
    double chunks = fmin((double)call->in.shape[axis],
                         ceil((double)fk_operands_bytes(&operands) / FK_CHUNK_BYTES));
    return before + fmax(slowest, slowest + (in_turn - slowest) / chunks);
}
