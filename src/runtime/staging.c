#include "runtime/staging.h"

#include <stdatomic.h>
#include <string.h>

#include "core/layout.h"
#include "ops/copy/plan.h"

/* Allocating page-locked memory takes milliseconds. */
static char *_Atomic spare_ring;

static void clear_berth(fk_ferry *ferry, fk_berth *berth) {
    if (!berth->mark) return;
    char ignored[FK_MESSAGE_BYTES];
    fk_status status =
        ferry->plugin->pass(berth->mark, ferry->status == FK_OK ? ferry->message : ignored);
    berth->mark = NULL;
    if (!fk_ferry_check(ferry, status) || !berth->holds_results) return;
    ferry->has_written = true;
    fk_copy(ferry->cpu, &berth->host, &berth->buffer);
}

/* The oldest berth, emptied; or NULL after a failure. */
static fk_berth *take_berth(fk_ferry *ferry) {
    void *ring = ferry->ring ? ferry->ring : atomic_exchange(&spare_ring, NULL);
    if (!ring)
        fk_ferry_check(ferry,
                       ferry->plugin->allocate((fk_device_stream){FK_HOST, NULL},
                                               FK_BERTHS * FK_BERTH_BYTES, &ring, ferry->message));
    if (ferry->status == FK_OK) ferry->ring = ring;
    fk_berth *berth = &ferry->berths[ferry->next];
    ferry->next = (ferry->next + 1) % FK_BERTHS;
    clear_berth(ferry, berth);
    return ferry->status == FK_OK ? berth : NULL;
}

static bool transfer(fk_ferry *ferry, fk_device_stream place, const fk_array *device, char *host,
                     bool down) {
    return fk_ferry_check(ferry, ferry->plugin->transfer(place, down ? host : device->data,
                                                         down ? device->data : host,
                                                         fk_array_bytes(device), ferry->message));
}

static void move_piece(fk_ferry *ferry, fk_device_stream place, const fk_array *device,
                       const fk_array *host, bool down) {
    fk_berth *berth = take_berth(ferry);
    if (!berth) return;
    size_t bytes = host->ndim * sizeof(ptrdiff_t);
    berth->holds_results = down;
    berth->host = berth->buffer = *host;
    berth->host.shape = berth->buffer.shape = memcpy(berth->shape, host->shape, bytes);
    berth->host.strides = memcpy(berth->host_strides, host->strides, bytes);
    berth->buffer.strides = memcpy(berth->buffer_strides, device->strides, bytes);
    berth->buffer.data = ferry->ring + (berth - ferry->berths) * FK_BERTH_BYTES;
    if (!down) fk_copy(ferry->cpu, &berth->buffer, &berth->host);
    if (transfer(ferry, place, device, berth->buffer.data, down))
        fk_ferry_check(ferry, ferry->plugin->mark(place, &berth->mark, ferry->message));
}

/* A piece is one range of the device's memory, so it is cut along the outermost axis there. */
static void move_pieces(fk_ferry *ferry, fk_device_stream place, fk_array device, fk_array host,
                        bool down) {
    int axis = fk_outermost_axis(&device, UINT64_MAX);
    if (axis < 0 || fk_array_bytes(&device) <= ferry->piece_bytes) {
        move_piece(ferry, place, &device, &host, down);
        return;
    }
    ptrdiff_t shape[FK_MAX_DIMS], extent = host.shape[axis];
    device.shape = host.shape = memcpy(shape, host.shape, host.ndim * sizeof *shape);
    for (ptrdiff_t done = 0; done < extent && ferry->status == FK_OK; done += shape[axis]) {
        shape[axis] = fk_min(extent - done, fk_max(1, ferry->piece_bytes / device.strides[axis]));
        move_pieces(ferry, place, device, host, down);
        device.data += shape[axis] * device.strides[axis];
        host.data += shape[axis] * host.strides[axis];
    }
}

void fk_ferry_move(fk_ferry *ferry, fk_device_stream place, const fk_array *device,
                   const fk_array *host, bool is_pinned, bool down) {
    if (ferry->status != FK_OK || fk_array_bytes(host) == 0) return;
    if (is_pinned && fk_is_dense(host)) {
        ferry->has_written |= down;
        transfer(ferry, place, device, host->data, down);
    } else {
        move_pieces(ferry, place, *device, *host, down);
    }
}

void fk_ferry_flush(fk_ferry *ferry) {
    for (int i = 0; i < FK_BERTHS; i++)
        clear_berth(ferry, &ferry->berths[(ferry->next + i) % FK_BERTHS]);
}

void fk_ferry_close(fk_ferry *ferry) {
    char *surplus = ferry->ring ? atomic_exchange(&spare_ring, ferry->ring) : NULL;
    if (surplus) ferry->plugin->release((fk_device_stream){FK_HOST, NULL}, surplus, false);
}
