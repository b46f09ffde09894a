#include "convert/kernels.h"
#include "core/intmath.h"
#include "guarded.h"
#include "ops/hadamard/kernels.h"

typedef struct {
    harness *h;
    fk_dtype work;
    const fk_hadamard_kernels *vector, *plain;
} pair;

/* Odd numbers from 1 to 127, whose sums are exact in any order. */
static const char *place_source(const pair *p, ptrdiff_t items, int at) {
    static char small[ARENA_BYTES / 4];
    for (ptrdiff_t i = 0; i < items; i++) small[i] = (char)(noise(128) | 1);
    char *source = place(p->h->source, items * p->plain->size, at);
    fk_convert_tables[FK_SCALAR].widen[p->work](source, small, items, FK_INT8, FK_WRAP);
    return source;
}

static twin place_result(const pair *p, ptrdiff_t items, int at) {
    return place_twin(p->h, items * p->plain->size, at % AT_END ? at * 5 % AT_END : at);
}

static void check_in_register_stages(const pair *p, int first, int end, ptrdiff_t width, int at) {
    const ptrdiff_t pitch = width * p->plain->size, lines = 1 + noise(2);
    const bool is_blocked = end - p->vector->lane_stages > p->vector->vector_stages;
    twin t = place_result(p, lines * width, at);
    fk_in_register_job job = {{t.want, pitch},
                              {(char *)place_source(p, lines * width, at), pitch},
                              lines,
                              width,
                              first,
                              end,
                              .scale = fk_is_float(p->work) && !is_blocked && noise(2) ? 0.3 : 1};
    p->plain->in_register_stages(&job);
    job.dst.data = t.got;
    p->vector->in_register_stages(&job);
    expect(p->h, twins_agree(t),
           "in-register stages of dtype %d, stages %d to %d, width %td, placement %d", p->work,
           first, end, width, at);
}

static fk_strided3 points_at(const char *data, ptrdiff_t point_stride) {
    return (fk_strided3){(char *)data, .point_stride = point_stride};
}

static void check_radix(const pair *p, int stages, ptrdiff_t width, int at) {
    const ptrdiff_t point_stride = width * p->plain->size;
    twin t = place_result(p, width << stages, at);
    fk_radix_job job = {points_at(t.want, point_stride),
                        points_at(place_source(p, width << stages, at), point_stride),
                        1,
                        1,
                        width,
                        stages,
                        .scale = fk_is_float(p->work) && noise(2) ? 0.3 : 1};
    p->plain->radix(&job);
    if (noise(2)) job.src.data = memcpy(t.got, job.src.data, point_stride << stages);
    job.dst.data = t.got;
    p->vector->radix(&job);
    expect(p->h, twins_agree(t), "radix of dtype %d, %d stages, width %td, placement %d", p->work,
           stages, width, at);
}

/* Any signs will do for a matrix. Every sum starts from +0, so no result is -0. */
static void check_base_matmul(const pair *p, ptrdiff_t order, ptrdiff_t width, int at) {
    enum { MAX_ORDER = 256 };
    static _Alignas(64) char buffer[FK_MATMUL_TABLE_BYTES + MAX_ORDER * FK_MATMUL_BYTES];
    static uint8_t packed_signs[MAX_ORDER * MAX_ORDER / 4];
    for (ptrdiff_t i = 0; i < order * fk_packed_row_bytes(order); i++)
        packed_signs[i] = (uint8_t)noise(1 << fk_entries_per_byte(order));
    const ptrdiff_t point_stride = width * p->plain->size;
    twin t = place_result(p, order * width, at);
    fk_base_matmul_job job = {points_at(t.want, point_stride),
                              points_at(place_source(p, order * width, at), point_stride),
                              1,
                              1,
                              width,
                              {order, packed_signs, NULL},
                              1,
                              .buffer = buffer};
    p->plain->base_matmul(&job);
    job.dst.data = t.got;
    p->vector->base_matmul(&job);
    expect(p->h, twins_agree(t), "base matrix of dtype %d, order %td, width %td, placement %d",
           p->work, order, width, at);
}

static void check_multiply(const pair *p, ptrdiff_t step, ptrdiff_t width, int at) {
    const ptrdiff_t lines = step ? 1 : 1 + noise(70), size = p->plain->size, pitch = width * size;
    twin t = place_result(p, lines * width, at);
    const fk_view2d factors = {
        (char *)place_source(p, (lines * width - 1) * fk_max(step, 1) + 1, at), pitch};
    p->plain->multiply((fk_view2d){t.want, pitch}, factors, factors, step * size, lines, width);
    p->vector->multiply((fk_view2d){t.got, pitch}, factors, factors, step * size, lines, width);
    expect(p->h, twins_agree(t), "multiply of dtype %d, step %td, width %td, placement %d", p->work,
           step, width, at);
}

