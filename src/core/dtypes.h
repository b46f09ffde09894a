/* The dtypes and their properties, generated from dtypes.def. A switch over dtypes has no default
 * case, so that the compiler names every switch that a new dtype is missing from. */
#ifndef FK_CORE_DTYPES_H
#define FK_CORE_DTYPES_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define FK_CONSTEXPR constexpr
#else
#define FK_CONSTEXPR
#endif

typedef enum {
#define FK_DTYPE(id, ...) FK_##id,
#include "core/dtypes.def"
} fk_dtype;

enum {
    FK_DTYPE_COUNT = 0
#define FK_DTYPE(...) +1
#include "core/dtypes.def"
};

typedef enum {
    FK_KIND_BOOL,
    FK_KIND_SIGNED,
    FK_KIND_UNSIGNED,
    FK_KIND_FLOAT,
    FK_KIND_TIME,
    FK_KIND_COMPLEX,
    FK_KIND_BYTES
} fk_dtype_kind;

typedef struct {
    const char *name;
    int size;
    fk_dtype_kind kind;
    fk_dtype part;
    int dlpack_code, mantissa_bits;
    int64_t max_non_nan_bits;
    bool has_infinity;
} fk_dtype_properties;

/* It is in the header so that a lookup of a constant dtype is a constant. */
static FK_CONSTEXPR const fk_dtype_properties fk_dtype_info[] = {
#define FK_DTYPE(id, name, size, kind, part, ...)                                                  \
    {name, size, FK_KIND_##kind, FK_##part, __VA_ARGS__},
#include "core/dtypes.def"
};

static FK_CONSTEXPR inline int fk_dtype_size(fk_dtype dtype) { return fk_dtype_info[dtype].size; }
static FK_CONSTEXPR inline fk_dtype_kind fk_kind(fk_dtype dtype) {
    return fk_dtype_info[dtype].kind;
}
static FK_CONSTEXPR inline bool fk_is_signed(fk_dtype dtype) {
    return fk_kind(dtype) == FK_KIND_SIGNED;
}
static FK_CONSTEXPR inline bool fk_is_unsigned(fk_dtype dtype) {
    return fk_kind(dtype) == FK_KIND_UNSIGNED;
}
static FK_CONSTEXPR inline bool fk_is_float(fk_dtype dtype) {
    return fk_kind(dtype) == FK_KIND_FLOAT;
}
static FK_CONSTEXPR inline bool fk_is_complex(fk_dtype dtype) {
    return fk_kind(dtype) == FK_KIND_COMPLEX;
}

/* Bool counts as an integer. */
static FK_CONSTEXPR inline bool fk_is_integer(fk_dtype dtype) {
    return dtype == FK_BOOL || fk_is_signed(dtype) || fk_is_unsigned(dtype);
}

static FK_CONSTEXPR inline bool fk_is_real(fk_dtype dtype) {
    return fk_is_integer(dtype) || fk_is_float(dtype);
}
static FK_CONSTEXPR inline bool fk_is_number(fk_dtype dtype) {
    return fk_is_real(dtype) || fk_is_complex(dtype);
}

/* Whether the dtype has a sort key. */
static FK_CONSTEXPR inline bool fk_is_ordered(fk_dtype dtype) {
    return fk_is_real(dtype) || dtype == FK_TIME;
}

/* The dtype of a complex item's parts, or the dtype itself. */
static FK_CONSTEXPR inline fk_dtype fk_part_dtype(fk_dtype dtype) {
    return fk_dtype_info[dtype].part;
}

/* The complex dtype whose parts are float32 or float64. */
static FK_CONSTEXPR inline fk_dtype fk_complex_dtype(fk_dtype part) {
    return part == FK_FLOAT32 ? FK_COMPLEX64 : FK_COMPLEX128;
}

#endif
