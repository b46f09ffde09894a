#include "core/intmath.h"
#include "guarded.h"
#include "ops/reduce/kernels.h"

enum { MOST_SLICES = 1024 };

/* Few distinct values, so that there are ties: the type's ends, zeros, infinities and NaN. */
static int64_t contested(fk_dtype dtype, bool with_nan) {
    const int64_t largest = fk_largest_signed(fk_dtype_size(dtype)), sign = noise(2) ? ~largest : 0;
    if (with_nan && noise(40) == 0)
        return fk_is_float(dtype) ? sign | (fk_infinity(dtype) + 1) : ~largest;
    if (noise(40) == 0) return fk_is_float(dtype) ? sign | fk_infinity(dtype) : largest - noise(2);
    return dtype == FK_BOOL ? (noise(30) == 0) * 7 : dtype == FK_TIME ? noise(9) : sign | noise(9);
}

static void check_scan(harness *h, fk_reduce_kernel *kernel, fk_scan scan, ptrdiff_t between_slices,
                       ptrdiff_t between_items, int at) {
    static _Alignas(64) char states[2][2 * FK_SCAN_BYTES];
    static int64_t got[2][MOST_SLICES], want[2][MOST_SLICES];
    const ptrdiff_t size = fk_dtype_size(scan.dtype);
    const ptrdiff_t span =
        (scan.count - 1) * between_slices + (scan.length - 1) * between_items + size;
    char *data = place(h->source, span, at);
    const bool with_nan = noise(2);
    for (ptrdiff_t i = 0; i < span; i += size)
        fk_write_bits(data + i, size, contested(scan.dtype, with_nan));
    scan.data = data;
    for (int g = 0; g < 2; g++)
        scan.goals[g].found = (char *)want[g], scan.goals[g].state = states[g];
    fk_scan_strided(&scan, between_slices, between_items);
    for (int g = 0; g < 2; g++) scan.goals[g].found = (char *)got[g];
    kernel(&scan);
    bool is_right = true;
    for (int g = 0; g < scan.goal_count; g++) {
        const fk_ordering order = {scan.dtype, scan.goals[g].extreme, scan.nan};
        for (ptrdiff_t i = 0; i < scan.count; i++)
            is_right &=
                scan.wants_index
                    ? got[g][i] == want[g][i]
                    : fk_rank(fk_read_bits((char *)got[g] + i * size, size), size, order) ==
                          fk_rank(fk_read_bits((char *)want[g] + i * size, size), size, order);
    }
    expect(h, is_right,
           "scan of dtype %d for %d, NaN rule %d, index %d, %td slices %td apart, %td items %td "
           "apart, placement %d",
           scan.dtype, scan.goals[0].extreme, scan.nan, scan.wants_index, scan.count,
           between_slices, scan.length, between_items, at);
}

static void check_variant(harness *h, fk_scan scan) {
    const fk_reduce_kernels *kernels = fk_reduce_tables[h->isa](
        (fk_ordering){scan.dtype, scan.goals[0].extreme, scan.nan}, scan.wants_index);
    const ptrdiff_t size = fk_dtype_size(scan.dtype), lanes = kernels->lanes;
    /* Every length to six vectors, and then strides that cross the edges of steps and blocks. */
    for (ptrdiff_t n = 1; n <= 140 * lanes; n += n < 6 * lanes ? 1 : 13 * lanes + 1) {
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
            const ptrdiff_t few = 1 + noise(9), step = (2 + noise(4)) * size;
            scan.length = n, scan.count = n > 6 * lanes ? 1 : few, scan.stride = n * size;
            check_scan(h, kernels->rows, scan, scan.stride, size, at);
            if (size >= 4 && n >= 4 * lanes && n <= 20 * lanes) { /* these are searched together */
                fk_scan many = scan;
                many.count = lanes - 1 + few;
                check_scan(h, kernels->rows, many, scan.stride, size, at);
            }
            scan.stride = n * step, scan.step = step;
            if (n >= lanes && kernels->stepped_rows)
                check_scan(h, kernels->stepped_rows, scan, scan.stride, step, at);
            if (n < lanes || n > 6 * lanes) continue;
            scan.length = few, scan.count = n;
            if (kernels->stepped_columns)
                check_scan(h, kernels->stepped_columns, scan, step, scan.stride, at);
            scan.stride = n * size;
            scan.row_by_row = noise(2), scan.ahead = noise(2) * 4096;
            check_scan(h, kernels->columns, scan, size, scan.stride, at);
        }
    }
}

void check_reduce_kernels(harness *h) {
    for (fk_dtype dtype = FK_BOOL; dtype <= FK_TIME; dtype++) {
        if (fk_is_complex(dtype)) continue;
        fk_scan scan = {.dtype = dtype,
                        .wants_index = true,
                        .goal_count = 1,
                        .goals = {{.extreme = FK_ABSMAX}, {.extreme = FK_MAX}}};
        check_variant(h, scan);
        for (int variant = 0; variant < 4; variant++) {
            scan.wants_index = variant % 2, scan.goals[0].extreme = variant / 2 ? FK_MIN : FK_MAX;
            scan.nan = FK_NAN_WINS;
            for (scan.goal_count = 1 + variant / 2; scan.goal_count > 0; scan.goal_count--)
                check_variant(h, scan);
            scan.goal_count = 1, scan.nan = scan.wants_index ? FK_NAN_AS_WORST : FK_NAN_LOSES;
            if (fk_is_float(dtype) || (dtype == FK_TIME && !scan.wants_index))
                check_variant(h, scan);
        }
    }
}
