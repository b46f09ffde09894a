/* Facts about the dtypes. */
#ifndef FK_CORE_DTYPES_H
#define FK_CORE_DTYPES_H

#include "fastkern.h"

static inline bool fk_is_signed(fk_dtype dtype) { return dtype >= FK_INT8 && dtype <= FK_INT64; }
static inline bool fk_is_float(fk_dtype dtype) {
    return dtype >= FK_FLOAT16 && dtype <= FK_FLOAT64;
}
static inline bool fk_is_complex(fk_dtype dtype) {
    return dtype == FK_COMPLEX64 || dtype == FK_COMPLEX128;
}

/* FK_BYTES has no size of its own. */
static inline int fk_dtype_size(fk_dtype dtype) {
    static const int8_t tuning[FK_DTYPE_COUNT] = {1, 1, 2, 4, 8, 1,  2, 4, 8,
                                                  2, 2, 4, 8, 8, 16, 8, 0};
    return tuning[dtype];
}

#endif
