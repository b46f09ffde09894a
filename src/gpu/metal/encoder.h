/* Encodes one call's buffers and dispatches. Nothing runs before commit_and_wait, so a call that
 * fails earlier has written nothing. After a failure, every function here does nothing. */
#ifndef FK_GPU_METAL_ENCODER_H
#define FK_GPU_METAL_ENCODER_H

#include "core/loops.h"
#include "gpu/metal/device.h"
#include "gpu/metal/shader_types.h"

/* A transform has at most one pass for each of 31 stages, one for its base matrix, and a copy. */
enum { MAX_BUFFERS = 14, MAX_DISPATCHES = 33 };

/* An array inside a buffer. Its `data` is not used. */
typedef struct {
    fk_array array;
    id buffer;
    ptrdiff_t origin;
} BufferView;

typedef struct {
    shader shader;
    const void *arguments; /* buffer 0; they start with a Part */
    size_t argument_bytes;
    id buffers[4]; /* from 1 on, up to the first nil; those that are written come first */
    ptrdiff_t groups, shared_bytes;
    ptrdiff_t steps; /* about how many items the whole dispatch loads */
} dispatch;

typedef struct {
    dispatch work;
    union {
        Part part;
        Copy copy;
        Pass pass;
        Reduction reduction;
    } arguments;
} PendingDispatch;

typedef struct {
    fk_status status;
    char *message;
    void *pool;
    int buffer_count, copied_count, pending_count;
    id buffers[MAX_BUFFERS], placeholders[3];
    PendingDispatch pending[MAX_DISPATCHES];
    BufferView copied[FK_MAX_OPERANDS]; /* results whose buffers are copies of the host's memory */
} Encoder;

void open_encoder(Encoder *encoder, char *message);

/* Runs the dispatches and waits for them. The buffers last until close_encoder. */
void commit_and_wait(Encoder *encoder);
fk_status close_encoder(Encoder *encoder);

/* Finds each array's buffer, without a copy where Metal allows. The first is only read. Arrays that
 * share a page share a buffer, so that Metal knows of their overlap. */
void bind_arrays(Encoder *encoder, BufferView *arrays, int count);

/* Returns a buffer that the encoder owns: a copy of `contents`, or zeros if that is NULL. */
id new_buffer(Encoder *encoder, const void *contents, ptrdiff_t bytes);

/* A dense array in a new buffer, with the shape and axis order of `model`. */
BufferView new_array_like(Encoder *encoder, const fk_array *model, fk_dtype dtype,
                          ptrdiff_t itemsize, ptrdiff_t *strides);

/* Adds a dispatch, with a copy of its arguments. */
void encode(Encoder *encoder, dispatch work);

/* The nest as a shader reads it. */
Loops pack_loops(const fk_loops *nest);
Loop pack_loop(fk_loop loop);

#endif
