/* The order of items, in plain C. Every kernel that compares items must agree with it. */
#ifndef FK_CORE_ORDERING_H
#define FK_CORE_ORDERING_H

#include "core/compiler.h"
#include "core/dtypes.h"

typedef enum { FK_MAX, FK_MIN, FK_ABSMAX } fk_reduce_kind;

typedef enum {
    FK_NAN_WINS,
    FK_NAN_LOSES,    /* to every number, as in nanmax */
    FK_NAN_AS_WORST, /* it ties with the worst infinity, as in nanargmax */
} fk_nan_policy;

typedef struct {
    fk_dtype dtype;
    fk_reduce_kind kind;
    fk_nan_policy nan;
} fk_ordering;

/* For a floating dtype: the largest magnitude that is not a NaN, as an integer. */
FK_INLINE int64_t fk_max_non_nan(fk_dtype dtype) { return fk_dtype_info[dtype].max_non_nan_bits; }

/* An item's bits, extended as a signed integer's. */
FK_INLINE int64_t fk_read_bits(const char *item, ptrdiff_t size) {
    switch (size) {
    case 1: return (int8_t)*item;
    case 2: return *(const fk_unaligned_i16 *)item;
    case 4: return *(const fk_unaligned_i32 *)item;
    default: return *(const fk_unaligned_i64 *)item;
    }
}

/* The same for an item that may be in the other byte order. */
FK_INLINE int64_t fk_read_native_bits(const char *item, ptrdiff_t size, bool is_swapped) {
    const int64_t bits = fk_read_bits(item, size);
    return is_swapped ? (int64_t)__builtin_bswap64((uint64_t)bits) >> (64 - 8 * size) : bits;
}

FK_INLINE void fk_write_bits(char *item, ptrdiff_t size, int64_t bits) {
    switch (size) {
    case 1: *item = (char)bits; break;
    case 2: *(fk_unaligned_i16 *)item = (int16_t)bits; break;
    case 4: *(fk_unaligned_i32 *)item = (int32_t)bits; break;
    default: *(fk_unaligned_i64 *)item = bits;
    }
}

FK_INLINE int64_t fk_largest_signed(ptrdiff_t size) { return INT64_MAX >> (64 - 8 * size); }

/* NaT counts as a NaN. */
FK_INLINE bool fk_is_nan(int64_t bits, fk_dtype dtype, ptrdiff_t size) {
    if (dtype == FK_TIME) return bits == INT64_MIN;
    return fk_is_float(dtype) && (bits & fk_largest_signed(size)) > fk_max_non_nan(dtype);
}

/* The bits of an item's absolute value. That of a signed integer is to be read as unsigned. */
FK_INLINE int64_t fk_magnitude(int64_t bits, fk_dtype dtype, ptrdiff_t size) {
    if (fk_is_float(dtype)) return bits & fk_largest_signed(size);
    const bool has_sign = fk_is_signed(dtype) || dtype == FK_TIME;
    return has_sign && bits < 0 ? (int64_t)(0 - (uint64_t)bits) : bits;
}

/* Returns an item's sort key. The item with the greater key wins, and equal keys are a tie. */
FK_INLINE int64_t fk_sort_key(int64_t bits, ptrdiff_t size, fk_ordering order) {
    fk_dtype dtype = order.dtype;
    if (fk_is_nan(bits, dtype, size)) {
        if (order.nan == FK_NAN_AS_WORST)
            return -fk_max_non_nan(dtype) - !fk_dtype_info[dtype].has_infinity;
        return order.nan == FK_NAN_WINS ? INT64_MAX : INT64_MIN;
    }
    if (fk_is_float(dtype)) {
        int64_t magnitude = bits & fk_largest_signed(size);
        if (order.kind == FK_ABSMAX) return magnitude;
        return (bits < 0) == (order.kind == FK_MIN) ? magnitude : -magnitude;
    }
    if (dtype == FK_TIME) {
        int64_t key = order.kind == FK_MIN || (order.kind == FK_ABSMAX && bits < 0) ? -bits : bits;
        return key - (order.nan == FK_NAN_WINS); /* leaves the top rank to NaT */
    }
    if (dtype == FK_BOOL)
        bits = bits != 0;
    else if (!fk_is_signed(dtype))
        bits ^= INT64_MIN;
    else if (order.kind == FK_ABSMAX)
        bits = (int64_t)(bits < 0 ? -(uint64_t)bits : (uint64_t)bits) ^ INT64_MIN;
    return order.kind == FK_MIN ? ~bits : bits;
}

#endif
