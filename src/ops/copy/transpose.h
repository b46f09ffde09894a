/* Transposes in registers. Each 128-bit lane of a vector transposes a square of its own. The loads
 * put the squares in place, so no shuffle crosses lanes. */
#ifndef FK_OPS_COPY_TRANSPOSE_H
#define FK_OPS_COPY_TRANSPOSE_H

#include "core/intmath.h"
#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"
#include "simd/vec.h"

enum {
    /* A cache line that is written in two parts is evicted between them if the rows' stride
       aliases. */
    LINE_VECTORS = FK_CACHE_LINE / VEC_BYTES,
    /* The bytes of each column that are buffered at a time. */
    BUFFERED_BYTES = 256,
    L1_WAYS = 8,
};

/* v[r] becomes row r of the square in each 128-bit lane. On entry v[c] is its column c. */
FK_INLINE void transpose_v128s(vec *v, int item) {
    const int side = V128_BYTES / item;
    FK_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        vec zipped[V128_BYTES];
        FK_UNROLL
        for (int i = 0; i < side; i++)
            zipped[i] = vec_zip(v[i / 2], v[i / 2 + side / 2], item, i % 2);
        FK_UNROLL
        for (int i = 0; i < side; i++) v[i] = zipped[i];
    }
}

/* v[r] becomes row `row + r` of a vector's worth of columns. */
FK_INLINE void load_block(vec *v, const fk_copy2d *p, ptrdiff_t row, ptrdiff_t column, int item) {
    const int side = V128_BYTES / item;
    const ptrdiff_t *table = p->src_column_table;
    char *base = (char *)p->src + row * item + (table ? 0 : column * p->src_column);
    v128 v128s[V128_BYTES][VEC_V128S];
    const char *starts[VEC_BYTES];
    FK_UNROLL
    for (int i = 0; i < side * VEC_V128S; i++)
        starts[i] = table ? base + table[column + i] : strided_address(&base, i, p->src_column);
    FK_UNROLL
    for (int i = 0; i < side; i++) {
        FK_UNROLL
        for (int c = 0; c < VEC_V128S; c++) v128s[i][c] = v128_load(starts[c * side + i]);
        v[i] = vec_from_v128s(v128s[i]);
    }
    transpose_v128s(v, item);
}

/* All rows of `vectors` vectors' worth of columns. The last block overlaps the one before it. With
 * `few_rows`, fewer than a 128-bit lane has items, the loads run on past each column. */
FK_INLINE void transpose_strip(const fk_copy2d *p, ptrdiff_t column, int vectors, int item,
                               bool few_rows) {
    const int side = V128_BYTES / item;
    const ptrdiff_t *table = p->dst_row_table;
    for (ptrdiff_t block = 0; block < p->rows; block += side) {
        ptrdiff_t row = few_rows ? 0 : fk_min(block, p->rows - side);
        vec v[LINE_VECTORS][V128_BYTES];
        FK_UNROLL
        for (int part = 0; part < vectors; part++)
            load_block(v[part], p, row, column + part * VEC_BYTES / item, item);
        char *base = p->dst + column * item + (table ? 0 : row * p->dst_row);
        FK_UNROLL
        for (int i = 0; i < side; i++) {
            if (few_rows && i >= p->rows) continue;
            char *dst = table ? base + table[row + i] : strided_address(&base, i, p->dst_row);
            FK_UNROLL
            for (int part = 0; part < vectors; part++)
                vec_store(dst + part * VEC_BYTES, v[part][i]);
        }
    }
}

/* Many columns evict each other's lines when their stride is a power of two. So they are first
 * read one by one, in whole lines, into a buffer. */
FK_INLINE void transpose_buffered_strip(const fk_copy2d *p, ptrdiff_t column, int vectors,
                                        int item) {
    _Alignas(FK_CACHE_LINE) char buffer[FK_CACHE_LINE * BUFFERED_BYTES];
    const ptrdiff_t bytes = p->rows * item;
    for (ptrdiff_t next = 0; next < bytes; next += BUFFERED_BYTES) {
        ptrdiff_t at = fk_min(next, bytes - BUFFERED_BYTES);
        for (int i = 0; i < vectors * VEC_BYTES / item; i++) {
            const char *src = p->src + (column + i) * p->src_column + at;
            FK_UNROLL
            for (int part = 0; part < BUFFERED_BYTES; part += VEC_BYTES)
                vec_store(buffer + i * BUFFERED_BYTES + part, vec_load(src + part));
        }
        fk_copy2d part = {p->dst + at / item * p->dst_row + column * item, buffer,
                          BUFFERED_BYTES / item, .dst_row = p->dst_row,
                          .src_column = BUFFERED_BYTES};
        transpose_strip(&part, 0, vectors, item, false);
    }
}

/* The first and last strips may overlap their neighbours, so that the others are stored aligned. */
FK_INLINE void transpose_strips(const fk_copy2d *p, int vectors, bool buffered, int item) {
    const int width = vectors * VEC_BYTES / item;
    ptrdiff_t alignment_offset =
        p->columns < 16 * width ? 0 : (ptrdiff_t)((uintptr_t)p->dst / item % width);
    for (ptrdiff_t next = -alignment_offset; next < p->columns; next += width) {
        ptrdiff_t column = fk_max(0, fk_min(next, p->columns - width));
        if (buffered)
            transpose_buffered_strip(p, column, vectors, item);
        else
            transpose_strip(p, column, vectors, item, false);
    }
}

/* No tables, and at least a line of columns. Strips as wide as a line suit the destination, and
 * narrow ones suit the source and the registers. */
