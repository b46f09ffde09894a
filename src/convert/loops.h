/* The cast kernels as plain loops over fk_cast_item. Each ISA's compilation vectorises them. */
#ifndef FK_CONVERT_LOOPS_H
#define FK_CONVERT_LOOPS_H

#include "convert/kernels.h"
#include "core/ordering.h"

FK_INLINE uint64_t read_item(const char *items, ptrdiff_t index, int size) {
    return (uint64_t)fk_read_bits(items + index * size, size) & UINT64_MAX >> (64 - 8 * size);
}

FK_INLINE bool cast_items(char *restrict dst, const char *restrict src, ptrdiff_t count,
                          fk_dtype dst_dtype, fk_dtype src_dtype, fk_cast_rule rule) {
    const fk_dtype_properties to = fk_dtype_info[dst_dtype], from = fk_dtype_info[src_dtype];
    uint32_t out_of_range = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint64_t bits =
            fk_cast_item(read_item(src, i, from.size), to, from, rule, &out_of_range);
        fk_write_bits(dst + i * to.size, to.size, (int64_t)bits);
    }
    return out_of_range;
}

/* A loop is compiled only for the dtypes and rules that a conversion can ask for. */
FK_INLINE bool widen(char *dst, const char *src, ptrdiff_t count, fk_dtype intermediate,
                     fk_dtype dtype, fk_cast_rule rule) {
    const int size = fk_dtype_size(dtype);
    if (!fk_is_real(dtype) || dtype == intermediate) return false;
    if (fk_is_integer(intermediate) && !fk_is_integer(dtype)) return false;
    if (intermediate == FK_BFLOAT16 && !(fk_is_float(dtype) && size == 1)) return false;
    if (intermediate == FK_FLOAT32 && (size >= 4 || dtype == FK_BFLOAT16) &&
        rule == FK_ROUND_TO_ODD)
        return cast_items(dst, src, count, intermediate, dtype, FK_ROUND_TO_ODD);
    if (fk_is_integer(intermediate) && size == fk_dtype_size(intermediate) && rule == FK_SATURATE)
        return cast_items(dst, src, count, intermediate, dtype, FK_SATURATE);
    return cast_items(dst, src, count, intermediate, dtype, FK_WRAP);
}

FK_INLINE bool narrow(char *dst, const char *src, ptrdiff_t count, fk_dtype intermediate,
                      fk_dtype dtype, fk_cast_rule rule) {
    const int size = fk_dtype_size(dtype), own_size = fk_dtype_size(intermediate);
    if (!fk_is_real(dtype)) return false;
    if (fk_is_integer(intermediate)
            ? fk_is_float(dtype) || size > own_size
            : fk_is_float(dtype) && (size > own_size || (own_size == 8 && size < 4)))
        return false;
    if (dtype == intermediate || (dtype != FK_BOOL && rule == FK_SATURATE))
        return cast_items(dst, src, count, dtype, intermediate, FK_SATURATE);
    if (intermediate == FK_FLOAT32 && fk_is_integer(dtype) && dtype != FK_BOOL && rule == FK_ZERO)
        return cast_items(dst, src, count, dtype, intermediate, FK_ZERO);
    return cast_items(dst, src, count, dtype, intermediate, FK_WRAP);
}

/* The switches make the dtype a constant. */
FK_INLINE bool widen_any(char *dst, const char *src, ptrdiff_t count, fk_dtype intermediate,
                         fk_dtype dtype, fk_cast_rule rule) {
    switch (dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: return widen(dst, src, count, intermediate, FK_##id, rule);
#include "core/dtypes.def"
    }
    return false;
}

FK_INLINE bool narrow_any(char *dst, const char *src, ptrdiff_t count, fk_dtype intermediate,
                          fk_dtype dtype, fk_cast_rule rule) {
    switch (dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: return narrow(dst, src, count, intermediate, FK_##id, rule);
#include "core/dtypes.def"
    }
    return false;
}

#define KERNEL(name, body, intermediate)                                                           \
    FK_NOINLINE bool name(char *dst, const char *src, ptrdiff_t count, fk_dtype other,             \
                          fk_cast_rule rule) {                                                     \
        return body(dst, src, count, intermediate, other, rule);                                   \
    }
KERNEL(widen_to_bfloat16, widen_any, FK_BFLOAT16)
KERNEL(widen_to_float32, widen_any, FK_FLOAT32)
KERNEL(widen_to_float64, widen_any, FK_FLOAT64)
KERNEL(widen_to_int32, widen_any, FK_INT32)
KERNEL(widen_to_int64, widen_any, FK_INT64)
KERNEL(narrow_float32, narrow_any, FK_FLOAT32)
KERNEL(narrow_float64, narrow_any, FK_FLOAT64)
KERNEL(narrow_int32, narrow_any, FK_INT32)
KERNEL(narrow_int64, narrow_any, FK_INT64)

static void swap(char *restrict dst, const char *restrict src, ptrdiff_t count, int size) {
    for (ptrdiff_t i = 0; size == 2 && i < count; i++)
        fk_write_bits(dst + 2 * i, 2, __builtin_bswap16((uint16_t)read_item(src, i, 2)));
    for (ptrdiff_t i = 0; size == 4 && i < count; i++)
        fk_write_bits(dst + 4 * i, 4, __builtin_bswap32((uint32_t)read_item(src, i, 4)));
    for (ptrdiff_t i = 0; size == 8 && i < count; i++)
        fk_write_bits(dst + 8 * i, 8, (int64_t)__builtin_bswap64(read_item(src, i, 8)));
}

static const fk_convert_kernels PLAIN_LOOPS = {
    .widen = {[FK_BFLOAT16] = widen_to_bfloat16,
              [FK_FLOAT32] = widen_to_float32,
              [FK_FLOAT64] = widen_to_float64,
              [FK_INT32] = widen_to_int32,
              [FK_INT64] = widen_to_int64},
    .narrow = {[FK_FLOAT32] = narrow_float32,
               [FK_FLOAT64] = narrow_float64,
               [FK_INT32] = narrow_int32,
               [FK_INT64] = narrow_int64},
    .swap = swap,
};

#endif
