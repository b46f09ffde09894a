/* The three operations on device memory. Each only queues work, and throws CudaError. */
#pragma once

#include "gpu/cuda/layout.cuh"

/* The arrays may overlap, and have any alignment. */
void copy(const StreamGuard &stream, const View &dst, const View &src);

/* The arrays are aligned, and either apart or in place. Returns false if it was to check the range,
 * and some result does not fit. */
bool transform(const StreamGuard &stream, const fk_hadamard_params &params, const View &out,
               const View &in);

/* The input is aligned. Returns true if it was to wait for NaN, and some slice held nothing else.
 */
bool reduce(const StreamGuard &stream, const fk_reduce_params &params, const View &in);
