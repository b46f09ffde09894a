#include "ops/reduce/gather.h"

#include <string.h>

#include "ops/copy/copy2d.h"
#include "core/intmath.h"
#include "core/thread_pool.h"
#include "core/prefetch.h"

_Static_assert(sizeof(fk_reduce_scratch) <= FK_SCRATCH_BYTES, "a reduction fits the scratch");

enum {
    /* Staged at a time: small enough for staging and scanning to overlap with memory. */
    STAGE_BYTES = 4 << 10,
    /* In bytes. Shorter slices are faster turned into columns than reduced one by one. */
    LONG_FOR_INDEX = 160,
    LONG_FOR_VALUE = 96,
    LONG_FOR_BOOL = 16,
    /* Fewer rows than this in a scan of columns would spend most of it on the state. */
    STAGED_ROWS = 16,
    /* This many bools are tried first, since they may well settle every slice. */
    DECIDING_BOOLS = 32,
    /* Smaller inputs are likely to be in L2, or in L3, where hints only cost. */
    IN_L2_BYTES = 512 << 10,
    IN_L3_BYTES = 8 << 20,
};

void fk_choose_feed(fk_feed *feed, ptrdiff_t length, ptrdiff_t count, const fk_scan *scan) {
    ptrdiff_t size = feed->size, lanes = feed->kernels->lanes;
    bool items_are_finer = fk_abs(feed->between_items) < fk_abs(feed->between_slices);
    ptrdiff_t long_bytes = scan->dtype == FK_BOOL ? LONG_FOR_BOOL
                           : scan->wants_index    ? LONG_FOR_INDEX
                                                  : LONG_FOR_VALUE;
    bool is_short = length * size < long_bytes;
    if (count < lanes)
        feed->as_rows = !is_short || count <= length / 2 || count == 1;
    else
        feed->as_rows = !is_short && items_are_finer;

    ptrdiff_t step = feed->as_rows ? feed->between_items : feed->between_slices;
    bool transposes =
        feed->as_rows ? count > 1 && feed->between_slices == size : feed->between_items == size;
    feed->staged = step != size && (transposes || !feed->kernels->stepped_rows);

    ptrdiff_t most = FK_SCAN_BYTES >> fk_log2(size);
    if (feed->staged && count >= lanes) {
        ptrdiff_t rows = feed->as_rows || items_are_finer ? length : fk_min(length, STAGED_ROWS);
        ptrdiff_t fitting = STAGE_BYTES / (rows * size);
        most = fk_min(most, feed->as_rows ? fitting : fk_max(fitting & -lanes, 2 * lanes));
    }
    feed->most_slices = fk_max(1, fk_min(most, FK_SCAN_SLICES));
}

static ptrdiff_t ahead_of_columns(const fk_feed *feed, const fk_scan *scan) {
    enum {
        /* Rows this wide lose little without hints, even if they are in no cache after all. */
        WIDE_ROW_BYTES = 4096,
        /* A processor that needs no hints for rows follows a band of rows this short, too. */
        FOLLOWED_ROW_BYTES = 128,
        /* Otherwise the next band may be too near to arrive in time. */
        NEXT_BAND_ROWS = 4,
        AHEAD_BYTES = 16 << 10,
    };
    const ptrdiff_t bytes = scan->count * feed->size;
    if (feed->input_bytes < (bytes < WIDE_ROW_BYTES ? IN_L2_BYTES : IN_L3_BYTES)) return 0;
    bool is_followed = bytes <= FOLLOWED_ROW_BYTES && scan->fetching == FK_UNHINTED;
    return scan->stride * fk_max(NEXT_BAND_ROWS, is_followed ? 0 : AHEAD_BYTES >> fk_log2(bytes));
}

/* A processor that needs no hints for rows reads memory a fifth faster in order. That outweighs the
 * extra work only for values, in rows of a middling length, from far beyond the cache. */
static bool goes_row_by_row(const fk_feed *feed, const fk_scan *scan) {
    enum { LEAST_ROW_BYTES = 1024, MOST_ROW_BYTES = 4096, UNCACHED_BYTES = 48 << 20 };
    return !scan->wants_index && scan->goal_count == 1 && scan->fetching == FK_UNHINTED &&
           feed->input_bytes >= UNCACHED_BYTES && feed->size >= 4 &&
           scan->stride == scan->count * feed->size && scan->stride >= LEAST_ROW_BYTES &&
           scan->stride <= MOST_ROW_BYTES;
}

/* Staging alternates with scanning, so memory would idle unless the next part, `offset` further
 * on, were on its way. A scan of columns asks for it line by line while it reads the stage. */
