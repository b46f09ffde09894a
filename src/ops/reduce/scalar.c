/* The reduce kernels in plain C: the fallback, and the oracle for the vector kernels. The state is
 * each slice's best item so far. */
#include "ops/reduce/kernels.h"

fk_reduce_lookup *fk_reduce_tables[FK_ISA_COUNT];

FK_INLINE void scan_slices(const fk_scan *scan, const fk_scan_goal *goal, ptrdiff_t between_slices,
                           ptrdiff_t between_items, fk_dtype dtype) {
    const ptrdiff_t size = fk_dtype_size(dtype);
    const fk_ordering order = {dtype, goal->extreme, scan->nan};
    const int64_t top = dtype == FK_BOOL ? fk_rank(goal->extreme != FK_MIN, 1, order) : INT64_MAX;
    const ptrdiff_t length = scan->length;
    for (ptrdiff_t slice = 0; slice < scan->count; slice++) {
        const char *items = scan->data + slice * between_slices;
        char *state = goal->state + slice * size;
        int64_t best = fk_read_bits(scan->first_index ? state : items, size);
        int64_t best_rank = fk_rank(best, size, order), index = scan->first_index ? -1 : 0;
        for (ptrdiff_t i = 0; i < length && best_rank != top; i++) {
            int64_t item = fk_read_bits(items + i * between_items, size);
            int64_t rank = fk_rank(item, size, order);
            if (rank > best_rank) best = item, best_rank = rank, index = scan->first_index + i;
        }
        fk_write_bits(state, size, best);
        if (!scan->wants_index)
            fk_write_bits(goal->found + slice * size, size, dtype == FK_BOOL ? best != 0 : best);
        else if (index >= 0)
            ((int64_t *)goal->found)[slice] = index;
    }
}

void fk_scan_strided(const fk_scan *scan, ptrdiff_t slices, ptrdiff_t items) {
    for (const fk_scan_goal *goal = scan->goals; goal < scan->goals + scan->goal_count; goal++) {
        switch (scan->dtype) {
        case FK_BOOL: scan_slices(scan, goal, slices, items, FK_BOOL); break;
        case FK_INT8: scan_slices(scan, goal, slices, items, FK_INT8); break;
        case FK_INT16: scan_slices(scan, goal, slices, items, FK_INT16); break;
        case FK_INT32: scan_slices(scan, goal, slices, items, FK_INT32); break;
        case FK_INT64: scan_slices(scan, goal, slices, items, FK_INT64); break;
        case FK_UINT8: scan_slices(scan, goal, slices, items, FK_UINT8); break;
        case FK_UINT16: scan_slices(scan, goal, slices, items, FK_UINT16); break;
        case FK_UINT32: scan_slices(scan, goal, slices, items, FK_UINT32); break;
        case FK_UINT64: scan_slices(scan, goal, slices, items, FK_UINT64); break;
        case FK_FLOAT16: scan_slices(scan, goal, slices, items, FK_FLOAT16); break;
        case FK_BFLOAT16: scan_slices(scan, goal, slices, items, FK_BFLOAT16); break;
        case FK_FLOAT32: scan_slices(scan, goal, slices, items, FK_FLOAT32); break;
        case FK_FLOAT64: scan_slices(scan, goal, slices, items, FK_FLOAT64); break;
        default: scan_slices(scan, goal, slices, items, FK_TIME);
        }
    }
}

static bool scan_rows(const fk_scan *scan) {
    fk_scan_strided(scan, scan->stride, fk_dtype_size(scan->dtype));
    return false;
}

/* A few rows at a time, so that each cache line serves all of its columns before it is evicted. */
static bool scan_columns(const fk_scan *scan) {
    enum { ROWS = 8 };
    fk_scan band = *scan;
    for (ptrdiff_t row = 0; row < scan->length; row += ROWS) {
        band.data = scan->data + row * scan->stride;
        band.length = scan->length - row < ROWS ? scan->length - row : ROWS;
        band.first_index = scan->first_index + row;
        fk_scan_strided(&band, fk_dtype_size(scan->dtype), scan->stride);
    }
    return false;
}

const fk_reduce_kernels *fk_reduce_kernels_scalar(fk_ordering order, bool wants_index) {
    static const fk_reduce_kernels kernels = {scan_rows, scan_columns, .lanes = 1};
    return (void)order, (void)wants_index, &kernels;
}
