#include "ops/reduce/gather.h"

#include <string.h>

#include "convert/conversion.h"
#include "core/intmath.h"
#include "core/prefetch.h"
#include "core/thread_pool.h"
#include "ops/copy/copy2d.h"

_Static_assert(sizeof(fk_reduce_scratch) <= FK_SCRATCH_BYTES, "a reduction fits the scratch");

enum {
    /* The bytes gathered at a time: few enough for gathering and reducing to overlap with memory
       accesses. */
    BUFFER_BYTES = 4 << 10,
    /* In bytes. Shorter slices are faster turned into columns than reduced one by one. */
    LONG_FOR_INDEX = 160,
    LONG_FOR_VALUE = 96,
    LONG_FOR_BOOL = 16,
    /* Fewer rows than this in a job of columns would spend most of it on the state. */
    BUFFERED_ROWS = 16,
    /* This many bools are reduced first, since they are likely to decide every slice. */
    DECIDING_BOOLS = 32,
    /* Smaller inputs are likely to be in L2 or L3, where prefetches only cost time. */
    IN_L2_BYTES = 512 << 10,
    IN_L3_BYTES = 8 << 20,
};

void fk_plan_gather(fk_gather_plan *gather, ptrdiff_t length, ptrdiff_t count,
                    const fk_reduce_job *job) {
    ptrdiff_t size = gather->size, lanes = gather->kernels->lanes;
    if (gather->run > 1) {
        const ptrdiff_t slices =
            fk_max(2 * BUFFER_BYTES / (fk_min(length, BUFFERED_ROWS) * size), 4 * lanes);
        gather->as_rows = false, gather->is_buffered = true;
        gather->max_slices =
            fk_max(fk_min(slices, BUFFER_BYTES / size) / gather->run, 1) * gather->run;
        return;
    }
    bool items_are_finer =
        fk_abs(gather->between_items) < fk_abs(gather->between_slices) || !gather->between_slices;
    /* The search of a row without branches takes four vectors at a time. */
    const ptrdiff_t step_bytes = fk_max(4 * lanes * size, 2 * FK_CACHE_LINE);
    const ptrdiff_t long_bytes = job->dtype == FK_BOOL ? LONG_FOR_BOOL
                                 : !job->wants_index   ? LONG_FOR_VALUE
                                 : size >= 4           ? step_bytes
                                                       : fk_min(step_bytes, LONG_FOR_INDEX);
    bool is_short = length * size < long_bytes;
    if (count < lanes)
        gather->as_rows = !is_short || count <= length / 2 || count == 1;
    else
        gather->as_rows = !is_short && items_are_finer;

    ptrdiff_t step = gather->as_rows ? gather->between_items : gather->between_slices;
    bool transposes = gather->as_rows ? count > 1 && gather->between_slices == size
                                      : gather->between_items == size;
    const bool kernel_can_swap = !gather->as_rows && step == size && lanes > 1 && count >= lanes;
    gather->is_buffered = gather->is_swapped
                              ? !kernel_can_swap
                              : step != size && (transposes || !gather->kernels->stepped_rows);

    ptrdiff_t limit = FK_JOB_BYTES >> fk_log2(size);
    if (gather->is_buffered && (count >= lanes || (gather->is_swapped && step == size))) {
        ptrdiff_t rows =
            gather->as_rows || items_are_finer ? length : fk_min(length, BUFFERED_ROWS);
        ptrdiff_t fitting = BUFFER_BYTES / (rows * size);
        limit = fk_min(limit, gather->as_rows ? fitting : fk_max(fitting & -lanes, 2 * lanes));
    }
    gather->max_slices = fk_max(1, fk_min(limit, FK_JOB_SLICES));
}

