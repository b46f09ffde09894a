/* Converts contiguous items between a dtype and a working type, in one table per ISA. The working
 * types are float32, float64, int32 and int64. Source and destination are disjoint, and may have
 * any alignment. */
#ifndef FK_CONVERT_KERNELS_H
#define FK_CONVERT_KERNELS_H

#include "core/cpu.h"
#include "core/dtypes.h"

typedef struct {
    /* Converts to the working type: from any real dtype to a float, or from an integer dtype to an
     * integer, which wraps. */
    void (*widen)(char *dst, const char *src, ptrdiff_t count, fk_dtype src_dtype);
    /* Rounds a floating working type to any floating dtype. It is NULL for an integer one. */
    void (*narrow)(char *dst, const char *src, ptrdiff_t count, fk_dtype dst_dtype);
} fk_converter;

/* Only the working types' entries are filled. */
typedef fk_converter fk_convert_table[FK_DTYPE_COUNT];
extern fk_convert_table fk_convert_tables[FK_ISA_COUNT];

typedef void fk_convert_installer(fk_convert_table table);
FK_DECLARE_PER_ISA(fk_convert_installer, fk_convert_kernels);

#endif
