/* The interface between fastkern and a GPU library.
 *
 * A library exports one function, fk_gpu_open. No exception or abort leaves the library, and any
 * thread may call it. A change to this file, to fastkern.h or to what that includes needs a new
 * FK_GPU_ABI_VERSION, unless it only appends an operation. */
#ifndef FK_GPU_PLUGIN_H
#define FK_GPU_PLUGIN_H

#include "fastkern.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { FK_GPU_ABI_VERSION = 7, FK_MESSAGE_BYTES = 256 };

/* With three streams, an upload, a kernel and a download can run at the same time. */
enum { FK_GPU_STREAMS = 3 };

enum { FK_GPU_IS_FAULTY = -1 };

typedef enum { FK_GPU_CUDA, FK_GPU_METAL } fk_gpu_kind;

typedef struct {
    char name[FK_MESSAGE_BYTES];
    int64_t memory_bytes;
} fk_gpu_device;

/* Each `message` has room for FK_MESSAGE_BYTES, and receives the cause of a failure. */
typedef struct {
    fk_gpu_kind kind;

    /* The GPU works in the host's memory. The library then takes host arrays as they are, and every
     * function returns only when its work is done. */
    bool shares_memory;

    /* Starts the driver and returns the number of usable devices: 0, with a message, if none.
     * It returns FK_GPU_IS_FAULTY if there is one, but the kernels do not work on it. */
    int (*count_devices)(char *message);

    void (*describe_device)(int index, fk_gpu_device *device);

    /* Returns NULL if the library has a kernel for this call, and otherwise the reason. It starts
     * no driver, and does not judge whether the GPU would be faster. */
    const char *(*unsupported_reason)(const fk_call *call);

    /* Queues calls in order until the status of one is not FK_OK. Returns that status, with the
     * number of calls before it in `done`. FK_GPU_PARTIAL_WRITE is the only failure after which an
     * output may have changed. */
    fk_status (*run)(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message);

    /* The remaining functions return FK_OK, FK_GPU_OUT_OF_MEMORY or FK_GPU_FAILED. */

    /* Finds the GPU that holds `address`, or this thread's current GPU if that is NULL. */
    fk_status (*device_of)(const void *address, int *gpu, char *message);

    /* Allocates memory that is valid in the stream's order, or pinned memory for FK_HOST. */
    fk_status (*allocate)(fk_device_stream place, int64_t bytes, void **block, char *message);

    /* If the block `was_exported`, unknown streams may still be using it. It is then reused only
     * after all work that has been queued on the GPU so far. That invalidates any graph capture
     * that is under way. */
    void (*release)(fk_device_stream place, void *block, bool was_exported);

    /* Makes host memory addressable by the GPUs, under its own address. Ranges may overlap. If
     * `must_unpin` is set, the same range has to be unpinned before its memory is freed. A library
     * that shares memory never sets it, and needs neither `unpin` nor `is_pinned`. */
    fk_status (*pin)(char *start, int64_t bytes, bool *must_unpin, char *message);
    void (*unpin)(char *start, int64_t bytes);
    bool (*is_pinned)(const char *start, int64_t bytes);

    /* Queues a copy between the host and a GPU. */
    fk_status (*memcpy_async)(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                              char *message);

    /* Returns when the work that has been queued on the stream so far is done. */
    fk_status (*stream_sync)(fk_device_stream place, char *message);

    /* Makes `waiting_stream` wait for the work that has been queued at `place` so far. */
    fk_status (*stream_wait)(fk_device_stream place, void *waiting_stream, char *message);

    /* Whether the stream's work is being captured into a graph, and not run. */
    bool (*is_capturing)(fk_device_stream place);

    /* A library that shares memory needs none of the following. */

    /* Returns non-blocking streams on this thread's current GPU. They are never destroyed. */
    fk_status (*streams)(fk_device_stream streams[FK_GPU_STREAMS], char *message);

    /* An event completes with the work that was queued before it. `event_query` tells whether it
     * has. `event_sync_destroy` waits for it, and frees it. */
    fk_status (*event_record)(fk_device_stream place, void **event, char *message);
    bool (*event_query)(void *event);
    fk_status (*event_sync_destroy)(void *event, char *message);
} fk_gpu_plugin;

/* Whether the call is one that has no Metal shader, and that runs on the CPU even if Metal is the
 * configured device. */
static inline bool fk_metal_leaves_to_cpu(const fk_call *call) {
    const fk_reduce_params *reduce = &call->params.reduce;
    switch (call->op) {
    case FK_HADAMARD: return false;
    case FK_COPY: return call->params.copy.is_cast;
    case FK_REDUCE:
        return reduce->marks_all_nan || (reduce->has_values && reduce->extrema[0] == FK_ABSMAX);
    default: return true;
    }
}

/* Returns the library's table, or NULL if the library was built for another version. This signature
 * never changes. */
__attribute__((visibility("default"))) const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version);

#ifdef __cplusplus
}
#endif

#endif
