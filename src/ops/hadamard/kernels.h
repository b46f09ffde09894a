/* The serial inner loops of the Hadamard transform, in one table per ISA and working type.
 *
 * A stage is one layer of butterflies: stage s pairs items that are 2^s apart. Every kernel applies
 * its stages in rising order, which makes the result bit-identical on every ISA. A kernel's source
 * and destination are either the same memory or disjoint. */
#ifndef FK_OPS_HADAMARD_KERNELS_H
#define FK_OPS_HADAMARD_KERNELS_H

#include "core/cpu.h"
#include "ops/hadamard/divisor.h"
#include "ops/hadamard/params.h"

/* Lines of contiguous items, `pitch` bytes apart. */
typedef struct {
    char *data;
    ptrdiff_t pitch;
} fk_view2d;

/* Memory that a kernel prefetches line by line while it computes. NULL `data` means none. */
typedef struct {
    const char *data;
    ptrdiff_t pitch, line_bytes, lines;
} fk_prefetch_range;

/* Applies the stages from `first` up to `end` inside each line, and then the scale. */
typedef struct {
    fk_view2d dst, src;
    ptrdiff_t lines, width;
    int first, end;
    double scale;
    fk_prefetch_range prefetch[2];
} fk_in_register_job;

typedef struct {
    char *data;
    ptrdiff_t point_stride, line,
        group; /* between the points of a butterfly, between lines, and between groups */
} fk_strided3;

static inline char *fk_first_point(const fk_strided3 *points, ptrdiff_t group, ptrdiff_t line) {
    return points->data + group * points->group + line * points->line;
}

/* For each group, line and item, applies one butterfly of 2^stages points, and then the scale. */
typedef struct {
    fk_strided3 dst, src;
    ptrdiff_t groups, lines, width;
    int stages;
    double scale;
    fk_prefetch_range prefetch;
} fk_radix_job;

/* The base matrix multiplication takes FK_MATMUL_BYTES of each point at a time. Its buffer holds
 * tables, which stay in L1, and then that many bytes for each point. */
enum { FK_MATMUL_BYTES = 128, FK_MATMUL_TABLE_BYTES = 24 << 10 };

/* For each group, line and item, multiplies the points by the base matrix, and then by the scale.
 * As for any Hadamard matrix, the order is 1, 2 or a multiple of 4. */
typedef struct {
    fk_strided3 dst, src;
    ptrdiff_t groups, lines, width;
    fk_base_matrix base;
    double scale;
    char *buffer;
    fk_prefetch_range prefetch[2];
} fk_base_matmul_job;

typedef struct {
    int size;         /* of the working type */
    int lane_stages;  /* the stages inside one vector, which `radix` cannot do */
    int radix_stages; /* the most that `radix` should do at once */
    /* `in_register_stages` can do up to `vector_stages` further stages between vectors in one step.
     * It can also do exactly `blocked_stages` in two steps, which is fast only into aligned memory.
     */
    int vector_stages, blocked_stages;

    void (*in_register_stages)(const fk_in_register_job *job);
    void (*radix)(const fk_radix_job *job);
    void (*base_matmul)(const fk_base_matmul_job *job);
    /* The factors of a line are `step` bytes apart, which may be 0. */
    void (*multiply)(fk_view2d dst, fk_view2d src, fk_view2d factors, ptrdiff_t step,
                     ptrdiff_t lines, ptrdiff_t width);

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
typedef fk_hadamard_kernels fk_hadamard_table[FK_DTYPE_COUNT];
extern fk_hadamard_table fk_hadamard_tables[FK_ISA_COUNT];

typedef void fk_hadamard_installer(fk_hadamard_table table);
FK_DECLARE_PER_ISA(fk_hadamard_installer, fk_hadamard_kernels);

#endif
