#include "runtime/offload.h"

#include <string.h>

#include "core/system.h"
#include "runtime/cost_model.h"
#include "runtime/staging.h"

typedef struct {
    fk_staging_ring ring;
    fk_call chunk; /* the part of the call that is being sent; its arrays point to `shapes` */
    ptrdiff_t shapes[FK_MAX_OPERANDS][FK_MAX_DIMS];
    bool is_pinned[FK_MAX_OPERANDS], must_unpin[FK_MAX_OPERANDS];
    bool may_cut;            /* false if one chunk's output could overwrite another's input */
    ptrdiff_t chunk_bytes;   /* the size that overlaps best */
    ptrdiff_t fitting_bytes; /* the largest size that may fit the GPU's memory */
    fk_device_stream streams[FK_GPU_STREAMS];
    int next_stream;
    fk_status outcome; /* FK_OK, or the FK_ALL_NAN or FK_OVERFLOW that some chunk returned */
    fk_gpu_times *times;
    int64_t phase_start;
} pipeline;

static fk_array *operand(fk_call *call, int k) { return (fk_array *)fk_operand_at(call, k); }

ptrdiff_t fk_operand_bytes(const fk_call *call) {
    ptrdiff_t bytes = 0;
    for (int k = 0; k < fk_operand_count(call); k++)
        bytes += fk_array_bytes(fk_operand_at(call, k));
    return bytes;
}

fk_aliasing fk_call_aliasing(const fk_call *call) {
    fk_aliasing worst = FK_DISJOINT;
    for (int i = 0; i < call->n_in; i++)
        for (int o = 0; o < call->n_out; o++)
            worst = fk_max(worst, fk_aliasing_of(&call->in[i], &call->out[o]));
    return worst;
}

const char *fk_offload_unsupported_reason(const fk_call *call) {
    return call->in->itemsize > FK_SLOT_BYTES ? "items of over 4 MiB are not sent to the GPU"
                                              : NULL;
}

/* It waits even after a failure, so that the GPU no longer uses the host's memory. */
static void synchronize(pipeline *p) {
    char ignored[FK_MESSAGE_BYTES];
    fk_staging_flush(&p->ring);
    for (int i = 0; i < FK_GPU_STREAMS; i++) {
        char *message = p->ring.status == FK_OK ? p->ring.message : ignored;
        fk_staging_check(&p->ring, p->ring.plugin->stream_sync(p->streams[i], message));
    }
}

static void end_phase(pipeline *p, double *seconds) {
    synchronize(p);
    int64_t now = fk_nanoseconds();
    *seconds += 1e-9 * (double)(now - p->phase_start);
    p->phase_start = now;
}

static bool can_work_in_place(const fk_call *call) {
    const fk_array *in = call->in, *out = call->out;
    for (int axis = 0; axis < in->ndim; axis++)
        if (in->shape[axis] != out->shape[axis] || in->strides[axis] != out->strides[axis])
            return false;
    return fk_ops[call->op]->works_in_place && in->itemsize == out->itemsize;
}

/* Gives each operand a dense layout on the GPU, in one `block` that holds them all. */
static fk_status allocate_chunk(pipeline *p, fk_call *device, ptrdiff_t strides[][FK_MAX_DIMS],
                                void **block) {
    enum { ALIGNMENT = 256 };
    ptrdiff_t offsets[FK_MAX_OPERANDS], bytes = 0;
    for (int k = 0; k < fk_operand_count(device); k++) {
        fk_array *array = operand(device, k);
        fk_dense_strides(strides[k], array, array->itemsize);
        array->strides = strides[k];
        const bool reuses_input = k == device->n_in && can_work_in_place(device);
        offsets[k] = reuses_input ? 0 : bytes;
        if (!reuses_input) bytes += fk_round_up(fk_array_bytes(array), ALIGNMENT);
    }
    fk_status status = p->ring.plugin->allocate(device->place, bytes, block, p->ring.message);
    for (int k = 0; k < fk_operand_count(device) && status == FK_OK; k++)
        operand(device, k)->data = (char *)*block + offsets[k];
    return status;
}

static void transfer(pipeline *p, fk_call *device, int first, int end, fk_direction direction) {
    for (int k = first; k < end; k++)
        fk_stage_copy(&p->ring, device->place, operand(device, k), operand(&p->chunk, k),
                      p->is_pinned[k], direction);
}

/* Returns false if the GPU had no room, which leaves the host's arrays as they were. */
static bool send_chunk(pipeline *p) {
    fk_staging_ring *ring = &p->ring;
    fk_call device = p->chunk;
    ptrdiff_t strides[FK_MAX_OPERANDS][FK_MAX_DIMS], done;
    void *block;
    device.place = p->streams[p->next_stream];
    p->next_stream = (p->next_stream + 1) % FK_GPU_STREAMS;
    fk_status status = allocate_chunk(p, &device, strides, &block);
    if (status == FK_OK) {
        transfer(p, &device, 0, device.n_in, FK_UPLOAD);
        if (p->times) end_phase(p, &p->times->upload);
        if (ring->status == FK_OK) status = ring->plugin->run(&device, 1, &done, ring->message);
        if (p->times) end_phase(p, &p->times->kernel);
        if (status == FK_ALL_NAN || status == FK_OVERFLOW) p->outcome = status, status = FK_OK;
        if (status == FK_OK)
            transfer(p, &device, device.n_in, fk_operand_count(&device), FK_DOWNLOAD);
        if (p->times) end_phase(p, &p->times->download);
        ring->plugin->release(device.place, block, false);
    }
    if (status == FK_GPU_OUT_OF_MEMORY) return false;
    fk_staging_check(ring, status == FK_OK ? FK_OK : FK_GPU_FAILED);
    return true;
}

