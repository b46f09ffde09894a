/* The Metal library's table. The GPU works in the host's memory, so its arrays are ordinary blocks.
 */
#include "gpu/plugin.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#include <unistd.h>
#endif

#include "core/dtypes.h"
#include "core/layout.h"
#include "core/system.h"
#include "gpu/metal/ops.h"

static bool is_usable;
static char why_not[FK_MESSAGE_BYTES];

/* The Objective-C runtime aborts a process that was forked and has not executed a program since.
 * The core notices a fork only once fastkern has been imported, so the kernel is asked too. */
static bool is_forked(void) {
#ifdef __APPLE__
    struct kinfo_proc process;
    size_t bytes = sizeof process;
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID, getpid()};
    return sysctl(name, 4, &process, &bytes, NULL, 0) == 0 && !(process.kp_proc.p_flag & P_EXEC);
#else
    return false;
#endif
}

static void start(void) {
    if (is_forked())
        snprintf(why_not, sizeof why_not, "Metal cannot be used in a forked process");
    else
        is_usable = open_device(why_not) && pass_self_test(why_not);
}

static int count_devices(char *message) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    memcpy(message, why_not, sizeof why_not);
    return is_usable ? 1 : metal.queue ? FK_GPU_IS_FAULTY : 0;
}

static void describe_device(int index, fk_gpu_device *device) {
    (void)index, *device = metal.description;
}

/* ---- Calls ---- */

/* The table of operations. Metal declines an operation that has no entry. */
static const metal_op *const OPS[FK_OP_COUNT] = {
    [FK_HADAMARD] = &hadamard_op, [FK_REDUCE] = &reduce_op, [FK_COPY] = &copy_op};

/* The shaders count in 32 bits, with room to spare, and a plan adds up to two loops. */
static bool fits_shaders(const fk_array *array, bool counts_bytes) {
    int loops = 2;
    for (int axis = 0; axis < array->ndim; axis++) loops += array->shape[axis] > 1;
    return loops <= MAX_LOOPS &&
           (counts_bytes ? fk_array_bytes(array) : fk_array_size(array)) <= fk_pow2(31);
}

static const char *unsupported_reason(const fk_call *call) {
    const metal_op *op = OPS[call->op];
    if (!op || fk_metal_leaves_to_cpu(call) || fk_swaps_bytes(call))
        return "Metal has no kernel for this operation";
    for (int k = 0; k < fk_operand_count(call); k++)
        if (!fits_shaders(fk_operand_at(call, k), op->counts_bytes))
            return "Metal takes at most 2^31 items (bytes, in a copy) on 10 axes";
    return op->unsupported_reason ? op->unsupported_reason(call) : NULL;
}

static fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    for (*done = 0; *done < count; ++*done) {
        fk_status status = OPS[calls[*done].op]->run(&calls[*done], message);
        if (status != FK_OK) return status;
    }
    return FK_OK;
}

/* ---- Memory ---- */

static fk_status device_of(const void *address, int *gpu, char *message) {
    return (void)address, (void)message, *gpu = 0, FK_OK;
}

static fk_status allocate(fk_device_stream place, int64_t bytes, void **block, char *message) {
    if ((*block = fk_allocate(fk_max(bytes, 1)))) return FK_OK;
    snprintf(message, FK_MESSAGE_BYTES, "Metal: out of memory");
    return (void)place, FK_GPU_OUT_OF_MEMORY;
}

static void release(fk_device_stream place, void *block, bool was_exported) {
    (void)place, (void)was_exported, fk_free(block);
}

static fk_status pin(char *start, int64_t bytes, bool *must_unpin, char *message) {
    return (void)start, (void)bytes, (void)message, *must_unpin = false, FK_OK;
}

static fk_status memcpy_async(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                              char *message) {
    return (void)place, (void)message, memmove(dst, src, (size_t)bytes), FK_OK;
}

static fk_status stream_sync(fk_device_stream place, char *message) {
    return (void)place, (void)message, FK_OK;
}
static fk_status stream_wait(fk_device_stream place, void *waiting_stream, char *message) {
    return (void)waiting_stream, stream_sync(place, message);
}

static bool is_capturing(fk_device_stream place) { return (void)place, false; }

const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version) {
    static const fk_gpu_plugin plugin = {
        .kind = FK_GPU_METAL,
        .shares_memory = true,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .unsupported_reason = unsupported_reason,
        .run = run,
        .device_of = device_of,
        .allocate = allocate,
        .release = release,
        .pin = pin,
        .memcpy_async = memcpy_async,
        .stream_sync = stream_sync,
        .stream_wait = stream_wait,
        .is_capturing = is_capturing,
    };
    return abi_version == FK_GPU_ABI_VERSION ? &plugin : NULL;
}
