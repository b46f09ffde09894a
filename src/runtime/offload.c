#include "runtime/offload.h"

#include "core/layout.h"
#include "core/system.h"
#include "runtime/cost_model.h"
#include "runtime/operands.h"
#include "runtime/staging.h"

typedef struct {
    fk_ferry ferry;
    fk_operands host; /* the chunk in hand */
    bool is_pinned[FK_MAX_OPERANDS], must_unpin[FK_MAX_OPERANDS];
    uint64_t independent_axes;
    ptrdiff_t chunk_bytes,
        fitting_bytes; /* the size that overlaps best, and the most that may fit */
    fk_device_stream lanes[FK_GPU_STREAMS];
    int next_lane;
    fk_status outcome; /* FK_OK, or the FK_ALL_NAN or FK_OVERFLOW that some chunk gave */
    fk_gpu_times *times;
    int64_t phase_start;
} pipeline;

const char *fk_pipeline_refusal(const fk_call *call) {
    return call->in.itemsize > FK_BERTH_BYTES ? "items of over 4 MiB are not sent to the GPU"
                                              : NULL;
}

/* Even after a failure, so that the GPU has let go of the host's memory. */
static void drain(pipeline *p) {
    char ignored[FK_MESSAGE_BYTES];
    fk_ferry_flush(&p->ferry);
    for (int lane = 0; lane < FK_GPU_STREAMS; lane++)
        fk_ferry_check(&p->ferry, p->ferry.plugin->wait(p->lanes[lane], p->ferry.status == FK_OK
                                                                            ? p->ferry.message
                                                                            : ignored));
}

static void end_phase(pipeline *p, double *seconds) {
    drain(p);
    int64_t now = fk_nanoseconds();
    *seconds += 1e-9 * (double)(now - p->phase_start);
    p->phase_start = now;
}

static bool can_work_in_place(const fk_call *call) {
    const fk_array *in = &call->in, *out = &call->out;
    for (int axis = 0; call->op == FK_HADAMARD && axis < in->ndim; axis++)
        if (in->shape[axis] != out->shape[axis] || in->strides[axis] != out->strides[axis])
            return false;
    return call->op == FK_HADAMARD && in->itemsize == out->itemsize;
}

/* Lays the arrays out on the GPU, and returns the block that holds them all. */
static fk_status allocate_chunk(pipeline *p, fk_operands *device, ptrdiff_t strides[][FK_MAX_DIMS],
                                void **block) {
    enum { ALIGNMENT = 256 };
    ptrdiff_t offsets[FK_MAX_OPERANDS], bytes = 0;
    for (int k = 0; k < device->count; k++) {
        fk_dense_strides(strides[k], device->at[k], device->at[k]->itemsize);
        device->at[k]->strides = strides[k];
        offsets[k] = bytes;
        bytes += fk_round_up(fk_array_bytes(device->at[k]), ALIGNMENT);
    }
    if (can_work_in_place(&device->call)) bytes = offsets[1], offsets[1] = 0;
    fk_status status =
        p->ferry.plugin->allocate(device->call.place, bytes, block, p->ferry.message);
    for (int k = 0; k < device->count && status == FK_OK; k++)
        device->at[k]->data = (char *)*block + offsets[k];
    return status;
}

/* False if the GPU had no room, which leaves the host's arrays as they were. */
static bool send_chunk(pipeline *p) {
    fk_ferry *ferry = &p->ferry;
    fk_operands device;
    ptrdiff_t strides[FK_MAX_OPERANDS][FK_MAX_DIMS], done;
    void *block;
    fk_list_operands(&device, &p->host.call);
    fk_device_stream place = device.call.place = p->lanes[p->next_lane];
    p->next_lane = (p->next_lane + 1) % FK_GPU_STREAMS;
    fk_status status = allocate_chunk(p, &device, strides, &block);
    if (status == FK_OK) {
        fk_ferry_move(ferry, place, device.at[0], p->host.at[0], p->is_pinned[0], false);
        if (p->times) end_phase(p, &p->times->upload);
        if (ferry->status == FK_OK)
            status = ferry->plugin->run(&device.call, 1, &done, ferry->message);
        if (p->times) end_phase(p, &p->times->kernel);
        if (status == FK_ALL_NAN || status == FK_OVERFLOW) p->outcome = status, status = FK_OK;
        for (int k = 1; k < device.count && status == FK_OK; k++)
            fk_ferry_move(ferry, place, device.at[k], p->host.at[k], p->is_pinned[k], true);
        if (p->times) end_phase(p, &p->times->download);
        ferry->plugin->release(place, block, false);
    }
    if (status == FK_GPU_OUT_OF_MEMORY) return false;
    fk_ferry_check(ferry, status == FK_OK ? FK_OK : FK_GPU_FAILED);
    return true;
}

