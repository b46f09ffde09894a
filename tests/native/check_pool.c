/* For ThreadSanitizer: several callers at once, each with large calls and batches of small ones. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/dispatch.h"

enum { CALLERS = 4, ROUNDS = 60, ROWS = 32, COLUMNS = 256, ITEMS = ROWS * COLUMNS };

static const ptrdiff_t LENGTHS[] = {ITEMS, COLUMNS}, STRIDES[] = {sizeof(float), 0};

static fk_array floats(float *data, const ptrdiff_t *length) {
    return (fk_array){(char *)data, length, STRIDES, sizeof(float), 1, FK_FLOAT32};
}

static _Thread_local int threads;

static fk_call call_of(fk_op op, fk_array in, fk_array out, fk_params params) {
    return (fk_call){op,
                     {threads, FK_DEVICE_CPU, FK_SCALAR},
                     {FK_HOST, NULL},
                     .n_in = 1,
                     .n_out = 1,
                     params,
                     {in},
                     {out}};
}

static fk_call argmax_of(fk_array in, int64_t *index) {
    static const ptrdiff_t one = 1;
    return call_of(
        FK_REDUCE, in, (fk_array){(char *)index, &one, STRIDES + 1, sizeof *index, 1, FK_INT64},
        (fk_params){
            .reduce = {.axes = 1, .has_indices = true, .n_extrema = 1, .extrema = {FK_MAX}}});
}

/* A row of the matrix transforms into a single peak. */
static bool finds_peaks(int peak) {
    float x[ITEMS], y[ITEMS];
    int64_t found[ROWS + 1];
    for (int i = 0; i < ITEMS; i++) x[i] = __builtin_parity((unsigned)(i & peak)) ? -1 : 1;
    fk_call calls[ROWS] = {
        call_of(FK_COPY, floats(x, LENGTHS), floats(y, LENGTHS), (fk_params){0}),
        call_of(
            FK_HADAMARD, floats(y, LENGTHS), floats(y, LENGTHS),
            (fk_params){.hadamard = {.axes = 1, .factor = 1, .divisor = 1, .work = FK_FLOAT32}}),
        argmax_of(floats(y, LENGTHS), &found[ROWS])};
    bool is_right =
        fk_run(&calls[0]) == FK_OK && fk_run(&calls[1]) == FK_OK && fk_run(&calls[2]) == FK_OK;
    fk_status statuses[ROWS];
    ptrdiff_t position;
    for (int row = 0; row < ROWS; row++)
        calls[row] = argmax_of(floats(y + row * COLUMNS, LENGTHS + 1), &found[row]),
        statuses[row] = FK_PENDING;
    return is_right && fk_run_batch(calls, statuses, ROWS, &position) == FK_OK &&
           found[ROWS] == peak && found[peak / COLUMNS] == peak % COLUMNS;
}

static void *call_repeatedly(void *number) {
    threads = 2 + (int)(intptr_t)number;
    int threaded = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (!finds_peaks(round * 131 % ITEMS)) exit(1);
        threaded += fk_this_thread()->route.threads > 1;
        if (round % 4 == 0)
            nanosleep(&(struct timespec){0, 3000000}, NULL); /* the workers fall asleep */
    }
    return (void *)(intptr_t)threaded;
}

int main(void) {
    fk_init();
    fk_process_thresholds.cpu.grain_bytes = 1;
    pthread_t callers[CALLERS];
    intptr_t threaded = 0;
    for (intptr_t i = 0; i < CALLERS; i++)
        pthread_create(&callers[i], NULL, call_repeatedly, (void *)i);
    for (int i = 0; i < CALLERS; i++) {
        void *count;
        pthread_join(callers[i], &count);
        threaded += (intptr_t)count;
    }
    printf("%ld batches used the pool\n", (long)threaded);
    return threaded == 0;
}
