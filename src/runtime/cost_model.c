#include "runtime/cost_model.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/offload.h"
#include "runtime/staging.h"

const char *const fk_workload_names[FK_WORKLOAD_COUNT] = {[FK_SHORT_TRANSFORM] = "short_transform",
                                                          [FK_LONG_TRANSFORM] = "long_transform",
                                                          [FK_REDUCTION] = "reduction",
                                                          [FK_COPYING] = "copy"};

/* What each further thread adds, as a share of the first. */
static const double THREAD_YIELD = 0.8;

enum { RATE_COUNT = sizeof(fk_rates) / sizeof(double) };
static _Atomic double stored_rates[RATE_COUNT];

void fk_set_rates(const fk_rates *rates) {
    double values[RATE_COUNT];
    memcpy(values, rates, sizeof values);
    for (int i = 0; i < RATE_COUNT; i++) atomic_store(&stored_rates[i], values[i]);
}

fk_rates fk_current_rates(void) {
    double values[RATE_COUNT];
    fk_rates rates;
    for (int i = 0; i < RATE_COUNT; i++) values[i] = atomic_load(&stored_rates[i]);
    memcpy(&rates, values, sizeof rates);
    return rates;
}

/* Seconds per byte are taken to be linear in the logarithm of the size. Beyond the largest rated
 * size they keep rising for half a step. */
static double rate_at(const double rates[FK_RATED_SIZES], ptrdiff_t bytes) {
    double place = fmax(0, (log2((double)bytes + 1) - FK_FIRST_RATED_BITS) / FK_RATED_STEP_BITS);
    int below = (int)fk_min((ptrdiff_t)place, FK_RATED_SIZES - 2);
    double slope = 1 / rates[below + 1] - 1 / rates[below],
           beyond = fmin(fmax(place - below - 1, 0), 0.5);
    return 1 / (1 / rates[below] + fmin(place - below, 1) * slope + beyond * fmax(slope, 0));
}

static double cpu_seconds(const fk_rates *rates, const fk_cpu_context *cpu, fk_cost cost) {
    const double one_thread = rate_at(rates->one_thread[cost.workload], cost.bytes);
    const double all_threads = rate_at(rates->all_threads[cost.workload], cost.bytes);
    const double scaled =
        one_thread / cost.effort * (1 + THREAD_YIELD * (fk_thread_count(cpu, cost.bytes) - 1));
    return (double)cost.bytes / fmin(scaled, fmax(one_thread, all_threads));
}

double fk_cpu_seconds(const fk_cpu_context *cpu, fk_cost cost) {
    const fk_rates rates = fk_current_rates();
    return cpu_seconds(&rates, cpu, cost);
}

static double pin_seconds(const fk_rates *rates, ptrdiff_t bytes) {
    return rates->pin_seconds + (double)bytes / rates->pin_rate;
}

/* The staging ring is larger than the cache, and threads share only one of its slots at a time. */
static double staging_seconds(const fk_rates *rates, const fk_cpu_context *cpu, ptrdiff_t bytes) {
    fk_cpu_context staging = *cpu;
    staging.threads = fk_thread_count(cpu, 2 * fk_min(bytes, FK_SLOT_BYTES));
    const fk_cost rated = {FK_COPYING, fk_max(bytes, FK_RING_SLOTS * FK_SLOT_BYTES), 1};
    const double per_byte = cpu_seconds(rates, &staging, rated) / (double)rated.bytes;
    return (double)bytes * fmax(per_byte, 1 / rates->staging_rate);
}

/* Staging overlaps the transfers, but pinning comes before them. */
bool fk_is_worth_pinning(const fk_cpu_context *cpu, const fk_array *array) {
    const fk_rates rates = fk_current_rates();
    const ptrdiff_t bytes = fk_array_bytes(array);
    return pin_seconds(&rates, bytes) + (double)bytes / rates.link_rate <
               staging_seconds(&rates, cpu, bytes) &&
           fk_is_dense(array);
}

double fk_gpu_seconds(const fk_cpu_context *cpu, const fk_call *call,
                      bool (*is_pinned)(const char *start, int64_t bytes)) {
    enum { UPLOAD, DOWNLOAD };
    const fk_rates rates = fk_current_rates();
    double setup = rates.call_seconds, staging[2] = {0}, link[2] = {0};
    for (int k = 0; k < fk_operand_count(call); k++) {
        const fk_array *array = fk_operand_at(call, k);
        const ptrdiff_t bytes = fk_array_bytes(array);
        const int direction = k < call->n_in ? UPLOAD : DOWNLOAD;
        link[direction] += (double)bytes / rates.link_rate;
        if (fk_is_dense(array) && is_pinned(array->data, bytes)) continue;
        if (fk_is_worth_pinning(cpu, array))
            setup += pin_seconds(&rates, bytes);
        else
            staging[direction] += staging_seconds(&rates, cpu, bytes);
    }
    const double kernel = (double)fk_ops[call->op]->cost(call).bytes / rates.kernel_rate;
    const double serial =
        fmax(staging[UPLOAD], link[UPLOAD]) + kernel + fmax(staging[DOWNLOAD], link[DOWNLOAD]);
    const int axis = fk_outermost_axis(call->in, UINT64_MAX);
    if (axis < 0) return setup + serial;
    /* The chunks overlap, except for about one of them. */
    const double slowest =
        fmax(staging[UPLOAD] + staging[DOWNLOAD], fmax(link[UPLOAD], link[DOWNLOAD]));
    const double chunks = fmin((double)fk_ops[call->op]->count_pieces(call, axis),
                               ceil((double)fk_operand_bytes(call) / FK_CHUNK_BYTES));
    return setup + (chunks <= 1 ? serial : fmax(slowest, slowest + (serial - slowest) / chunks));
}
