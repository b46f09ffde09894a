#include "ops/hadamard/long_columns.h"

#include "core/layout.h"
#include "core/loops.h"
#include "ops/copy/plan.h"
#include "ops/hadamard/passes.h"

enum {
    /* Slabs with shorter runs are slower than the two transpositions. */
    LONG_RUN_BYTES = 64,
    /* A block and its copy stay in L2. */
    MAX_SIDE = 256,
    BLOCK_ITEMS = MAX_SIDE * MAX_SIDE,
};

/* The axes of a matrix that is cut into blocks. */
enum { BLOCK_COLUMN, COLUMN, BLOCK_ROW, ROW, BLOCK_AXES };

typedef struct {
    fk_axis_call call; /* for the columns in the temporary */
    char *temporary;
    ptrdiff_t temporary_items; /* of the working type */
    fk_loop rows, columns;
} column_job;

/* Some of a matrix's columns, as blocks. */
typedef struct {
    fk_view plain, transposed;
} blocks;

bool fk_has_long_columns(const fk_slab_plan *plan, const fk_hadamard_params *params,
                         const fk_array *out, const fk_array *in) {
    if (!plan->working || plan->unordered || !fk_has_one_axis(params) || params->block ||
        in->dtype != out->dtype)
        return false;
    const int axis = __builtin_ctzll(params->axes);
    ptrdiff_t run = 1, whole_run = 1;
    for (int other = 0; other < out->ndim; other++)
        if (fk_abs(out->strides[other]) < fk_abs(out->strides[axis]))
            run *= plan->slab.shape[other], whole_run *= out->shape[other];
    return run < whole_run && run * out->itemsize < LONG_RUN_BYTES;
}

/* A block that is not square has whole rows, without gaps between them. */
static void cut_into_blocks(blocks *b, const column_job *job, const fk_array *array, int operand,
                            const ptrdiff_t *shape, ptrdiff_t offset) {
    const ptrdiff_t down = job->rows.strides[operand], across = job->columns.strides[operand];
    const ptrdiff_t strides[] = {shape[COLUMN] * across, across, shape[ROW] * down, down};
    const fk_array whole = {array->data + offset, shape,      strides,
                            array->itemsize,      BLOCK_AXES, array->dtype};
    fk_view_of(&b->plain, &whole, shape);
    fk_view_of(&b->transposed, &whole, shape);
    b->transposed.strides[COLUMN] = shape[ROW] == shape[COLUMN] ? down : shape[ROW] * across;
    b->transposed.strides[ROW] = across;
}

/* Copies between the two views of the same blocks. */
static void transpose_in_place(const column_job *job, const fk_array *dst, const fk_array *src) {
    if (src->shape[ROW] == 1) return;
    const int threads = fk_thread_count(job->call.cpu, fk_array_bytes(src));
    fk_view slab, part, saved;
    fk_view_of(&slab, src, src->shape);
    fk_cut_slab(&slab, (ptrdiff_t[]){1, src->shape[COLUMN], 1, src->shape[ROW]},
                threads == 1 ? fk_min(job->temporary_items, BLOCK_ITEMS) : job->temporary_items,
                true);
    ptrdiff_t start[BLOCK_AXES] = {0};
    do {
        fk_slab_at(&part, src, slab.shape, start);
        fk_copy(job->call.cpu, fk_dense_view(&saved, job->temporary, src->dtype, &part.array),
                &part.array);
        fk_copy(job->call.cpu, fk_slab_at(&part, dst, slab.shape, start), &saved.array);
    } while (fk_next_slab(src, slab.shape, start));
}

