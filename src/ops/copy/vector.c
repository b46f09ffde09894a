/* The copy kernels of one ISA. */
#include "ops/copy/channels.h"
#include "ops/copy/kernels.h"
#include "ops/copy/shuffle.h"
#include "ops/copy/strided.h"
#include "ops/copy/transpose.h"

FK_INLINE void fill_rows(const fk_copy2d p, int item) {
    ptrdiff_t bytes = p.columns * item;
    for (ptrdiff_t row = 0; row < p.rows; row++) {
        uint64_t bits = 0;
        memcpy(&bits, p.src + row * p.src_row, item);
        vec repeated = vec_splat(bits, item);
        char *dst = fk_dst_row(&p, row);
        vec_store(dst, repeated);
        ptrdiff_t to_aligned = (ptrdiff_t)(-(uintptr_t)dst % VEC_BYTES) / item * item;
#pragma GCC unroll 4
        for (ptrdiff_t at = to_aligned; at < bytes - VEC_BYTES; at += VEC_BYTES)
            vec_store(dst + at, repeated);
        vec_store(dst + bytes - VEC_BYTES, repeated);
    }
}

static bool copy_filled(const fk_copy2d *p) {
    if (p->src_column_table || p->src_column || p->columns * p->item < VEC_BYTES) return false;
    switch (p->item) {
    case 1: fill_rows(*p, 1); return true;
    case 2: fill_rows(*p, 2); return true;
    case 4: fill_rows(*p, 4); return true;
    case 8: fill_rows(*p, 8); return true;
    default: return false;
    }
}

static void move(char *dst, const char *src, ptrdiff_t bytes) {
    vec_store(dst, vec_load(src));
#pragma GCC unroll 8
    for (ptrdiff_t at = (ptrdiff_t)(-(uintptr_t)dst % VEC_BYTES); at < bytes - VEC_BYTES;
         at += VEC_BYTES)
        vec_store(dst + at, vec_in_register(vec_load(src + at)));
    vec_store(dst + bytes - VEC_BYTES, vec_load(src + bytes - VEC_BYTES));
}

/* Only whole lines are streamed: a partly streamed line costs more than it saves. */
static void stream(char *dst, const char *src, ptrdiff_t bytes) {
    ptrdiff_t at = fk_min(bytes, (ptrdiff_t)(-(uintptr_t)dst % FK_CACHE_LINE));
    if (at) memcpy(dst, src, at);
    for (; at + FK_CACHE_LINE <= bytes; at += FK_CACHE_LINE) {
        FK_UNROLL
        for (int part = 0; part < FK_CACHE_LINE; part += VEC_BYTES)
            vec_stream(dst + at + part, vec_load(src + at + part));
    }
    if (at < bytes) memcpy(dst + at, src + at, bytes - at);
}

static void fence(void) { vec_stream_fence(); }

void PER_ISA(fk_copy_kernels)(fk_copy_kernels *table) {
    prepare_channels();
    *table = (fk_copy_kernels){
        .transpose = copy_transposed,
        .deinterleave = copy_deinterleaved,
        .interleave = copy_interleaved,
        .shuffle = copy_shuffled,
        .fill = copy_filled,
        .strided = copy_strided,
        .move = move,
        .stream = stream,
        .fence = fence,
    };
}
