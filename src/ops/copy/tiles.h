/* A tiled copy. A tile is a block of the loop nest that has long contiguous runs in both the source
 * and the destination. */
#ifndef FK_OPS_COPY_TILES_H
#define FK_OPS_COPY_TILES_H

#include "core/parallel.h"
#include "ops/copy/layout.h"

/* The layout has at least one loop, and items of at most this size. */
enum { FK_MAX_TILED_ITEM = 4096 };

void fk_copy_tiles(fk_cpu_context *cpu, const fk_copy_layout *layout, bool stream);

#endif
