/* The conversions in plain C: the fallback, and the oracle for the vector kernels. */
#include "convert/kernels.h"

fk_convert_table fk_convert_tables[FK_ISA_COUNT];

#define TEMPLATE "convert/convert_template.h"
#include "convert/instantiate.h"

void fk_convert_kernels_scalar(fk_convert_table table) {
    table[FK_FLOAT32] = (fk_converter){widen_f32, narrow_f32};
    table[FK_FLOAT64] = (fk_converter){widen_f64, narrow_f64};
    table[FK_INT32].widen = widen_u32;
    table[FK_INT64].widen = widen_u64;
}
