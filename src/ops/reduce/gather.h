/* Feeds slices of any layout to the kernels, on one thread. */
#ifndef FK_OPS_REDUCE_GATHER_H
#define FK_OPS_REDUCE_GATHER_H

#include "ops/reduce/kernels.h"

/* What a thread's scratch holds during a reduction. */
typedef struct {
    struct {
        _Alignas(FK_CACHE_LINE) char state[2 * FK_SCAN_BYTES];
        int64_t found[FK_SCAN_SLICES];
    } goals[2];
    _Alignas(FK_CACHE_LINE) char stage[64 << 10];
} fk_reduce_scratch;

/* Items that are not contiguous in either direction, or only in short runs, pass through L1 on
 * their way: as rows if the slices are long, or else turned into columns. */
typedef struct {
    fk_isa isa;
    const fk_reduce_kernels *kernels;
    ptrdiff_t size, between_items, between_slices, input_bytes;
    bool as_rows, staged;
    ptrdiff_t most_slices; /* in one scan */
} fk_feed;

/* Chooses how to scan `count` slices of `length` items. The fields above `as_rows` are given. */
void fk_choose_feed(fk_feed *feed, ptrdiff_t length, ptrdiff_t count, const fk_scan *scan);

/* Runs `scan`, whose stride and step it sets. Where fewer slices than a vector's lanes go as
 * columns, the results of a whole vector are written. True if no later item could change any
 * answer. */
bool fk_feed_slices(const fk_feed *feed, fk_scan *scan, fk_reduce_scratch *scratch);

/* Data that is missing throughout is answered from the first item of each slice. False if some
 * slice needs a scan. */
bool fk_settle_by_first_items(const fk_scan *scan, ptrdiff_t between_slices, ptrdiff_t size);

#endif
