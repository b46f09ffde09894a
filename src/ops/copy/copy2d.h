/* A two-dimensional copy on one thread. The other families stage strided data through it too. */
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
} fk_plane;

static inline char *fk_plane_dst_row(const fk_plane *plane, ptrdiff_t row) {
    return plane->dst + (plane->dst_row_table ? plane->dst_row_table[row] : row * plane->dst_row);
}

static inline const char *fk_plane_src_column(const fk_plane *plane, ptrdiff_t column) {
    const ptrdiff_t *table = plane->src_column_table;
    return plane->src + (table ? table[column] : column * plane->src_column);
}

/* Copies a plane with the best kernel for its layout, in no order that suits a cache: the caller
 * tiles what is large. */
void fk_copy_plane(fk_isa isa, const fk_plane *plane);

#endif