static int64_t floor_of(__int128 sum, int64_t divisor) {
    return (int64_t)(sum / divisor - (sum % divisor < 0));
}

/* Against the compiler's own division, since the plain kernel is the same code. */
static void check_division(const pair *p, int64_t by, ptrdiff_t count, int at) {
    const fk_divisor divisor = fk_divisor_of(by);
    const int size = p->plain->size;
    char *source = place(p->h->source, count * size, at);
    for (ptrdiff_t i = 0; i < count * size; i++) source[i] = (char)(noise(3) ? noise(256) : 255);
    for (ptrdiff_t i = 0; size == 8 && i < count; i++) /* each method has its own range */
        ((fk_unaligned_i64 *)source)[i] >>= count % 3 * 7;
    twin t = place_result(p, count, at);
    for (ptrdiff_t i = 0; i < count; i++) {
        const int64_t quotient = floor_of(size == 4 ? ((const fk_unaligned_i32 *)source)[i]
                                                    : ((const fk_unaligned_i64 *)source)[i],
                                          by);
        memcpy(t.want + i * size, &quotient, size);
    }
    p->vector->divide(t.got, source, count, &divisor);
    expect(p->h, twins_agree(t), "division of dtype %d by %lld, count %td, placement %d", p->work,
           (long long)by, count, at);
}

/* `beyond` is added to the last quotient, which starts at one of the limits of int32. */
static void check_division_to_int32(const pair *p, int64_t by, ptrdiff_t count, int beyond,
                                    int at) {
    const fk_divisor divisor = fk_divisor_of(by);
    fk_unaligned_i64 *sums = (fk_unaligned_i64 *)place(p->h->source, count * 8, at);
    twin t = place_twin(p->h, count * 4, at);
    for (ptrdiff_t i = 0; i < count; i++) {
        const bool is_low = i == count - 1 ? beyond < 0 : noise(2);
        const int64_t limit = by >> 31 ? 1 << 20 : (int64_t)1 << 31;
        const int64_t quotient = is_low ? -limit : limit - 1;
        sums[i] = (quotient + (i == count - 1 ? beyond : 0)) * by + (noise(2) ? 0 : by - 1);
        ((fk_unaligned_i32 *)t.want)[i] = (int32_t)quotient;
    }
    const bool fits = p->vector->divide_to_int32(t.got, (const char *)sums, count, &divisor);
    expect(p->h, beyond ? fits == (by >> 31 != 0) : fits && twins_agree(t),
           "division to int32 by %lld, count %td, placement %d", (long long)by, count, at);
}

static void check_type(const pair *p, int at) {
    const int lanes = 1 << p->vector->lane_stages;
    for (int end = 0; end <= p->vector->lane_stages + p->vector->blocked_stages; end++) {
        const int beyond = end - p->vector->lane_stages;
        if (beyond > p->vector->vector_stages && beyond != p->vector->blocked_stages) continue;
        for (int first = 0; first <= end && first < p->vector->lane_stages; first++)
            for (ptrdiff_t width = fk_pow2(end); width <= fk_max(5 * lanes, 3 << end);
                 width += fk_pow2(end))
                check_in_register_stages(p, first, end, width, at);
    }
    for (ptrdiff_t width = 1; width <= 19 * lanes; width++) {
        for (int stages = 1; stages <= p->vector->radix_stages; stages++)
            check_radix(p, stages, width, at);
        check_base_matmul(p, width % 7 < 2 ? 1 + width % 7 : 4 * (width % 7 - 1), width, at);
        if (width % lanes == 3 && width < 3 * lanes)
            check_base_matmul(p, noise(2) ? 172 : 256, width, at);
        check_multiply(p, width % 3, width, at);
        if (!fk_is_float(p->work)) check_division(p, (1 + width % 9) << width % 27, width, at);
        for (int beyond = -1; p->work == FK_INT64 && beyond <= 1; beyond++)
            check_division_to_int32(p, (1 + width % 9) << width % 33, width, beyond, at);
    }
}

void check_hadamard_kernels(harness *h) {
    static const fk_dtype types[] = {FK_INT32, FK_INT64, FK_FLOAT32, FK_FLOAT64};
    for (int i = 0; i < 4; i++) {
        const pair p = {h, types[i], &fk_hadamard_tables[h->isa][types[i]],
                        &fk_hadamard_tables[FK_SCALAR][types[i]]};
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) check_type(&p, at);
    }
}
