/* Multiplies by the base matrix, on vectors. A table of the signed sums of every few points is
 * formed once, so a row of the matrix costs one addition for each byte of its packed signs. A table
 * holds the sums in which its first point is positive. This is a template: see instantiate.h. */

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

/* One vector of each sum of a table. The sums are `vectors` apart. Points from `count` on are zero.
 */
FK_INLINE void NAME(form_table)(VECTOR *table, int vectors, int points, const char *src,
                                ptrdiff_t point_stride, ptrdiff_t count, ptrdiff_t at,
                                ptrdiff_t bytes) {
    VECTOR x[MAX_TABLE_POINTS];
    FK_UNROLL
    for (int i = 0; i < points; i++)
        x[i] = i < count ? NAME(load_within)(src + i * point_stride, at, bytes) : (VECTOR){0};
    const VECTOR pair[2] = {x[0] + x[1], x[0] - x[1]};
    const VECTOR front[4] = {pair[0] + x[2], pair[1] + x[2], pair[0] - x[2], pair[1] - x[2]};
    /* The sums of the other points, in which the first of those is positive. */
    VECTOR back[4] = {x[3]};
    FK_UNROLL
    for (int i = 4; i < points; i++) {
        FK_UNROLL
        for (int j = 0; j < 1 << (i - 4); j++)
            back[j + (1 << (i - 4))] = back[j] - x[i], back[j] += x[i];
    }
#pragma GCC unroll 32
    for (int signs = 0; signs < 1 << (points - 1); signs++) {
        const VECTOR a = front[signs % 4];
        table[signs * vectors] =
            signs & 4 ? a - back[(signs >> 3) ^ ((1 << (points - 4)) - 1)] : a + back[signs >> 3];
    }
}

FK_INLINE void NAME(form_tables_of)(VECTOR *tables, int vectors, int points, const char *src,
                                    ptrdiff_t point_stride, ptrdiff_t count, ptrdiff_t bytes) {
    for (; count > 0;
         count -= points, src += points * point_stride, tables += vectors << (points - 1))
        for (int part = 0; part < vectors; part++)
            if (count >= points && (part + 1) * VEC_BYTES <= bytes)
                NAME(form_table)(tables + part, vectors, points, src + part * VEC_BYTES,
                                 point_stride, points, 0, VEC_BYTES);
            else
                NAME(form_table)(tables + part, vectors, points, src, point_stride, count,
                                 part * VEC_BYTES, bytes);
}

/* Adds up a block of tables for as many rows from `row` on as make MATMUL_SUMS vectors. Past the
 * last row, that row is repeated. */
FK_INLINE void NAME(add_up_rows)(VECTOR *totals, const matmul_layout *m, ptrdiff_t row,
                                 ptrdiff_t first_table, ptrdiff_t count, int vectors) {
    static const ITEM signs[2] = {FLOATING, (ITEM)-1};
    const uint8_t *entries[MATMUL_SUMS];
    FK_UNROLL
    for (int r = 0; r < MATMUL_SUMS / vectors; r++)
        entries[r] = m->packed_signs + fk_min(row + r, m->order - 1) * m->row_bytes + first_table;
    const char *table = m->tables;
    const ptrdiff_t table_bytes = (ptrdiff_t)vectors * VEC_BYTES << (m->points - 1);
    for (ptrdiff_t byte = 0; byte < count; byte++, table += table_bytes) {
        FK_UNROLL
        for (int r = 0; r < MATMUL_SUMS / vectors; r++) {
            const size_t entry = entries[r][byte];
            const VECTOR *sum = (const VECTOR *)(table + entry / 2 * vectors * VEC_BYTES);
            const VECTOR sign = signs[entry % 2] - (VECTOR){0};
            FK_UNROLL
            for (int i = 0; i < vectors; i++)
                totals[r * vectors + i] = NAME(add_signed)(totals[r * vectors + i], sum[i], sign);
        }
    }
}

