/* The GPU, and its compiled shaders. They are made once, and never released. */
#ifndef FK_GPU_METAL_DEVICE_H
#define FK_GPU_METAL_DEVICE_H

#include "gpu/metal/objc.h"
#include "gpu/plugin.h"

typedef enum { COPY_WORDS, BUTTERFLIES, BASE_MATMUL, REDUCE_SLICES, SHADER_COUNT } shader;

typedef struct {
    id state;
    int thread_bits;        /* a threadgroup has this power of two of threads */
    ptrdiff_t shared_bytes; /* and may ask for this much memory */
} pipeline;

typedef struct {
    id device, queue;
    fk_gpu_device description;
    ptrdiff_t max_buffer_bytes;
    pipeline pipelines[SHADER_COUNT];
} metal_device;

extern metal_device metal;

/* Call it once. False, with a message, if there is no usable GPU. */
bool open_device(char *message);

#endif
