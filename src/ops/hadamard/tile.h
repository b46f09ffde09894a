/* One tile of a pass through memory: everything that happens to it while it is in cache. */
#ifndef FK_OPS_HADAMARD_TILE_H
#define FK_OPS_HADAMARD_TILE_H

#include "convert/conversion.h"
#include "core/loops.h"
#include "ops/hadamard/kernels.h"

/* The operands of a pass's loops. POSITION counts along the transformed axis, to find the padding;
 * SIGN is the offset into the signs. Each is all zeros in a pass that has no use for it. */
enum { FK_POSITION = FK_SRC + 1, FK_SIGN };

enum {
    /* A transform this long always fits one tile, whatever its layout. */
    FK_ONE_TILE_LENGTH = 4096,
    /* Scratch has this much room for a tile, or for each of the two copies of a reordered one. A
       tile with neither an order nor a base matrix may fill both. */
    FK_BUFFER_BYTES = 608 << 10,
    FK_SPARE_BYTES = 320 << 10,
    FK_MAX_WIDTH = 8192,
};

/* An array as a pass sees it: complex items are two real ones. */
typedef struct {
    char *data;
    fk_dtype dtype;
    ptrdiff_t size;
} fk_operand;

/* A tile has `columns` along its lines, `span.extent` lines in each transform, and one or more
 * groups of such lines. A line may include an inner axis of 2^along_first items; its POSITION and
 * SIGN strides then count those. Where a span has several lines, the groups continue their strides.
 */
typedef struct {
    fk_isa isa;
    fk_dtype work;
    const fk_hadamard_kernels *kernels;
    fk_operand dst, src;
    fk_conversion widening, narrowing; /* from the source to the working type, and on from that */
    fk_loop columns, span, groups;
    ptrdiff_t pitch; /* of the lines in scratch */
    bool prefetches;
    bool in_output; /* the tile may exceed the buffer, so the stages across lines work in the output
                     */
    bool streams;   /* the tile is one run of the output, and is written with streaming stores */

    /* The steps, in their order. The inverse swaps the signs with the reordering. */
    ptrdiff_t available; /* the input is zero from this position on */
    const char *signs;   /* or NULL */
    int along_first, along_end, across_stages;
    fk_base_matrix base; /* or NULL packed_signs */
    double scale;
    fk_divisor divisor;
    const uint16_t *order_sources; /* or NULL */
    bool inverse;
} fk_tiling;

typedef struct {
    ptrdiff_t offsets[FK_OPERANDS];
    ptrdiff_t width, groups;
    ptrdiff_t next_offsets[2]; /* from this tile to the next, in FK_DST and FK_SRC */
} fk_tile;

/* Returns false if some value did not fit the type that it was narrowed to. */
bool fk_transform_tile(const fk_tiling *tiling, const fk_tile *tile, char *scratch);

#endif
