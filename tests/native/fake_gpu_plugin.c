/* A GPU library that runs the plain C kernels, for testing everything around a GPU where there is
 * none. Like a GPU, it starts with garbage in its memory, and puts off transfers until it must.
 *
 * TEST_PLUGIN_BYTES caps its memory. TEST_PLUGIN_FAULT is "abi", "driver", "unsupported", or a step
 * and how many times it works before it fails for good, such as "upload 2". */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/plugin.h"
#include "ops/op.h"

/* For the tests to read. */
__attribute__((visibility("default"))) struct {
    int64_t starts, entries, calls, staged_bytes, used_bytes, max_used_bytes, pins;
} test_plugin_counts;
#define counts test_plugin_counts

enum { MAX_BLOCKS = 4096, MAX_QUEUED = 4096 };

typedef struct {
    char *start;
    int64_t bytes;
    enum { UNUSED, ON_GPU, PAGE_LOCKED, PINNED } kind;
} range;

/* A transfer; or with NULL `src`, the release of `dst`. */
typedef struct {
    void *dst;
    const void *src;
    int64_t bytes;
} command;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static range ranges[MAX_BLOCKS];
static int range_count;
static command queue[MAX_QUEUED];
static intptr_t queued, completed;

static bool has_fault(const char *name) {
    const char *fault = getenv("TEST_PLUGIN_FAULT");
    return fault && strncmp(fault, name, strlen(name)) == 0;
}

static bool fails(const char *step, char *message) {
    if (!has_fault(step)) return false;
    char next[64];
    int lives = atoi(getenv("TEST_PLUGIN_FAULT") + strlen(step));
    snprintf(next, sizeof next, "%s %d", step, lives - 1);
    setenv("TEST_PLUGIN_FAULT", next, true);
    snprintf(message, FK_MESSAGE_BYTES, "a planted fault in %s", step);
    return lives <= 0;
}

static range *range_around(const void *address, int64_t bytes, unsigned kind) {
    for (range *r = ranges; r < ranges + range_count; r++)
        if (r->kind == kind && r->start <= (char *)address &&
            (char *)address + bytes <= r->start + r->bytes)
            return r;
    return NULL;
}

static void add_range(range added) {
    range *r = ranges;
    while (r->kind != UNUSED) r++;
    if (r == ranges + range_count && ++range_count == MAX_BLOCKS) abort();
    *r = added;
}

static void free_block(void *block, unsigned kind) {
    range *r = range_around(block, 1, kind);
    if (kind == ON_GPU) counts.used_bytes -= r->bytes;
    r->kind = UNUSED;
    free(block);
}

static void complete(intptr_t end) {
    for (; completed < end; completed++) {
        command c = queue[completed % MAX_QUEUED];
        c.src ? (void)memcpy(c.dst, c.src, c.bytes) : free_block(c.dst, ON_GPU);
    }
}

static void enqueue(command c) {
    complete(queued + 1 - MAX_QUEUED);
    queue[queued++ % MAX_QUEUED] = c;
}

static fk_status unlock_with(fk_status status) { return pthread_mutex_unlock(&lock), status; }

static int count_devices(char *message) {
    counts.starts++;
    snprintf(message, FK_MESSAGE_BYTES, "the test driver is missing");
    return !has_fault("driver");
}

static void describe_device(int index, fk_gpu_device *device) {
    snprintf(device->name, sizeof device->name, "Test GPU %d", index);
    device->memory_bytes = (int64_t)1 << 30;
}

static const char *unsupported_reason(const fk_call *call) {
    return has_fault("unsupported") && call->in->dtype == FK_FLOAT64
               ? "the test plug-in lacks float64"
               : NULL;
}

static fk_status run_one(const fk_call *call) {
    static _Alignas(4096) char scratch[FK_SCRATCH_BYTES];
    fk_cpu_context cpu = {FK_SCALAR,
                          1,
                          1,
                          {1 << 20, PTRDIFF_MAX, PTRDIFF_MAX, PTRDIFF_MAX, 0, PTRDIFF_MAX, 0, 0},
                          scratch};
    fk_status status = fk_ops[call->op]->run_cpu(&cpu, call);
    const bool checks_range = call->op == FK_HADAMARD && call->params.hadamard.checks_range;
    if (status == FK_OVERFLOW && !checks_range) return FK_OK; /* A GPU reports no other overflow. */
    return status == FK_ALL_NAN && !call->sync_for_nan ? FK_OK : status;
}

static fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    fk_status status = FK_OK;
    pthread_mutex_lock(&lock);
    complete(queued);
    counts.entries++;
    for (*done = 0; *done < count && status == FK_OK; *done += status == FK_OK, counts.calls++)
        status = fails("launch", message) ? FK_GPU_FAILED : run_one(&calls[*done]);
    return unlock_with(status);
}

static fk_status device_of(const void *address, int *gpu, char *message) {
    return (void)address, (void)message, *gpu = 0, FK_OK;
}

