/* Butterflies on vectors. This is a template: see instantiate.h. */

/* sum + x or sum - x, lane by lane, where `sign` came from signs_of. A product with 1 or -1 is
 * exact, so the fused form rounds as the plain sum does. */
FK_INLINE VECTOR NAME(add_signed)(VECTOR sum, VECTOR x, VECTOR sign) {
#if FLOATING
    return NAME(vec_fma)(x, sign, sum);
#else
    return sum + ((x ^ sign) - sign);
#endif
}

/* Minus in the lanes whose number shares a bit with `bits`, plus in the others. */
FK_INLINE VECTOR NAME(signs_of)(int bits) {
    VECTOR signs = {0};
    FK_UNROLL
    for (int lane = 0; lane < LANES; lane++) signs[lane] = lane & bits ? (ITEM)-1 : FLOATING;
    return signs;
}

FK_INLINE void NAME(lane_butterflies)(VECTOR *v, int count, int first, int end) {
    FK_UNROLL
    for (int stage = 0; stage < LANE_STAGES; stage++) {
        if (stage < first || stage >= end) continue;
        FK_UNROLL
        for (int i = 0; i < count; i++) {
            VECTOR partner = (VECTOR)vec_swap((vec)v[i], sizeof(ITEM) << stage);
            v[i] = NAME(add_signed)(partner, v[i], NAME(signs_of)(1 << stage));
        }
    }
}

/* Stages among 2^stages vectors. Where nothing else needs the multipliers, they take the
 * differences. */
FK_INLINE void NAME(vector_butterflies)(VECTOR *v, int stages, bool on_multipliers) {
    VECTOR minus = (VECTOR)vec_in_register((vec)((VECTOR){0} - 1));
    FK_UNROLL
    for (int stage = 0; stage < stages; stage++) {
        FK_UNROLL
        for (int i = 0; i < 1 << stages; i++) {
            if (i >> stage & 1) continue;
            VECTOR a = v[i], b = v[i + (1 << stage)];
            v[i] = a + b;
            v[i + (1 << stage)] = FLOATING && VEC_HAS_SPARE_MULTIPLIERS && on_multipliers
                                      ? NAME(add_signed)(a, b, minus)
                                      : a - b;
        }
    }
}

FK_INLINE void NAME(load_points)(VECTOR *v, int count, const char *src, ptrdiff_t point_stride) {
    char *base = (char *)src;
    FK_UNROLL
    for (int i = 0; i < count; i++)
        v[i] = (VECTOR)vec_in_register(vec_load(strided_address(&base, i, point_stride)));
}

FK_INLINE void NAME(scale_all)(VECTOR *v, int count, const ITEM *scale) {
    if (!FLOATING || !scale) return;
    ITEM factor = *scale;
    FK_UNROLL
    for (int i = 0; i < count; i++) v[i] *= factor;
}

FK_INLINE void NAME(store_points)(const VECTOR *v, int count, char *dst, ptrdiff_t point_stride) {
    FK_UNROLL
    for (int i = 0; i < count; i++) vec_store(strided_address(&dst, i, point_stride), (vec)v[i]);
}

/* 2^stages adjacent vectors. */
FK_INLINE void NAME(in_register_step)(char *dst, const char *src, int first, int end, int stages,
                                      const ITEM *scale) {
    VECTOR v[MAX_POINTS];
    NAME(load_points)(v, 1 << stages, src, VEC_BYTES);
    NAME(lane_butterflies)(v, 1 << stages, first, end);
    NAME(vector_butterflies)(v, stages, false);
    NAME(scale_all)(v, 1 << stages, scale);
    NAME(store_points)(v, 1 << stages, dst, VEC_BYTES);
}

/* One vector of each of 2^stages points. */
FK_INLINE void NAME(radix_step)(char *dst, ptrdiff_t dst_stride, const char *src,
                                ptrdiff_t src_stride, int stages, const ITEM *scale) {
    VECTOR v[MAX_POINTS];
    NAME(load_points)(v, 1 << stages, src, src_stride);
    NAME(vector_butterflies)(v, stages, true);
    NAME(scale_all)(v, 1 << stages, scale);
    NAME(store_points)(v, 1 << stages, dst, dst_stride);
}