static ptrdiff_t column_prefetch_offset(const fk_gather_plan *gather, const fk_reduce_job *job) {
    enum {
        /* Rows this wide lose little without prefetches, even if they are in no cache. */
        WIDE_ROW_BYTES = 4096,
        /* A hardware prefetcher that follows rows also follows a group of rows this short. */
        FOLLOWED_ROW_BYTES = 128,
        /* Otherwise the next row group may be too near to arrive in time. */
        NEXT_GROUP_ROWS = 4,
        AHEAD_BYTES = 16 << 10,
        FEW_ROWS = 16,
    };
    const ptrdiff_t bytes = job->count * gather->size;
    if (gather->input_bytes < (bytes < WIDE_ROW_BYTES ? IN_L2_BYTES : IN_L3_BYTES)) return 0;
    /* With so few rows, the next job's columns come before any later row. */
    if (job->length <= FEW_ROWS && fk_abs(job->stride) > bytes) return bytes;
    bool is_followed = bytes <= FOLLOWED_ROW_BYTES && job->prefetch_mode == FK_NO_PREFETCH;
    return job->stride * fk_max(NEXT_GROUP_ROWS, is_followed ? 0 : AHEAD_BYTES >> fk_log2(bytes));
}

/* A processor whose hardware prefetcher follows rows reads memory a fifth faster in order. That
 * outweighs the extra work only for values, in rows of medium length, from far beyond the cache. */
static bool goes_row_by_row(const fk_gather_plan *gather, const fk_reduce_job *job) {
    enum { MIN_ROW_BYTES = 1024, MAX_ROW_BYTES = 4096, UNCACHED_BYTES = 48 << 20 };
    return !job->wants_index && job->n_extrema == 1 && job->prefetch_mode == FK_NO_PREFETCH &&
           gather->input_bytes >= UNCACHED_BYTES && gather->size >= 4 &&
           job->stride == job->count * gather->size && job->stride >= MIN_ROW_BYTES &&
           job->stride <= MAX_ROW_BYTES;
}

/* Gathering alternates with reducing, so memory would be idle unless the next part, `offset` bytes
 * further on, were prefetched. A reduction of columns prefetches it line by line while it reads the
 * buffer. */
static void prefetch_next(const fk_copy2d *matrix, ptrdiff_t offset, fk_reduce_job *columns) {
    ptrdiff_t reaches[2] = {(matrix->rows - 1) * matrix->src_row,
                            (matrix->columns - 1) * matrix->src_column};
    ptrdiff_t span = fk_abs(reaches[0]) + fk_abs(reaches[1]);
    if (span > matrix->rows * matrix->columns * matrix->item * 3 / 2) return;
    offset += fk_min(reaches[0], 0) + fk_min(reaches[1], 0);
    if (columns)
        columns->prefetch_offset = (intptr_t)matrix->src - (intptr_t)matrix->dst + offset;
    else
        fk_prefetch_run(matrix->src, offset, span);
}

FK_INLINE bool all_start_with_nan(const fk_reduce_job *job, ptrdiff_t between_slices, int size) {
    for (ptrdiff_t slice = 0; slice < job->count; slice++) {
        int64_t first = fk_read_bits(job->data + slice * between_slices, size);
        if (!fk_is_nan(first, job->dtype, size)) return false;
    }
    return true;
}

bool fk_exit_on_leading_nan(const fk_reduce_job *job, ptrdiff_t between_slices, ptrdiff_t size) {
    if (job->first_index || job->nan != FK_NAN_WINS || !job->wants_index) return false;
    bool early_exit = size == 8   ? all_start_with_nan(job, between_slices, 8)
                      : size == 4 ? all_start_with_nan(job, between_slices, 4)
                                  : all_start_with_nan(job, between_slices, (int)size);
    for (int e = 0; early_exit && e < job->n_extrema; e++)
        memset(job->extrema[e].found, 0, job->count * sizeof(int64_t));
    return early_exit;
}

/* Gathers items in the other byte order for the job. Rows that lie end to end need no other copy
 * than the swap, and the kernel then prefetches the next ones while it reads the buffer. */
static void gather_swapped(const fk_gather_plan *gather, const fk_copy2d *matrix,
                           fk_reduce_job *job) {
    const ptrdiff_t size = gather->size, items = job->length * job->count;
    if (gather->as_rows && matrix->src_column == size &&
        (matrix->rows == 1 || matrix->src_row == matrix->dst_row)) {
        fk_convert_tables[gather->isa].swap(matrix->dst, matrix->src, items, (int)size);
        job->prefetch_mode = FK_PREFETCH_ONE_STREAM;
        job->lead_bytes = (intptr_t)matrix->src - (intptr_t)matrix->dst + 2 * items * size;
        return;
    }
    fk_run_copy2d(gather->isa, matrix);
    fk_swap_in_place(gather->isa, matrix->dst, items, (int)size);
}

