/* Moves host arrays of any layout to and from packed memory on a GPU. Pageable arrays pass, piece
 * by piece, through a ring of page-locked buffers, which the pool fills and empties. */
#ifndef FK_RUNTIME_STAGING_H
#define FK_RUNTIME_STAGING_H

#include "core/parallel.h"
#include "gpu/plugin.h"

enum { FK_BERTHS = 8, FK_BERTH_BYTES = 4 << 20 };

/* One buffer of the ring. */
typedef struct {
    void *mark; /* NULL unless a transfer is using it */
    bool holds_results;
    fk_array host, buffer; /* the results' place, and where they arrive */
    ptrdiff_t shape[FK_MAX_DIMS], host_strides[FK_MAX_DIMS], buffer_strides[FK_MAX_DIMS];
} fk_berth;

/* After the first failure, which `status` and `message` keep, nothing more is moved. */
typedef struct {
    const fk_gpu_plugin *plugin;
    fk_cpu_context *cpu;
    ptrdiff_t piece_bytes; /* at most FK_BERTH_BYTES */
    char *message;
    fk_status status;
    bool has_written; /* to some result on the host */
    char *ring;
    int next;
    fk_berth berths[FK_BERTHS];
} fk_ferry;

/* Keeps a failure, and returns whether there has been none. */
static inline bool fk_ferry_check(fk_ferry *ferry, fk_status status) {
    if (ferry->status == FK_OK) ferry->status = status;
    return ferry->status == FK_OK;
}

/* Queues a move. `device` has the shape of `host` and no gaps. If `is_pinned`, the host memory is
 * page-locked, and the GPU may use it until the stream has been waited for. */
void fk_ferry_move(fk_ferry *ferry, fk_device_stream place, const fk_array *device,
                   const fk_array *host, bool is_pinned, bool down);

/* Waits for the ring, and delivers the results that it holds. */
void fk_ferry_flush(fk_ferry *ferry);

/* Call it last, when the GPU has been waited for. The ring is kept for the next call. */
void fk_ferry_close(fk_ferry *ferry);

#endif
