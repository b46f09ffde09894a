#include "runtime/config.h"

#include "ops/op.h"
#include "runtime/cost_model.h"
#include "runtime/gpu_library.h"

enum {
    /* A thread reads this much in about the time that it takes to wake. */
    GRAIN_BYTES = 512 << 10,
    /* The source and destination of a larger copy do not stay in any core's share of the cache. */
    STREAM_BYTES = 16 << 20,
    /* The CPU finishes this much before a GPU could return any result. */
    OFFLOAD_BYTES = 1 << 20,
};

const char *const fk_device_names[] = {"auto", "cpu", "cuda", "metal"};

struct fk_atomic_config fk_process_config = {1, FK_DEVICE_AUTO, FK_SCALAR};
fk_thresholds fk_process_thresholds;

/* Prefetching rows costs Zen 4 up to a third, and helps Zen 3, Xeons, and Zen 5 beyond L2. Zen 5
 * and a recent Xeon are faster with one stream than with several. The lead is about what memory
 * delivers during one miss, which is more on the newer processors. Streaming stores save a
 * transform about a fifth: from Zen 4 on at the size at which copies use them, and on a Xeon's
 * threads from 64 MiB. Only the x86 kernels have such stores; elsewhere they would just add a pass.
 * On a Skylake server, a cast is faster with ordinary stores to prefetched lines. */
static fk_tuning tuning_for_this_cpu(void) {
    const int zen = fk_cpu_recent_zen();
    const bool can_stream = fk_cpu_has(FK_AVX2);
    return (fk_tuning){
        .grain_bytes = GRAIN_BYTES,
        .stream_bytes = STREAM_BYTES,
        .scatter_bytes = fk_cpu_near_cache_bytes() / 4,
        .transform_bytes = zen          ? STREAM_BYTES
                           : can_stream ? 4 * STREAM_BYTES
                                        : PTRDIFF_MAX,
        .prefetch_bytes = zen == 4   ? PTRDIFF_MAX
                          : zen == 5 ? 1 << 20
                                     : 0,
        .cast_stream_bytes = can_stream && !fk_cpu_is_skylake_server() ? 0 : PTRDIFF_MAX,
        .spread_bytes =
            fk_cpu_has(FK_AVX512) && !fk_cpu_is_skylake_server() ? PTRDIFF_MAX : STREAM_BYTES,
        .lead_bytes = fk_cpu_has(FK_AVX512) ? 4096 : 1536};
}

void fk_init(void) {
    for (fk_isa isa = FK_SCALAR; isa < FK_ISA_COUNT; isa++)
        if (fk_cpu_has(isa)) fk_init_kernels(isa);
    fk_process_thresholds = (fk_thresholds){tuning_for_this_cpu(), OFFLOAD_BYTES, FK_CHUNK_BYTES};
    fk_pool_init();
    fk_gpu_init();
}
