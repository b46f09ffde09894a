/* The reduce kernels of one ISA: one pair for each type of key. */
#include "ops/reduce/columns.h"
#include "ops/reduce/rows.h"

#define FUNCTIONS(name, ...)                                                                       \
    static bool name##_rows(const fk_reduce_job *job) {                                            \
        return reduce_rows(job, (key_type){__VA_ARGS__});                                          \
    }                                                                                              \
    static bool name##_columns(const fk_reduce_job *job) {                                         \
        return reduce_columns(job, (key_type){__VA_ARGS__});                                       \
    }

#define KERNELS(name, kind, size, ...)                                                             \
    FUNCTIONS(name, kind, size, __VA_ARGS__)                                                       \
    static const fk_reduce_kernels name = {name##_rows, name##_columns, .lanes = VEC_BYTES / size};

/* A vector of wide items is so little work that gathering it into a buffer would cost more. */
#define STEPPED_KERNELS(name, kind, size, ...)                                                     \
    FUNCTIONS(name, kind, size, __VA_ARGS__)                                                       \
    FUNCTIONS(name##_stepped, kind, size, __VA_ARGS__, .stepped = true)                            \
    static const fk_reduce_kernels name = {name##_rows, name##_columns, name##_stepped_rows,       \
                                           name##_stepped_columns, VEC_BYTES / size};

#define PLAIN_KERNELS(name, kind, size, COMMON)                                                    \
    COMMON(name##_value, kind, size, .wants_index = false)                                         \
    COMMON(name##_index, kind, size, .wants_index = true)

#define SIGNED_KERNELS(name, kind, size, COMMON)                                                   \
    PLAIN_KERNELS(name, kind, size, COMMON)                                                        \
    KERNELS(name##_magnitude, kind, size, .wants_index = true, .magnitude = true)

#define FLOAT_KERNELS(name, kind, size, COMMON)                                                    \
    SIGNED_KERNELS(name, kind, size, COMMON)                                                       \
    COMMON(name##_skip_nan, kind, size, .skips_nan = true)                                         \
    KERNELS(name##_skip_nan_index, kind, size, .skips_nan = true, .wants_index = true)

PLAIN_KERNELS(boolean, BOOLEAN, 1, KERNELS)
PLAIN_KERNELS(time, TIME, 8, STEPPED_KERNELS)
SIGNED_KERNELS(i8, INTEGER, 1, KERNELS)
SIGNED_KERNELS(i16, INTEGER, 2, KERNELS)
SIGNED_KERNELS(i32, INTEGER, 4, STEPPED_KERNELS)
SIGNED_KERNELS(i64, INTEGER, 8, STEPPED_KERNELS)
FLOAT_KERNELS(f8, SMALL_FLOAT, 1, KERNELS)
FLOAT_KERNELS(half, SMALL_FLOAT, 2, KERNELS)
FLOAT_KERNELS(f32, FLOAT, 4, STEPPED_KERNELS)
FLOAT_KERNELS(f64, FLOAT, 8, STEPPED_KERNELS)

enum { VALUE, INDEX, SKIP_NAN, SKIP_NAN_INDEX, MAGNITUDE, VARIANTS };

/* The kernels by the kind of dtype and its size. An unsigned item is its own magnitude. NaT is the
 * largest magnitude, as the least int64 is. */
static const fk_reduce_kernels *const table[FK_KIND_TIME + 1][sizeof(int64_t) + 1][VARIANTS] = {
    [FK_KIND_BOOL][1] = {&boolean_value, &boolean_index, [MAGNITUDE] = &boolean_index},
    [FK_KIND_SIGNED][1] = {&i8_value, &i8_index, [MAGNITUDE] = &i8_magnitude},
    [FK_KIND_SIGNED][2] = {&i16_value, &i16_index, [MAGNITUDE] = &i16_magnitude},
    [FK_KIND_SIGNED][4] = {&i32_value, &i32_index, [MAGNITUDE] = &i32_magnitude},
    [FK_KIND_SIGNED][8] = {&i64_value, &i64_index, [MAGNITUDE] = &i64_magnitude},
    [FK_KIND_UNSIGNED][1] = {&i8_value, &i8_index, [MAGNITUDE] = &i8_index},
    [FK_KIND_UNSIGNED][2] = {&i16_value, &i16_index, [MAGNITUDE] = &i16_index},
    [FK_KIND_UNSIGNED][4] = {&i32_value, &i32_index, [MAGNITUDE] = &i32_index},
    [FK_KIND_UNSIGNED][8] = {&i64_value, &i64_index, [MAGNITUDE] = &i64_index},
    [FK_KIND_FLOAT][1] = {&f8_value, &f8_index, &f8_skip_nan, &f8_skip_nan_index, &f8_magnitude},
    [FK_KIND_FLOAT][2] = {&half_value, &half_index, &half_skip_nan, &half_skip_nan_index,
                          &half_magnitude},
    [FK_KIND_FLOAT][4] = {&f32_value, &f32_index, &f32_skip_nan, &f32_skip_nan_index,
                          &f32_magnitude},
    [FK_KIND_FLOAT][8] = {&f64_value, &f64_index, &f64_skip_nan, &f64_skip_nan_index,
                          &f64_magnitude},
    [FK_KIND_TIME][8] = {&time_value, &time_index, &time_value, [MAGNITUDE] = &i64_magnitude},
};

/* A dtype that has no row in the table gets the plain C kernels. */
const fk_reduce_kernels *PER_ISA(fk_reduce_kernels)(const fk_reduce_job *job) {
    const int variant = job->extrema[0].kind == FK_ABSMAX
                            ? MAGNITUDE
                            : (job->nan == FK_NAN_WINS ? VALUE : SKIP_NAN) + job->wants_index;
    const fk_reduce_kernels *kernels =
        table[fk_kind(job->dtype)][fk_dtype_size(job->dtype)][variant];
    return kernels ? kernels : fk_reduce_kernels_scalar(job);
}