static void send_in_chunks(pipeline *p);

/* Cuts the chunk along `axis` into chunks of about `max_bytes`, and sends them in order. */
static void cut_and_send(pipeline *p, int axis, ptrdiff_t max_bytes) {
    const fk_call whole = p->chunk;
    const ptrdiff_t pieces = fk_ops[whole.op]->count_pieces(&whole, axis);
    const ptrdiff_t step = fk_max(1, max_bytes / fk_ceil_div(fk_operand_bytes(&whole), pieces));
    ptrdiff_t extents[FK_MAX_OPERANDS];
    for (int k = 0; k < fk_operand_count(&whole); k++) extents[k] = p->shapes[k][axis];
    for (ptrdiff_t first = 0; first < pieces && p->ring.status == FK_OK; first += step) {
        for (int k = 0; k < fk_operand_count(&whole); k++) {
            if (extents[k] == 1) continue;
            const fk_array *array = fk_operand_at(&whole, k);
            const ptrdiff_t unit = extents[k] / pieces;
            operand(&p->chunk, k)->data = array->data + first * unit * array->strides[axis];
            p->shapes[k][axis] = fk_min(step, pieces - first) * unit;
        }
        send_in_chunks(p);
    }
    p->chunk = whole;
    for (int k = 0; k < fk_operand_count(&whole); k++) p->shapes[k][axis] = extents[k];
}

/* The outermost axis along which the chunk can be cut, or -1. */
static int axis_to_cut(const pipeline *p) {
    uint64_t axes = 0;
    for (int axis = 0; p->may_cut && axis < p->chunk.in->ndim; axis++)
        axes |= (uint64_t)(fk_ops[p->chunk.op]->count_pieces(&p->chunk, axis) > 1) << axis;
    return fk_outermost_axis(p->chunk.in, axes);
}

/* Chunks along an inner axis are scattered on the host, so such an axis is cut only to fit. */
static void send_in_chunks(pipeline *p) {
    const ptrdiff_t bytes = fk_operand_bytes(&p->chunk);
    const int axis = axis_to_cut(p);
    const bool is_outermost = axis == fk_outermost_axis(p->chunk.in, UINT64_MAX);
    const ptrdiff_t max_bytes =
        is_outermost ? fk_min(p->chunk_bytes, p->fitting_bytes) : p->fitting_bytes;
    if (axis >= 0 && bytes > max_bytes) {
        cut_and_send(p, axis, max_bytes);
        return;
    }
    if (send_chunk(p)) return;
    synchronize(p); /* This frees the memory of the earlier chunks. */
    p->fitting_bytes = bytes / 2;
    if (p->ring.status != FK_OK) return;
    if (axis >= 0)
        send_in_chunks(p);
    else if (!send_chunk(p))
        fk_staging_check(&p->ring, FK_GPU_OUT_OF_MEMORY);
}

/* Memory that cannot be pinned is staged instead. */
static void pin_operands(pipeline *p, const fk_call *call) {
    const fk_gpu_plugin *plugin = p->ring.plugin;
    for (int k = 0; k < fk_operand_count(call); k++) {
        const fk_array *array = fk_operand_at(call, k);
        const ptrdiff_t bytes = fk_array_bytes(array);
        if (fk_is_dense(array) &&
            (plugin->is_pinned(array->data, bytes) || fk_is_worth_pinning(p->ring.cpu, array)))
            p->is_pinned[k] =
                plugin->pin(array->data, bytes, &p->must_unpin[k], p->ring.message) == FK_OK;
    }
}

static void unpin_operands(const pipeline *p, const fk_call *call) {
    for (int k = 0; k < fk_operand_count(call); k++) {
        const fk_array *array = fk_operand_at(call, k);
        if (p->must_unpin[k]) p->ring.plugin->unpin(array->data, fk_array_bytes(array));
    }
}

fk_status fk_offload(const fk_gpu_plugin *plugin, fk_cpu_context *cpu, const fk_call *call,
                     ptrdiff_t chunk_bytes, fk_gpu_times *times, char *message) {
    if (fk_array_bytes(call->out) == 0) return FK_OK;
    pipeline p = {.ring = {plugin, cpu, fk_min(chunk_bytes / 2, FK_SLOT_BYTES), .message = message},
                  .chunk = *call,
                  .may_cut = fk_call_aliasing(call) != FK_OVERLAPPING,
                  .chunk_bytes = chunk_bytes,
                  .fitting_bytes = PTRDIFF_MAX,
                  .times = times,
                  .phase_start = fk_nanoseconds()};
    p.chunk.sync_for_nan = true;
    for (int k = 0; k < fk_operand_count(call); k++) {
        fk_array *array = operand(&p.chunk, k);
        array->shape = memcpy(p.shapes[k], array->shape, array->ndim * sizeof(ptrdiff_t));
    }
    /* A GPU reads memory faster than other cores' caches, and a slot is small for many threads. */
    cpu->tuning.stream_bytes = 0;
    cpu->tuning.grain_bytes = fk_ceil_div(cpu->tuning.grain_bytes, 2);
    if (!fk_staging_check(&p.ring, plugin->streams(p.streams, message))) return p.ring.status;
    pin_operands(&p, call);
    send_in_chunks(&p);
    synchronize(&p);
    fk_staging_close(&p.ring);
    unpin_operands(&p, call);
    if (times) end_phase(&p, &times->download);
    if (p.ring.status == FK_OK) return p.outcome;
    return p.ring.has_written ? FK_GPU_PARTIAL_WRITE : p.ring.status;
}
