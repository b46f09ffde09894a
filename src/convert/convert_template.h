/* The conversions of one working type. The loops are plain C, which each ISA's compilation
 * vectorises. This is a template: see instantiate.h. */
#include "convert/items_template.h"
#include "convert/kernels.h"
#include "core/float16.h"

FK_INLINE ITEM NAME(read_as)(const char *src, ptrdiff_t i, fk_dtype dtype) {
    switch (dtype) {
    case FK_BOOL: return src[i] != 0;
    case FK_INT8: return (ITEM)(int8_t)src[i];
    case FK_INT16: return (ITEM)((const fk_unaligned_i16 *)src)[i];
    case FK_INT32: return (ITEM)((const fk_unaligned_i32 *)src)[i];
    case FK_INT64: return (ITEM)((const fk_unaligned_i64 *)src)[i];
    case FK_UINT8: return (ITEM)(uint8_t)src[i];
    case FK_UINT16: return (ITEM)(uint16_t)((const fk_unaligned_i16 *)src)[i];
    case FK_UINT32: return (ITEM)(uint32_t)((const fk_unaligned_i32 *)src)[i];
    case FK_UINT64: return (ITEM)(uint64_t)((const fk_unaligned_i64 *)src)[i];
    case FK_FLOAT16: return (ITEM)fk_from_float16(((const fk_unaligned_i16 *)src)[i]);
    case FK_BFLOAT16: return (ITEM)fk_from_bfloat16(((const fk_unaligned_i16 *)src)[i]);
    case FK_FLOAT32: return (ITEM)((const fk_unaligned_f32 *)src)[i];
    case FK_FLOAT64: return (ITEM)((const fk_unaligned_f64 *)src)[i];
    case FK_COMPLEX64:
    case FK_COMPLEX128:
    case FK_TIME:
    case FK_BYTES: break;
    }
    return 0;
}

FK_INLINE void NAME(widen_from)(char *restrict dst, const char *restrict src, ptrdiff_t count,
                                fk_dtype dtype) {
    if (!(FLOATING ? fk_is_real(dtype) : fk_is_integer(dtype))) return;
    for (ptrdiff_t i = 0; i < count; i++) NAME(put)(dst, i, NAME(read_as)(src, i, dtype));
}

static void NAME(widen)(char *dst, const char *src, ptrdiff_t count, fk_dtype src_dtype) {
    switch (src_dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: NAME(widen_from)(dst, src, count, FK_##id); break;
#include "core/dtypes.def"
    }
}

#if FLOATING
/* bfloat16 is reached through float32, as ml_dtypes reaches it. */
FK_INLINE void NAME(write_as)(char *dst, ptrdiff_t i, fk_dtype dtype, ITEM value) {
    switch (dtype) {
    case FK_FLOAT16:
        ((fk_unaligned_i16 *)dst)[i] = (int16_t)fk_to_float16(fk_round_to_odd((double)value));
        break;
    case FK_BFLOAT16: ((fk_unaligned_i16 *)dst)[i] = (int16_t)fk_to_bfloat16((float)value); break;
    case FK_FLOAT32: ((fk_unaligned_f32 *)dst)[i] = (float)value; break;
    case FK_FLOAT64: ((fk_unaligned_f64 *)dst)[i] = value; break;
    case FK_BOOL:
    case FK_INT8:
    case FK_INT16:
    case FK_INT32:
    case FK_INT64:
    case FK_UINT8:
    case FK_UINT16:
    case FK_UINT32:
    case FK_UINT64:
    case FK_COMPLEX64:
    case FK_COMPLEX128:
    case FK_TIME:
    case FK_BYTES: break;
    }
}

FK_INLINE void NAME(narrow_to)(char *restrict dst, const char *restrict src, ptrdiff_t count,
                               fk_dtype dtype) {
    for (ptrdiff_t i = 0; i < count; i++) NAME(write_as)(dst, i, dtype, NAME(get)(src, i));
}

static void NAME(narrow)(char *dst, const char *src, ptrdiff_t count, fk_dtype dst_dtype) {
    switch (dst_dtype) {
#define FK_DTYPE(id, ...)                                                                          \
    case FK_##id: NAME(narrow_to)(dst, src, count, FK_##id); break;
#include "core/dtypes.def"
    }
}
#endif
