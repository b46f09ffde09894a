/* The boundary between fastkern and a GPU library.
 *
 * A library exports one function, fk_gpu_open. No exception or abort leaves it, and any thread may
 * call it. A change to this file, or to the types of fastkern.h, needs a new FK_GPU_ABI_VERSION. */
#ifndef FK_GPU_PLUGIN_H
#define FK_GPU_PLUGIN_H

#include "fastkern.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { FK_GPU_ABI_VERSION = 2, FK_MESSAGE_BYTES = 256 };

/* One stream each can upload, compute and download at the same time. */
enum { FK_GPU_STREAMS = 3 };

typedef enum { FK_GPU_CUDA, FK_GPU_METAL } fk_gpu_kind;

typedef struct {
    char name[FK_MESSAGE_BYTES];
    int64_t memory_bytes;
} fk_gpu_device;

/* Each `message` has FK_MESSAGE_BYTES of room for the cause of a CudaError. */
typedef struct {
    fk_gpu_kind kind;

    /* The GPU works in the host's memory. It then takes host arrays as they are, and every function
     * returns only when its work is done. */
    bool shares_memory;

    /* Starts the driver and returns the number of usable devices: 0, with a message, if none. */
    int (*count_devices)(char *message);

    void (*describe_device)(int index, fk_gpu_device *device);

    /* NULL if the library has a kernel for this call, or else why not. It starts no driver, and
     * does not judge whether the GPU would be faster. */
    const char *(*refusal)(const fk_call *call);

    /* Queues calls in order until one's status is not FK_OK. Returns that, with the number of calls
     * before it in `done`. FK_GPU_PARTIAL_WRITE is the only CudaError after which an output has
     * changed. */
    fk_status (*run)(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message);

    /* The rest return FK_OK, FK_GPU_OUT_OF_MEMORY or FK_GPU_FAILED. */

    /* The GPU that holds `address`, or this thread's current one if that is NULL. */
    fk_status (*find_gpu)(const void *address, int *gpu, char *message);

    /* Memory that is valid in the stream's order; page-locked memory if the place is FK_HOST. */
    fk_status (*allocate)(fk_device_stream place, int64_t bytes, void **block, char *message);
    /* If it was `shared`, unknown streams may still be using it, and the GPU is waited for. */
    void (*release)(fk_device_stream place, void *block, bool shared);

    /* Makes host memory addressable by the GPUs, under its own address. Ranges may overlap. If
     * `must_unpin` is set, the same range has to be unpinned before its memory is freed. A
     * library that shares memory never sets it, and needs neither `unpin` nor `is_pinned`. */
    fk_status (*pin)(char *start, int64_t bytes, bool *must_unpin, char *message);
    void (*unpin)(char *start, int64_t bytes);
    bool (*is_pinned)(const char *start, int64_t bytes);

    /* Queues a copy between the host and a GPU. */
    fk_status (*transfer)(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                          char *message);

    /* Returns when the work queued so far is done. */
    fk_status (*wait)(fk_device_stream place, char *message);

    /* Has `later` wait for what has been queued at `place` so far. */
    fk_status (*order)(fk_device_stream place, void *later, char *message);

    /* A library that shares memory needs none of the following. */

    /* Streams on this thread's current GPU that wait for no others. They last for ever. */
    fk_status (*find_lanes)(fk_device_stream lanes[FK_GPU_STREAMS], char *message);

    /* Marks the work queued so far. `pass` waits for that work, and frees the mark. */
    fk_status (*mark)(fk_device_stream place, void **mark, char *message);
    bool (*is_reached)(void *mark);
    fk_status (*pass)(void *mark, char *message);
} fk_gpu_plugin;

/* The library's table, or NULL if it was built for another version. The signature never changes. */
__attribute__((visibility("default"))) const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version);

#ifdef __cplusplus
}
#endif

#endif
