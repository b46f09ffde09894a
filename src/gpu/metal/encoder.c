#include "gpu/metal/encoder.h"

#include <string.h>
#include <unistd.h>

#include "core/layout.h"

enum { STORAGE_SHARED = 0, STATUS_COMPLETED = 4, SHARED_ALIGNMENT = 16 };

/* macOS ends a command buffer that keeps the GPU for seconds, which would lose the data of a call
 * in place. One of so many steps takes a small part of that time. The tests choose fewer. */
#ifndef FK_METAL_MOST_STEPS
#define FK_METAL_MOST_STEPS (1 << 28)
#endif

static void fail(Encoder *encoder, fk_status status, const char *what, id error) {
    if (encoder->status != FK_OK) return;
    encoder->status = status;
    describe_error(encoder->message, what, error);
}

void open_encoder(Encoder *encoder, char *message) {
    *encoder = (Encoder){.message = message, .pool = objc.push_pool()};
}

/* ---- Buffers ---- */

static bool may_allocate(Encoder *encoder, ptrdiff_t bytes) {
    if (bytes > metal.max_buffer_bytes)
        fail(encoder, FK_GPU_OUT_OF_MEMORY, "an array is longer than a buffer can be", NULL);
    return encoder->status == FK_OK;
}

static id keep(Encoder *encoder, id buffer) {
    if (!buffer) fail(encoder, FK_GPU_OUT_OF_MEMORY, "out of memory", NULL);
    return encoder->buffers[encoder->buffer_count++] = buffer;
}

id new_buffer(Encoder *encoder, const void *contents, ptrdiff_t bytes) {
    if (!may_allocate(encoder, bytes)) return NULL;
    if (!contents)
        return keep(encoder, METHOD(id, size_t, size_t)(
                                 metal.device, objc.selector("newBufferWithLength:options:"),
                                 (size_t)fk_max(bytes, 16), STORAGE_SHARED));
    return keep(encoder, METHOD(id, const void *, size_t, size_t)(
                             metal.device, objc.selector("newBufferWithBytes:length:options:"),
                             contents, (size_t)bytes, STORAGE_SHARED));
}

BufferView new_array_like(Encoder *encoder, const fk_array *model, fk_dtype dtype,
                          ptrdiff_t itemsize, ptrdiff_t *strides) {
    fk_dense_strides(strides, model, itemsize);
    fk_array array = {NULL, model->shape, strides, itemsize, model->ndim, dtype};
    return (BufferView){array, new_buffer(encoder, NULL, fk_array_bytes(&array)), 0};
}

static fk_byte_range pages_of(const fk_array *array) {
    const ptrdiff_t page = sysconf(_SC_PAGESIZE);
    const fk_byte_range range = fk_span_of(array);
    return (fk_byte_range){range.start / page * page, fk_round_up(range.end, page)};
}

static void bind_range(Encoder *encoder, BufferView *arrays, const fk_byte_range *ranges, int count,
                       fk_byte_range range) {
    const ptrdiff_t bytes = range.end - range.start;
    if (!may_allocate(encoder, bytes)) return;
    id shared = METHOD(id, void *, size_t, size_t, void *)(
        metal.device, objc.selector("newBufferWithBytesNoCopy:length:options:deallocator:"),
        (void *)range.start, (size_t)bytes, STORAGE_SHARED, NULL);
    id buffer = shared ? keep(encoder, shared) : new_buffer(encoder, (void *)range.start, bytes);
    for (int i = 0; i < count; i++) {
        if (ranges[i].start < range.start || ranges[i].end > range.end) continue;
        arrays[i].buffer = buffer;
        arrays[i].origin = (intptr_t)arrays[i].array.data - range.start;
        if (!shared && i > 0) encoder->copied[encoder->copied_count++] = arrays[i];
    }
}

void bind_arrays(Encoder *encoder, BufferView *arrays, int count) {
    fk_byte_range ranges[FK_MAX_OPERANDS] = {{0, 0}};
    for (int i = 0; i < count; i++)
        if (fk_array_size(&arrays[i].array)) ranges[i] = pages_of(&arrays[i].array);
    for (int i = 0; i < count; i++) {
        fk_byte_range range = ranges[i];
        if (range.end == 0) arrays[i].buffer = new_buffer(encoder, NULL, 0);
        if (arrays[i].buffer) continue;
        for (int turn = 0; turn < count * count; turn++) {
            fk_byte_range other = ranges[turn % count];
            if (other.start < range.end && range.start < other.end)
                range =
                    (fk_byte_range){fk_min(range.start, other.start), fk_max(range.end, other.end)};
        }
        bind_range(encoder, arrays, ranges, count, range);
    }
}

/* Copies item by item, because the bytes between the items belong to the caller. */
static void copy_back(const fk_array *array, int axis, char *dst, const char *src) {
    if (axis == array->ndim) memcpy(dst, src, array->itemsize);
    for (ptrdiff_t i = 0; axis < array->ndim && i < array->shape[axis]; i++)
        copy_back(array, axis + 1, dst + i * array->strides[axis], src + i * array->strides[axis]);
}