static bool reduce_buffered(const fk_gather_plan *gather, const fk_reduce_job *whole,
                            char *buffer) {
    const ptrdiff_t size = gather->size, length = whole->length, slices = whole->count;
    const ptrdiff_t runs = gather->run > 1 ? slices / gather->run : slices;
    fk_reduce_job job = *whole;
    job.data = buffer;
    job.prefetch_mode = FK_NO_PREFETCH, job.prefetch_offset = 0, job.is_swapped = false;
    if (!gather->as_rows) job.count = fk_max(slices, gather->kernels->lanes);
    bool fits = length * job.count * size <= (gather->is_swapped ? 1 : 4) * BUFFER_BYTES;
    /* Each row ends with a search, so rows get longer pieces where memory need not keep up. */
    ptrdiff_t piece_bytes = gather->as_rows && slices > 1 && gather->input_bytes < IN_L3_BYTES
                                ? 2 * BUFFER_BYTES
                                : BUFFER_BYTES;
    ptrdiff_t piece = fits ? length : fk_max(piece_bytes / (job.count * size), BUFFERED_ROWS);
    ptrdiff_t first_piece = whole->dtype == FK_BOOL ? DECIDING_BOOLS : piece;
    for (ptrdiff_t done = 0; done < length; done += job.length, job.first_index += job.length) {
        job.length = fk_min(done ? piece : first_piece, length - done);
        job.stride = (gather->as_rows ? job.length : job.count) * size;
        fk_copy2d matrix = {buffer,
                            whole->data + done * gather->between_items,
                            runs,
                            job.length,
                            gather->run * size,
                            .dst_row = gather->as_rows ? job.stride : gather->run * size,
                            .dst_column = gather->as_rows ? size : job.stride,
                            .src_row = gather->between_slices,
                            .src_column = gather->between_items};
        if (slices * job.length * size >= BUFFER_BYTES / 2 &&
            !(gather->is_swapped && gather->as_rows))
            prefetch_next(&matrix,
                          piece < length ? piece * gather->between_items
                                         : runs * gather->between_slices,
                          gather->as_rows ? NULL : &job);
        if (gather->is_swapped)
            gather_swapped(gather, &matrix, &job);
        else
            fk_run_copy2d(gather->isa, &matrix);
        if ((gather->as_rows ? gather->kernels->rows : gather->kernels->columns)(&job)) return true;
    }
    return false;
}

bool fk_reduce_slices(const fk_gather_plan *gather, fk_reduce_job *job,
                      fk_reduce_scratch *scratch) {
    const fk_reduce_kernels *kernels = gather->kernels;
    job->is_swapped = gather->is_swapped;
    if (gather->run > 1 || (gather->is_swapped && gather->is_buffered))
        return reduce_buffered(gather, job, scratch->buffer);
    if ((gather->as_rows || gather->is_buffered) &&
        fk_exit_on_leading_nan(job, gather->between_slices, gather->size))
        return true;
    job->stride = gather->as_rows ? gather->between_slices : gather->between_items;
    job->step = gather->as_rows ? gather->between_items : gather->between_slices;
    if (!gather->as_rows)
        job->prefetch_offset = column_prefetch_offset(gather, job),
        job->row_by_row = goes_row_by_row(gather, job);
    bool fills_a_vector = (gather->as_rows ? job->length : job->count) >= kernels->lanes;
    if (job->step == gather->size && (gather->as_rows || fills_a_vector))
        return (gather->as_rows ? kernels->rows : kernels->columns)(job);
    if (!gather->is_buffered && fills_a_vector)
        return (gather->as_rows ? kernels->stepped_rows : kernels->stepped_columns)(job);
    return reduce_buffered(gather, job, scratch->buffer);
}
