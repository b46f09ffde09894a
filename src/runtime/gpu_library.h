/* The one GPU library of this process, and whether its driver has started. */
#ifndef FK_RUNTIME_GPU_LIBRARY_H
#define FK_RUNTIME_GPU_LIBRARY_H

#include "gpu/plugin.h"

/* Call once, before anything else. */
void fk_gpu_init(void);

/* Attaches a library's table, or records why there is none if `plugin` is NULL. Call it once: the
 * library is never unloaded. */
void fk_attach_gpu(const fk_gpu_plugin *plugin, const char *why_not);

bool fk_gpu_is_started(void);

/* Returns the attached library, or NULL if there is none that can be used. */
const fk_gpu_plugin *fk_gpu_library(void);

/* Returns why no GPU library can be used, or NULL if one can. */
const char *fk_gpu_unavailable_reason(void);

/* Starts the attached library's driver if need be. Returns the number of devices, which is 0 if
 * fk_gpu_unavailable_reason has a reason. */
int fk_start_gpu(void);

/* Whether a GPU was found on which the library's kernels do not compile, or give wrong answers. */
bool fk_gpu_is_faulty(void);

/* Whether some other library has started CUDA. It starts nothing. */
bool fk_process_uses_cuda(void);

#endif