/* ---- Dispatches ---- */

Loop pack_loop(fk_loop loop) {
    return (Loop){{loop.strides[0], loop.strides[1], loop.strides[2]}, (uint32_t)loop.extent, 0};
}

Loops pack_loops(const fk_loops *nest) {
    Loops loops = {.count = (uint32_t)nest->count, .size = (uint32_t)fk_loops_size(nest)};
    for (int i = 0; i < nest->count; i++) loops.at[i] = pack_loop(nest->at[i]);
    return loops;
}

void encode(Encoder *encoder, dispatch work) {
    if (encoder->status != FK_OK) return;
    PendingDispatch *pending = &encoder->pending[encoder->pending_count++];
    memcpy(&pending->arguments, work.arguments, work.argument_bytes);
    pending->work = work;
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t first = 0;
        while (work.buffers[first] != work.buffers[i]) first++;
        pending->arguments.part.bound_at[i] = first + 1;
        if (first == i || !work.buffers[i]) continue;
        if (!encoder->placeholders[i]) encoder->placeholders[i] = new_buffer(encoder, NULL, 0);
        pending->work.buffers[i] = encoder->placeholders[i];
    }
}

static void dispatch_part(id compute, PendingDispatch *pending, ptrdiff_t first, ptrdiff_t groups) {
    const dispatch *work = &pending->work;
    const pipeline *chosen = &metal.pipelines[work->shader];
    pending->arguments.part.first_group = (uint32_t)first;
    METHOD(void, id)(compute, objc.selector("setComputePipelineState:"), chosen->state);
    METHOD(void, const void *, size_t, size_t)(compute, objc.selector("setBytes:length:atIndex:"),
                                               &pending->arguments, work->argument_bytes, 0);
    for (size_t i = 0; i < 4 && work->buffers[i]; i++)
        METHOD(void, id, size_t, size_t)(compute, objc.selector("setBuffer:offset:atIndex:"),
                                         work->buffers[i], 0, i + 1);
    if (work->shared_bytes)
        METHOD(void, size_t, size_t)(compute, objc.selector("setThreadgroupMemoryLength:atIndex:"),
                                     (size_t)fk_round_up(work->shared_bytes, SHARED_ALIGNMENT), 0);
    METHOD(void, MTLSize, MTLSize)(
        compute, objc.selector("dispatchThreadgroups:threadsPerThreadgroup:"),
        (MTLSize){(size_t)groups, 1, 1}, (MTLSize){(size_t)fk_pow2(chosen->thread_bits), 1, 1});
}

/* The next threadgroup to run. */
typedef struct {
    int dispatch;
    ptrdiff_t group;
} position;

/* Runs one command buffer of about FK_METAL_MOST_STEPS, from `at` on, and advances that. */
static void run_command_buffer(Encoder *encoder, position *at) {
    id commands = get_object(metal.queue, "commandBuffer"),
       compute = get_object(commands, "computeCommandEncoder");
    if (!compute) {
        fail(encoder, at->dispatch || at->group ? FK_GPU_PARTIAL_WRITE : FK_GPU_FAILED,
             "there is no command encoder", NULL);
        return;
    }
    for (ptrdiff_t room = FK_METAL_MOST_STEPS; room > 0 && at->dispatch < encoder->pending_count;) {
        PendingDispatch *pending = &encoder->pending[at->dispatch];
        const ptrdiff_t group_steps = fk_max(1, pending->work.steps / pending->work.groups),
                        groups = fk_min(pending->work.groups - at->group,
                                        fk_ceil_div(room, group_steps));
        dispatch_part(compute, pending, at->group, groups);
        room -= groups * group_steps, at->group += groups;
        if (at->group == pending->work.groups) *at = (position){at->dispatch + 1, 0};
    }
    send(compute, "endEncoding");
    send(commands, "commit");
    send(commands, "waitUntilCompleted");
    if (get_size(commands, "status") != STATUS_COMPLETED)
        fail(encoder, FK_GPU_PARTIAL_WRITE, "the work failed", get_object(commands, "error"));
}

void commit_and_wait(Encoder *encoder) {
    for (position at = {0, 0}; encoder->status == FK_OK && at.dispatch < encoder->pending_count;) {
        void *pool = objc.push_pool();
        run_command_buffer(encoder, &at);
        objc.pop_pool(pool);
    }
    for (const BufferView *result = encoder->copied;
         result < encoder->copied + encoder->copied_count && encoder->status == FK_OK; result++)
        copy_back(&result->array, 0, result->array.data,
                  (char *)get_pointer(result->buffer, "contents") + result->origin);
}

fk_status close_encoder(Encoder *encoder) {
    for (int i = 0; i < encoder->buffer_count; i++) send(encoder->buffers[i], "release");
    objc.pop_pool(encoder->pool);
    return encoder->status;
}
