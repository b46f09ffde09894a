/* Transposes in registers. Each cell of a vector transposes a square of its own, so no shuffle
 * crosses cells: the loads put the cells in place. */
#ifndef FK_OPS_COPY_TRANSPOSE_H
#define FK_OPS_COPY_TRANSPOSE_H

#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"
#include "core/intmath.h"
#include "simd/vec.h"

enum {
    /* A line that is written in two visits is evicted between them if the rows' stride aliases. */
    LINE_VECTORS = FK_CACHE_LINE / VEC_BYTES,
    /* Of each column at a time, where a strip's columns go through a buffer. */
    BUFFERED_BYTES = 256,
    L1_WAYS = 8,
};

/* v[r] becomes row r of the square in each cell. On entry v[c] is its column c. */
FK_INLINE void transpose_cells(vec *v, int item) {
    const int side = CELL_BYTES / item;
    FK_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        vec zipped[CELL_BYTES];
        FK_UNROLL
        for (int i = 0; i < side; i++)
            zipped[i] = vec_zip(v[i / 2], v[i / 2 + side / 2], item, i % 2);
        FK_UNROLL
        for (int i = 0; i < side; i++) v[i] = zipped[i];
    }
}

/* v[r] becomes row `row + r` of a vector's worth of columns. */
FK_INLINE void load_block(vec *v, const fk_plane *p, ptrdiff_t row, ptrdiff_t column, int item) {
    const int side = CELL_BYTES / item;
    const ptrdiff_t *table = p->src_column_table;
    char *base = (char *)p->src + row * item + (table ? 0 : column * p->src_column);
    cell cells[CELL_BYTES][VEC_CELLS];
    const char *starts[VEC_BYTES];
    FK_UNROLL
    for (int i = 0; i < side * VEC_CELLS; i++)
        starts[i] = table ? base + table[column + i] : strided_address(&base, i, p->src_column);
    FK_UNROLL
    for (int i = 0; i < side; i++) {
        FK_UNROLL
        for (int c = 0; c < VEC_CELLS; c++) cells[i][c] = cell_load(starts[c * side + i]);
        v[i] = vec_from_cells(cells[i]);
    }
    transpose_cells(v, item);
}

/* All rows of `vectors` vectors' worth of columns. The last block overlaps the one before it. With
 * `few_rows`, fewer than a cell has items, the loads run on past each column. */