FK_INLINE void transpose_plain(fk_copy2d p, int item) {
    p.dst_row_table = p.src_column_table = NULL;
    bool src_aliases = p.src_column % 1024 == 0, dst_aliases = p.dst_row % 512 == 0;
    bool whole_lines = LINE_VECTORS > 1 && (dst_aliases || (item >= 4 && !src_aliases));
    bool too_many = (whole_lines ? FK_CACHE_LINE : VEC_BYTES) / item > L1_WAYS;
    bool buffered = item <= 4 && src_aliases && too_many && p.rows * item >= BUFFERED_BYTES;
    /* Where the strips straddle lines, wide items are better written a few rows at a time. */
    ptrdiff_t rows = p.rows,
              group_rows = item >= 8 && !src_aliases && p.dst_row % FK_CACHE_LINE ? 8 : rows;
    for (; rows; rows -= p.rows, p.src += p.rows * item, p.dst += p.rows * p.dst_row) {
        p.rows = rows < 2 * group_rows ? rows : group_rows;
        if (whole_lines)
            transpose_strips(&p, LINE_VECTORS, buffered, item);
        else
            transpose_strips(&p, 1, buffered, item);
    }
}

/* At least a vector of columns. */
FK_INLINE void transpose_vectors(fk_copy2d p, int item, bool few_rows) {
    const int lanes = VEC_BYTES / item;
    if (few_rows) p.src_column_table = NULL;
    for (ptrdiff_t next = 0; next < p.columns; next += lanes)
        transpose_strip(&p, fk_min(next, p.columns - lanes), 1, item, few_rows);
}

/* Less than a vector of columns: the 128-bit lanes take successive blocks of rows instead. With
 * fewer columns than a 128-bit lane has items, each store runs on into the next rows, which are
 * stored later. */
FK_INLINE void transpose_narrow(const fk_copy2d p, int item) {
    const int side = V128_BYTES / item, lanes = VEC_BYTES / item;
    for (ptrdiff_t next = 0; next < p.columns; next += side) {
        ptrdiff_t column = fk_max(0, fk_min(next, p.columns - side));
        const char *starts[V128_BYTES];
        FK_UNROLL
        for (int i = 0; i < side; i++)
            starts[i] = fk_src_column(&p, fk_min(column + i, p.columns - 1));
        for (ptrdiff_t block = 0; block < p.rows; block += lanes) {
            vec v[V128_BYTES];
            FK_UNROLL
            for (int i = 0; i < side; i++) {
                v128 v128s[VEC_V128S];
                FK_UNROLL
                for (int c = 0; c < VEC_V128S; c++)
                    v128s[c] =
                        v128_load(starts[i] + fk_min(block + c * side, p.rows - side) * item);
                v[i] = vec_from_v128s(v128s);
            }
            transpose_v128s(v, item);
            FK_UNROLL
            for (int c = 0; c < VEC_V128S; c++) {
                ptrdiff_t row = fk_min(block + c * side, p.rows - side);
                FK_UNROLL
                for (int i = 0; i < side; i++)
                    v128_store(fk_dst_row(&p, row + i) + column * item, vec_v128(v[i], c));
            }
        }
    }
}

FK_INLINE bool transpose_items(const fk_copy2d *matrix, int item) {
    const int side = V128_BYTES / item, lanes = VEC_BYTES / item;
    fk_copy2d body = *matrix;
    if (body.rows < side) {
        /* Reading on is safe while a later column lies there, or begins within the same line. */
        if (body.src_column_table || body.src_column <= 0 || body.src_column > FK_CACHE_LINE)
            return false;
        body.columns -= fk_ceil_div(V128_BYTES - body.rows * item, body.src_column);
        if (body.columns < lanes) return false;
        transpose_vectors(body, item, true);
        copy_remainder(*matrix, 0, body.columns);
    } else if (body.columns * item >= FK_CACHE_LINE && !body.src_column_table &&
               !body.dst_row_table) {
        transpose_plain(body, item);
    } else if (body.columns >= lanes) {
        transpose_vectors(body, item, false);
    } else {
        bool spills = body.columns < side;
        if (spills && (body.dst_row_table || body.dst_row != body.columns * item)) return false;
        if (spills) body.rows -= fk_ceil_div(side, body.columns) - 1;
        if (body.rows < side) return false;
        transpose_narrow(body, item);
        copy_remainder(*matrix, body.rows, 0);
    }
    return true;
}

/* Out of line, so that each size has the registers to itself. */
FK_NOINLINE bool transpose_1(const fk_copy2d *matrix) { return transpose_items(matrix, 1); }
FK_NOINLINE bool transpose_2(const fk_copy2d *matrix) { return transpose_items(matrix, 2); }
FK_NOINLINE bool transpose_4(const fk_copy2d *matrix) { return transpose_items(matrix, 4); }
FK_NOINLINE bool transpose_8(const fk_copy2d *matrix) { return transpose_items(matrix, 8); }
FK_NOINLINE bool transpose_16(const fk_copy2d *matrix) { return transpose_items(matrix, 16); }

static bool copy_transposed(const fk_copy2d *matrix) {
    switch (matrix->item) {
    case 1: return transpose_1(matrix);
    case 2: return transpose_2(matrix);
    case 4: return transpose_4(matrix);
    case 8: return transpose_8(matrix);
    case 16:
        return matrix->src_column % 512 == 0 && transpose_16(matrix); /* else plain moves win */
    default: return false;
    }
}

#endif