FK_INLINE void NAME(in_register_lines)(const fk_in_register_job *job, int first, int end,
                                       int stages, const ITEM *scale) {
    const ptrdiff_t step = VEC_BYTES << stages, bytes = job->width * (ptrdiff_t)sizeof(ITEM);
    prefetcher ahead[2] = {start_prefetcher(job->prefetch[0]), start_prefetcher(job->prefetch[1])};
    for (ptrdiff_t line = 0; line < job->lines; line++) {
        char *dst = job->dst.data + line * job->dst.pitch;
        const char *src = job->src.data + line * job->src.pitch;
        ptrdiff_t at = 0;
        for (; at + step <= bytes; at += step) {
            NAME(in_register_step)(dst + at, src + at, first, end, stages, scale);
            prefetch(&ahead[0], step);
            prefetch(&ahead[1], step);
        }
        if (stages == 0 && at < bytes) {
            vec part = vec_load_part(src + at, bytes - at);
            NAME(in_register_step)((char *)&part, (char *)&part, first, end, 0, scale);
            vec_store_part(dst + at, part, bytes - at);
        }
    }
}

/* Transforms blocks of 8 x 8 vectors in two steps. The first step is limited by arithmetic and the
 * second by stores, so each block's second step is interleaved with the next block's first. */
FK_INLINE void NAME(blocked_in_register_lines)(const fk_in_register_job *job, int first) {
    enum { ROW = 8 * VEC_BYTES, BLOCK = 8 * ROW };
    const ptrdiff_t bytes = job->width * (ptrdiff_t)sizeof(ITEM);
    prefetcher ahead[2] = {start_prefetcher(job->prefetch[0]), start_prefetcher(job->prefetch[1])};
    char *previous = NULL;
    for (ptrdiff_t line = 0; line < job->lines; line++) {
        for (ptrdiff_t at = 0; at < bytes; at += BLOCK) {
            char *dst = job->dst.data + line * job->dst.pitch + at;
            const char *src = job->src.data + line * job->src.pitch + at;
#pragma GCC unroll 1
            for (int i = 0; i < 8; i++) {
                NAME(in_register_step)(dst + i * ROW, src + i * ROW, first, LANE_STAGES, 3, NULL);
                prefetch(&ahead[1], ROW);
                if (previous)
                    NAME(radix_step)(previous + i * VEC_BYTES, ROW, previous + i * VEC_BYTES, ROW,
                                     3, NULL);
                prefetch(&ahead[0], ROW);
            }
            previous = dst;
        }
    }
    for (int i = 0; i < 8; i++)
        NAME(radix_step)(previous + i * VEC_BYTES, ROW, previous + i * VEC_BYTES, ROW, 3, NULL);
}

FK_INLINE void NAME(in_register_stages_from)(const fk_in_register_job *job, int first,
                                             const ITEM *scale) {
    switch (job->end - LANE_STAGES) {
    case 0: NAME(in_register_lines)(job, first, LANE_STAGES, 0, scale); break;
    case 1: NAME(in_register_lines)(job, first, LANE_STAGES, 1, scale); break;
    case 2: NAME(in_register_lines)(job, first, LANE_STAGES, 2, scale); break;
    case 3: NAME(in_register_lines)(job, first, LANE_STAGES, 3, scale); break;
    case 4: NAME(in_register_lines)(job, first, LANE_STAGES, 4, scale); break;
    default: NAME(blocked_in_register_lines)(job, first);
    }
}

static void NAME(in_register_stages)(const fk_in_register_job *shared) {
    fk_in_register_job job = *shared;
    ITEM factor = (ITEM)job.scale;
    const ITEM *scale = job.scale == 1 ? NULL : &factor;
    if (job.dst.pitch == job.src.pitch && job.dst.pitch == job.width * (ptrdiff_t)sizeof(ITEM)) {
        job.width *= job.lines;
        job.lines = 1;
    }
    if (job.end < LANE_STAGES || job.first == job.end)
        NAME(in_register_lines)(&job, job.first, job.end, 0, scale);
    else if (FLOATING && job.first == 0)
        NAME(in_register_stages_from)(&job, 0, scale);
    else
        NAME(in_register_stages_from)(&job, job.first, scale);
}

/* Transforms one vector of each point into `v`. It is not inlined, because only the ends of a line
 * need it. */
