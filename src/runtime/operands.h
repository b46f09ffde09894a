/* A call's arrays as one list, whatever its operation. */
#ifndef FK_RUNTIME_OPERANDS_H
#define FK_RUNTIME_OPERANDS_H

#include "fastkern.h"

enum { FK_MAX_OPERANDS = 5 };

/* A copy of a call whose arrays have shapes of their own. A reduction's results have length 1 on
 * the reduced axes. It points into itself, so it cannot be assigned. */
typedef struct {
    fk_call call;
    int count;
    fk_array *at[FK_MAX_OPERANDS]; /* the input, and then the results */
    ptrdiff_t shapes[FK_MAX_OPERANDS][FK_MAX_DIMS];
} fk_operands;

void fk_list_operands(fk_operands *operands, const fk_call *call);

/* Of the input and the results together. */
ptrdiff_t fk_operands_bytes(const fk_operands *operands);

/* The axes along which the call can be cut into calls that depend on no other. */
uint64_t fk_independent_axes(const fk_call *call);

/* The length that a cut along such an axis has to be a multiple of. */
ptrdiff_t fk_cut_unit(const fk_call *call, int axis);

#endif
