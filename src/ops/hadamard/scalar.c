/* The Hadamard kernels in plain C: the fallback, and the oracle for the vector kernels. */
#include "core/intmath.h"
#include "ops/hadamard/kernels.h"

fk_hadamard_table fk_hadamard_tables[FK_ISA_COUNT];

#define TEMPLATE "ops/hadamard/scalar_template.h"
#include "ops/hadamard/instantiate.h"

void fk_hadamard_kernels_scalar(fk_hadamard_table table) {
    install_f32(&table[FK_FLOAT32]);
    install_f64(&table[FK_FLOAT64]);
    install_u32(&table[FK_INT32]);
    install_u64(&table[FK_INT64]);
}
