/* The operations on device memory. Each queues work on the stream, and throws CudaError. */
#pragma once

#include "gpu/cuda/layout.cuh"

/* Each takes arrays of any alignment, and returns FK_OK, FK_ALL_NAN or FK_OVERFLOW. */
using OpFunction = fk_status(const StreamGuard &stream, const fk_call &call);
OpFunction run_hadamard, run_reduce, run_copy, run_top_k, run_quantize, run_dequantize;

/* The table of operations. NULL means that CUDA has no kernel. */
inline OpFunction *function_for(fk_op op) {
    switch (op) {
    case FK_HADAMARD: return run_hadamard;
    case FK_REDUCE: return run_reduce;
    case FK_COPY: return run_copy;
    case FK_TOP_K: return run_top_k;
    case FK_QUANTIZE: return run_quantize;
    case FK_DEQUANTIZE: return run_dequantize;
    }
    return nullptr;
}

/* The arrays may overlap, and may have any alignment. */
void copy(const StreamGuard &stream, const View &dst, const View &src);
void cast(const StreamGuard &stream, const View &dst, const View &src, bool saturates);

/* Returns a dense, aligned copy of `view` in the memory of `buffer`. */
View temporary_copy(const StreamGuard &stream, DeviceBuffer &buffer, const View &view);

/* The input is aligned and is not empty. Unless `all_nan` is NULL, a slice of only NaN sets it. */
void reduce(const StreamGuard &stream, const fk_reduce_params &params, const fk_array *out,
            const View &in, int *all_nan = nullptr);
