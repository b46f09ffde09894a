/* Runs a call on host arrays on a GPU that has memory of its own. */
#ifndef FK_RUNTIME_OFFLOAD_H
#define FK_RUNTIME_OFFLOAD_H

#include "core/parallel.h"
#include "gpu/plugin.h"

typedef struct {
    double upload, kernel, download; /* seconds */
} fk_gpu_times;

/* Why the call cannot be sent, or NULL. */
const char *fk_pipeline_refusal(const fk_call *call);

/* Returns when the results are in place. Where the call can be cut into chunks of `chunk_bytes`,
 * their uploads, kernels and downloads overlap; unless `times` is given, to which they are added.
 * The status is FK_GPU_PARTIAL_WRITE if a failure came after some result was written. */
fk_status fk_offload(const fk_gpu_plugin *plugin, fk_cpu_context *cpu, const fk_call *call,
                     ptrdiff_t chunk_bytes, fk_gpu_times *times, char *message);

#endif
