/* A copy or cast in its simplest form, which the plan hands to the code for runs or for tiles. */
#ifndef FK_OPS_COPY_LAYOUT_H
#define FK_OPS_COPY_LAYOUT_H

#include <stdatomic.h>

#include "convert/conversion.h"
#include "core/loops.h"
#include "ops/copy/kernels.h"

typedef struct {
    fk_conversion conversion;
    atomic_bool out_of_range;
} fk_cast_state;

/* The loops are merged and run forwards through the destination in its order. An innermost loop
 * that is contiguous in both arrays has become the item. */
typedef struct {
    char *dst;
    const char *src;
    ptrdiff_t item, dst_item; /* its bytes in the source, and in the destination */
    ptrdiff_t bytes;          /* the mean size of the two arrays */
    fk_cast_state *cast;      /* NULL for a plain copy */
    fk_loops loops;
} fk_copy_layout;

/* Streaming alternates with prefetching, in portions of about as many cache lines as can be in
 * flight. */
enum { FK_BURST_BYTES = 1024 };

static inline void fk_cast_run(fk_cast_state *cast, char *dst, const char *src, ptrdiff_t count) {
    if (fk_convert(&cast->conversion, dst, src, count))
        atomic_store_explicit(&cast->out_of_range, true, memory_order_relaxed);
}

/* Casts one portion of a run into L1, and streams it from there. Where it can, the portion ends
 * with a cache line of the destination. Returns its number of items, which is at most `count`. */
static inline ptrdiff_t fk_stream_cast(fk_cast_state *cast, const fk_copy_kernels *kernels,
                                       char *dst, const char *src, ptrdiff_t count) {
    _Alignas(FK_CACHE_LINE) char portion[FK_BURST_BYTES];
    const int dst_bits = fk_log2(cast->conversion.dst_size),
              src_bits = fk_log2(cast->conversion.src_size);
    const ptrdiff_t bytes = FK_BURST_BYTES >> fk_max(src_bits - dst_bits, 0);
    count = fk_min(count, (bytes - (ptrdiff_t)((uintptr_t)dst % FK_CACHE_LINE)) >> dst_bits);
    fk_cast_run(cast, portion, src, count);
    kernels->stream(dst, portion, count << dst_bits);
    return count;
}

#endif
