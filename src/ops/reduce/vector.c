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
    KERNELS(name##_magnitude, kind, size, .magnitude = true)                                       \
    KERNELS(name##_magnitude_index, kind, size, .magnitude = true, .wants_index = true)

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
FLOAT_KERNELS(f8, FLOAT_BITS, 1, KERNELS)
FLOAT_KERNELS(half, FLOAT_BITS, 2, KERNELS)
FLOAT_KERNELS(f32, FLOAT, 4, STEPPED_KERNELS)
FLOAT_KERNELS(f64, FLOAT, 8, STEPPED_KERNELS)
KERNELS(f32_bits_index, FLOAT_BITS, 4, .skips_nan = true, .wants_index = true)
KERNELS(f64_bits_index, FLOAT_BITS, 8, .skips_nan = true, .wants_index = true)

/* Each of the first three is followed by its version with an index. */
enum { VALUE = 0, MAGNITUDE = 2, NAN_LOSES = 4, NAN_AS_WORST = 6, VARIANTS };

#define VALUES_OF(name) &name##_value, &name##_index
#define MAGNITUDES_OF(name) &name##_magnitude, &name##_magnitude_index
#define FLOAT_ROW(name, nan_loses_index)                                                           \
    {VALUES_OF(name), MAGNITUDES_OF(name), &name##_skip_nan, &nan_loses_index,                     \
     &name##_skip_nan_index}

/* The kernels by the kind of dtype and its size. An unsigned item is its own magnitude. NaT is the
 * largest magnitude, as the least int64 is. */
static const fk_reduce_kernels *const table[FK_KIND_TIME + 1][sizeof(int64_t) + 1][VARIANTS] = {
    [FK_KIND_BOOL][1] = {VALUES_OF(boolean), VALUES_OF(boolean)},
    [FK_KIND_SIGNED][1] = {VALUES_OF(i8), MAGNITUDES_OF(i8)},
    [FK_KIND_SIGNED][2] = {VALUES_OF(i16), MAGNITUDES_OF(i16)},
    [FK_KIND_SIGNED][4] = {VALUES_OF(i32), MAGNITUDES_OF(i32)},
    [FK_KIND_SIGNED][8] = {VALUES_OF(i64), MAGNITUDES_OF(i64)},
    [FK_KIND_UNSIGNED][1] = {VALUES_OF(i8), VALUES_OF(i8)},
    [FK_KIND_UNSIGNED][2] = {VALUES_OF(i16), VALUES_OF(i16)},
    [FK_KIND_UNSIGNED][4] = {VALUES_OF(i32), VALUES_OF(i32)},
    [FK_KIND_UNSIGNED][8] = {VALUES_OF(i64), VALUES_OF(i64)},
    [FK_KIND_FLOAT][1] = FLOAT_ROW(f8, f8_skip_nan_index),
    [FK_KIND_FLOAT][2] = FLOAT_ROW(half, half_skip_nan_index),
    [FK_KIND_FLOAT][4] = FLOAT_ROW(f32, f32_bits_index),
    [FK_KIND_FLOAT][8] = FLOAT_ROW(f64, f64_bits_index),
    [FK_KIND_TIME][8] = {VALUES_OF(time), MAGNITUDES_OF(i64), VALUES_OF(time)},
};

static int variant_for(const fk_reduce_job *job) {
    if (job->nan == FK_NAN_AS_WORST) return NAN_AS_WORST;
    if (job->nan == FK_NAN_LOSES) return NAN_LOSES + job->wants_index;
    return (job->extrema[0].kind == FK_ABSMAX ? MAGNITUDE : VALUE) + job->wants_index;
}

/* A dtype that has no row in the table gets the plain C kernels. */
const fk_reduce_kernels *PER_ISA(fk_reduce_kernels)(const fk_reduce_job *job) {
    const fk_reduce_kernels *kernels =
        table[fk_kind(job->dtype)][fk_dtype_size(job->dtype)][variant_for(job)];
    return kernels ? kernels : fk_reduce_kernels_scalar(job);
}
