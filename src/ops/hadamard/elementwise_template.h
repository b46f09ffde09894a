/* Conversions and products, item by item. These loops are plain C, which each ISA's compilation
 * vectorises. This is a template: see instantiate.h. */
#include "core/compiler.h"
#include "core/float16.h"
#include "ops/hadamard/kernels.h"

FK_INLINE ITEM NAME(get)(const char *line, ptrdiff_t index) {
    ITEM item;
    memcpy(&item, line + index * (ptrdiff_t)sizeof item, sizeof item);
    return item;
}

FK_INLINE void NAME(put)(char *line, ptrdiff_t index, ITEM item) {
    memcpy(line + index * (ptrdiff_t)sizeof item, &item, sizeof item);
}

FK_INLINE ITEM NAME(read_as)(const char *src, ptrdiff_t i, fk_dtype src_dtype) {
    switch (src_dtype) {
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
    default: return (ITEM)((const fk_unaligned_f32 *)src)[i];
    }
}

FK_INLINE void NAME(widen_from)(char *restrict dst, const char *restrict src, ptrdiff_t count,
                                fk_dtype src_dtype) {
    for (ptrdiff_t i = 0; i < count; i++) NAME(put)(dst, i, NAME(read_as)(src, i, src_dtype));
}

static void NAME(widen)(char *dst, const char *src, ptrdiff_t count, fk_dtype src_dtype) {
    switch (src_dtype) {
    case FK_BOOL: NAME(widen_from)(dst, src, count, FK_BOOL); break;
    case FK_INT8: NAME(widen_from)(dst, src, count, FK_INT8); break;
    case FK_INT16: NAME(widen_from)(dst, src, count, FK_INT16); break;
    case FK_INT32: NAME(widen_from)(dst, src, count, FK_INT32); break;
    case FK_INT64: NAME(widen_from)(dst, src, count, FK_INT64); break;
    case FK_UINT8: NAME(widen_from)(dst, src, count, FK_UINT8); break;
    case FK_UINT16: NAME(widen_from)(dst, src, count, FK_UINT16); break;
    case FK_UINT32: NAME(widen_from)(dst, src, count, FK_UINT32); break;
    case FK_UINT64: NAME(widen_from)(dst, src, count, FK_UINT64); break;
#if FLOATING
    case FK_FLOAT16: NAME(widen_from)(dst, src, count, FK_FLOAT16); break;
    case FK_BFLOAT16: NAME(widen_from)(dst, src, count, FK_BFLOAT16); break;
    case FK_FLOAT32: NAME(widen_from)(dst, src, count, FK_FLOAT32); break;
#endif
    default: break;
    }
}

#if FLOATING
/* bfloat16 is reached through float32, as ml_dtypes reaches it. */
static void NAME(narrow)(char *restrict dst, const char *restrict src, ptrdiff_t count,
                         fk_dtype dst_dtype) {
    fk_unaligned_i16 *halves = (fk_unaligned_i16 *)dst;
    if (dst_dtype == FK_FLOAT16)
        for (ptrdiff_t i = 0; i < count; i++)
            halves[i] = (int16_t)fk_to_float16(fk_round_to_odd((double)NAME(get)(src, i)));
    else if (dst_dtype == FK_BFLOAT16)
        for (ptrdiff_t i = 0; i < count; i++)
            halves[i] = (int16_t)fk_to_bfloat16((float)NAME(get)(src, i));
    else
        for (ptrdiff_t i = 0; i < count; i++)
            ((fk_unaligned_f32 *)dst)[i] = (float)NAME(get)(src, i);
}
#else
#include "ops/hadamard/integer_template.h"
#endif

static void NAME(multiply)(fk_view2d dst, fk_view2d src, fk_view2d factors, ptrdiff_t step,
                           ptrdiff_t lines, ptrdiff_t width) {
    for (ptrdiff_t line = 0; line < lines; line++) {
        char *dst_line = dst.data + line * dst.pitch;
        const char *src_line = src.data + line * src.pitch,
                   *by = factors.data + line * factors.pitch;
        ITEM first = NAME(get)(by, 0);
        if (step == sizeof(ITEM))
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * NAME(get)(by, i));
        else if (step == 0)
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * first);
        else
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * NAME(get)(by + i * step, 0));
    }
}

static void NAME(install_elementwise)(fk_hadamard_kernels *kernels) {
    kernels->size = sizeof(ITEM);
    kernels->multiply = NAME(multiply);
    kernels->widen = NAME(widen);
#if FLOATING
    kernels->narrow = NAME(narrow);
#else
    NAME(install_integer)(kernels);
#endif
}
