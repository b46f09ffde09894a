/* What the code asks of GCC and Clang beyond C11. */
#ifndef FK_CORE_COMPILER_H
#define FK_CORE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

/* Forced inlining and unrolling matter only for speed, and take most of the compiler's time. A
 * build that is never timed, such as one under a sanitizer, may define FK_UNTIMED_BUILD. */

/* For a function whose constant arguments must reach its body: each caller gets its own version. */
#ifdef FK_UNTIMED_BUILD
#define FK_INLINE static inline
#else
#define FK_INLINE static inline __attribute__((always_inline))
#endif
#define FK_NOINLINE static __attribute__((noinline))

/* Before a loop over registers, which must vanish for its arrays to stay out of memory. */
#ifdef FK_UNTIMED_BUILD
#define FK_UNROLL
#elif defined(__clang__)
#define FK_UNROLL _Pragma("unroll")
#else
#define FK_UNROLL _Pragma("GCC unroll 64")
#endif

#define FK_PASTE_(a, b) a##_##b
#define FK_PASTE(a, b) FK_PASTE_(a, b)

/* In a template: a name with the suffix of the type that it is being included for. */
#define NAME(stem) FK_PASTE(stem, SUFFIX)

/* For reading and writing users' items, which may lie at any address. */
typedef int16_t fk_unaligned_i16 __attribute__((aligned(1), may_alias));
typedef int32_t fk_unaligned_i32 __attribute__((aligned(1), may_alias));
typedef int64_t fk_unaligned_i64 __attribute__((aligned(1), may_alias));
typedef float fk_unaligned_f32 __attribute__((aligned(1), may_alias));
typedef double fk_unaligned_f64 __attribute__((aligned(1), may_alias));

enum { FK_CACHE_LINE = 64, FK_PAGE_BYTES = 4096 };

#endif
