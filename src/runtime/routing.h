/* The choice between the CPU and a GPU, for a large call on host arrays. */
#ifndef FK_RUNTIME_ROUTING_H
#define FK_RUNTIME_ROUTING_H

#include "runtime/route.h"

/* Runs the call on the GPU if that is predicted to be faster, and otherwise on the CPU. If the GPU
 * fails, the CPU runs the call, and the status is FK_GPU_FELL_BACK. */
fk_status fk_run_where_faster(const fk_call *call, fk_thread_state *thread);

#endif
