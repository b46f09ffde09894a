/* The steps of an integer transform that are particular to sums of more than 64 bits. Every array
 * here is a dense int64 array, and all have one layout. */
#ifndef FK_OPS_HADAMARD_WIDE_SUMS_H
#define FK_OPS_HADAMARD_WIDE_SUMS_H

#include "core/parallel.h"
#include "fastkern.h"

/* `items` may have any alignment. */
void fk_take_upper_halves(fk_cpu_context *cpu, const fk_array *high, const char *items);

/* `wrapped` holds the sums modulo 2^64, and `high` the sums of the input's upper halves. Replaces
 * each of `wrapped` by its quotient, times its sign in an inverse transform. Returns false if some
 * result does not fit. */
bool fk_finish_wide_sums(fk_cpu_context *cpu, const fk_hadamard_params *params,
                         const fk_array *wrapped, const fk_array *high);

#endif
