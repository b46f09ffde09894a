/* Multiplies by the base matrix, on vectors. A table of the signed sums of every few points is
 * formed once, so a row of the matrix costs one addition for each byte of its packed signs. A table
 * holds the sums in which its first point is positive. This is a template: see instantiate.h. */

FK_INLINE VECTOR NAME(load_within)(const char *line, ptrdiff_t at, ptrdiff_t bytes) {
    if (at >= bytes) return (VECTOR){0};
    return (VECTOR)(at + VEC_BYTES <= bytes ? vec_in_register(vec_load(line + at))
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
    const VECTOR front[2] = {x[0] + x[1], x[0] - x[1]};
    /* The sums of the other points, in which the first of those is positive. */
    VECTOR back[1 << (MAX_TABLE_POINTS - 3)] = {x[2]};
    FK_UNROLL
    for (int i = 3; i < points; i++) {
        FK_UNROLL
        for (int j = 0; j < 1 << (i - 3); j++)
            back[j + (1 << (i - 3))] = back[j] - x[i], back[j] += x[i];
    }
#pragma GCC unroll 32
    for (int signs = 0; signs < 1 << (points - 1); signs++) {
        const VECTOR a = front[signs % 2];
        table[signs * vectors] =
            signs & 2 ? a - back[(signs >> 2) ^ ((1 << (points - 3)) - 1)] : a + back[signs >> 2];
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

/* Adds a sum from each of `count` tables to the totals of `rows` rows, whose packed signs are
 * `row_stride` apart. */
FK_INLINE void NAME(add_up_rows)(VECTOR *totals, int rows, int vectors, const uint8_t *entries,
                                 ptrdiff_t row_stride, const char *table, ptrdiff_t table_bytes,
                                 ptrdiff_t count) {
    static const ITEM signs[2] = {FLOATING, (ITEM)-1};
    for (const uint8_t *end = entries + count; entries < end; entries++, table += table_bytes) {
        char *base = (char *)entries;
        FK_UNROLL
        for (int r = 0; r < rows; r++) {
            const size_t entry = *(uint8_t *)strided_address(&base, r, row_stride);
            const VECTOR sign = signs[entry % 2] - (VECTOR){0};
            const VECTOR *sum =
                (const VECTOR *)(table + hidden_offset((entry & ~1) * (vectors * VEC_BYTES / 2)));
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
    /* The orders 1 and 2 take one row at a time, as if it were several. */
    const int rows = (int)fk_min(MATMUL_SUMS / vectors, 4), step = m->order % rows ? 1 : rows;
    const ptrdiff_t src_stride = job->src.point_stride,
                    dst_stride = step > 1 ? job->dst.point_stride : 0,
                    row_stride = step > 1 ? m->row_bytes : 0;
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
        const uint8_t *entries = m->packed_signs + first;
        const bool is_last = first + count == m->row_bytes;
        char *waiting = m->totals, *next = dst;
        for (ptrdiff_t left = m->order; left; left -= step, entries += step * m->row_bytes,
                       next += step * job->dst.point_stride,
                       waiting += step * vectors * VEC_BYTES) {
            VECTOR totals[MATMUL_SUMS] = {{0}};
            if (first) NAME(load_points)(totals, rows * vectors, waiting, VEC_BYTES);
            NAME(add_up_rows)(totals, rows, vectors, entries, row_stride, m->tables,
                              (ptrdiff_t)vectors * VEC_BYTES << (m->points - 1), count);
            if (!is_last) {
                NAME(store_points)(totals, rows * vectors, waiting, VEC_BYTES);
                continue;
            }
            NAME(scale_all)(totals, rows * vectors, scale);
            FK_UNROLL
            for (int i = 0; i < rows * vectors; i++)
                NAME(store_within)(next + i / vectors * dst_stride, i % vectors * VEC_BYTES, bytes,
                                   totals[i]);
            prefetch(&ahead[0], rows * vectors * VEC_BYTES);
            prefetch(&ahead[1], rows * vectors * VEC_BYTES);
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
