/* Makes one call of each operation on the widest instruction set that the processor has, and prints
 * that set's name. It loads no NumPy, so it runs on emulated processors that NumPy's wheels do not
 * support. */
#include <stdio.h>

#include "runtime/dispatch.h"

enum { SIDE = 64, PEAK_ROW = 37 };

static const ptrdiff_t SHAPE[] = {SIDE, SIDE};
static const ptrdiff_t BY_ROWS[] = {SIDE * sizeof(float), sizeof(float)};
static const ptrdiff_t BY_COLUMNS[] = {sizeof(float), SIDE * sizeof(float)};

/* All ones, except for one row of threes. */
static float input[SIDE][SIDE];

static fk_array matrix_of(float items[SIDE][SIDE], const ptrdiff_t *strides) {
    return (fk_array){(char *)items, SHAPE, strides, sizeof(float), 2, FK_FLOAT32};
}

static fk_isa isa = FK_ISA_COUNT;

static bool runs(fk_op op, fk_array out, fk_params params) {
    const fk_call call = {op,
                          {1, FK_DEVICE_CPU, isa},
                          {FK_HOST, NULL},
                          .n_in = 1,
                          .n_out = 1,
                          params,
                          {matrix_of(input, BY_ROWS)},
                          {out}};
    return fk_run(&call) == FK_OK && fk_this_thread()->route.backend == (int)isa;
}

static bool transform_is_right(void) {
    static float spectrum[SIDE][SIDE];
    bool is_right =
        runs(FK_HADAMARD, matrix_of(spectrum, BY_ROWS),
             (fk_params){.hadamard = {.axes = 2, .factor = 1, .divisor = 1, .work = FK_FLOAT32}});
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            is_right &= spectrum[row][column] == (column ? 0 : SIDE * input[row][0]);
    return is_right;
}

static bool argmax_is_right(void) {
    static const ptrdiff_t shape[] = {1, SIDE}, strides[] = {0, sizeof(int64_t)};
    int64_t rows[SIDE];
    const fk_array indices = {(char *)rows, shape, strides, sizeof(int64_t), 2, FK_INT64};
    bool is_right =
        runs(FK_REDUCE, indices,
             (fk_params){
                 .reduce = {.axes = 1, .has_indices = true, .n_extrema = 1, .extrema = {FK_MAX}}});
    for (int column = 0; column < SIDE; column++) is_right &= rows[column] == PEAK_ROW;
    return is_right;
}

static bool transpose_is_right(void) {
    static float transposed[SIDE][SIDE];
    bool is_right = runs(FK_COPY, matrix_of(transposed, BY_COLUMNS), (fk_params){0});
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            is_right &= transposed[column][row] == input[row][column];
    return is_right;
}

int main(void) {
    fk_init();
    while (!fk_cpu_has(--isa)) continue;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) input[row][column] = row == PEAK_ROW ? 3 : 1;
    const bool is_right = transform_is_right() && argmax_is_right() && transpose_is_right();
    printf("%s%s\n", fk_backend_names[isa], is_right ? "" : ": a wrong result");
    return !is_right;
}
