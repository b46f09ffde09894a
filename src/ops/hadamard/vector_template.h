/* The vector kernels of one working type. This is a template: see instantiate.h. */
#define VECTOR NAME(vec)
#define LANES (int)(VEC_BYTES / sizeof(ITEM))
#define LANE_STAGES __builtin_ctz(LANES)

#include "ops/hadamard/butterflies_template.h"
#include "ops/hadamard/elementwise_template.h"

/* It uses the functions of both templates above. */
#include "ops/hadamard/base_matrix_template.h"

static void NAME(install)(fk_hadamard_kernels *kernels) {
    *kernels = (fk_hadamard_kernels){.lane_stages = LANE_STAGES,
                                     .vector_stages = VECTOR_STAGES,
                                     .blocked_stages = BLOCKED_STAGES,
                                     .radix_stages = RADIX_STAGES,
                                     .in_register_stages = NAME(in_register_stages),
                                     .radix = NAME(radix),
                                     .base_matmul = NAME(base_matmul)};
    NAME(install_elementwise)(kernels);
}

#undef VECTOR
#undef LANES
#undef LANE_STAGES
