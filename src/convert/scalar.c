/* The cast kernels in plain C, for a processor that has none of the vector ISAs. */
#include "convert/loops.h"

fk_convert_kernels fk_convert_tables[FK_ISA_COUNT];

void fk_convert_kernels_scalar(fk_convert_kernels *table) { *table = PLAIN_LOOPS; }
