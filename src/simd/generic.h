/* Vector types and portable operations. The ISA's header defines VEC_BYTES first. */
#ifndef FK_SIMD_GENERIC_H
#define FK_SIMD_GENERIC_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/compiler.h"

enum { V128_BYTES = 16, VEC_V128S = VEC_BYTES / V128_BYTES };

/* `vec` is plain bits, and converts to the typed vectors by a cast. */
typedef long long vec __attribute__((vector_size(VEC_BYTES)));
typedef int8_t vec_i8 __attribute__((vector_size(VEC_BYTES)));
typedef int16_t vec_i16 __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vec_i32 __attribute__((vector_size(VEC_BYTES)));
typedef int64_t vec_i64 __attribute__((vector_size(VEC_BYTES)));
typedef uint8_t vec_u8 __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vec_u16 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VEC_BYTES)));
typedef float vec_f32 __attribute__((vector_size(VEC_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VEC_BYTES)));
typedef uint8_t v128 __attribute__((vector_size(V128_BYTES)));

/* Loads and stores take any alignment. */
FK_INLINE vec vec_load(const void *src) {
    vec v;
    memcpy(&v, src, sizeof v);
    return v;
}

FK_INLINE void vec_store(void *dst, vec v) { memcpy(dst, &v, sizeof v); }

FK_INLINE v128 v128_load(const void *src) {
    v128 c;
    memcpy(&c, src, sizeof c);
    return c;
}

FK_INLINE void v128_store(void *dst, v128 c) { memcpy(dst, &c, sizeof c); }

/* base + i * stride, asked for i = 0, 1, 2 and so on in an unrolled loop. Four addresses share one
 * hidden base: left to itself, the compiler keeps a pointer for each and runs out of registers. */
FK_INLINE char *strided_address(char **base, int i, ptrdiff_t stride) {
    if (i % 4 == 0 && i > 0) *base += 4 * stride;
    if (i % 4 == 0 && !__builtin_constant_p(stride)) __asm__("" : "+r"(*base));
    return *base + i % 4 * stride;
}

/* 0, 1, 2 and so on. */
FK_INLINE vec vec_iota_bytes(void) {
    vec_u8 numbers = {0};
    FK_UNROLL
    for (int i = 0; i < VEC_BYTES; i++) numbers[i] = (uint8_t)i;
    return (vec)numbers;
}

/* The low `size` bytes of `bits` in every lane of that size. */
FK_INLINE vec vec_splat(uint64_t bits, int size) {
    switch (size) {
    case 1: return (vec)((vec_u8){0} + (uint8_t)bits);
    case 2: return (vec)((vec_u16){0} + (uint16_t)bits);
    case 4: return (vec)((vec_u32){0} + (uint32_t)bits);
    default: return (vec)((vec_u64){0} + bits);
    }
}

/* Adds lanes of `size` bytes, which wrap. */
FK_INLINE vec vec_add(vec a, vec b, int size) {
    switch (size) {
    case 1: return (vec)((vec_u8)a + (vec_u8)b);
    case 2: return (vec)((vec_u16)a + (vec_u16)b);
    case 4: return (vec)((vec_u32)a + (vec_u32)b);
    default: return (vec)((vec_u64)a + (vec_u64)b);
    }
}

#endif
