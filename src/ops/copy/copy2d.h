/* A two-dimensional copy on one thread. The other operations also use it to gather strided data. */
#ifndef FK_OPS_COPY_COPY2D_H
#define FK_OPS_COPY_COPY2D_H

#include "core/cpu.h"

/* Source and destination do not overlap. A table, if not NULL, replaces the stride that it is named
 * after with the offset of each row or column, so that several short axes can act as one. */
typedef struct {
    char *dst;
    const char *src;
    ptrdiff_t rows, columns, item;
    ptrdiff_t dst_row, dst_column, src_row, src_column;
    const ptrdiff_t *dst_row_table, *src_column_table;
} fk_copy2d;

static inline char *fk_dst_row(const fk_copy2d *matrix, ptrdiff_t row) {
    return matrix->dst +
           (matrix->dst_row_table ? matrix->dst_row_table[row] : row * matrix->dst_row);
}

static inline const char *fk_src_column(const fk_copy2d *matrix, ptrdiff_t column) {
    const ptrdiff_t *table = matrix->src_column_table;
    return matrix->src + (table ? table[column] : column * matrix->src_column);
}

/* Runs the copy with the best kernel for its layout. The kernels ignore the cache, so the caller
 * tiles a large copy. */
void fk_run_copy2d(fk_isa isa, const fk_copy2d *matrix);

#endif
