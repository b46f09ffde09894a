/* The operations that Metal runs. */
#ifndef FK_GPU_METAL_OPS_H
#define FK_GPU_METAL_OPS_H

#include "core/layout.h"
#include "gpu/metal/encoder.h"

typedef struct {
    /* Takes a supported call, and waits for it. */
    fk_status (*run)(const fk_call *call, char *message);
    /* Returns why the shaders cannot take a call that is small enough, or NULL. It may be NULL. */
    const char *(*unsupported_reason)(const fk_call *call);
    bool counts_bytes; /* whether the shaders' limit applies to bytes, and not to items */
} metal_op;

extern const metal_op hadamard_op, reduce_op, copy_op;

/* Returns why the shaders cannot compute on an array, or NULL. */
static inline const char *why_not_computable(const fk_array *array) {
    if (array->dtype == FK_FLOAT64) return "Metal has no float64";
    return fk_is_aligned(array) ? NULL : "Metal computes only on aligned items";
}

/* Adds to the encoder a dense copy of `array`, whose strides are written to `strides`. */
BufferView temporary_copy(Encoder *encoder, const BufferView *array, ptrdiff_t *strides);

/* Whether all operations give known answers. */
bool pass_self_test(char *message);

#endif
