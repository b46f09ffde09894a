/* Runs a call on host arrays on a GPU that has memory of its own. */
#ifndef FK_RUNTIME_OFFLOAD_H
#define FK_RUNTIME_OFFLOAD_H

#include "core/layout.h"
#include "core/parallel.h"
#include "gpu/plugin.h"

typedef struct {
    double upload, kernel, download; /* seconds */
} fk_gpu_times;

/* The bytes of all inputs and outputs together. */
ptrdiff_t fk_operand_bytes(const fk_call *call);

/* The worst aliasing of any output with any input. */
fk_aliasing fk_call_aliasing(const fk_call *call);

/* Returns why the call cannot be offloaded, or NULL. */
const char *fk_offload_unsupported_reason(const fk_call *call);

/* Returns when the outputs have been written. Where the call can be cut into chunks of
 * `chunk_bytes`, their uploads, kernels and downloads overlap. If `times` is not NULL, those phases
 * do not overlap, and their durations are added to it. */
fk_status fk_offload(const fk_gpu_plugin *plugin, fk_cpu_context *cpu, const fk_call *call,
                     ptrdiff_t chunk_bytes, fk_gpu_times *times, char *message);

#endif
