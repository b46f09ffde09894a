/* The copy kernels in plain C: every plane goes item by item. */
#include "ops/copy/kernels.h"
#include "ops/copy/strided.h"

static bool decline(const fk_plane *plane) { return (void)plane, false; }
static void move(char *dst, const char *src, ptrdiff_t bytes) { memcpy(dst, src, bytes); }
static void fence(void) {}

void fk_copy_kernels_scalar(fk_copy_kernels *table) {
    *table = (fk_copy_kernels){
        .transpose = decline,
        .split = decline,
        .weave = decline,
        .shuffle = decline,
        .fill = decline,
        .strided = copy_strided,
        .move = move,
        .stream = move,
        .fence = fence,
    };
}