FK_INLINE void transpose_strip(const fk_plane *p, ptrdiff_t column, int vectors, int item,
                               bool few_rows) {
    const int side = CELL_BYTES / item;
    const ptrdiff_t *table = p->dst_row_table;
    for (ptrdiff_t block = 0; block < p->rows; block += side) {
        ptrdiff_t row = few_rows ? 0 : fk_min(block, p->rows - side);
        vec v[LINE_VECTORS][CELL_BYTES];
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
FK_INLINE void transpose_buffered_strip(const fk_plane *p, ptrdiff_t column, int vectors,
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
        fk_plane part = {p->dst + at / item * p->dst_row + column * item, buffer,
                         BUFFERED_BYTES / item, .dst_row = p->dst_row,
                         .src_column = BUFFERED_BYTES};
        transpose_strip(&part, 0, vectors, item, false);
    }
}

/* The first and last strips may overlap their neighbours, so that the others are stored aligned. */
FK_INLINE void transpose_strips(const fk_plane *p, int vectors, bool buffered, int item) {
    const int width = vectors * VEC_BYTES / item;
    ptrdiff_t lead = p->columns < 16 * width ? 0 : (ptrdiff_t)((uintptr_t)p->dst / item % width);
    for (ptrdiff_t next = -lead; next < p->columns; next += width) {
        ptrdiff_t column = fk_max(0, fk_min(next, p->columns - width));
        if (buffered)
            transpose_buffered_strip(p, column, vectors, item);
        else
            transpose_strip(p, column, vectors, item, false);
    }
}

/* No tables, and at least a line of columns. Strips as wide as a line suit the destination, and
 * narrow ones suit the source and the registers. */
FK_INLINE void transpose_plain(fk_plane p, int item) {
    p.dst_row_table = p.src_column_table = NULL;
    bool src_aliases = p.src_column % 1024 == 0, dst_aliases = p.dst_row % 512 == 0;
    bool whole_lines = LINE_VECTORS > 1 && (dst_aliases || (item >= 4 && !src_aliases));
    bool too_many = (whole_lines ? FK_CACHE_LINE : VEC_BYTES) / item > L1_WAYS;
    bool buffered = item <= 4 && src_aliases && too_many && p.rows * item >= BUFFERED_BYTES;
    /* Where the strips straddle lines, wide items are better written a few rows at a time. */
    ptrdiff_t rows = p.rows,
              sweep = item >= 8 && !src_aliases && p.dst_row % FK_CACHE_LINE ? 8 : rows;
    for (; rows; rows -= p.rows, p.src += p.rows * item, p.dst += p.rows * p.dst_row) {
        p.rows = rows < 2 * sweep ? rows : sweep;
        if (whole_lines)
            transpose_strips(&p, LINE_VECTORS, buffered, item);
        else
            transpose_strips(&p, 1, buffered, item);
    }
}

/* At least a vector of columns. */
FK_INLINE void transpose_vectors(fk_plane p, int item, bool few_rows) {
    const int lanes = VEC_BYTES / item;
    if (few_rows) p.src_column_table = NULL;
    for (ptrdiff_t next = 0; next < p.columns; next += lanes)
        transpose_strip(&p, fk_min(next, p.columns - lanes), 1, item, few_rows);
}

/* Less than a vector of columns: the cells take successive blocks of rows instead. With fewer
 * columns than a cell has items, each store runs on into the next rows, which are stored later. */
FK_INLINE void transpose_narrow(const fk_plane p, int item) {
    const int side = CELL_BYTES / item, lanes = VEC_BYTES / item;
    for (ptrdiff_t next = 0; next < p.columns; next += side) {
        ptrdiff_t column = fk_max(0, fk_min(next, p.columns - side));
        const char *starts[CELL_BYTES];
        FK_UNROLL
        for (int i = 0; i < side; i++)
            starts[i] = fk_plane_src_column(&p, fk_min(column + i, p.columns - 1));
        for (ptrdiff_t block = 0; block < p.rows; block += lanes) {
            vec v[CELL_BYTES];
            FK_UNROLL
            for (int i = 0; i < side; i++) {
                cell cells[VEC_CELLS];
                FK_UNROLL
                for (int c = 0; c < VEC_CELLS; c++)
                    cells[c] =
                        cell_load(starts[i] + fk_min(block + c * side, p.rows - side) * item);
                v[i] = vec_from_cells(cells);
            }
            transpose_cells(v, item);
            FK_UNROLL
            for (int c = 0; c < VEC_CELLS; c++) {
                ptrdiff_t row = fk_min(block + c * side, p.rows - side);
                FK_UNROLL
                for (int i = 0; i < side; i++)
                    cell_store(fk_plane_dst_row(&p, row + i) + column * item, vec_cell(v[i], c));
            }
        }
    }
}

FK_INLINE bool transpose_items(const fk_plane *plane, int item) {
    const int side = CELL_BYTES / item, lanes = VEC_BYTES / item;
    fk_plane body = *plane;
    if (body.rows < side) {
        /* Reading on is safe while a later column lies there, or begins within the same line. */
        if (body.src_column_table || body.src_column <= 0 || body.src_column > FK_CACHE_LINE)
            return false;
        body.columns -= fk_ceil_div(CELL_BYTES - body.rows * item, body.src_column);
        if (body.columns < lanes) return false;
        transpose_vectors(body, item, true);
        copy_corner(*plane, 0, body.columns);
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
        copy_corner(*plane, body.rows, 0);
    }
    return true;
}

/* Out of line, so that each size has the registers to itself. */
FK_NOINLINE bool transpose_1(const fk_plane *plane) { return transpose_items(plane, 1); }
FK_NOINLINE bool transpose_2(const fk_plane *plane) { return transpose_items(plane, 2); }
FK_NOINLINE bool transpose_4(const fk_plane *plane) { return transpose_items(plane, 4); }
FK_NOINLINE bool transpose_8(const fk_plane *plane) { return transpose_items(plane, 8); }
FK_NOINLINE bool transpose_16(const fk_plane *plane) { return transpose_items(plane, 16); }

static bool copy_transposed(const fk_plane *plane) {
    switch (plane->item) {
    case 1: return transpose_1(plane);
    case 2: return transpose_2(plane);
    case 4: return transpose_4(plane);
    case 8: return transpose_8(plane);
    case 16: return plane->src_column % 512 == 0 && transpose_16(plane); /* else plain moves win */
    default: return false;
    }
}

#endif
