/* Transforms that need several passes or a temporary array. Their batch goes through all passes one
 * slab at a time, which keeps the later passes in cache and the temporaries small. */
#ifndef FK_OPS_HADAMARD_SLABS_H
#define FK_OPS_HADAMARD_SLABS_H

#include "core/parallel.h"
#include "core/slabs.h"
#include "ops/hadamard/params.h"

/* A call's temporaries have at most this many bytes for each thread, unless one transform needs
 * more. */
enum { FK_TEMPORARY_BYTES = 1 << 20 };

/* Each temporary has room for a slab, or is NULL if the call does not need it. */
typedef struct {
    fk_view slab;
    char *working;   /* the working type, where `out` lacks it */
    char *unordered; /* long transforms in natural order; it may be `working` */
    char *sums;      /* wide sums that `out` cannot take */
    char *high_sums; /* the sums of upper halves, for wide sums */
    char *memory;    /* of all temporaries, for fk_free */
} fk_slab_plan;

/* Of `in`, only the dtype is used. Returns false if there is no memory. */
bool fk_plan_slabs(fk_slab_plan *plan, const fk_cpu_context *cpu, const fk_hadamard_params *params,
                   const fk_array *out, const fk_array *in);

/* The arrays are the same memory or disjoint. Returns false if some result does not fit. */
bool fk_transform_slabs(const fk_slab_plan *plan, fk_cpu_context *cpu,
                        const fk_hadamard_params *params, const fk_array *out, const fk_array *in);

#endif