static void NAME(radix_edge)(VECTOR *v, const fk_radix_job *job, const char *src,
                             const ITEM *scale) {
    const ptrdiff_t point_stride = job->src.point_stride;
    switch (job->stages) {
    case 1: NAME(radix_step)((char *)v, VEC_BYTES, src, point_stride, 1, scale); break;
    case 2: NAME(radix_step)((char *)v, VEC_BYTES, src, point_stride, 2, scale); break;
    case 3: NAME(radix_step)((char *)v, VEC_BYTES, src, point_stride, 3, scale); break;
    default: NAME(radix_step)((char *)v, VEC_BYTES, src, point_stride, RADIX_STAGES, scale);
    }
}

/* For lines that are shorter than a vector. */
FK_INLINE void NAME(radix_short_lines)(const fk_radix_job *shared, int stages, const ITEM *scale) {
    const fk_radix_job job = *shared;
    const ptrdiff_t bytes = job.width * (ptrdiff_t)sizeof(ITEM);
    prefetcher ahead = start_prefetcher(job.prefetch);
    for (ptrdiff_t group = 0; group < job.groups; group++) {
        for (ptrdiff_t line = 0; line < job.lines; line++) {
            char *dst = fk_first_point(&job.dst, group, line),
                 *src = fk_first_point(&job.src, group, line);
            VECTOR v[MAX_POINTS];
            FK_UNROLL
            for (int i = 0; i < 1 << stages; i++)
                v[i] = (VECTOR)vec_load_part(strided_address(&src, i, job.src.point_stride), bytes);
            NAME(vector_butterflies)(v, stages, true);
            NAME(scale_all)(v, 1 << stages, scale);
            FK_UNROLL
            for (int i = 0; i < 1 << stages; i++)
                vec_store_part(strided_address(&dst, i, job.dst.point_stride), (vec)v[i], bytes);
            prefetch(&ahead, VEC_BYTES << stages);
        }
    }
}

/* A long line's stores are aligned. Its two ends are whole vectors that overlap the middle, read
 * before it is written so that the line may be transformed in place. */
FK_INLINE void NAME(radix_lines)(const fk_radix_job *job, int stages, const ITEM *scale) {
    const ptrdiff_t size = sizeof(ITEM), bytes = job->width * size;
    const ptrdiff_t dst_stride = job->dst.point_stride, src_stride = job->src.point_stride;
    if (bytes < VEC_BYTES) {
        NAME(radix_short_lines)(job, stages, scale);
        return;
    }
    prefetcher ahead = start_prefetcher(job->prefetch);
    for (ptrdiff_t group = 0; group < job->groups; group++) {
        for (ptrdiff_t line = 0; line < job->lines; line++) {
            char *dst = fk_first_point(&job->dst, group, line);
            const char *src = fk_first_point(&job->src, group, line);
            ptrdiff_t start =
                bytes < PEELED_BYTES ? 0 : (ptrdiff_t)(-(uintptr_t)dst % VEC_BYTES) & -size;
            bool has_tail = (bytes - start) % VEC_BYTES;
            VECTOR front[MAX_POINTS], back[MAX_POINTS];
            if (start) NAME(radix_edge)(front, job, src, scale);
            if (has_tail) NAME(radix_edge)(back, job, src + bytes - VEC_BYTES, scale);
            for (ptrdiff_t at = start; at + VEC_BYTES <= bytes; at += VEC_BYTES) {
                NAME(radix_step)(dst + at, dst_stride, src + at, src_stride, stages, scale);
                prefetch(&ahead, VEC_BYTES << stages);
            }
            if (start) NAME(store_points)(front, 1 << stages, dst, dst_stride);
            if (has_tail)
                NAME(store_points)(back, 1 << stages, dst + bytes - VEC_BYTES, dst_stride);
        }
    }
}

static void NAME(radix)(const fk_radix_job *job) {
    ITEM factor = (ITEM)job->scale;
    const ITEM *scale = job->scale == 1 ? NULL : &factor;
    switch (job->stages) {
    case 1: NAME(radix_lines)(job, 1, scale); break;
    case 2: NAME(radix_lines)(job, 2, scale); break;
    case 3: NAME(radix_lines)(job, 3, scale); break;
    default: NAME(radix_lines)(job, RADIX_STAGES, scale);
    }
}
