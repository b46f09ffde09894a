/* Predicts the time that a call on host arrays takes on the CPU, and on a GPU. */
#ifndef FK_RUNTIME_COST_MODEL_H
#define FK_RUNTIME_COST_MODEL_H

#include "ops/op.h"

/* The CPU's rates are known at 1, 4, 16, 64 and 256 MiB. */
enum { FK_RATED_SIZES = 5, FK_FIRST_RATED_BITS = 20, FK_RATED_STEP_BITS = 2 };

/* The bytes of all operands in one chunk of an offloaded call. Larger chunks overlap less, and
 * smaller ones spend more time on launches. */
enum { FK_CHUNK_BYTES = 8 << 20 };

/* The keys of the workloads in a calibration file. */
extern const char *const fk_workload_names[FK_WORKLOAD_COUNT];

/* A rate is in bytes of one array per second. */
typedef struct {
    double one_thread[FK_WORKLOAD_COUNT][FK_RATED_SIZES];
    double all_threads[FK_WORKLOAD_COUNT][FK_RATED_SIZES];
    double start_seconds;         /* to start the driver */
    double call_seconds;          /* for a call on a tiny array */
    double link_rate;             /* one way, from pinned memory */
    double pin_seconds, pin_rate; /* to pin pages and unpin them */
    double staging_rate;          /* the most that any number of threads move through the ring */
    double kernel_rate;
} fk_rates;

/* Other threads may be predicting meanwhile. They may then see a mixture of old and new rates. */
void fk_set_rates(const fk_rates *rates);
fk_rates fk_current_rates(void);

double fk_cpu_seconds(const fk_cpu_context *cpu, fk_cost cost);

/* Whether pinning pageable memory for one transfer is faster than staging it. */
bool fk_is_worth_pinning(const fk_cpu_context *cpu, const fk_array *array);

/* The time includes the transfers. `is_pinned` is asked about each dense array. */
double fk_gpu_seconds(const fk_cpu_context *cpu, const fk_call *call,
                      bool (*is_pinned)(const char *start, int64_t bytes));

#endif
