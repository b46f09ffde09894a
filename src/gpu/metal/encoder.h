/* One call's buffers and dispatches. Nothing runs before finish_job, so a job that fails earlier
 * has written nothing. After a failure, every function here does nothing. */
#ifndef FK_GPU_METAL_ENCODER_H
#define FK_GPU_METAL_ENCODER_H

#include "core/loops.h"
#include "gpu/metal/shader_types.h"
#include "gpu/metal/device.h"
#include "runtime/operands.h"

enum { MOST_BUFFERS = 12 };

/* An array inside a buffer. Its `data` is not used. */
typedef struct {
    fk_array array;
    id buffer;
    ptrdiff_t origin;
} placed;

typedef struct {
    fk_status status;
    char *message;
    void *pool;
    id commands, encoder;
    int buffer_count, copied_count;
    id buffers[MOST_BUFFERS];
    placed copied[FK_MAX_OPERANDS]; /* results whose buffers are copies of the host's memory */
} job;

void begin_job(job *j, char *message);

/* Runs it and waits. The buffers last until end_job. */
void finish_job(job *j);
fk_status end_job(job *j);

/* Finds each array's buffer, without a copy where Metal allows. The first is only read. Arrays that
 * share a page share a buffer, so that Metal knows of their overlap. */
void place_arrays(job *j, placed *arrays, int count);

/* A buffer of the job's own: a copy of `contents`, or zeros if that is NULL. */
id new_buffer(job *j, const void *contents, ptrdiff_t bytes);

/* A packed array in a new buffer, with the shape and axis order of `model`. */
placed new_array_like(job *j, const fk_array *model, fk_dtype dtype, ptrdiff_t itemsize,
                      ptrdiff_t *strides);

typedef struct {
    shader shader;
    const void *arguments; /* buffer 0 */
    size_t argument_bytes;
    id buffers[4]; /* from 1 on, up to the first nil */
    ptrdiff_t groups, shared_bytes;
} dispatch;

void encode(job *j, dispatch work);

/* The nest as a shader reads it. */
Loops pack_loops(const fk_loops *nest);
Loop pack_loop(fk_loop loop);

#endif