static void send_in_chunks(pipeline *p);

static void select_along(fk_operands *operands, int axis, ptrdiff_t shift, ptrdiff_t extent) {
    for (int k = 0; k < operands->count; k++) {
        operands->at[k]->data += shift * operands->at[k]->strides[axis];
        operands->shapes[k][axis] = extent;
    }
}

static void send_slabs(pipeline *p, int axis, ptrdiff_t max_bytes) {
    ptrdiff_t extent = p->host.shapes[0][axis], unit = fk_cut_unit(&p->host.call, axis), start = 0;
    ptrdiff_t step =
        unit * fk_max(1, max_bytes / fk_ceil_div(fk_operands_bytes(&p->host), extent / unit));
    for (ptrdiff_t next = 0; next < extent && p->ferry.status == FK_OK;
         start = next, next += step) {
        select_along(&p->host, axis, next - start, fk_min(step, extent - next));
        send_in_chunks(p);
    }
    select_along(&p->host, axis, -start, extent);
}

/* Chunks along an inner axis are scattered on the host, so those are cut only to make them fit. */
static void send_in_chunks(pipeline *p) {
    const fk_call *call = &p->host.call;
    const fk_array *widest = call->op == FK_HADAMARD ? &call->out : &call->in;
    ptrdiff_t bytes = fk_operands_bytes(&p->host);
    int axis = fk_outermost_axis(widest, p->independent_axes & fk_independent_axes(call));
    bool is_outermost = axis == fk_outermost_axis(&call->in, UINT64_MAX);
    ptrdiff_t limit = is_outermost ? fk_min(p->chunk_bytes, p->fitting_bytes) : p->fitting_bytes;
    if (axis >= 0 && bytes > limit) {
        send_slabs(p, axis, limit);
        return;
    }
    if (send_chunk(p)) return;
    drain(p); /* which frees the chunks before this one */
    p->fitting_bytes = bytes / 2;
    if (p->ferry.status != FK_OK) return;
    if (axis >= 0)
        send_in_chunks(p);
    else if (!send_chunk(p))
        fk_ferry_check(&p->ferry, FK_GPU_OUT_OF_MEMORY);
}

/* Memory that cannot be locked is staged instead. */
static void pin_operands(pipeline *p) {
    for (int k = 0; k < p->host.count; k++) {
        const fk_array *array = p->host.at[k];
        if (!fk_is_dense(array)) continue;
        p->is_pinned[k] = p->ferry.plugin->is_pinned(array->data, fk_array_bytes(array));
        if (p->is_pinned[k] || fk_is_worth_pinning(p->ferry.cpu, array))
            p->is_pinned[k] = p->ferry.plugin->pin(array->data, fk_array_bytes(array),
                                                   &p->must_unpin[k], p->ferry.message) == FK_OK;
    }
}

fk_status fk_offload(const fk_gpu_plugin *plugin, fk_cpu_context *cpu, const fk_call *call,
                     ptrdiff_t chunk_bytes, fk_gpu_times *times, char *message) {
    pipeline p = {
        .ferry = {plugin, cpu, fk_min(chunk_bytes / 2, FK_BERTH_BYTES), .message = message},
        .independent_axes = fk_independent_axes(call),
        .chunk_bytes = chunk_bytes,
        .fitting_bytes = PTRDIFF_MAX,
        .times = times,
        .phase_start = fk_nanoseconds()};
    /* A GPU reads memory faster than other cores' caches, and a piece is small for many threads. */
    cpu->tuning.stream_bytes = 0;
    cpu->tuning.grain_bytes = fk_ceil_div(cpu->tuning.grain_bytes, 2);
    fk_list_operands(&p.host, call);
    if (fk_array_bytes(p.host.at[1]) == 0) return FK_OK;
    if (call->op == FK_REDUCE) p.host.call.reduce.sync_for_nan = true;
    if (!fk_ferry_check(&p.ferry, plugin->find_lanes(p.lanes, message))) return p.ferry.status;
    pin_operands(&p);
    send_in_chunks(&p);
    drain(&p);
    fk_ferry_close(&p.ferry);
    for (int k = 0; k < p.host.count; k++)
        if (p.must_unpin[k]) plugin->unpin(p.host.at[k]->data, fk_array_bytes(p.host.at[k]));
    if (times) end_phase(&p, &times->download);
    if (p.ferry.status == FK_OK) return p.outcome;
    return p.ferry.has_written ? FK_GPU_PARTIAL_WRITE : p.ferry.status;
}
