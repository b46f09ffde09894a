/* Runs a shader's threads on the CPU. */
#ifndef EMULATOR_THREADS_H
#define EMULATOR_THREADS_H

enum { BUFFER_SLOTS = 8 };

/* Everything that a shader's attributes can ask for, under their names. */
typedef struct {
    unsigned long buffer[BUFFER_SLOTS], threadgroup_memory; /* addresses */
    unsigned threadgroup_position_in_grid, thread_position_in_threadgroup;
    unsigned threads_per_threadgroup, threads_per_simdgroup;
} invocation;

#ifndef __OPENCL_CPP_VERSION__
#include <stdbool.h>
#include <stddef.h>

/* Each thread runs alone up to its next barrier or shuffle: the first one first, or the last. So a
 * value that is read without a barrier is stale in one of the two orders. */
void run_threadgroups(void (*shader)(const invocation *), invocation given, size_t groups,
                      size_t shared_bytes, bool in_reverse);

/* Ends the process, as Metal's validation layer would. */
void require(bool condition, const char *rule);
#endif

#endif
