/* The call frame, which the bindings fill in and every backend receives, and a call's status. */
#ifndef FASTKERN_H
#define FASTKERN_H

#include "core/array.h"
#include "core/cpu.h"
#include "ops/copy/params.h"
#include "ops/hadamard/params.h"
#include "ops/quantize/params.h"
#include "ops/reduce/params.h"
#include "ops/top_k/params.h"

typedef enum {
#define FK_OP(id, name) FK_##id,
#include "ops/ops.def"
} fk_op;

enum {
    FK_OP_COUNT = 0
#define FK_OP(...) +1
#include "ops/ops.def"
};

typedef union {
    fk_copy_params copy;
    fk_hadamard_params hadamard;
    fk_quantize_params quantize;
    fk_reduce_params reduce;
    fk_top_k_params top_k;
} fk_params;

enum { FK_HOST = -1 };

/* Where a call's arrays are: on the host, or on a GPU, whose work is then queued on `stream`. */
typedef struct {
    int gpu;
    void *stream;
} fk_device_stream;

typedef enum {
    FK_DEVICE_AUTO,
    FK_DEVICE_CPU,
    FK_DEVICE_CUDA,
    FK_DEVICE_METAL,
    FK_DEVICE_COUNT
} fk_device;

typedef struct {
    int threads;
    fk_device device; /* where arrays on the host are processed */
    fk_isa isa;
} fk_config;

/* GPU memory from the caller's framework, which is valid in the order of the call's stream.
 * `allocate` returns NULL if there is none. */
typedef struct {
    void *(*allocate)(void *context, int64_t bytes);
    void (*release)(void *context, void *block);
    void *context;
} fk_allocator;

/* Each array has its own shape and dtype, and all have the same number of axes. No two items of an
 * output overlap. Where an operation lets an output overlap an input, the result is as if the input
 * had been read first. Only the slots in use are initialised, because clearing the frame would add
 * a tenth to a small call. */
typedef struct {
    fk_op op;
    fk_config config;
    fk_device_stream place;
    const fk_allocator *allocator; /* for a GPU's scratch memory; NULL to use the library's own */
    bool sync_for_nan;             /* whether to wait for a GPU, in order to return FK_ALL_NAN */
    int n_in, n_out;
    fk_params params;
    fk_array in[FK_MAX_INPUTS], out[FK_MAX_OUTPUTS];
} fk_call;

typedef enum {
    FK_OK,
    FK_ALL_NAN,           /* done, but NaNs were skipped and some slice had nothing else */
    FK_OVERFLOW,          /* done, but some result does not fit the output's dtype */
    FK_NO_MEMORY,         /* nothing was written */
    FK_PENDING,           /* a call of a batch that has not run yet */
    FK_PENDING_SMALL,     /* the same, once fk_run_batch has chosen to run it on one thread */
    FK_GPU_UNSUPPORTED,   /* the call has to run on a GPU, which cannot take it */
    FK_GPU_OUT_OF_MEMORY, /* nothing was written */
    FK_GPU_FAILED,        /* nothing was written */
    FK_GPU_PARTIAL_WRITE, /* the GPU failed, and an output may be partly written */
    FK_GPU_FELL_BACK      /* done on the CPU, after the GPU failed */
} fk_status;

/* Whether the operation ran to its end. */
static inline bool fk_is_complete(fk_status status) {
    return status == FK_OK || status == FK_ALL_NAN || status == FK_OVERFLOW;
}

static inline bool fk_is_on_device(const fk_call *call) { return call->place.gpu != FK_HOST; }

/* The operands are the inputs, followed by the outputs. */
static inline int fk_operand_count(const fk_call *call) { return call->n_in + call->n_out; }

static inline const fk_array *fk_operand_at(const fk_call *call, int k) {
    return k < call->n_in ? &call->in[k] : &call->out[k - call->n_in];
}

/* Whether the call interprets items that are in the other byte order, which no GPU does. */
static inline bool fk_swaps_bytes(const fk_call *call) {
    const fk_params *params = &call->params;
    switch (call->op) {
    case FK_COPY:
        return params->copy.is_cast && (params->copy.src_is_swapped || params->copy.dst_is_swapped);
    case FK_REDUCE: return params->reduce.is_swapped;
    case FK_TOP_K: return params->top_k.is_swapped;
    case FK_QUANTIZE: return params->quantize.is_swapped;
    default: return false;
    }
}

/* A quick measure of a call's work: the bytes of its first input or output, whichever is larger. */
static inline ptrdiff_t fk_call_bytes(const fk_call *call) {
    ptrdiff_t in = call->in[0].itemsize, out = call->out[0].itemsize;
    for (int axis = 0; axis < call->in[0].ndim; axis++)
        in *= call->in[0].shape[axis], out *= call->out[0].shape[axis];
    return in > out ? in : out;
}

#endif
