/* A copy or cast in its simplest form, which the plan hands to the code for runs or for tiles. */
#ifndef FK_OPS_COPY_LAYOUT_H
#define FK_OPS_COPY_LAYOUT_H

#include <stdatomic.h>

#include "convert/conversion.h"
#include "core/loops.h"
#include "core/prefetch.h"
#include "ops/copy/kernels.h"

typedef struct {
    fk_conversion conversion;
    atomic_bool out_of_range;
    bool streams, prefetches; /* for arrays that are too large for the cache */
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

/* A large cast prefetches this far ahead. */
enum { FK_LEAD_BYTES = 4096 };

static inline void fk_cast_run(fk_cast_state *cast, char *dst, const char *src, ptrdiff_t count) {
    if (fk_convert(&cast->conversion, dst, src, count))
        atomic_store_explicit(&cast->out_of_range, true, memory_order_relaxed);
}

/* Casts the next portion of a run that is too large for the cache. Portions are short, so that
 * reads and writes are in flight together, and end with a cache line of the destination where they
 * can. Returns the number of items, which is at most `count`. */
static inline ptrdiff_t fk_cast_portion(fk_cast_state *cast, const fk_copy_kernels *kernels,
                                        char *dst, const char *src, ptrdiff_t count) {
    enum { PORTION_BYTES = 1024 };
    _Alignas(FK_CACHE_LINE) char portion[PORTION_BYTES + 2 * FK_CACHE_LINE];
    const int dst_bits = fk_log2(cast->conversion.dst_size),
              src_bits = fk_log2(cast->conversion.src_size);
    const ptrdiff_t bytes = PORTION_BYTES >> fk_max(src_bits - dst_bits, 0),
                    left = count << dst_bits;
    /* A last portion of less than a vector would be cast item by item. */
    if (left > bytes + 2 * FK_CACHE_LINE)
        count = (bytes - (ptrdiff_t)((uintptr_t)dst % FK_CACHE_LINE)) >> dst_bits;
    for (ptrdiff_t at = 0; !cast->streams && at < fk_min(bytes, left - FK_LEAD_BYTES);
         at += FK_CACHE_LINE)
        fk_prefetch(dst, FK_LEAD_BYTES + at);
    fk_cast_run(cast, cast->streams ? portion : dst, src, count);
    if (cast->streams) kernels->stream(dst, portion, count << dst_bits);
    return count;
}

#endif
