/* The top_k kernels of one ISA, for each type of key. */
#include "ops/top_k/columns.h"
#include "ops/top_k/rows.h"

static void count_smaller(const int16_t *numbers, int count, int16_t *counts) {
    for (int first = 0; first < count; first += VEC_BYTES / 2) {
        const vec_i16 own = (vec_i16)vec_load(numbers + first);
        vec_i16 smaller = {0};
#pragma GCC unroll 4
        for (int other = 0; other < count; other++) smaller -= own > numbers[other];
        vec_store(counts + first, (vec)smaller);
    }
}

#define KERNELS(name, kind, size)                                                                  \
    static int64_t name##_lower_bound(const fk_row *row, const fk_top_k_rule *rule, ptrdiff_t k,   \
                                      char *maxima) {                                              \
        return lower_bound(row, rule, k, maxima, (fk_key_type){kind, size});                       \
    }                                                                                              \
    static ptrdiff_t name##_collect(const fk_row *row, const fk_top_k_rule *rule,                  \
                                    int64_t threshold, fk_candidate *candidates, ptrdiff_t *count, \
                                    ptrdiff_t limit) {                                             \
        return collect(row, rule, threshold, candidates, count, limit, (fk_key_type){kind, size}); \
    }                                                                                              \
    static void name##_insert_columns(const fk_columns *columns, const fk_top_k_rule *rule) {      \
        insert_columns(columns, rule, (fk_key_type){kind, size});                                  \
    }                                                                                              \
    static const fk_top_k_kernels name = {name##_lower_bound, name##_collect,                      \
                                          name##_insert_columns, count_smaller, VEC_BYTES / size};

KERNELS(boolean, FK_BOOL_KEYS, 1)
KERNELS(i8, FK_INTEGER_KEYS, 1)
KERNELS(i16, FK_INTEGER_KEYS, 2)
KERNELS(i32, FK_INTEGER_KEYS, 4)
KERNELS(i64, FK_INTEGER_KEYS, 8)
KERNELS(f8, FK_FLOAT_KEYS, 1)
KERNELS(f16, FK_FLOAT_KEYS, 2)
KERNELS(f32, FK_FLOAT_KEYS, 4)
KERNELS(f64, FK_FLOAT_KEYS, 8)

const fk_top_k_kernels *PER_ISA(fk_top_k_kernels)(fk_key_type type) {
    static const fk_top_k_kernels *const table[FK_KEY_KINDS][4] = {
        [FK_BOOL_KEYS] = {&boolean},
        [FK_INTEGER_KEYS] = {&i8, &i16, &i32, &i64},
        [FK_FLOAT_KEYS] = {&f8, &f16, &f32, &f64}};
    return table[type.kind][fk_log2(type.size)];
}
