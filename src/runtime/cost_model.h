/* Predicts the time that a call on host arrays takes on the CPU, and through a GPU. */
#ifndef FK_RUNTIME_COST_MODEL_H
#define FK_RUNTIME_COST_MODEL_H

#include "core/parallel.h"
#include "gpu/plugin.h"

/* A long transform needs more than one trip through memory. */
typedef enum {
    FK_SHORT_TRANSFORM,
    FK_LONG_TRANSFORM,
    FK_REDUCTION,
    FK_COPYING,
    FK_WORK_COUNT
} fk_work;

/* The CPU's rates are known at 1, 4, 16, 64 and 256 MiB. */
enum { FK_RATED_SIZES = 5, FK_FIRST_RATED_BITS = 20, FK_RATED_STEP_BITS = 2 };

/* The input and results of one chunk of a pipelined call. Larger ones overlap less, and smaller
 * ones spend more on launches. */
enum { FK_CHUNK_BYTES = 8 << 20 };

/* A rate is in bytes of one array per second. */
typedef struct {
    double one_thread[FK_WORK_COUNT][FK_RATED_SIZES], all_threads[FK_WORK_COUNT][FK_RATED_SIZES];
    double start_seconds;         /* of the driver */
    double call_seconds;          /* for a call on a tiny array */
    double link_rate;             /* one way, from page-locked memory */
    double pin_seconds, pin_rate; /* to lock pages and unlock them */
    double staging_rate;          /* the most that any number of threads move through the buffers */
    double kernel_rate;
} fk_rates;

extern fk_rates fk_process_rates;

fk_work fk_work_of(const fk_call *call);

/* The size that the CPU's time grows with. */
ptrdiff_t fk_work_bytes(const fk_call *call);

double fk_cpu_seconds(const fk_cpu_context *cpu, const fk_call *call);

/* Whether pageable memory is better locked for one transfer than copied through a buffer. */
bool fk_is_worth_pinning(const fk_cpu_context *cpu, const fk_array *array);

/* With the transfers. `is_pinned` is asked about each array that has no gaps. */
double fk_gpu_seconds(const fk_cpu_context *cpu, const fk_call *call,
                      bool (*is_pinned)(const char *start, int64_t bytes));

#endif
