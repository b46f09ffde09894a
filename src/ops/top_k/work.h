/* A planned top_k. A tile is some slices that one thread handles together. It is a piece of the
 * innermost kept loop, or all of that loop and a piece of the next. */
#ifndef FK_OPS_TOP_K_WORK_H
#define FK_OPS_TOP_K_WORK_H

#include "core/loops.h"
#include "ops/top_k/kernels.h"

/* The operands of the loops. Along a slice, the outputs' strides lead to the next best item. */
enum { FK_ITEMS, FK_TOP_VALUES, FK_TOP_INDICES, FK_TOP_K_OPERANDS };

typedef struct {
    const char *items;
    char *values, *indices;
    fk_isa isa;
    const fk_top_k_kernels *kernels;
    fk_top_k_rule rule;
    bool is_swapped;
    ptrdiff_t k, length, lead_bytes;

    fk_loop along;
    fk_loops rows; /* the other loops of a flat slice that is not one run, in C order */
    fk_loop inner, outer;
    ptrdiff_t inner_count, outer_count; /* in one tile */
    fk_loops tiles;                     /* first the pieces of `inner`, then those of `outer` */

    bool is_gathered;  /* whether a tile is copied to a buffer, in which the kernels can read it */
    ptrdiff_t segment; /* the items of each slice that are gathered at a time, for selections */
} fk_top_k_work;

typedef struct {
    ptrdiff_t offsets[FK_TOP_K_OPERANDS];
    ptrdiff_t inner_count, outer_count;
} fk_top_k_tile;

static inline fk_top_k_tile fk_top_k_tile_at(const fk_top_k_work *w, const fk_cursor *at) {
    return (fk_top_k_tile){
        {at->offsets[FK_ITEMS], at->offsets[FK_TOP_VALUES], at->offsets[FK_TOP_INDICES]},
        fk_min(w->inner_count, w->inner.extent - at->indices[0] * w->inner_count),
        fk_min(w->outer_count, w->outer.extent - at->indices[1] * w->outer_count)};
}

/* The offset in an operand of one of a tile's slices. */
static inline ptrdiff_t fk_top_k_offset(const fk_top_k_work *w, const fk_top_k_tile *tile,
                                        ptrdiff_t inner, ptrdiff_t outer, int operand) {
    return tile->offsets[operand] + inner * w->inner.strides[operand] +
           outer * w->outer.strides[operand];
}

#endif
