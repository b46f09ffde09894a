/* The Metal library's table. The GPU works in the host's memory, so its arrays are ordinary blocks.
 */
#include "gpu/plugin.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/dtypes.h"
#include "core/layout.h"
#include "core/system.h"
#include "gpu/metal/ops.h"

static bool is_usable;
static char why_not[FK_MESSAGE_BYTES];

static void start(void) { is_usable = open_device(why_not) && pass_self_test(why_not); }

static int count_devices(char *message) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    memcpy(message, why_not, sizeof why_not);
    return is_usable;
}

static void describe_device(int index, fk_gpu_device *device) {
    (void)index, *device = metal.description;
}

/* ---- Calls ---- */

static bool is_aligned(const fk_array *array) {
    ptrdiff_t bits = (intptr_t)array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        bits |= array->shape[axis] > 1 ? array->strides[axis] : 0;
    return bits % array->itemsize == 0;
}

/* The shaders count in 32 bits, with room to spare, and a plan adds up to two loops. */
static bool fits_shaders(const fk_array *array, bool counts_bytes) {
    int loops = 2;
    for (int axis = 0; axis < array->ndim; axis++) loops += array->shape[axis] > 1;
    return loops <= MAX_LOOPS &&
           (counts_bytes ? fk_array_bytes(array) : fk_array_size(array)) <= fk_pow2(31);
}

static bool is_short_float(fk_dtype dtype) { return fk_is_float(dtype) && dtype != FK_FLOAT64; }

static const char *refusal(const fk_call *call) {
    const fk_array *in = &call->in, *out = call->op == FK_REDUCE ? in : &call->out;
    const bool copies = call->op == FK_COPY;
    if (!fits_shaders(in, copies) || !fits_shaders(out, copies))
        return "Metal takes at most 2^31 items (bytes, in a copy) on 10 axes";
    if (copies) return NULL;
    if (in->dtype == FK_FLOAT64 || out->dtype == FK_FLOAT64) return "Metal has no float64";
    if (!is_aligned(in) || !is_aligned(out)) return "Metal computes only on aligned items";
    if (call->op == FK_REDUCE) return NULL;
    if (!is_short_float(in->dtype) || !is_short_float(out->dtype))
        return "Metal transforms only float32, float16 and bfloat16";
    return fk_is_power_of_two((ptrdiff_t)call->hadamard.axes)
               ? NULL
               : "Metal transforms one axis at a time";
}

static fk_status run(const fk_call *calls, ptrdiff_t count, ptrdiff_t *done, char *message) {
    for (*done = 0; *done < count; ++*done) {
        const fk_call *call = &calls[*done];
        fk_status status = (call->op == FK_HADAMARD ? run_transform
                            : call->op == FK_REDUCE ? run_reduction
                                                    : run_copy)(call, message);
        if (status != FK_OK) return status;
    }
    return FK_OK;
}

/* ---- Memory ---- */

static fk_status find_gpu(const void *address, int *gpu, char *message) {
    return (void)address, (void)message, *gpu = 0, FK_OK;
}

static fk_status allocate(fk_device_stream place, int64_t bytes, void **block, char *message) {
    if ((*block = fk_allocate(fk_max(bytes, 1)))) return FK_OK;
    snprintf(message, FK_MESSAGE_BYTES, "Metal: out of memory");
    return (void)place, FK_GPU_OUT_OF_MEMORY;
}

static void release(fk_device_stream place, void *block, bool shared) {
    (void)place, (void)shared, fk_free(block);
}

static fk_status pin(char *start, int64_t bytes, bool *must_unpin, char *message) {
    return (void)start, (void)bytes, (void)message, *must_unpin = false, FK_OK;
}

static fk_status transfer(fk_device_stream place, void *dst, const void *src, int64_t bytes,
                          char *message) {
    return (void)place, (void)message, memmove(dst, src, (size_t)bytes), FK_OK;
}

static fk_status wait_for(fk_device_stream place, char *message) {
    return (void)place, (void)message, FK_OK;
}
static fk_status order(fk_device_stream place, void *later, char *message) {
    return (void)later, wait_for(place, message);
}

const fk_gpu_plugin *fk_gpu_open(uint32_t abi_version) {
    static const fk_gpu_plugin plugin = {FK_GPU_METAL,
                                         true,
                                         count_devices,
                                         describe_device,
                                         refusal,
                                         run,
                                         find_gpu,
                                         allocate,
                                         release,
                                         pin,
                                         .transfer = transfer,
                                         .wait = wait_for,
                                         .order = order};
    return abi_version == FK_GPU_ABI_VERSION ? &plugin : NULL;
}
