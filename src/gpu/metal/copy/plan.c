/* Items move as the widest words that their alignment allows. */
#include "core/layout.h"
#include "gpu/metal/ops.h"

static void copy_no_overlap(Encoder *encoder, const BufferView *dst, const BufferView *src) {
    enum { WIDEST_WORD = 16 };
    fk_loops words = {0};
    for (int axis = 0; axis < dst->array.ndim; axis++)
        fk_loops_add(&words, (fk_loop){dst->array.shape[axis],
                                       {dst->array.strides[axis], src->array.strides[axis]}});
    fk_loops_simplify(&words, DST);
    ptrdiff_t run = dst->array.itemsize;
    if (words.count && words.at[0].strides[DST] == run && words.at[0].strides[SRC] == run)
        run *= fk_loops_take(&words, 0).extent;
    ptrdiff_t bits = WIDEST_WORD | run | dst->origin | src->origin;
    for (int i = 0; i < words.count; i++)
        bits |= words.at[i].strides[DST] | words.at[i].strides[SRC];
    const ptrdiff_t word = bits & -bits;
    fk_loops_insert(&words, 0, (fk_loop){run / word, {word, word}});
    const Copy copy = {.words = pack_loops(&words),
                       .origins = {dst->origin, src->origin},
                       .word_bytes = (uint32_t)word};
    encode(encoder,
           (dispatch){COPY_WORDS,
                      &copy,
                      sizeof copy,
                      {dst->buffer, src->buffer},
                      .steps = fk_loops_size(&words),
                      .groups = fk_ceil_div(fk_loops_size(&words),
                                            fk_pow2(metal.pipelines[COPY_WORDS].thread_bits))});
}

BufferView temporary_copy(Encoder *encoder, const BufferView *array, ptrdiff_t *strides) {
    BufferView saved =
        new_array_like(encoder, &array->array, array->array.dtype, array->array.itemsize, strides);
    if (fk_array_size(&array->array)) copy_no_overlap(encoder, &saved, array);
    return saved;
}

static fk_status run(const fk_call *call, char *message) {
    const fk_aliasing aliasing = fk_aliasing_of(call->in, call->out);
    if (fk_array_bytes(call->out) == 0 || aliasing == FK_IN_PLACE) return FK_OK;
    Encoder encoder;
    BufferView arrays[] = {{.array = *call->in}, {.array = *call->out}};
    ptrdiff_t strides[FK_MAX_DIMS];
    open_encoder(&encoder, message);
    bind_arrays(&encoder, arrays, 2);
    if (aliasing == FK_OVERLAPPING) arrays[0] = temporary_copy(&encoder, &arrays[0], strides);
    copy_no_overlap(&encoder, &arrays[1], &arrays[0]);
    commit_and_wait(&encoder);
    return close_encoder(&encoder);
}

const metal_op copy_op = {run, NULL, .counts_bytes = true};
