/* The Hadamard kernels of one ISA. */
#include "core/intmath.h"
#include "core/prefetch.h"
#include "ops/hadamard/kernels.h"
#include "simd/vec.h"

enum {
    /* Half of the registers hold points. The in-register step may spill a few, which is cheaper
       than another radix step. */
    RADIX_STAGES = VEC_REGISTERS < 32 ? 3 : 4,
    VECTOR_STAGES = 4,
    BLOCKED_STAGES = 6,
    MAX_POINTS = 16,
    /* On a shorter line, the two extra ends cost more than aligned stores save. */
    PEELED_BYTES = 16 * VEC_BYTES,
    /* Eight independent sums hide the latency of an FMA. */
    MATMUL_SUMS = 8,
    MAX_TABLE_POINTS = 6,
};

typedef struct {
    const char *data;
    ptrdiff_t at, line_end, pitch, line_bytes, lines_left;
} prefetcher;

FK_INLINE prefetcher start_prefetcher(fk_prefetch_range view) {
    if (view.pitch == view.line_bytes) view.line_bytes *= view.lines, view.lines = 1;
    return (prefetcher){view.data, 0, view.line_bytes, view.pitch, view.line_bytes, view.lines};
}

/* Prefetches the next `bytes` of the range. */
FK_INLINE void prefetch(prefetcher *f, int bytes) {
    if (!f->data) return;
    if (__builtin_expect(f->at + bytes < f->line_end, true)) {
        FK_UNROLL
        for (int part = 0; part < bytes; part += FK_CACHE_LINE)
            fk_prefetch_far(f->data, f->at + part);
        f->at += bytes;
        return;
    }
    for (ptrdiff_t left = bytes; left > 0 && f->data;) {
        const ptrdiff_t part = fk_min(left, f->line_end - f->at);
        fk_prefetch_run(f->data, f->at, part);
        left -= part;
        if ((f->at += part) < f->line_end) return;
        f->line_end += f->pitch, f->at = f->line_end - f->line_bytes;
        if (--f->lines_left == 0) f->data = NULL;
    }
}

/* The compiler would otherwise compute an offset again for each address that uses it. */
FK_INLINE size_t hidden_offset(size_t offset) {
    __asm__("" : "+r"(offset));
    return offset;
}

/* A base matrix, and how base_matrix_template.h divides its buffer. */
typedef struct {
    const uint8_t *packed_signs;
    ptrdiff_t order, row_bytes;
    int points;      /* of one table */
    ptrdiff_t block; /* the number of tables that are formed at a time */
    char *tables, *totals;
} matmul_layout;

FK_INLINE matmul_layout lay_out_matmul(const fk_base_matmul_job *job) {
    const uint32_t order = (uint32_t)job->base.order, row_bytes = fk_packed_row_bytes(order);
    const int points = (int)fk_entries_per_byte(order);
    const ptrdiff_t blocks =
        fk_ceil_div(row_bytes, FK_MATMUL_TABLE_BYTES / FK_MATMUL_BYTES >> (points - 1));
    return (matmul_layout){job->base.packed_signs,
                           order,
                           row_bytes,
                           points,
                           fk_ceil_div(row_bytes, blocks),
                           job->buffer,
                           job->buffer + FK_MATMUL_TABLE_BYTES};
}

#define TEMPLATE "ops/hadamard/vector_template.h"
#include "ops/hadamard/instantiate.h"

void PER_ISA(fk_hadamard_kernels)(fk_hadamard_table table) {
    install_f32(&table[FK_FLOAT32]);
    install_f64(&table[FK_FLOAT64]);
    install_u32(&table[FK_INT32]);
    install_u64(&table[FK_INT64]);
}