/* Multiplies `bytes` of each point, which fit `vectors`. The tables are formed in blocks that stay
 * in L1, and the rows' totals wait in memory from one block to the next. */
FK_INLINE void NAME(matmul_bytes)(const fk_base_matmul_job *job, const matmul_layout *m, char *dst,
                                  const char *src, ptrdiff_t bytes, int vectors, const ITEM *scale,
                                  prefetcher ahead[2]) {
    const ptrdiff_t src_stride = job->src.point_stride, dst_stride = job->dst.point_stride;
    for (ptrdiff_t first = 0; first < m->row_bytes; first += m->block) {
        const ptrdiff_t count = fk_min(m->block, m->row_bytes - first),
                        points = fk_min(count * m->points, m->order - first * m->points);
        const char *block = src + first * m->points * src_stride;
        if (m->points == 4)
            NAME(form_tables_of)((VECTOR *)m->tables, vectors, 4, block, src_stride, points, bytes);
        else if (m->points == 5)
            NAME(form_tables_of)((VECTOR *)m->tables, vectors, 5, block, src_stride, points, bytes);
        else
            NAME(form_tables_of)((VECTOR *)m->tables, vectors, 6, block, src_stride, points, bytes);
        VECTOR *waiting = (VECTOR *)m->totals;
        for (ptrdiff_t row = 0; row < m->order;
             row += MATMUL_SUMS / vectors, waiting += MATMUL_SUMS) {
            VECTOR totals[MATMUL_SUMS] = {{0}};
            if (first) NAME(load_points)(totals, MATMUL_SUMS, (char *)waiting, VEC_BYTES);
            NAME(add_up_rows)(totals, m, row, first, count, vectors);
            if (first + count < m->row_bytes) {
                NAME(store_points)(totals, MATMUL_SUMS, (char *)waiting, VEC_BYTES);
                continue;
            }
            NAME(scale_all)(totals, MATMUL_SUMS, scale);
            FK_UNROLL
            for (int i = 0; i < MATMUL_SUMS; i++)
                NAME(store_within)(dst + fk_min(row + i / vectors, m->order - 1) * dst_stride,
                                   i % vectors * VEC_BYTES, bytes, totals[i]);
            prefetch(&ahead[0], MATMUL_SUMS * VEC_BYTES);
            prefetch(&ahead[1], MATMUL_SUMS * VEC_BYTES);
        }
    }
}

static void NAME(base_matmul)(const fk_base_matmul_job *shared) {
    enum { VECTORS = FK_MATMUL_BYTES / VEC_BYTES };
    const fk_base_matmul_job job = *shared;
    const matmul_layout m = lay_out_matmul(&job);
    const ptrdiff_t bytes = job.width * (ptrdiff_t)sizeof(ITEM);
    ITEM factor = (ITEM)job.scale;
    const ITEM *scale = job.scale == 1 ? NULL : &factor;
    prefetcher ahead[2] = {start_prefetcher(job.prefetch[0]), start_prefetcher(job.prefetch[1])};
    for (ptrdiff_t group = 0; group < job.groups; group++) {
        for (ptrdiff_t line = 0; line < job.lines; line++) {
            char *dst = fk_first_point(&job.dst, group, line);
            const char *src = fk_first_point(&job.src, group, line);
            ptrdiff_t at = 0;
            for (; at + FK_MATMUL_BYTES <= bytes; at += FK_MATMUL_BYTES)
                NAME(matmul_bytes)(&job, &m, dst + at, src + at, FK_MATMUL_BYTES, VECTORS, scale,
                                   ahead);
            for (; at < bytes; at += FK_MATMUL_BYTES / 2)
                NAME(matmul_bytes)(&job, &m, dst + at, src + at,
                                   fk_min(bytes - at, FK_MATMUL_BYTES / 2), VECTORS / 2, scale,
                                   ahead);
        }
    }
}
