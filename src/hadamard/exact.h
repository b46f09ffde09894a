/* The last steps of an integer transform whose sums are wide, or whose range is checked. */
#ifndef FK_HADAMARD_EXACT_H
#define FK_HADAMARD_EXACT_H

#include "core/team.h"
#include "fastkern.h"

/* These take packed int64 arrays, and return false if some value does not fit. */

/* `wrapped` holds the sums modulo 2^64, and `high` the sums of the input's upper halves, in the
 * same layout. Replaces each of `wrapped` by its quotient, times its sign in an inverse transform.
 */
bool fk_finish_wide_sums(fk_team *team, const fk_hadamard_args *args, const fk_array *wrapped,
                         const fk_array *high);

bool fk_all_fit_int32(fk_team *team, const fk_array *values);

#endif
