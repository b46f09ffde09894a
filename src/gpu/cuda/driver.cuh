/* The few functions of CUDA's driver API that its runtime API lacks. The driver has been started.
 */
#pragma once

#include <cuda_runtime.h>

/* The calling thread's context, or NULL if it has none. Neither function creates a context. */
void *current_context();
void set_current_context(void *context);

/* Returns the first GPU on which this process has a context, or 0 if there is none. */
int first_active_gpu();

/* Records an event that completes with all work that has been queued in the current context so far.
 * Returns false if the driver cannot do that, as before CUDA 12.5. */
bool record_context_event(cudaEvent_t event);
