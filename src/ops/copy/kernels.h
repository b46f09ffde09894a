/* The serial inner loops of the copy operation, one table per ISA. */
#ifndef FK_OPS_COPY_KERNELS_H
#define FK_OPS_COPY_KERNELS_H

#include "ops/copy/copy2d.h"

enum {
    FK_SHUFFLE_BYTES = 16, /* the widest item that kernels move inside registers */
    FK_MAX_CHANNELS = 4,   /* with more channels, a transpose needs fewer shuffles */
};

/* A kernel either does the whole copy and returns true, or touches nothing and returns false. */
typedef bool fk_copy2d_kernel(const fk_copy2d *matrix);

typedef struct {
    /* Each column is contiguous in the source, and each row in the destination. */
    fk_copy2d_kernel *transpose;
    /* The rows are channels that lie interleaved in the source. */
    fk_copy2d_kernel *deinterleave;
    /* The columns are channels to interleave. */
    fk_copy2d_kernel *interleave;
    /* The destination is contiguous, and the source is near: reversed, stepped or permuted. */
    fk_copy2d_kernel *shuffle;
    /* Each row repeats one item. */
    fk_copy2d_kernel *fill;
    /* Accepts any layout. */
    fk_copy2d_kernel *strided;
    /* A memcpy of at least a cache line, which stays in L1. */
    void (*move)(char *dst, const char *src, ptrdiff_t bytes);
    /* A memcpy that goes past the cache. Other threads see its stores after `fence`. */
    void (*stream)(char *dst, const char *src, ptrdiff_t bytes);
    void (*fence)(void);
} fk_copy_kernels;

extern fk_copy_kernels fk_copy_tables[FK_ISA_COUNT];

typedef void fk_copy_installer(fk_copy_kernels *table);
FK_DECLARE_PER_ISA(fk_copy_installer, fk_copy_kernels);

#endif
