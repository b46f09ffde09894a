/* Software prefetches. They cannot fault, so their addresses may lie outside any array. */
#ifndef FK_CORE_PREFETCH_H
#define FK_CORE_PREFETCH_H

#include <stdint.h>

#include "core/compiler.h"

FK_INLINE void fk_prefetch(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
}

/* For a line that is needed later, and should not crowd L1 until then. */
FK_INLINE void fk_prefetch_far(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
}

/* For a reader that goes through memory line by line: called for each line, this fetches the next
 * stretch as several distant streams. Memory serves those faster than a single one. */
FK_INLINE void fk_prefetch_spread(const void *base, ptrdiff_t offset) {
    enum { STRETCH = 128 << 10, STREAMS = 8 };
    uintptr_t address = (uintptr_t)base + (uintptr_t)offset,
              line = address % STRETCH / FK_CACHE_LINE;
    uintptr_t within = line % STREAMS * (STRETCH / STREAMS) + line / STREAMS * FK_CACHE_LINE;
    fk_prefetch_far((const void *)(address - address % STRETCH + STRETCH), (ptrdiff_t)within);
}

FK_INLINE void fk_prefetch_run(const void *base, ptrdiff_t offset, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += FK_CACHE_LINE) fk_prefetch_far(base, offset + at);
    fk_prefetch_far(base, offset + bytes - 1);
}

#endif
