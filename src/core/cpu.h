/* What this processor can do. */
#ifndef FK_CORE_CPU_H
#define FK_CORE_CPU_H

#include <stdbool.h>
#include <stddef.h>

/* From the least to the most preferred. */
typedef enum { FK_SCALAR, FK_NEON, FK_AVX2, FK_AVX512, FK_ISA_COUNT } fk_isa;

/* A function that exists once per ISA has that ISA's name as a suffix. FK_FOR_ISA chooses the one
 * for an ISA of this build. FK_SCALAR_ONLY is for builds that leave out every vector.c. */
#define FK_DECLARE_PER_ISA(type, stem) type stem##_scalar, stem##_neon, stem##_avx2, stem##_avx512
#if defined(__x86_64__) && !defined(FK_SCALAR_ONLY)
#define FK_FOR_ISA(stem, isa)                                                                      \
    ((isa) == FK_AVX512 ? stem##_avx512 : (isa) == FK_AVX2 ? stem##_avx2 : stem##_scalar)
#elif defined(__aarch64__) && !defined(FK_SCALAR_ONLY)
#define FK_FOR_ISA(stem, isa) ((isa) == FK_NEON ? stem##_neon : stem##_scalar)
#else
#define FK_FOR_ISA(stem, isa) ((void)(isa), stem##_scalar)
#endif

/* Whether this build has kernels for `isa`, and both the processor and the system support it. */
bool fk_cpu_has(fk_isa isa);

/* How much data one core can keep in caches that are much faster than memory, or a guess. */
ptrdiff_t fk_cpu_near_cache_bytes(void);

/* 4 for AMD's Zen 4, 5 for Zen 5 and later, and 0 for any other processor. */
int fk_cpu_recent_zen(void);
bool fk_cpu_is_skylake_server(void);

#endif
