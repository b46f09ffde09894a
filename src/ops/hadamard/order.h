/* Sequency and dyadic order, for lengths that are powers of two. */
#ifndef FK_OPS_HADAMARD_ORDER_H
#define FK_OPS_HADAMARD_ORDER_H

#include "core/parallel.h"
#include "fastkern.h"

/* Fills `sources` so that item i of the reordered line is item sources[i] of the given one: from
 * natural order into `order`, or back if `inverse`. The length, 2^bits, is at most 65536. */
void fk_order_sources(uint16_t *sources, int bits, fk_order order, bool inverse);

/* Copies `src` to `dst`, which are disjoint and have one item size, reordering each `length` items
 * along `axis`. The length is at least 4096. Where the inverse's `src` is shorter on that axis,
 * zeros are read. */
void fk_reorder(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src, int axis,
                ptrdiff_t length, fk_order order, bool inverse);

/* Whether the rows are best moved in place. A row is the run that an index along `axis` stands for.
 * Short rows move faster through a temporary of that size, if it holds them all. */
bool fk_is_reordered_in_place(const fk_array *array, int axis, ptrdiff_t length,
                              ptrdiff_t temporary_bytes);

void fk_reorder_in_place(fk_cpu_context *cpu, const fk_array *array, int axis, ptrdiff_t length,
                         fk_order order, bool inverse);

#endif
