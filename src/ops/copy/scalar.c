/* The copy kernels in plain C, which move one item at a time. */
#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"

static bool decline(const fk_copy2d *matrix) { return (void)matrix, false; }
static void move(char *dst, const char *src, ptrdiff_t bytes) { memcpy(dst, src, bytes); }
static void fence(void) {}

void fk_copy_kernels_scalar(fk_copy_kernels *table) {
    *table = (fk_copy_kernels){
        .transpose = decline,
        .deinterleave = decline,
        .interleave = decline,
        .shuffle = decline,
        .fill = decline,
        .strided = copy_strided,
        .move = move,
        .stream = move,
        .fence = fence,
    };
}
