#include "ops/hadamard/wide_sums.h"

#include <stdatomic.h>

#include "core/layout.h"
#include "ops/hadamard/kernels.h"

typedef struct {
    const fk_hadamard_kernels *kernels;
    int64_t *values;
    const char *items;
    const int64_t *high;
    fk_divisor divisor;
    const int64_t *signs; /* or NULL */
    ptrdiff_t signs_length, items_per_sign;
    atomic_bool overflowed;
} wide_job;

static bool apply_signs(const wide_job *job, ptrdiff_t begin, ptrdiff_t end) {
    const int64_t *signs = job->signs;
    const ptrdiff_t length = job->signs_length, items_per_sign = job->items_per_sign;
    ptrdiff_t sign = begin / items_per_sign % length, used = begin % items_per_sign;
    bool overflowed = false;
    for (int64_t *value = job->values + begin; value < job->values + end; value++) {
        overflowed |= __builtin_mul_overflow(*value, signs[sign], value);
        if (++used < items_per_sign) continue;
        used = 0;
        if (++sign == length) sign = 0;
    }
    return !overflowed;
}

static void divide_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    wide_job *job = argument;
    (void)scratch;
    job->kernels->divide((char *)(job->values + begin), job->items + begin * sizeof(int64_t),
                         end - begin, &job->divisor);
}

static void finish_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    wide_job *job = argument;
    (void)scratch;
    if (!job->kernels->divide_wide(job->values + begin, job->high + begin, end - begin,
                                   &job->divisor) ||
        (job->signs && !apply_signs(job, begin, end)))
        atomic_store(&job->overflowed, true);
}

static bool run_job(fk_cpu_context *cpu, fk_range_task *task, wide_job *job,
                    const fk_array *values) {
    job->kernels = &fk_hadamard_tables[cpu->isa][FK_INT64];
    job->values = (int64_t *)values->data;
    fk_parallel_for(cpu, task, job, fk_array_size(values), fk_array_bytes(values));
    return !atomic_load(&job->overflowed);
}

void fk_take_upper_halves(fk_cpu_context *cpu, const fk_array *high, const char *items) {
    wide_job job = {.items = items, .divisor = fk_divisor_of((int64_t)1 << 32)};
    run_job(cpu, divide_range, &job, high);
}

bool fk_finish_wide_sums(fk_cpu_context *cpu, const fk_hadamard_params *params,
                         const fk_array *wrapped, const fk_array *high) {
    const int axis = __builtin_ctzll(params->axes);
    wide_job job = {.high = (const int64_t *)high->data,
                    .divisor = fk_divisor_of(params->divisor),
                    .signs = params->inverse ? params->signs : NULL,
                    .signs_length = params->signs_length,
                    .items_per_sign = high->strides[axis] / high->itemsize};
    return run_job(cpu, finish_range, &job, wrapped);
}
