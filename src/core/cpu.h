/* What this processor can do. */
#ifndef FK_CORE_CPU_H
#define FK_CORE_CPU_H

#include <stdbool.h>
#include <stddef.h>

/* From the least to the most preferred. */
typedef enum { FK_SCALAR, FK_NEON, FK_AVX2, FK_AVX512, FK_ISA_COUNT } fk_isa;

/* Whether this build has kernels for `isa`, and both the processor and the system support it. */
bool fk_cpu_has(fk_isa isa);

/* How much data one core can keep in caches that are much faster than memory, or a guess. */
ptrdiff_t fk_cpu_near_cache_bytes(void);

bool fk_cpu_is_zen4_or_later(void);

#endif
