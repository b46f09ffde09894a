/* The three operations. Each takes a call that the library has not refused, and waits for it. */
#ifndef FK_GPU_METAL_OPS_H
#define FK_GPU_METAL_OPS_H

#include "gpu/metal/encoder.h"

fk_status run_copy(const fk_call *call, char *message);
fk_status run_transform(const fk_call *call, char *message);
fk_status run_reduction(const fk_call *call, char *message);

/* Adds to the encoder a dense copy of `array`, whose strides are written to `strides`. */
BufferView temporary_copy(Encoder *encoder, const BufferView *array, ptrdiff_t *strides);

/* Whether all three give known answers. */
bool pass_self_test(char *message);

#endif
