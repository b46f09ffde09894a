/* One tile of contiguous values: everything that happens to it while it is in cache. */
#ifndef FK_OPS_QUANTIZE_TILE_H
#define FK_OPS_QUANTIZE_TILE_H

#include <stdatomic.h>

#include "convert/conversion.h"
#include "ops/hadamard/kernels.h"
#include "ops/quantize/kernels.h"
#include "ops/quantize/params.h"

enum {
    /* A tile of this size stays in L1 as float32, and is long enough to hide its own start. */
    FK_USUAL_TILE_ITEMS = 4096,
    /* The most that scratch memory holds as float32. A row of any usual vocabulary fits. */
    FK_MAX_TILE_ITEMS = 240 << 10,
};

typedef struct {
    const fk_quantize_params *params;
    const fk_quantize_kernels *kernels;
    const fk_hadamard_kernels *hadamard;
    fk_quantize_phase phase;
    char *codes, *scales;
    ptrdiff_t row_blocks;
    fk_scaling scaling;

    /* From the tiles' values to float32 or, for decoding, the other way. */
    fk_conversion conversion;
    bool converts;
    ptrdiff_t value_size;

    /* The rotation that a tile does itself: its length is 2^stages. */
    int stages;
    const float *signs; /* or NULL */
    ptrdiff_t signs_length;

    _Atomic int32_t largest_peak;
    _Atomic int32_t *split_peaks; /* one for each block; NULL if each tile holds whole blocks */
} fk_quantize_work;

typedef struct {
    char *values;
    ptrdiff_t first, count;  /* `first` counts the whole array's items in C order */
    const char *next_values; /* of the tile that follows, for prefetching */
} fk_quantize_tile;

/* Decoded values saturate at the range of float32. A cast to a narrower type sees to that, but one
 * to float64 needs this first. */
void fk_clamp_infinities(char *values, ptrdiff_t count);

void fk_run_quantize_tile(fk_quantize_work *work, const fk_quantize_tile *tile, char *scratch);

#endif
