/* Multiplies by the base matrix, on vectors. The eight signed sums of every four points are formed
 * once, so a row of the matrix costs one addition per four entries. This is This is a template: see
 * instantiate.h. */

FK_INLINE VECTOR NAME(load_within)(const char *line, ptrdiff_t at, ptrdiff_t bytes) {
    if (at >= bytes) return (VECTOR){0};
    return (VECTOR)(at + VEC_BYTES <= bytes ? vec_load(line + at)
                                            : vec_load_part(line + at, bytes - at));
}

FK_INLINE void NAME(store_within)(char *line, ptrdiff_t at, ptrdiff_t bytes, VECTOR v) {
    if (at + VEC_BYTES <= bytes)
        vec_store(line + at, (vec)v);
    else if (at < bytes)
        vec_store_part(line + at, (vec)v, bytes - at);
}

FK_INLINE void NAME(form_sums)(VECTOR *sums, const char *src, ptrdiff_t point_stride,
                               ptrdiff_t points, ptrdiff_t bytes) {
    FK_UNROLL
    for (int part = 0; part < MATMUL_VECTORS; part++) {
        VECTOR x[4];
        FK_UNROLL
        for (int i = 0; i < 4; i++)
            x[i] = i < points ? NAME(load_within)(src + i * point_stride, part * VEC_BYTES, bytes)
                              : (VECTOR){0};
        VECTOR front[2] = {x[0] + x[1], x[0] - x[1]}, back[2] = {x[2] + x[3], x[2] - x[3]};
        FK_UNROLL
        for (int pattern = 0; pattern < FK_MATMUL_SUMS; pattern++) {
            VECTOR a = front[pattern & 1], b = back[(pattern >> 1 ^ pattern >> 2) & 1];
            sums[pattern * MATMUL_VECTORS + part] = pattern & 2 ? a - b : a + b;
        }
    }
}

/* MATMUL_ROWS rows of the product from `row` on; past the last row, that one is repeated. */
FK_INLINE void NAME(add_up_rows)(const fk_base_matmul_job *job, char *dst, ptrdiff_t row,
                                 ptrdiff_t bytes, const ITEM *scale) {
    static const ITEM signs[2] = {FLOATING, (ITEM)-1};
    const ptrdiff_t order = job->base.order, row_bytes = fk_packed_row_bytes(order);
    const VECTOR *sums = (const VECTOR *)job->buffer;
    VECTOR totals[MATMUL_ROWS * MATMUL_VECTORS] = {{0}};
    const uint8_t *entries[MATMUL_ROWS];
    FK_UNROLL
    for (int r = 0; r < MATMUL_ROWS; r++)
        entries[r] = job->base.packed_signs + fk_min(row + r, order - 1) * row_bytes;
    for (ptrdiff_t byte = 0; byte < row_bytes; byte++, sums += FK_MATMUL_SUMS * MATMUL_VECTORS) {
        FK_UNROLL
        for (int i = 0; i < MATMUL_ROWS * MATMUL_VECTORS; i++) {
            size_t entry = entries[i / MATMUL_VECTORS][byte];
            totals[i] =
                NAME(add_signed)(totals[i], sums[entry % 8 * MATMUL_VECTORS + i % MATMUL_VECTORS],
                                 signs[entry / 8] - (VECTOR){0});
        }
    }
    NAME(scale_all)(totals, MATMUL_ROWS * MATMUL_VECTORS, scale);
    FK_UNROLL
    for (int i = 0; i < MATMUL_ROWS * MATMUL_VECTORS; i++)
        NAME(store_within)(dst +
                               fk_min(row + i / MATMUL_VECTORS, order - 1) * job->dst.point_stride,
                           i % MATMUL_VECTORS * VEC_BYTES, bytes, totals[i]);
}

FK_INLINE void NAME(matmul_bytes)(const fk_base_matmul_job *job, char *dst, const char *src,
                                  ptrdiff_t bytes, const ITEM *scale) {
    VECTOR *sums = (VECTOR *)job->buffer;
    for (ptrdiff_t point = 0; point < job->base.order;
         point += 4, sums += FK_MATMUL_SUMS * MATMUL_VECTORS)
        NAME(form_sums)(sums, src + point * job->src.point_stride, job->src.point_stride,
                        job->base.order - point, bytes);
    for (ptrdiff_t row = 0; row < job->base.order; row += MATMUL_ROWS)
        NAME(add_up_rows)(job, dst, row, bytes, scale);
}

static void NAME(base_matmul)(const fk_base_matmul_job *shared) {
    const fk_base_matmul_job job = *shared;
    const ptrdiff_t bytes = job.width * (ptrdiff_t)sizeof(ITEM);
    ITEM factor = (ITEM)job.scale;
    const ITEM *scale = job.scale == 1 ? NULL : &factor;
    for (ptrdiff_t group = 0; group < job.groups; group++) {
        for (ptrdiff_t line = 0; line < job.lines; line++) {
            char *dst = fk_first_point(&job.dst, group, line);
            const char *src = fk_first_point(&job.src, group, line);
            ptrdiff_t at = 0;
            for (; at + FK_MATMUL_BYTES <= bytes; at += FK_MATMUL_BYTES)
                NAME(matmul_bytes)(&job, dst + at, src + at, FK_MATMUL_BYTES, scale);
            if (at < bytes) NAME(matmul_bytes)(&job, dst + at, src + at, bytes - at, scale);
        }
    }
}
