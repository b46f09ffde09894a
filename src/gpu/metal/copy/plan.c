/* Items move as the widest words that their alignment allows. */
#include "core/layout.h"
#include "gpu/metal/ops.h"

static void copy_apart(job *j, const placed *to, const placed *from) {
    enum { WIDEST_WORD = 16 };
    fk_loops words = {0};
    for (int axis = 0; axis < to->array.ndim; axis++)
        fk_loops_add(&words, (fk_loop){to->array.shape[axis],
                                       {to->array.strides[axis], from->array.strides[axis]}});
    fk_loops_simplify(&words, TO);
    ptrdiff_t run = to->array.itemsize;
    if (words.count && words.at[0].strides[TO] == run && words.at[0].strides[FROM] == run)
        run *= fk_loops_take(&words, 0).extent;
    ptrdiff_t bits = WIDEST_WORD | run | to->origin | from->origin;
    for (int i = 0; i < words.count; i++)
        bits |= words.at[i].strides[TO] | words.at[i].strides[FROM];
    const ptrdiff_t word = bits & -bits;
    fk_loops_insert(&words, 0, (fk_loop){run / word, {word, word}});
    const Copy copy = {pack_loops(&words), {to->origin, from->origin}, (uint32_t)word, 0};
    encode(j, (dispatch){COPY_WORDS,
                         &copy,
                         sizeof copy,
                         {to->buffer, from->buffer},
                         .groups = fk_ceil_div(fk_loops_size(&words),
                                               fk_pow2(metal.pipelines[COPY_WORDS].thread_bits))});
}

placed saved_copy(job *j, const placed *array, ptrdiff_t *strides) {
    placed saved =
        new_array_like(j, &array->array, array->array.dtype, array->array.itemsize, strides);
    if (fk_array_size(&array->array)) copy_apart(j, &saved, array);
    return saved;
}

fk_status run_copy(const fk_call *call, char *message) {
    if (fk_array_bytes(&call->out) == 0 || fk_same_places(&call->out, &call->in)) return FK_OK;
    job j;
    placed arrays[] = {{.array = call->in}, {.array = call->out}};
    ptrdiff_t strides[FK_MAX_DIMS];
    begin_job(&j, message);
    place_arrays(&j, arrays, 2);
    if (fk_may_overlap(&call->out, &call->in)) arrays[0] = saved_copy(&j, &arrays[0], strides);
    copy_apart(&j, &arrays[1], &arrays[0]);
    finish_job(&j);
    return end_job(&j);
}
