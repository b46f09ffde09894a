#include "convert/kernels.h"
#include "ops/op.h"

const fk_op_info *const fk_ops[FK_OP_COUNT] = {
#define FK_OP(id, name) &fk_##name##_op,
#include "ops/ops.def"
};

void fk_init_kernels(fk_isa isa) {
    FK_FOR_ISA(fk_convert_kernels, isa)(&fk_convert_tables[isa]);
    for (int op = 0; op < FK_OP_COUNT; op++) fk_ops[op]->init(isa);
}
