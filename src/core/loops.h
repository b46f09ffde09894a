/* A nest of loops that walks several operands together: sorting, merging and stepping. */
#ifndef FK_CORE_LOOPS_H
#define FK_CORE_LOOPS_H

#include "core/array.h"
#include "core/intmath.h"

/* A reduction has the most: its input, and values and indices for each of two extrema. */
enum { FK_OPERANDS = 1 + FK_MAX_OUTPUTS };

/* The first two operands of a nest that moves data. */
enum { FK_DST, FK_SRC };

/* Plans split axes into tiles and digits, which adds a few loops. */
enum { FK_MAX_LOOPS = FK_MAX_DIMS + 6 };

typedef struct {
    ptrdiff_t extent;
    ptrdiff_t strides[FK_OPERANDS];
} fk_loop;

/* The innermost loop comes first. */
typedef struct {
    int count;
    fk_loop at[FK_MAX_LOOPS];
} fk_loops;

/* A position in a loop nest. */
typedef struct {
    ptrdiff_t offsets[FK_OPERANDS];
    ptrdiff_t indices[FK_MAX_LOOPS];
} fk_cursor;

/* Adds an outermost loop, unless it has only one step. */
static inline void fk_loops_add(fk_loops *nest, fk_loop loop) {
    if (loop.extent != 1) nest->at[nest->count++] = loop;
}

/* Adds a loop at a position, even if it has only one step. */
static inline void fk_loops_insert(fk_loops *nest, int position, fk_loop loop) {
    for (int i = nest->count++; i > position; i--) nest->at[i] = nest->at[i - 1];
    nest->at[position] = loop;
}

/* Removes a loop and returns it. A position that does not exist gives a loop of one step. */
static inline fk_loop fk_loops_take(fk_loops *nest, int position) {
    if (position < 0 || position >= nest->count) return (fk_loop){.extent = 1};
    fk_loop loop = nest->at[position];
    nest->count--;
    for (int i = position; i < nest->count; i++) nest->at[i] = nest->at[i + 1];
    return loop;
}

static inline ptrdiff_t fk_loops_size(const fk_loops *nest) {
    ptrdiff_t size = 1;
    for (int i = 0; i < nest->count; i++) size *= nest->at[i].extent;
    return size;
}

/* The loop that steps from one piece of `loop` to the next, when it is cut into `piece` steps. */
static inline fk_loop fk_loop_of_pieces(fk_loop loop, ptrdiff_t piece) {
    loop.extent = piece >= loop.extent ? 1 : fk_ceil_div(loop.extent, piece);
    for (int k = 0; k < FK_OPERANDS; k++) loop.strides[k] *= piece;
    return loop;
}

/* Orders the loops by the size of one operand's strides, and joins those that continue each other
 * in every operand. */
void fk_loops_simplify(fk_loops *nest, int operand);

/* The position of the loop with the smallest non-zero stride in an operand, or -1. */
int fk_loops_finest(const fk_loops *nest, int operand);

/* Puts the cursor at the given step of the whole nest. */
static inline void fk_cursor_seek(fk_cursor *cursor, const fk_loops *nest, ptrdiff_t step) {
    for (int k = 0; k < FK_OPERANDS; k++) cursor->offsets[k] = 0;
    for (int i = 0; i < nest->count; i++) {
        cursor->indices[i] = 0;
        if (step == 0) continue;
        cursor->indices[i] = step % nest->at[i].extent;
        step /= nest->at[i].extent;
        for (int k = 0; k < FK_OPERANDS; k++)
            cursor->offsets[k] += cursor->indices[i] * nest->at[i].strides[k];
    }
}

/* Moves one step on; after the last step comes the first. */
static inline void fk_cursor_advance(fk_cursor *cursor, const fk_loops *nest) {
    for (int i = 0; i < nest->count; i++) {
        const fk_loop *loop = &nest->at[i];
        if (++cursor->indices[i] < loop->extent) {
            for (int k = 0; k < FK_OPERANDS; k++) cursor->offsets[k] += loop->strides[k];
            return;
        }
        cursor->indices[i] = 0;
        for (int k = 0; k < FK_OPERANDS; k++)
            cursor->offsets[k] -= (loop->extent - 1) * loop->strides[k];
    }
}

#endif
