/* Memory between two pages that cannot be touched, and reproducible noise to fill it with. */
#ifndef TESTS_GUARDED_H
#define TESTS_GUARDED_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/cpu.h"
#include "core/ordering.h"

enum { ARENA_BYTES = 1 << 20, GUARD_BYTES = 64 << 10, MARGIN_BYTES = 128 };

/* A buffer starts 0 to 63 bytes after the first guard, or ends at the second. */
enum { AT_END = 64, PLACEMENTS };

typedef struct {
    char *start;
} arena;

/* What a operation's checks are given, and what they count. */
typedef struct {
    fk_isa isa;
    int vector_bytes;
    bool is_quick; /* each case then takes three placements, and not all */
    arena source, got, want;
    long cases;
} harness;

void check_convert_kernels(harness *h);
void check_copy_kernels(harness *h);
void check_hadamard_kernels(harness *h);
void check_quantize_kernels(harness *h);
void check_reduce_kernels(harness *h);
void check_top_k_kernels(harness *h);

static inline arena new_arena(void) {
    char *all =
        mmap(NULL, ARENA_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || mprotect(all + GUARD_BYTES, ARENA_BYTES, PROT_READ | PROT_WRITE))
        abort();
    return (arena){all + GUARD_BYTES};
}

static inline char *place(arena a, ptrdiff_t bytes, int placement) {
    if (bytes + AT_END > ARENA_BYTES) abort();
    return a.start + (placement == AT_END ? ARENA_BYTES - bytes : placement);
}

static inline unsigned noise(unsigned below) {
    static unsigned long long state;
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return (unsigned)(state >> 33) % below;
}

/* Few distinct values, so that there are ties: the type's ends, zeros, infinities and NaN. */
static inline int64_t contested_bits(fk_dtype dtype, bool with_nan) {
    const int64_t largest = fk_largest_signed(fk_dtype_size(dtype)), sign = noise(2) ? ~largest : 0;
    if (with_nan && noise(40) == 0)
        return fk_is_float(dtype) ? sign | (fk_max_non_nan(dtype) + 1) : ~largest;
    if (noise(40) == 0)
        return fk_is_float(dtype) ? sign | fk_max_non_nan(dtype) : largest - noise(2);
    return dtype == FK_BOOL ? (noise(30) == 0) * 7 : dtype == FK_TIME ? noise(9) : sign | noise(9);
}

static inline int next_placement(const harness *h, int placement) {
    if (!h->is_quick || placement == AT_END) return placement + 1;
    return placement ? AT_END : 1 + (int)noise(AT_END - 1);
}

/* The same place in `got` and `want`, with the margins that exist. */
typedef struct {
    char *got, *want;
    ptrdiff_t before, bytes;
} twin;

static inline twin place_twin(const harness *h, ptrdiff_t bytes, int placement) {
    twin t = {place(h->got, bytes, placement), place(h->want, bytes, placement),
              placement == AT_END ? MARGIN_BYTES : placement,
              bytes + (placement == AT_END ? 0 : MARGIN_BYTES)};
    memset(t.got - t.before, 0x5a, t.before + t.bytes);
    memset(t.want - t.before, 0x5a, t.before + t.bytes);
    return t;
}

static inline bool twins_agree(twin t) {
    return memcmp(t.got - t.before, t.want - t.before, t.before + t.bytes) == 0;
}

__attribute__((format(printf, 3, 4))) void expect(harness *h, bool is_right, const char *format,
                                                  ...);

#endif
