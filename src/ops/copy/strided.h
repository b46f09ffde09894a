/* The item-by-item copy. Each ISA compiles it, so that wide items move in that ISA's registers. */
#ifndef FK_OPS_COPY_STRIDED_H
#define FK_OPS_COPY_STRIDED_H

#include <string.h>

#include "core/compiler.h"
#include "ops/copy/copy2d.h"

/* From this size on, the call of memcpy costs less than it gains. */
enum { LONG_ITEM_BYTES = 512, WIDEST_MOVE = 32 };

/* Moves an item by constant-sized moves of `width` bytes, of which the last may overlap the one
 * before. A width of 0 leaves it to memcpy. */
FK_INLINE void move_item(char *dst, const char *src, ptrdiff_t item, int width) {
    if (!width) {
        memcpy(dst, src, item);
        return;
    }
    memcpy(dst, src, width);
    for (ptrdiff_t done = width; width == WIDEST_MOVE && done < item - width; done += width)
        memcpy(dst + done, src + done, width);
    if (item != width) memcpy(dst + item - width, src + item - width, width);
}

FK_INLINE void move_line(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                         ptrdiff_t count, ptrdiff_t item, int width) {
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < count; i++)
        move_item(dst + i * dst_step, src + i * src_step, item, width);
}

FK_INLINE void move_matrix(const fk_copy2d p, ptrdiff_t item, int width) {
    enum { SHORT_ROW = 8 };
    if (p.columns < SHORT_ROW && p.rows > p.columns && !p.dst_row_table) {
        for (ptrdiff_t column = 0; column < p.columns; column++)
            move_line(p.dst + column * p.dst_column, p.dst_row, fk_src_column(&p, column),
                      p.src_row, p.rows, item, width);
        return;
    }
    /* A strip keeps its columns' addresses in registers, and their lines in L1 at any stride. */
    ptrdiff_t first = 0;
    bool aliases = p.src_row == item && p.src_column % 512 == 0;
    if (item < WIDEST_MOVE && p.rows >= SHORT_ROW &&
        (aliases || (p.src_column_table && item < 16))) {
        for (; first + SHORT_ROW <= p.columns; first += SHORT_ROW) {
            const char *columns[SHORT_ROW];
            for (int i = 0; i < SHORT_ROW; i++) columns[i] = fk_src_column(&p, first + i);
            for (ptrdiff_t row = 0; row < p.rows; row++) {
                char *dst = fk_dst_row(&p, row) + first * p.dst_column;
                FK_UNROLL
                for (int i = 0; i < SHORT_ROW; i++)
                    move_item(dst + i * p.dst_column, columns[i] + row * p.src_row, item, width);
            }
        }
    }
    for (ptrdiff_t row = 0; row < p.rows && first < p.columns; row++) {
        char *dst = fk_dst_row(&p, row);
        const char *src = p.src + row * p.src_row;
        if (!p.src_column_table) {
            move_line(dst + first * p.dst_column, p.dst_column, src + first * p.src_column,
                      p.src_column, p.columns - first, item, width);
            continue;
        }
#pragma GCC unroll 4
        for (ptrdiff_t column = first; column < p.columns; column++)
            move_item(dst + column * p.dst_column, src + p.src_column_table[column], item, width);
    }
}

static bool copy_strided(const fk_copy2d *matrix) {
    ptrdiff_t item = matrix->item;
    switch (item) {
    case 1: move_matrix(*matrix, 1, 1); break;
    case 2: move_matrix(*matrix, 2, 2); break;
    case 3: move_matrix(*matrix, 3, 2); break;
    case 4: move_matrix(*matrix, 4, 4); break;
    case 8: move_matrix(*matrix, 8, 8); break;
    case 16: move_matrix(*matrix, 16, 16); break;
    default:
        if (item < 8)
            move_matrix(*matrix, item, 4);
        else if (item < 16)
            move_matrix(*matrix, item, 8);
        else if (item < WIDEST_MOVE)
            move_matrix(*matrix, item, 16);
        else if (item < LONG_ITEM_BYTES)
            move_matrix(*matrix, item, WIDEST_MOVE);
        else
            move_matrix(*matrix, item, 0);
    }
    return true;
}

/* Copies what a vector kernel left: the rows and columns from the given ones on. An axis that
 * has a table must start at 0. */
static inline void copy_remainder(fk_copy2d p, ptrdiff_t row, ptrdiff_t column) {
    if (row == p.rows || column == p.columns) return;
    p.dst += row * p.dst_row + column * p.dst_column;
    p.src += row * p.src_row + column * p.src_column;
    p.rows -= row;
    p.columns -= column;
    copy_strided(&p);
}

#endif
