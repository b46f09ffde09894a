/* The processor's flag for floating-point overflow, which each thread has for itself. */
#ifndef FK_CORE_FLOAT_FLAGS_H
#define FK_CORE_FLOAT_FLAGS_H

#include <fenv.h>
#include <stdbool.h>

/* Returns whether an operation has overflowed since the last call, and clears the flag. */
static inline bool fk_take_overflow_flag(void) {
#ifdef __x86_64__
    /* The C library would also read the x87's flags, which is slow enough to show in a small call.
     */
    enum { OVERFLOW_BIT = 8 };
    const unsigned state = __builtin_ia32_stmxcsr();
    if (state & OVERFLOW_BIT) __builtin_ia32_ldmxcsr(state ^ OVERFLOW_BIT);
    return state & OVERFLOW_BIT;
#else
    const bool has_overflowed = fetestexcept(FE_OVERFLOW);
    if (has_overflowed) feclearexcept(FE_OVERFLOW);
    return has_overflowed;
#endif
}

#endif
