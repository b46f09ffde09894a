/* Butterflies and the base matrix in plain C. A template: see each_type.h. */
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

static void NAME(head)(const fk_head_job *job) {
    const ptrdiff_t size = sizeof(ITEM);
    for (ptrdiff_t line = 0; line < job->lines; line++) {
        char *dst = job->dst.data + line * job->dst.pitch;
        memmove(dst, job->src.data + line * job->src.pitch, job->width * size);
        for (ptrdiff_t apart = fk_pow2(job->first); apart < fk_pow2(job->end); apart *= 2)
            for (ptrdiff_t at = 0; at < job->width; at += 2 * apart)
                NAME(butterflies)(dst + at * size, dst + (at + apart) * size, apart);
        NAME(scale)(dst, job->width, job->scale);
    }
}

static void NAME(radix)(const fk_radix_job *job) {
    ptrdiff_t legs = fk_pow2(job->stages), leg = job->dst.leg;
    for (ptrdiff_t group = 0; group < job->groups; group++) {
        for (ptrdiff_t line = 0; line < job->lines; line++) {
            char *dst = fk_first_leg(&job->dst, group, line);
            const char *src = fk_first_leg(&job->src, group, line);
            for (ptrdiff_t i = 0; i < legs && dst != src; i++)
                memcpy(dst + i * leg, src + i * job->src.leg, job->width * sizeof(ITEM));
            for (ptrdiff_t apart = 1; apart < legs; apart *= 2)
                for (ptrdiff_t i = 0; i < legs; i++)
                    if (!(i & apart))
                        NAME(butterflies)(dst + i * leg, dst + (i + apart) * leg, job->width);
            for (ptrdiff_t i = 0; i < legs; i++) NAME(scale)(dst + i * leg, job->width, job->scale);
        }
    }
}

/* `count` items of every leg, which fit the job's room. */
static void NAME(mix_items)(const fk_mix_job *job, char *dst, const char *src, ptrdiff_t count) {
    ptrdiff_t order = job->base.order;
    for (ptrdiff_t i = 0; i < order; i++)
        memcpy(job->room + i * FK_MIX_BYTES, src + i * job->src.leg, count * sizeof(ITEM));
    for (ptrdiff_t row = 0; row < order; row++) {
        ITEM sums[FK_MIX_BYTES / sizeof(ITEM)] = {0};
        for (ptrdiff_t column = 0; column < order; column++) {
            ITEM entry = (ITEM)base_entry(job->base, row, column);
            for (ptrdiff_t i = 0; i < count; i++)
                sums[i] += entry * NAME(get)(job->room + column * FK_MIX_BYTES, i);
        }
        NAME(scale)((char *)sums, count, job->scale);
        memcpy(dst + row * job->dst.leg, sums, count * sizeof(ITEM));
    }
}

static void NAME(mix)(const fk_mix_job *job) {
    const ptrdiff_t size = sizeof(ITEM), bytes = job->width * size;
    for (ptrdiff_t group = 0; group < job->groups; group++)
        for (ptrdiff_t line = 0; line < job->lines; line++)
            for (ptrdiff_t at = 0; at < bytes; at += FK_MIX_BYTES)
                NAME(mix_items)(job, fk_first_leg(&job->dst, group, line) + at,
                                fk_first_leg(&job->src, group, line) + at,
                                fk_min(FK_MIX_BYTES, bytes - at) / size);
}

static void NAME(install)(fk_hadamard_kernels *kernels) {
    *kernels = (fk_hadamard_kernels){.lane_stages = 2,
                                     .head_stages = 4,
                                     .radix_stages = 3,
                                     .head = NAME(head),
                                     .radix = NAME(radix),
                                     .mix = NAME(mix)};
    NAME(install_itemwise)(kernels);
}
