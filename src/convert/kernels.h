/* Kernels that cast contiguous items, in one table per ISA. Each casts to or from one of a few
 * intermediate dtypes, so their number grows with the number of dtypes and not with its square. */
#ifndef FK_CONVERT_KERNELS_H
#define FK_CONVERT_KERNELS_H

#include "core/casts.h"
#include "core/cpu.h"

/* `other` is the dtype that is not the intermediate one. Source and destination are disjoint, and
 * may have any alignment. Returns whether some value was out of range, as fk_cast_item defines. */
typedef bool fk_cast_kernel(char *dst, const char *src, ptrdiff_t count, fk_dtype other,
                            fk_cast_rule rule);

typedef struct {
    /* These are indexed by the intermediate dtype. fk_plan_conversion chooses it. */
    fk_cast_kernel *widen[FK_DTYPE_COUNT], *narrow[FK_DTYPE_COUNT];
    /* Reverses the bytes of each item of 2, 4 or 8 bytes. */
    void (*swap)(char *dst, const char *src, ptrdiff_t count, int size);
} fk_convert_kernels;

extern fk_convert_kernels fk_convert_tables[FK_ISA_COUNT];

typedef void fk_convert_installer(fk_convert_kernels *table);
FK_DECLARE_PER_ISA(fk_convert_installer, fk_convert_kernels);

#endif
