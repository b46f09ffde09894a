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
    MATMUL_VECTORS = FK_MATMUL_BYTES / VEC_BYTES,
    MATMUL_ROWS = 8 / MATMUL_VECTORS,
};

typedef struct {
    const char *data;
    ptrdiff_t at, line_end, pitch, line_bytes;
} prefetcher;

FK_INLINE prefetcher start_prefetcher(fk_prefetch_range view) {
    ptrdiff_t line_end = view.pitch == view.line_bytes ? PTRDIFF_MAX : view.line_bytes;
    return (prefetcher){view.data, 0, line_end, view.pitch, view.line_bytes};
}

FK_INLINE void prefetch(prefetcher *f, int bytes) {
    if (!f->data) return;
    FK_UNROLL
    for (int part = 0; part < bytes; part += FK_CACHE_LINE) fk_prefetch_far(f->data, f->at + part);
    if ((f->at += bytes) < f->line_end) return;
    fk_prefetch_far(f->data, f->line_end - 1);
    f->line_end += f->pitch;
    f->at = f->line_end - f->line_bytes;
}

#define TEMPLATE "ops/hadamard/vector_template.h"
#include "ops/hadamard/instantiate.h"

void PER_ISA(fk_hadamard_kernels)(fk_hadamard_table table) {
    install_f32(&table[FK_FLOAT32]);
    install_f64(&table[FK_FLOAT64]);
    install_u32(&table[FK_INT32]);
    install_u64(&table[FK_INT64]);
}
