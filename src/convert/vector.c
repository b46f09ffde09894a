/* The cast kernels of one ISA. The casts between floats have short vector code that ignores NaN and
 * overflow, and that only tracks the largest magnitude. A block in which that was too large is cast
 * again by the plain loop. */
#include "convert/loops.h"
#include "convert/narrow_to_bytes.h"
#include "core/intmath.h"
#include "simd/vec.h"

enum {
    FLOATS = VEC_BYTES / sizeof(float),
    /* A block is long enough to hide its test, and short enough for a rare NaN to cost little. */
    BLOCK_ITEMS = 256,
};

/* A step casts this many items, which fill whole vectors of both dtypes. */
FK_INLINE int step_items(fk_dtype narrower) {
    return VEC_BYTES / fk_min(fk_dtype_size(narrower), 4);
}

FK_INLINE vec track(vec largest, vec_u32 floats) {
    return vec_max(largest, (vec)(floats & FK_FLOAT_MAGNITUDE), 4);
}

FK_INLINE vec_u32 round_to_bfloat16(vec_u32 bits) {
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FK_INLINE vec round_to_float8(const vec_u32 v[4], fk_dtype_properties type) {
    return round_to_byte_floats(
        (vec[]){(vec)v[0], (vec)v[1], (vec)v[2], (vec)v[3]},
        (byte_float){8, type.mantissa_bits, fk_exponent_bias(type), (int)fk_max_finite_bits(type)});
}

FK_INLINE vec_u32 load_doubles(const char *src, bool to_odd) {
    vec_u64 low = (vec_u64)vec_load(src), high = (vec_u64)vec_load(src + VEC_BYTES);
    if (to_odd) low = FK_ROUND_DOUBLE_TO_ODD(low), high = FK_ROUND_DOUBLE_TO_ODD(high);
    return (vec_u32)vec_pack_to_f32((vec_f64)low, (vec_f64)high);
}

/* Casts one step, and returns `largest` with the step's float32 magnitudes merged in. */
FK_INLINE vec cast_step(char *dst, const char *src, fk_dtype to, fk_dtype from, bool to_odd,
                        vec largest) {
    vec_u32 v[4];
    const int vectors = step_items(to == FK_FLOAT32 ? from : to) / FLOATS;
    FK_UNROLL
    for (int i = 0; i < vectors; i++) {
        const char *items = src + i * FLOATS * fk_dtype_size(from);
        v[i] = from == FK_FLOAT16    ? (vec_u32)vec_load_float16(items)
               : from == FK_BFLOAT16 ? vec_load_u16(items) << 16
               : from == FK_FLOAT64  ? load_doubles(items, to_odd)
                                     : (vec_u32)vec_in_register(vec_load(items));
        if (from != FK_BFLOAT16 || to_odd) largest = track(largest, v[i]);
        if (to == FK_FLOAT32) vec_store(dst + i * VEC_BYTES, (vec)v[i]);
        if (to == FK_FLOAT16) vec_store_float16(dst + i * VEC_BYTES / 2, (vec_f32)v[i]);
        if (to == FK_BFLOAT16) v[i] = round_to_bfloat16(v[i]);
    }
    if (to == FK_BFLOAT16) vec_store(dst, (vec)vec_pack_to_u16(v[0], v[1]));
    if (fk_dtype_size(to) == 1) vec_store(dst, round_to_float8(v, fk_dtype_info[to]));
    return largest;
}

/* `plain` is the kernel with the plain loop for the same cast. */
FK_INLINE bool cast_blocks(char *dst, const char *src, ptrdiff_t count, fk_dtype to, fk_dtype from,
                           fk_cast_rule rule, fk_cast_kernel *plain, fk_dtype other) {
    const int step = step_items(to == FK_FLOAT32 ? from : to), dst_size = fk_dtype_size(to),
              src_size = fk_dtype_size(from);
    const fk_dtype_properties type = fk_dtype_info[to];
    const uint32_t limit = src_size == 2 ? FK_FLOAT_INFINITY
                           : to == FK_FLOAT32
                               ? FK_FLOAT_INFINITY - 1
                               : fk_widen_small_float((uint32_t)fk_max_finite_bits(type), type);
    if (count < step) return plain(dst, src, count, other, rule);
    bool out_of_range = false;
    for (ptrdiff_t start = 0, end; start < count; start = end) {
        end = count - start < BLOCK_ITEMS + step ? count : start + BLOCK_ITEMS;
        /* The last step may overlap the one before it. */
        vec largest = {0};
        for (ptrdiff_t at = start; at < end - step; at += step)
            largest = cast_step(dst + at * dst_size, src + at * src_size, to, from,
                                rule == FK_ROUND_TO_ODD, largest);
        largest = cast_step(dst + (end - step) * dst_size, src + (end - step) * src_size, to, from,
                            rule == FK_ROUND_TO_ODD, largest);
        if (mask_any(vec_greater(largest, vec_splat(limit, 4), 4)))
            out_of_range |=
                plain(dst + start * dst_size, src + start * src_size, end - start, other, rule);
    }
    return out_of_range;
}

static bool widen_to_float32_by_vectors(char *dst, const char *src, ptrdiff_t count, fk_dtype other,
                                        fk_cast_rule rule) {
    if (other == FK_FLOAT64 && rule == FK_ROUND_TO_ODD)
        return cast_blocks(dst, src, count, FK_FLOAT32, FK_FLOAT64, FK_ROUND_TO_ODD,
                           widen_to_float32, other);
    /* A bfloat16 keeps its bits, except for a NaN on its way to another small float. */
    if (other == FK_BFLOAT16 && rule == FK_ROUND_TO_ODD)
        return cast_blocks(dst, src, count, FK_FLOAT32, FK_BFLOAT16, FK_ROUND_TO_ODD,
                           widen_to_float32, other);
    if (other == FK_BFLOAT16)
        return cast_blocks(dst, src, count, FK_FLOAT32, FK_BFLOAT16, FK_WRAP, widen_to_float32,
                           other);
    if (other != FK_FLOAT16) return widen_to_float32(dst, src, count, other, rule);
    return cast_blocks(dst, src, count, FK_FLOAT32, FK_FLOAT16, rule, widen_to_float32, other);
}

static bool narrow_float32_by_vectors(char *dst, const char *src, ptrdiff_t count, fk_dtype other,
                                      fk_cast_rule rule) {
#define FK_DTYPE(id, ...)                                                                          \
    if (fk_is_float(FK_##id) && fk_dtype_size(FK_##id) < 4 && other == FK_##id)                    \
        return cast_blocks(dst, src, count, FK_##id, FK_FLOAT32, rule, narrow_float32, other);
#include "core/dtypes.def"
    return narrow_float32(dst, src, count, other, rule);
}

static bool narrow_float64_by_vectors(char *dst, const char *src, ptrdiff_t count, fk_dtype other,
                                      fk_cast_rule rule) {
    if (other != FK_FLOAT32 || rule == FK_ROUND_TO_ODD)
        return narrow_float64(dst, src, count, other, rule);
    return cast_blocks(dst, src, count, FK_FLOAT32, FK_FLOAT64, rule, narrow_float64, other);
}

/* Entry i of a table is for the magnitude TABLE_START - i, modulo 128. That covers zero,
 * subnormals, infinity and NaN. Entry 0 is for a normal number, and also stands for all others. */
enum { TABLE_START = 11 };

/* What to XOR into the low or high byte of a result that was computed as if it were normal. */
FK_INLINE vec float8_corrections(fk_dtype_properties type, bool high) {
    vec_u8 table = {0};
#pragma GCC unroll 64
    for (int i = 0; i < VEC_BYTES; i++) {
        const int magnitude = (TABLE_START - i % V128_BYTES) & 0x7f;
        const int as_normal =
            (magnitude << (7 - type.mantissa_bits)) + ((127 - fk_exponent_bias(type)) << 7);
        table[i] =
            (uint8_t)((as_normal ^ fk_float8_to_bfloat16((uint8_t)magnitude, type)) >> 8 * high);
    }
    return (vec)table;
}

/* This is fk_float8_to_bfloat16, on the low and the high bytes of the results separately. */
FK_INLINE void widen_float8(char *dst, const char *src, ptrdiff_t count, fk_dtype dtype) {
    const fk_dtype_properties type = fk_dtype_info[dtype];
    const vec low_table = float8_corrections(type, false),
              high_table = float8_corrections(type, true);
    ptrdiff_t done = 0;
    for (; done + VEC_BYTES <= count; done += VEC_BYTES) {
        const vec_u8 bits = (vec_u8)vec_load(src + done);
        const vec rank = (vec)(((uint8_t)(TABLE_START + 0x70) - bits) & 0x7f);
        const vec entry = (vec)((vec_u8)vec_max(rank, vec_splat(0x70, 1), 1) & 15);
        const vec low = (vec)((vec_u16)bits << (7 - type.mantissa_bits)) &
                        vec_splat(0xff << (7 - type.mantissa_bits), 1);
        const vec_u8 high = ((vec_u8)((vec_u16)bits >> (type.mantissa_bits + 1)) &
                             (uint8_t)(0x3f >> type.mantissa_bits)) +
                            (uint8_t)((127 - fk_exponent_bias(type)) / 2) + (bits & 0x80);
        vec halves[2];
        FK_UNROLL
        for (int i = 0; i < 2; i++)
            halves[i] = vec_zip(low ^ vec_shuffle_bytes(low_table, entry),
                                (vec)high ^ vec_shuffle_bytes(high_table, entry), 1, i);
        FK_UNROLL
        for (int i = 0; i < 2; i++)
            vec_store(dst + 2 * done + i * VEC_BYTES, vec_interleave_v128s(halves, 2, i));
    }
    if (done < count) widen_to_bfloat16(dst + 2 * done, src + done, count - done, dtype, FK_WRAP);
}

static bool widen_to_bfloat16_by_vectors(char *dst, const char *src, ptrdiff_t count,
                                         fk_dtype other, fk_cast_rule rule) {
#define FK_DTYPE(id, ...)                                                                          \
    if (fk_is_float(FK_##id) && fk_dtype_size(FK_##id) == 1 && other == FK_##id)                   \
        widen_float8(dst, src, count, FK_##id);
#include "core/dtypes.def"
    return (void)rule, false;
}

void PER_ISA(fk_convert_kernels)(fk_convert_kernels *table) {
    *table = PLAIN_LOOPS;
    table->widen[FK_BFLOAT16] = widen_to_bfloat16_by_vectors;
    table->widen[FK_FLOAT32] = widen_to_float32_by_vectors;
    table->narrow[FK_FLOAT32] = narrow_float32_by_vectors;
    table->narrow[FK_FLOAT64] = narrow_float64_by_vectors;
}