static void prefetch_next(const fk_plane *plane, ptrdiff_t offset, fk_scan *columns) {
    ptrdiff_t reaches[2] = {(plane->rows - 1) * plane->src_row,
                            (plane->columns - 1) * plane->src_column};
    ptrdiff_t span = fk_abs(reaches[0]) + fk_abs(reaches[1]);
    if (span > plane->rows * plane->columns * plane->item) return;
    offset += fk_min(reaches[0], 0) + fk_min(reaches[1], 0);
    if (columns)
        columns->ahead = (intptr_t)plane->src - (intptr_t)plane->dst + offset;
    else
        fk_prefetch_run(plane->src, offset, span);
}

FK_INLINE bool all_start_with_nan(const fk_scan *scan, ptrdiff_t between_slices, int size) {
    for (ptrdiff_t slice = 0; slice < scan->count; slice++) {
        int64_t first = fk_read_bits(scan->data + slice * between_slices, size);
        if (!fk_is_nan(first, scan->dtype, size)) return false;
    }
    return true;
}

bool fk_settle_by_first_items(const fk_scan *scan, ptrdiff_t between_slices, ptrdiff_t size) {
    if (scan->first_index || scan->nan != FK_NAN_WINS || !scan->wants_index) return false;
    bool settled = size == 8   ? all_start_with_nan(scan, between_slices, 8)
                   : size == 4 ? all_start_with_nan(scan, between_slices, 4)
                               : all_start_with_nan(scan, between_slices, (int)size);
    for (int g = 0; settled && g < scan->goal_count; g++)
        memset(scan->goals[g].found, 0, scan->count * sizeof(int64_t));
    return settled;
}

static bool scan_staged(const fk_feed *feed, const fk_scan *whole, char *stage) {
    const ptrdiff_t size = feed->size, length = whole->length, slices = whole->count;
    fk_scan scan = *whole;
    scan.data = stage;
    scan.fetching = FK_UNHINTED, scan.ahead = 0;
    if (!feed->as_rows) scan.count = fk_max(slices, feed->kernels->lanes);
    bool fits = length * scan.count * size <= 4 * STAGE_BYTES;
    /* Each row ends with a search, so rows get longer pieces where memory need not keep up. */
    ptrdiff_t staged = feed->as_rows && slices > 1 && feed->input_bytes < IN_L3_BYTES
                           ? 2 * STAGE_BYTES
                           : STAGE_BYTES;
    ptrdiff_t piece = fits ? length : fk_max(staged / (scan.count * size), STAGED_ROWS);
    ptrdiff_t first_piece = whole->dtype == FK_BOOL ? DECIDING_BOOLS : piece;
    for (ptrdiff_t done = 0; done < length; done += scan.length, scan.first_index += scan.length) {
        scan.length = fk_min(done ? piece : first_piece, length - done);
        scan.stride = (feed->as_rows ? scan.length : scan.count) * size;
        fk_plane plane = {stage,
                          whole->data + done * feed->between_items,
                          slices,
                          scan.length,
                          size,
                          .dst_row = feed->as_rows ? scan.stride : size,
                          .dst_column = feed->as_rows ? size : scan.stride,
                          .src_row = feed->between_slices,
                          .src_column = feed->between_items};
        if (slices * scan.length * size >= STAGE_BYTES / 2)
            prefetch_next(&plane,
                          piece < length ? piece * feed->between_items
                                         : slices * feed->between_slices,
                          feed->as_rows ? NULL : &scan);
        fk_copy_plane(feed->isa, &plane);
        if ((feed->as_rows ? feed->kernels->rows : feed->kernels->columns)(&scan)) return true;
    }
    return false;
}

bool fk_feed_slices(const fk_feed *feed, fk_scan *scan, fk_reduce_scratch *scratch) {
    const fk_reduce_kernels *kernels = feed->kernels;
    if ((feed->as_rows || feed->staged) &&
        fk_settle_by_first_items(scan, feed->between_slices, feed->size))
        return true;
    scan->stride = feed->as_rows ? feed->between_slices : feed->between_items;
    scan->step = feed->as_rows ? feed->between_items : feed->between_slices;
    if (!feed->as_rows)
        scan->ahead = ahead_of_columns(feed, scan), scan->row_by_row = goes_row_by_row(feed, scan);
    bool fills_a_vector = (feed->as_rows ? scan->length : scan->count) >= kernels->lanes;
    if (scan->step == feed->size && (feed->as_rows || fills_a_vector))
        return (feed->as_rows ? kernels->rows : kernels->columns)(scan);
    if (!feed->staged && fills_a_vector)
        return (feed->as_rows ? kernels->stepped_rows : kernels->stepped_columns)(scan);
    return scan_staged(feed, scan, scratch->stage);
}
