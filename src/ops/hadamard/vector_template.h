/* The vector kernels of one working type. A template: see each_type.h. */
#define VECTOR NAME(vec)
#define LANES (int)(VEC_BYTES / sizeof(ITEM))
#define LANE_STAGES __builtin_ctz(LANES)

#include "ops/hadamard/butterflies_template.h"
#include "ops/hadamard/elementwise_template.h"
#include "ops/hadamard/base_matrix_template.h"

static void NAME(install)(fk_hadamard_kernels *kernels) {
    *kernels = (fk_hadamard_kernels){.lane_stages = LANE_STAGES,
                                     .head_stages = HEAD_STAGES,
                                     .deep_stages = DEEP_STAGES,
                                     .radix_stages = RADIX_STAGES,
                                     .head = NAME(head),
                                     .radix = NAME(radix),
                                     .mix = NAME(mix)};
    NAME(install_itemwise)(kernels);
}

#undef VECTOR
#undef LANES
#undef LANE_STAGES