/* A few columns at a time become contiguous in the temporary. */
static bool transform_columns(const column_job *job, const fk_array *transposed) {
    const fk_dtype work = fk_working_dtype(&job->call.params, transposed);
    const ptrdiff_t size = fk_dtype_size(work), length = job->rows.extent,
                    side = transposed->shape[ROW];
    const ptrdiff_t count = fk_min(transposed->shape[COLUMN], job->temporary_items / length);
    const ptrdiff_t slab[] = {1, count, length / side, side};
    ptrdiff_t start[BLOCK_AXES] = {0};
    bool fits = true;
    do {
        fk_view part;
        fk_slab_at(&part, transposed, slab, start);
        const ptrdiff_t strides[] = {0, length * size, side * size, size},
                        column_shape[] = {length, part.shape[COLUMN]},
                        column_strides[] = {size, length * size};
        const fk_array sums = {job->temporary, part.shape, strides, size, BLOCK_AXES, work},
                       columns = {job->temporary, column_shape, column_strides, size, 2, work};
        fk_cast(job->call.cpu, &(fk_copy_params){.is_cast = true}, &sums, &part.array);
        fits &= fk_transform_axis(&job->call, &columns, &columns, &columns);
        fits &= fk_narrow_sums(job->call.cpu, &part.array, &sums);
    } while (fk_next_slab(transposed, slab, start));
    return fits;
}

/* Chooses blocks for as many as possible of the columns that are `left`. */
static void choose_blocks(ptrdiff_t *shape, const column_job *job, ptrdiff_t left) {
    const ptrdiff_t items = fk_min(BLOCK_ITEMS, job->temporary_items), length = job->rows.extent;
    const bool takes_whole_rows =
        left < 2 * MAX_SIDE && left * job->columns.strides[FK_DST] == job->rows.strides[FK_DST];
    const int bits =
        takes_whole_rows ? fk_log2(items / left) : (int)fk_min(fk_log2(items) / 2, fk_log2(left));
    shape[ROW] = fk_min(fk_pow2(bits), length & -length), shape[BLOCK_ROW] = length / shape[ROW];
    shape[COLUMN] = takes_whole_rows ? left : shape[ROW];
    shape[BLOCK_COLUMN] = left / shape[COLUMN];
}

static bool transform_matrix(const column_job *job, const fk_array *out, const fk_array *in,
                             const ptrdiff_t *offsets) {
    bool fits = true;
    ptrdiff_t shape[BLOCK_AXES];
    for (ptrdiff_t done = 0; done < job->columns.extent;
         done += shape[BLOCK_COLUMN] * shape[COLUMN]) {
        choose_blocks(shape, job, job->columns.extent - done);
        blocks dst, src;
        cut_into_blocks(&dst, job, out, FK_DST, shape,
                        offsets[FK_DST] + done * job->columns.strides[FK_DST]);
        cut_into_blocks(&src, job, in, FK_SRC, shape,
                        offsets[FK_SRC] + done * job->columns.strides[FK_SRC]);
        if (in->data == out->data)
            transpose_in_place(job, &dst.transposed.array, &dst.plain.array);
        else
            fk_copy(job->call.cpu, &dst.transposed.array, &src.plain.array);
        fits &= transform_columns(job, &dst.transposed.array);
        transpose_in_place(job, &dst.plain.array, &dst.transposed.array);
    }
    return fits;
}

bool fk_transform_long_columns(const fk_slab_plan *plan, fk_cpu_context *cpu,
                               const fk_hadamard_params *params, const fk_array *out,
                               const fk_array *in) {
    const int axis = __builtin_ctzll(params->axes);
    if (in->shape[axis] < out->shape[axis]) fk_copy_padded(cpu, out, in, axis), in = out;
    fk_loops batch = {0};
    for (int other = 0; other < out->ndim; other++)
        if (other != axis)
            fk_loops_add(&batch,
                         (fk_loop){out->shape[other], {out->strides[other], in->strides[other]}});
    fk_loops_simplify(&batch, FK_DST);
    column_job job = {{cpu, *params, .axis = 0},
                      plan->working,
                      fk_array_size(&plan->slab.array),
                      {out->shape[axis], {out->strides[axis], in->strides[axis]}},
                      fk_loops_take(&batch, 0)};
    if (params->bases) job.call.params.bases += axis;
    fk_cursor at;
    fk_cursor_seek(&at, &batch, 0);
    bool fits = true;
    for (ptrdiff_t left = fk_loops_size(&batch); left; left--, fk_cursor_advance(&at, &batch))
        fits &= transform_matrix(&job, out, in, at.offsets);
    return fits;
}
