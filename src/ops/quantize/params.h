/* The parameters of quantize and dequantize, for every backend.
 *
 * The values are floats in any layout, and are the first input of quantize or the only output of
 * dequantize. On the other side of the call are the parts, in the order below, which are
 * aligned, in C order, and disjoint from the values. Swizzled scales have length 1 on every axis
 * but the last, and a global scale has length 1 on every axis. */
#ifndef FK_OPS_QUANTIZE_PARAMS_H
#define FK_OPS_QUANTIZE_PARAMS_H

#include "core/block_formats.h"
#include "core/intmath.h"
#include "ops/hadamard/params.h"

/* Sign codes have no scales, and only E4M3 scales have a global scale. */
enum { FK_CODES, FK_SCALES, FK_GLOBAL_SCALE };

typedef struct {
    /* An orthonormal transform in float32, in blocks along the last axis. Its `axes` are empty and
     * its `block` is 1 if there is no rotation. */
    fk_hadamard_params rotation;
    ptrdiff_t block; /* It divides the last axis, and its codes fill whole bytes. */
    /* It is 1 if the format has none. If it is 0, the global scale is the call's last input, or
     * else quantize has only one input and computes it. */
    float global_scale;
    fk_code_type code_type;
    fk_scale_type scale_type;
    fk_scale_rule scale_rule;
    bool is_swizzled;
    bool is_swapped; /* whether the values are in the other byte order */
} fk_quantize_params;

/* What a pass over the values does. */
typedef enum {
    FK_FIND_LARGEST_PEAK, /* of the finite peaks, for a global scale */
    FK_FIND_SPLIT_PEAKS,  /* of blocks that several tiles share */
    FK_ENCODE,
    FK_DECODE,
} fk_quantize_phase;

/* For quantize. */
static inline bool fk_computes_global_scale(const fk_quantize_params *params, int n_in) {
    return params->global_scale == 0 && n_in == 1;
}

/* The fewest items that hold whole rotations and whole blocks. */
static inline ptrdiff_t fk_independent_items(const fk_quantize_params *params) {
    return fk_lcm(params->rotation.block, params->block);
}

/* The fewest items that can be encoded or decoded by themselves, once the peaks are known. Only a
 * block with a float32 scale can be long, and so be worth splitting. */
static inline ptrdiff_t fk_indivisible_items(const fk_quantize_params *params) {
    return params->scale_type == FK_FLOAT32_SCALES
               ? fk_lcm(params->rotation.block, 8 / fk_code_bits(params->code_type))
               : fk_independent_items(params);
}

#endif
