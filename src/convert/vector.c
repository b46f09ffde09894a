/* The conversions of one ISA. */
#include "convert/kernels.h"
#include "simd/vec.h"

#define TEMPLATE "convert/convert_template.h"
#include "convert/instantiate.h"

/* ---- 16-bit floats, which the compiler does not vectorise well ---- */

enum { FLOATS = VEC_BYTES / sizeof(float) };

static void widen_halves(char *dst, const char *src, ptrdiff_t count, fk_dtype src_dtype) {
    ptrdiff_t i = 0;
    for (; src_dtype == FK_FLOAT16 && i + FLOATS <= count; i += FLOATS)
        vec_store(dst + 4 * i, (vec)vec_load_float16(src + 2 * i));
    for (; src_dtype == FK_BFLOAT16 && i + FLOATS <= count; i += FLOATS)
        vec_store(dst + 4 * i, (vec)(vec_load_u16(src + 2 * i) << 16));
    if (i < count) widen_f32(dst + 4 * i, src + 2 * i, count - i, src_dtype);
}

FK_INLINE vec_u32 round_to_bfloat16(vec value) {
    vec_u32 bits = (vec_u32)value;
    vec rounded = (vec)(bits + 0x7fff + (bits >> 16 & 1));
    return (vec_u32)vec_set_where(vec_either_nan(value, value, 4), rounded, 4) >> 16;
}

static void narrow_to_halves(char *dst, const char *src, ptrdiff_t count, fk_dtype dst_dtype) {
    ptrdiff_t i = 0;
    for (; dst_dtype == FK_FLOAT16 && i + FLOATS <= count; i += FLOATS)
        vec_store_float16(dst + 2 * i, (vec_f32)vec_load(src + 4 * i));
    for (; dst_dtype == FK_BFLOAT16 && i + FLOATS <= count; i += FLOATS)
        vec_store_u16(dst + 2 * i, round_to_bfloat16(vec_load(src + 4 * i)));
    if (i < count) narrow_f32(dst + 2 * i, src + 4 * i, count - i, dst_dtype);
}

void PER_ISA(fk_convert_kernels)(fk_convert_table table) {
    table[FK_FLOAT32] = (fk_converter){widen_halves, narrow_to_halves};
    table[FK_FLOAT64] = (fk_converter){widen_f64, narrow_f64};
    table[FK_INT32].widen = widen_u32;
    table[FK_INT64].widen = widen_u64;
}
