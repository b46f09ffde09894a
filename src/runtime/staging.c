#include "runtime/staging.h"

#include <stdatomic.h>
#include <string.h>

#include "core/layout.h"
#include "ops/copy/plan.h"

/* The ring's memory is kept between calls, because allocating pinned memory takes milliseconds. */
static char *_Atomic spare_memory;

static void empty_slot(fk_staging_ring *ring, fk_staging_slot *slot) {
    if (!slot->event) return;
    char ignored[FK_MESSAGE_BYTES];
    fk_status status = ring->plugin->event_sync_destroy(
        slot->event, ring->status == FK_OK ? ring->message : ignored);
    slot->event = NULL;
    if (!fk_staging_check(ring, status) || !slot->holds_download) return;
    ring->has_written = true;
    fk_copy(ring->cpu, &slot->host, &slot->buffer);
}

/* Empties and returns the oldest slot. Returns NULL after a failure. */
static fk_staging_slot *take_slot(fk_staging_ring *ring) {
    void *memory = ring->memory ? ring->memory : atomic_exchange(&spare_memory, NULL);
    if (!memory)
        fk_staging_check(ring, ring->plugin->allocate((fk_device_stream){FK_HOST, NULL},
                                                      FK_RING_SLOTS * FK_SLOT_BYTES, &memory,
                                                      ring->message));
    if (ring->status == FK_OK) ring->memory = memory;
    fk_staging_slot *slot = &ring->slots[ring->next];
    ring->next = (ring->next + 1) % FK_RING_SLOTS;
    empty_slot(ring, slot);
    return ring->status == FK_OK ? slot : NULL;
}

static bool transfer(fk_staging_ring *ring, fk_device_stream place, const fk_array *device,
                     char *host, fk_direction direction) {
    return fk_staging_check(
        ring, ring->plugin->memcpy_async(place, direction == FK_DOWNLOAD ? host : device->data,
                                         direction == FK_DOWNLOAD ? device->data : host,
                                         fk_array_bytes(device), ring->message));
}

static void copy_piece(fk_staging_ring *ring, fk_device_stream place, const fk_array *device,
                       const fk_array *host, fk_direction direction) {
    fk_staging_slot *slot = take_slot(ring);
    if (!slot) return;
    size_t bytes = host->ndim * sizeof(ptrdiff_t);
    slot->holds_download = direction == FK_DOWNLOAD;
    slot->host = slot->buffer = *host;
    slot->host.shape = slot->buffer.shape = memcpy(slot->shape, host->shape, bytes);
    slot->host.strides = memcpy(slot->host_strides, host->strides, bytes);
    slot->buffer.strides = memcpy(slot->buffer_strides, device->strides, bytes);
    slot->buffer.data = ring->memory + (slot - ring->slots) * FK_SLOT_BYTES;
    if (direction == FK_UPLOAD) fk_copy(ring->cpu, &slot->buffer, &slot->host);
    if (transfer(ring, place, device, slot->buffer.data, direction))
        fk_staging_check(ring, ring->plugin->event_record(place, &slot->event, ring->message));
}

/* A piece is one range of the device's memory, so it is cut along the outermost axis there. */
static void copy_pieces(fk_staging_ring *ring, fk_device_stream place, fk_array device,
                        fk_array host, fk_direction direction) {
    int axis = fk_outermost_axis(&device, UINT64_MAX);
    if (axis < 0 || fk_array_bytes(&device) <= ring->piece_bytes) {
        copy_piece(ring, place, &device, &host, direction);
        return;
    }
    ptrdiff_t shape[FK_MAX_DIMS], extent = host.shape[axis];
    device.shape = host.shape = memcpy(shape, host.shape, host.ndim * sizeof *shape);
    for (ptrdiff_t done = 0; done < extent && ring->status == FK_OK; done += shape[axis]) {
        shape[axis] = fk_min(extent - done, fk_max(1, ring->piece_bytes / device.strides[axis]));
        copy_pieces(ring, place, device, host, direction);
        device.data += shape[axis] * device.strides[axis];
        host.data += shape[axis] * host.strides[axis];
    }
}

void fk_stage_copy(fk_staging_ring *ring, fk_device_stream place, const fk_array *device,
                   const fk_array *host, bool is_pinned, fk_direction direction) {
    if (ring->status != FK_OK || fk_array_bytes(host) == 0) return;
    if (is_pinned && fk_is_dense(host)) {
        ring->has_written |= direction == FK_DOWNLOAD;
        transfer(ring, place, device, host->data, direction);
    } else {
        copy_pieces(ring, place, *device, *host, direction);
    }
}

void fk_staging_flush(fk_staging_ring *ring) {
    for (int i = 0; i < FK_RING_SLOTS; i++)
        empty_slot(ring, &ring->slots[(ring->next + i) % FK_RING_SLOTS]);
}

void fk_staging_close(fk_staging_ring *ring) {
    char *surplus = ring->memory ? atomic_exchange(&spare_memory, ring->memory) : NULL;
    if (surplus) ring->plugin->release((fk_device_stream){FK_HOST, NULL}, surplus, false);
}