static fk_status allocate(fk_device_stream place, int64_t bytes, void **block, char *message) {
    const char *cap = getenv("TEST_PLUGIN_BYTES");
    bool on_gpu = place.gpu != FK_HOST;
    pthread_mutex_lock(&lock);
    if (fails(on_gpu ? "allocate" : "staging", message)) return unlock_with(FK_GPU_OUT_OF_MEMORY);
    snprintf(message, FK_MESSAGE_BYTES, "the test GPU is out of memory");
    bytes += !bytes;
    if (on_gpu && counts.used_bytes + bytes > (cap ? atoll(cap) : 1 << 30))
        return unlock_with(FK_GPU_OUT_OF_MEMORY);
    *block = memset(malloc(bytes), 0xa5, bytes);
    add_range((range){*block, bytes, on_gpu ? ON_GPU : PAGE_LOCKED});
    if (on_gpu) counts.used_bytes += bytes;
    counts.max_used_bytes = fk_max(counts.max_used_bytes, counts.used_bytes);
    return unlock_with(FK_OK);
}

static void release(fk_device_stream place, void *block, bool was_exported) {
    pthread_mutex_lock(&lock);
    place.gpu == FK_HOST ? free_block(block, PAGE_LOCKED) : enqueue((command){block, NULL, 0});
    if (was_exported || completed + 1 == queued) complete(queued);
    pthread_mutex_unlock(&lock);
}

static fk_status pin(char *start, int64_t bytes, bool *must_unpin, char *message) {
    pthread_mutex_lock(&lock);
    if (fails("pin", message)) return unlock_with(FK_GPU_FAILED);
    add_range((range){start, bytes, PINNED});
    counts.pins++;
    *must_unpin = true;
    return unlock_with(FK_OK);
}

static void unpin(char *start, int64_t bytes) {
    pthread_mutex_lock(&lock);
    range *r = ranges;
    while (r->kind != PINNED || r->start != start || r->bytes != bytes) r++;
    r->kind = UNUSED;
    counts.pins--;
    pthread_mutex_unlock(&lock);
}

static bool is_pinned(const char *start, int64_t bytes) {
    pthread_mutex_lock(&lock);
    bool found = range_around(start, bytes, PINNED) || range_around(start, bytes, PAGE_LOCKED);
    return pthread_mutex_unlock(&lock), found;
}

static fk_status memcpy_async(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                              char *message) {
    enum { RING_BYTES = 32 << 20 };
    pthread_mutex_lock(&lock);
    bool is_upload = range_around(dst, bytes, ON_GPU);
    if (fails(is_upload ? "upload" : "download", message)) return unlock_with(FK_GPU_FAILED);
    const range *host = range_around(is_upload ? src : dst, bytes, PAGE_LOCKED);
    if (host && host->bytes == RING_BYTES) counts.staged_bytes += bytes;
    enqueue((command){dst, src, bytes});
    return (void)place, unlock_with(FK_OK);
}

static fk_status event_sync_destroy(void *event, char *message) {
    pthread_mutex_lock(&lock);
    complete(event ? (intptr_t)event - 1 : queued);
    return unlock_with(fails("wait", message) ? FK_GPU_FAILED : FK_OK);
}

static fk_status stream_sync(fk_device_stream place, char *message) {
    return (void)place, event_sync_destroy(NULL, message);
}
static fk_status stream_wait(fk_device_stream place, void *next, char *message) {
    return (void)next, stream_sync(place, message);
}
static bool event_query(void *event) { return (intptr_t)event - 1 <= completed; }

static fk_status event_record(fk_device_stream place, void **made, char *message) {
    pthread_mutex_lock(&lock);
    if (fails("event", message)) return unlock_with(FK_GPU_FAILED);
    *made = (void *)(queued + 1);
    return (void)place, unlock_with(FK_OK);
}

static fk_status streams(fk_device_stream found[FK_GPU_STREAMS], char *message) {
    for (int i = 0; i < FK_GPU_STREAMS; i++) found[i] = (fk_device_stream){0, &found[i]};
    return fails("streams", message) ? FK_GPU_FAILED : FK_OK;
}

static bool is_capturing(fk_device_stream place) { return (void)place, has_fault("capture"); }

const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version) {
    static const fk_gpu_plugin plugin = {
        .kind = FK_GPU_CUDA,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .unsupported_reason = unsupported_reason,
        .run = run,
        .device_of = device_of,
        .allocate = allocate,
        .release = release,
        .pin = pin,
        .unpin = unpin,
        .is_pinned = is_pinned,
        .memcpy_async = memcpy_async,
        .stream_sync = stream_sync,
        .stream_wait = stream_wait,
        .is_capturing = is_capturing,
        .streams = streams,
        .event_record = event_record,
        .event_query = event_query,
        .event_sync_destroy = event_sync_destroy,
    };
    fk_init_kernels(FK_SCALAR);
    uint32_t built_for = FK_GPU_ABI_VERSION - has_fault("abi");
    return abi_version == built_for ? &plugin : NULL;
}
