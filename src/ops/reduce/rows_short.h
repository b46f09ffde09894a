/* Contiguous slices that are shorter than a vector are padded to one. */
#ifndef FK_OPS_REDUCE_ROWS_SHORT_H
#define FK_OPS_REDUCE_ROWS_SHORT_H

#include "core/intmath.h"
#include "ops/reduce/kernels.h"
#include "simd/vec.h"

typedef struct {
    ptrdiff_t bytes;
    vec_mask inside;
    /* So many rows may be read as a whole vector, because later rows lie close behind them. */
    ptrdiff_t overread_slices;
} padding;

FK_INLINE padding padding_for(const fk_reduce_job *job, ptrdiff_t bytes) {
    bool is_dense =
        job->count > 1 && bytes < VEC_BYTES && job->stride > 0 && job->stride <= FK_CACHE_LINE;
    return (padding){bytes,
                     vec_greater(vec_splat(fk_min(bytes, VEC_BYTES), 1), vec_iota_bytes(), 1),
                     is_dense ? job->count - fk_ceil_div(VEC_BYTES - bytes, job->stride) : 0};
}

/* The row, followed by copies of its first item, which cannot win from behind it. */
FK_INLINE vec padded_row(const padding *pad, const char *row, ptrdiff_t slice, int size) {
    vec padded = vec_splat(fk_read_bits(row, size), size);
    if (slice < pad->overread_slices) return vec_select(pad->inside, vec_load(row), padded, 1);
    if (size >= 4) return vec_select(pad->inside, vec_load_part(row, pad->bytes), padded, 1);
    memcpy(&padded, row, pad->bytes);
    return padded;
}

#endif
