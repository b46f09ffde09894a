#include "core/loops.h"

static bool continues(const fk_loop *outer, const fk_loop *inner) {
    for (int k = 0; k < FK_OPERANDS; k++)
        if (outer->strides[k] != inner->strides[k] * inner->extent) return false;
    return true;
}

void fk_loops_simplify(fk_loops *nest, int operand) {
    if (nest->count < 2) return;
    for (int i = 1; i < nest->count; i++) {
        fk_loop loop = nest->at[i];
        int j = i;
        for (; j && fk_abs(nest->at[j - 1].strides[operand]) > fk_abs(loop.strides[operand]); j--)
            nest->at[j] = nest->at[j - 1];
        if (j != i) nest->at[j] = loop;
    }
    int last = 0;
    for (int i = 1; i < nest->count; i++) {
        if (continues(&nest->at[i], &nest->at[last]))
            nest->at[last].extent *= nest->at[i].extent;
        else
            nest->at[++last] = nest->at[i];
    }
    nest->count = last + 1;
}

int fk_loops_finest(const fk_loops *nest, int operand) {
    int finest = -1;
    for (int i = 0; i < nest->count; i++) {
        ptrdiff_t stride = fk_abs(nest->at[i].strides[operand]);
        if (stride && (finest < 0 || stride < fk_abs(nest->at[finest].strides[operand])))
            finest = i;
    }
    return finest;
}
