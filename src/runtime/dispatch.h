/* What steers fk_run, and what it reports. */
#ifndef FK_RUNTIME_DISPATCH_H
#define FK_RUNTIME_DISPATCH_H

#include "core/parallel.h"
#include "runtime/cost_model.h"
#include "runtime/gpu_library.h"
#include "runtime/offload.h"

typedef enum { FK_DEVICE_AUTO, FK_DEVICE_CPU, FK_DEVICE_CUDA, FK_DEVICE_METAL } fk_device;

typedef struct {
    int threads;
    fk_device device;
    fk_isa isa;
} fk_config;

/* In a thread's overrides: use the process's setting. */
enum { FK_INHERIT = -1 };

typedef struct {
    int threads, device, isa;
} fk_overrides;

/* The CPU backends are the values of fk_isa. */
enum { FK_BACKEND_CUDA = FK_ISA_COUNT, FK_BACKEND_METAL, FK_BACKEND_NUMPY, FK_BACKEND_DASK };

typedef struct {
    int backend, threads;
    const char *reason;              /* NULL before the thread's first call */
    double gpu_seconds, cpu_seconds; /* the predictions behind the choice, or 0 */
} fk_route;

/* Tests shrink these, so that small arrays take the paths of large ones. */
typedef struct {
    fk_tuning cpu;
    ptrdiff_t offload_bytes; /* less work than this stays on the CPU without a prediction */
    ptrdiff_t chunk_bytes;   /* of a pipelined call */
} fk_thresholds;

typedef struct {
    fk_overrides overrides;
    fk_route route;
    char *scratch;  /* NULL before the first call on the CPU */
    bool times_gpu; /* whether to fill `gpu_times` */
    fk_gpu_times gpu_times;
    char message[2 * FK_MESSAGE_BYTES]; /* holds the route's reason, where that is no constant */
} fk_thread_state;

extern fk_config fk_process_config;
extern fk_thresholds fk_process_thresholds;

/* Call once, before anything else. */
void fk_init(void);

fk_thread_state *fk_this_thread(void);

/* The process's settings under this thread's overrides. */
fk_config fk_current_config(void);

/* Answers FK_NEED_RATES. */
void fk_set_rates(const fk_rates *rates);

#endif
