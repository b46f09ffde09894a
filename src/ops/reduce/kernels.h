/* The serial inner loops of the reduce family. */
#ifndef FK_OPS_REDUCE_KERNELS_H
#define FK_OPS_REDUCE_KERNELS_H

#include "core/cpu.h"
#include "core/ordering.h"

/* A scan has at most this many slices, and at most this many bytes of them side by side: the state
 * of such a row of columns (16 KiB) stays in L1 beside the rows being read. */
enum { FK_SCAN_SLICES = 4096, FK_SCAN_BYTES = 8 << 10 };

typedef struct {
    fk_extreme extreme;
    char *found; /* per slice: an aligned int64_t index, or else the winning value */
    char *state; /* 2 * FK_SCAN_BYTES, aligned, in the kernel's own format */
} fk_scan_goal;

/* How a scan of rows prefetches. */
typedef enum {
    FK_UNHINTED,
    FK_AS_ONE_STREAM,
    FK_AS_SEVERAL_STREAMS, /* for an input far larger than the cache, read in order with no gaps */
} fk_fetching;

/* Finds the winner of each of `count` slices of `length` items. A long slice may come in several
 * scans, in order: all but the first resume from the same `state` and `found`. */
typedef struct {
    const char *data;
    ptrdiff_t length, count;
    ptrdiff_t stride; /* between rows: the slices of `rows`, or the items of `columns` */
    ptrdiff_t step;   /* along a row, for the stepped kernels */
    ptrdiff_t ahead;  /* a scan of columns prefetches this far from what it reads, unless it is 0 */
    ptrdiff_t first_index; /* of the first item; a scan resumes if this is not 0 */
    fk_dtype dtype;
    fk_nan_rule nan;
    bool wants_index;
    bool row_by_row; /* columns are read in the order of memory, rather than in bands */
    fk_fetching fetching;
    int goal_count;
    fk_scan_goal goals[2];
} fk_scan;

/* A kernel may return true if no later item could change any answer. */
typedef bool fk_reduce_kernel(const fk_scan *scan);

typedef struct {
    fk_reduce_kernel *rows;    /* each slice is contiguous */
    fk_reduce_kernel *columns; /* the slices are adjacent, and there are at least `lanes` of them */
    /* NULL, or the same for rows of at least `lanes` items that are `step` bytes apart. They share
     * their state with the others. */
    fk_reduce_kernel *stepped_rows, *stepped_columns;
    ptrdiff_t lanes;
} fk_reduce_kernels;

/* The kernels for an ordering; a minimum and a maximum have the same ones. Magnitudes and
 * FK_NAN_AS_WORST come only with indices, and FK_NAN_LOSES only without. */
typedef const fk_reduce_kernels *fk_reduce_lookup(fk_ordering order, bool wants_index);

/* The plain C kernel, for any strides. It is the quickest to start. */
void fk_scan_strided(const fk_scan *scan, ptrdiff_t between_slices, ptrdiff_t between_items);

extern fk_reduce_lookup *fk_reduce_tables[FK_ISA_COUNT];
fk_reduce_lookup fk_reduce_kernels_scalar, fk_reduce_kernels_neon, fk_reduce_kernels_avx2,
    fk_reduce_kernels_avx512;

#endif
