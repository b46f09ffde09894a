/* Butterflies and the base matrix in plain C. This is a template: see instantiate.h. */
#include "ops/hadamard/elementwise_template.h"

FK_INLINE void NAME(butterflies)(char *low, char *high, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        ITEM a = NAME(get)(low, i), b = NAME(get)(high, i);
        NAME(put)(low, i, a + b);
        NAME(put)(high, i, a - b);
    }
}

static void NAME(scale)(char *line, ptrdiff_t width, double scale) {
    if (scale == 1) return;
    for (ptrdiff_t i = 0; i < width; i++) NAME(put)(line, i, NAME(get)(line, i) * (ITEM)scale);
}

static void NAME(in_register_stages)(const fk_in_register_job *job) {
    const ptrdiff_t size = sizeof(ITEM);
    for (ptrdiff_t line = 0; line < job->lines; line++) {
        char *dst = job->dst.data + line * job->dst.pitch;
        memmove(dst, job->src.data + line * job->src.pitch, job->width * size);
        for (ptrdiff_t distance = fk_pow2(job->first); distance < fk_pow2(job->end); distance *= 2)
            for (ptrdiff_t at = 0; at < job->width; at += 2 * distance)
                NAME(butterflies)(dst + at * size, dst + (at + distance) * size, distance);
        NAME(scale)(dst, job->width, job->scale);
    }
}

static void NAME(radix)(const fk_radix_job *job) {
    ptrdiff_t points = fk_pow2(job->stages), point_stride = job->dst.point_stride;
    for (ptrdiff_t group = 0; group < job->groups; group++) {
        for (ptrdiff_t line = 0; line < job->lines; line++) {
            char *dst = fk_first_point(&job->dst, group, line);
            const char *src = fk_first_point(&job->src, group, line);
            for (ptrdiff_t i = 0; i < points && dst != src; i++)
                memcpy(dst + i * point_stride, src + i * job->src.point_stride,
                       job->width * sizeof(ITEM));
            for (ptrdiff_t distance = 1; distance < points; distance *= 2)
                for (ptrdiff_t i = 0; i < points; i++)
                    if (!(i & distance))
                        NAME(butterflies)(dst + i * point_stride,
                                          dst + (i + distance) * point_stride, job->width);
            for (ptrdiff_t i = 0; i < points; i++)
                NAME(scale)(dst + i * point_stride, job->width, job->scale);
        }
    }
}

/* `count` items of every point, which fit the job's room. */
static void NAME(matmul_items)(const fk_base_matmul_job *job, char *dst, const char *src,
                               ptrdiff_t count) {
    ptrdiff_t order = job->base.order;
    for (ptrdiff_t i = 0; i < order; i++)
        memcpy(job->buffer + i * FK_MATMUL_BYTES, src + i * job->src.point_stride,
               count * sizeof(ITEM));
    for (ptrdiff_t row = 0; row < order; row++) {
        ITEM sums[FK_MATMUL_BYTES / sizeof(ITEM)] = {0};
        for (ptrdiff_t column = 0; column < order; column++) {
            ITEM entry = (ITEM)fk_base_entry(&job->base, (int)row, (int)column);
            for (ptrdiff_t i = 0; i < count; i++)
                sums[i] += entry * NAME(get)(job->buffer + column * FK_MATMUL_BYTES, i);
        }
        NAME(scale)((char *)sums, count, job->scale);
        memcpy(dst + row * job->dst.point_stride, sums, count * sizeof(ITEM));
    }
}

static void NAME(base_matmul)(const fk_base_matmul_job *job) {
    const ptrdiff_t size = sizeof(ITEM), bytes = job->width * size;
    for (ptrdiff_t group = 0; group < job->groups; group++)
        for (ptrdiff_t line = 0; line < job->lines; line++)
            for (ptrdiff_t at = 0; at < bytes; at += FK_MATMUL_BYTES)
                NAME(matmul_items)(job, fk_first_point(&job->dst, group, line) + at,
                                   fk_first_point(&job->src, group, line) + at,
                                   fk_min(FK_MATMUL_BYTES, bytes - at) / size);
}

static void NAME(install)(fk_hadamard_kernels *kernels) {
    *kernels = (fk_hadamard_kernels){.lane_stages = 2,
                                     .vector_stages = 4,
                                     .radix_stages = 3,
                                     .in_register_stages = NAME(in_register_stages),
                                     .radix = NAME(radix),
                                     .base_matmul = NAME(base_matmul)};
    NAME(install_elementwise)(kernels);
}
