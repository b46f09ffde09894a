/* Known answers, which gate the first use: these shaders are compiled on the user's machine, for
 * GPUs that we have not seen. Each case needs several passes or threadgroups. */
#include <stdio.h>
#include <stdlib.h>

#include "gpu/metal/ops.h"

enum { ROWS = 12, COLUMNS = 1 << 11, LENGTH = 1 << 14, ITEMS = ROWS * COLUMNS };

static const ptrdiff_t ONE_FLOAT = sizeof(float), NO_STRIDE = 0;

static fk_array vector_of(float *data, const ptrdiff_t *length) {
    return (fk_array){(char *)data, length, &ONE_FLOAT, sizeof(float), 1, FK_FLOAT32};
}

/* A single 1 becomes a column of the matrix. */
static bool transforms(float *x, char *message) {
    const ptrdiff_t length = LENGTH, one = 0x2ad5;
    for (ptrdiff_t i = 0; i < LENGTH; i++) x[i] = i == one;
    const fk_call call = {FK_HADAMARD,
                          .n_in = 1,
                          .n_out = 1,
                          .in = {vector_of(x, &length)},
                          .out = {vector_of(x, &length)},
                          .params.hadamard = {.axes = 1, .factor = 3, .work = FK_FLOAT32}};
    bool right = hadamard_op.run(&call, message) == FK_OK;
    for (ptrdiff_t i = 0; i < LENGTH; i++)
        right &= x[i] == (__builtin_parityll((uint64_t)(i & one)) ? -3 : 3);
    return right;
}

/* The first of many ties, spread over lanes, SIMD-groups and threadgroups. */
static bool reduces(float *x, char *message) {
    const ptrdiff_t length = ITEMS, first = 5003, one = 1;
    int64_t index = 0;
    for (ptrdiff_t i = 0; i < ITEMS; i++)
        x[i] = i >= first && i % 7 == first % 7 ? 1 : -(float)(i % 5);
    const fk_call call = {
        FK_REDUCE,
        .n_in = 1,
        .n_out = 1,
        .in = {vector_of(x, &length)},
        .out = {{(char *)&index, &one, &NO_STRIDE, sizeof index, 1, FK_INT64}},
        .params.reduce = {.axes = 1, .has_indices = true, .n_extrema = 1, .extrema = {FK_MAX}}};
    return reduce_op.run(&call, message) == FK_OK && index == first;
}

/* A transpose onto itself. */
static bool copies(float *x, char *message) {
    const ptrdiff_t shape[] = {ROWS, COLUMNS}, by_rows[] = {COLUMNS * ONE_FLOAT, ONE_FLOAT},
                    by_columns[] = {ONE_FLOAT, ROWS * ONE_FLOAT};
    for (ptrdiff_t i = 0; i < ITEMS; i++) x[i] = (float)i;
    const fk_call call = {FK_COPY, .n_in = 1, .n_out = 1,
                          .in = {{(char *)x, shape, by_columns, sizeof(float), 2, FK_FLOAT32}},
                          .out = {{(char *)x, shape, by_rows, sizeof(float), 2, FK_FLOAT32}}};
    bool right = copy_op.run(&call, message) == FK_OK;
    for (ptrdiff_t i = 0; i < ITEMS; i++)
        right &= x[i] == (float)(i % COLUMNS * ROWS + i / COLUMNS);
    return right;
}

bool pass_self_test(char *message) {
    float *x = malloc(ITEMS * sizeof *x);
    message[0] = 0;
    const char *failed = !x                        ? "memory"
                         : !transforms(x, message) ? "transform"
                         : !reduces(x, message)    ? "reduction"
                         : !copies(x, message)     ? "copy"
                                                   : NULL;
    free(x);
    if (failed && !message[0])
        snprintf(message, FK_MESSAGE_BYTES, "Metal: the self-test's %s went wrong", failed);
    return !failed;
}
