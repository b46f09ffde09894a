/* The serial inner loops of the Hadamard family, one table per ISA and working type.
 *
 * A "stage" is one layer of butterflies; stage s pairs items that are 2^s apart. Every kernel
 * applies its stages in rising order, which makes the bits the same on every ISA. A kernel's source
 * and destination are either the same or apart. */
#ifndef FK_OPS_HADAMARD_KERNELS_H
#define FK_OPS_HADAMARD_KERNELS_H

#include "core/cpu.h"
#include "fastkern.h"
#include "ops/hadamard/divisor.h"

/* Lines of contiguous items, `pitch` bytes apart. */
typedef struct {
    char *data;
    ptrdiff_t pitch;
} fk_sheet;

/* Memory that a kernel prefetches, line by line, as fast as it computes. NULL data: none. */
typedef struct {
    const char *data;
    ptrdiff_t pitch, line_bytes;
} fk_fetch;

/* The stages from `first` up to `end` inside each line, then the scale. */
typedef struct {
    fk_sheet dst, src;
    ptrdiff_t lines, width;
    int first, end;
    double scale;
    fk_fetch fetch[2];
} fk_head_job;

typedef struct {
    char *data;
    ptrdiff_t leg, line, group; /* strides */
} fk_legs;

static inline char *fk_first_leg(const fk_legs *legs, ptrdiff_t group, ptrdiff_t line) {
    return legs->data + group * legs->group + line * legs->line;
}

/* For each group, line and item: `stages` stages among 2^stages legs, then the scale. */
typedef struct {
    fk_legs dst, src;
    ptrdiff_t groups, lines, width;
    int stages;
    double scale;
    fk_fetch fetch;
} fk_radix_job;

/* A mix takes this many bytes of each leg at a time, and needs room for eight such per quad. */
enum { FK_MIX_BYTES = 128, FK_MIX_SUMS = 8 };

/* For each group, line and item: the base matrix times its legs, then the scale. */
typedef struct {
    fk_legs dst, src;
    ptrdiff_t groups, lines, width;
    fk_base_matrix base;
    double scale;
    char *room;
} fk_mix_job;

typedef struct {
    int size;         /* of the working type */
    int lane_stages;  /* the stages inside one vector, which only `head` can do */
    int radix_stages; /* the most that `radix` should do at once */
    /* The stages beyond the lanes that `head` can do: up to `head_stages` in one sweep, or exactly
     * `deep_stages` (if not 0) in two, which is fast only into aligned memory. */
    int head_stages, deep_stages;

    void (*head)(const fk_head_job *job);
    void (*radix)(const fk_radix_job *job);
    void (*mix)(const fk_mix_job *job);
    /* The factors of a line are `step` bytes apart, which may be 0. */
    void (*multiply)(fk_sheet dst, fk_sheet src, fk_sheet factors, ptrdiff_t step, ptrdiff_t lines,
                     ptrdiff_t width);
    /* Convert from another real dtype, or to another floating one. */
    void (*widen)(char *dst, const char *src, ptrdiff_t count, fk_dtype from);
    void (*narrow)(char *dst, const char *src, ptrdiff_t count, fk_dtype to);

    /* For integers: floor division. */
    void (*divide)(char *dst, const char *src, ptrdiff_t count, const fk_divisor *divisor);
    /* For int64: replaces each sum modulo 2^64 by the floor of the whole sum over a divisor below
     * 2^31. The sum is within 2^63 of high * 2^32. False if some quotient exceeds int64. */
    bool (*divide_wide)(int64_t *wrapped, const int64_t *high, ptrdiff_t count,
                        const fk_divisor *divisor);
    /* For int64: floor division into int32. False if some quotient exceeds that. */
    bool (*divide_to_int32)(char *dst, const char *src, ptrdiff_t count, const fk_divisor *divisor);
} fk_hadamard_kernels;

/* Only the working types' entries are filled. */
typedef fk_hadamard_kernels fk_hadamard_table[FK_FLOAT64 + 1];
extern fk_hadamard_table fk_hadamard_tables[FK_ISA_COUNT];

void fk_hadamard_kernels_scalar(fk_hadamard_table table);
void fk_hadamard_kernels_neon(fk_hadamard_table table);
void fk_hadamard_kernels_avx2(fk_hadamard_table table);
void fk_hadamard_kernels_avx512(fk_hadamard_table table);

#endif
