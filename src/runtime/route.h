/* What the runtime keeps for each calling thread: the route of its last call, and its scratch. */
#ifndef FK_RUNTIME_ROUTE_H
#define FK_RUNTIME_ROUTE_H

#include "runtime/offload.h"

/* The CPU backends are the values of fk_isa. The GPU backends are in the order of fk_gpu_kind. */
enum {
    FK_BACKEND_CUDA = FK_ISA_COUNT,
    FK_BACKEND_METAL,
    FK_BACKEND_NUMPY,
    FK_BACKEND_DASK,
    FK_BACKEND_JAX,
    FK_BACKEND_COUNT
};

extern const char *const fk_backend_names[FK_BACKEND_COUNT];

typedef struct {
    int backend, threads;
    const char *reason;              /* NULL before the thread's first call */
    double gpu_seconds, cpu_seconds; /* the predictions behind the choice, or 0 */
} fk_route;

typedef struct {
    fk_route route;
    char *scratch;  /* NULL before the first call on the CPU */
    bool times_gpu; /* whether to fill `gpu_times` */
    fk_gpu_times gpu_times;
    char message[2 * FK_MESSAGE_BYTES]; /* holds the route's reason, if that is not a constant */
} fk_thread_state;

fk_thread_state *fk_this_thread(void);

/* Sets the route's reason to "`what`: `cause`", and returns that reason. */
const char *fk_explain_route(fk_thread_state *thread, const char *what, const char *cause);

extern const char fk_reason_configured[], fk_reason_small[];

#endif
