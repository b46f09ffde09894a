/* Copies host arrays of any layout to and from dense memory on a GPU. A pageable array goes piece
 * by piece through a ring of pinned buffers, which the thread pool fills and empties. */
#ifndef FK_RUNTIME_STAGING_H
#define FK_RUNTIME_STAGING_H

#include "core/parallel.h"
#include "gpu/plugin.h"

enum { FK_RING_SLOTS = 8, FK_SLOT_BYTES = 4 << 20 };

typedef enum { FK_UPLOAD, FK_DOWNLOAD } fk_direction;

/* One buffer of the ring. */
typedef struct {
    void *event; /* NULL unless a transfer is using the slot */
    bool holds_download;
    fk_array host, buffer; /* for a download: its destination, and where it arrives */
    ptrdiff_t shape[FK_MAX_DIMS], host_strides[FK_MAX_DIMS], buffer_strides[FK_MAX_DIMS];
} fk_staging_slot;

/* `status` and `message` keep the first failure, after which nothing more is copied. */
typedef struct {
    const fk_gpu_plugin *plugin;
    fk_cpu_context *cpu;
    ptrdiff_t piece_bytes; /* at most FK_SLOT_BYTES */
    char *message;
    fk_status status;
    bool has_written; /* whether some output on the host has been written */
    char *memory;
    int next;
    fk_staging_slot slots[FK_RING_SLOTS];
} fk_staging_ring;

/* Records `status` if it is the first failure. Returns whether there has been none. */
static inline bool fk_staging_check(fk_staging_ring *ring, fk_status status) {
    if (ring->status == FK_OK) ring->status = status;
    return ring->status == FK_OK;
}

/* Queues a copy. `device` is dense, and has the shape of `host`. If `is_pinned`, the GPU may access
 * the host memory until the stream has been synchronised. */
void fk_stage_copy(fk_staging_ring *ring, fk_device_stream place, const fk_array *device,
                   const fk_array *host, bool is_pinned, fk_direction direction);

/* Waits for every slot, and copies the downloads that they hold to their destinations. */
void fk_staging_flush(fk_staging_ring *ring);

/* Call it last, after synchronising the GPU. The ring's memory is kept for the next call. */
void fk_staging_close(fk_staging_ring *ring);

#endif
