/* The process's settings, and the initialisation of the C core. */
#ifndef FK_RUNTIME_CONFIG_H
#define FK_RUNTIME_CONFIG_H

#include <stdatomic.h>

#include "core/parallel.h"
#include "fastkern.h"

/* Call it once, before anything else. */
void fk_init(void);

extern const char *const fk_device_names[FK_DEVICE_COUNT];

/* Any thread may read or write each setting at any time. */
extern struct fk_atomic_config {
    atomic_int threads, device, isa;
} fk_process_config;

/* Tests shrink these, so that small arrays take the paths of large ones. */
typedef struct {
    fk_tuning cpu;
    ptrdiff_t offload_bytes; /* less work than this stays on the CPU without a prediction */
    ptrdiff_t chunk_bytes;   /* the size of each chunk of an offloaded call */
} fk_thresholds;

extern fk_thresholds fk_process_thresholds;

#endif
