/* The base matrix on vectors. For each four legs it forms the eight signed sums once, so that a row
 * of the matrix costs one addition per four entries. A template: see each_type.h. */

FK_INLINE VECTOR NAME(load_within)(const char *line, ptrdiff_t at, ptrdiff_t bytes) {
    if (at >= bytes) return (VECTOR){0};
    return (VECTOR)(at + VEC_BYTES <= bytes ? vec_load(line + at)
                                            : vec_load_part(line + at, bytes - at));
}

FK_INLINE void NAME(store_within)(char *line, ptrdiff_t at, ptrdiff_t bytes, VECTOR v) {
    if (at + VEC_BYTES <= bytes)
        vec_store(line + at, (vec)v);
    else if (at < bytes)
        vec_store_part(line + at, (vec)v, bytes - at);
}

FK_INLINE void NAME(form_sums)(VECTOR *sums, const char *src, ptrdiff_t leg, ptrdiff_t legs,
                               ptrdiff_t bytes) {
    FK_UNROLL
    for (int part = 0; part < MIX_VECTORS; part++) {
        VECTOR x[4];
        FK_UNROLL
        for (int i = 0; i < 4; i++)
            x[i] =
                i < legs ? NAME(load_within)(src + i * leg, part * VEC_BYTES, bytes) : (VECTOR){0};
        VECTOR front[2] = {x[0] + x[1], x[0] - x[1]}, back[2] = {x[2] + x[3], x[2] - x[3]};
        FK_UNROLL
        for (int pattern = 0; pattern < FK_MIX_SUMS; pattern++) {
            VECTOR a = front[pattern & 1], b = back[(pattern >> 1 ^ pattern >> 2) & 1];
            sums[pattern * MIX_VECTORS + part] = pattern & 2 ? a - b : a + b;
        }
    }
}

/* MIX_ROWS rows of the product from `row` on; past the last row, that one is repeated. */
FK_INLINE void NAME(add_up_rows)(const fk_mix_job *job, char *dst, ptrdiff_t row, ptrdiff_t bytes,
                                 const ITEM *scale) {
    static const ITEM signs[2] = {FLOATING, (ITEM)-1};
    const ptrdiff_t order = job->base.order, quads = (order + 3) >> 2;
    const VECTOR *sums = (const VECTOR *)job->room;
    VECTOR totals[MIX_ROWS * MIX_VECTORS] = {{0}};
    const uint8_t *entries[MIX_ROWS];
    FK_UNROLL
    for (int r = 0; r < MIX_ROWS; r++)
        entries[r] = job->base.quads + fk_min(row + r, order - 1) * quads;
    for (ptrdiff_t quad = 0; quad < quads; quad++, sums += FK_MIX_SUMS * MIX_VECTORS) {
        FK_UNROLL
        for (int i = 0; i < MIX_ROWS * MIX_VECTORS; i++) {
            size_t entry = entries[i / MIX_VECTORS][quad];
            totals[i] = NAME(add_signed)(totals[i], sums[entry % 8 * MIX_VECTORS + i % MIX_VECTORS],
                                         signs[entry / 8] - (VECTOR){0});
        }
    }
    NAME(scale_all)(totals, MIX_ROWS * MIX_VECTORS, scale);
    FK_UNROLL
    for (int i = 0; i < MIX_ROWS * MIX_VECTORS; i++)
        NAME(store_within)(dst + fk_min(row + i / MIX_VECTORS, order - 1) * job->dst.leg,
                           i % MIX_VECTORS * VEC_BYTES, bytes, totals[i]);
}

FK_INLINE void NAME(mix_bytes)(const fk_mix_job *job, char *dst, const char *src, ptrdiff_t bytes,
                               const ITEM *scale) {
    VECTOR *sums = (VECTOR *)job->room;
    for (ptrdiff_t leg = 0; leg < job->base.order; leg += 4, sums += FK_MIX_SUMS * MIX_VECTORS)
        NAME(form_sums)(sums, src + leg * job->src.leg, job->src.leg, job->base.order - leg, bytes);
    for (ptrdiff_t row = 0; row < job->base.order; row += MIX_ROWS)
        NAME(add_up_rows)(job, dst, row, bytes, scale);
}

static void NAME(mix)(const fk_mix_job *shared) {
    const fk_mix_job job = *shared;
    const ptrdiff_t bytes = job.width * (ptrdiff_t)sizeof(ITEM);
    ITEM factor = (ITEM)job.scale;
    const ITEM *scale = job.scale == 1 ? NULL : &factor;
    for (ptrdiff_t group = 0; group < job.groups; group++) {
        for (ptrdiff_t line = 0; line < job.lines; line++) {
            char *dst = fk_first_leg(&job.dst, group, line);
            const char *src = fk_first_leg(&job.src, group, line);
            ptrdiff_t at = 0;
            for (; at + FK_MIX_BYTES <= bytes; at += FK_MIX_BYTES)
                NAME(mix_bytes)(&job, dst + at, src + at, FK_MIX_BYTES, scale);
            if (at < bytes) NAME(mix_bytes)(&job, dst + at, src + at, bytes - at, scale);
        }
    }
}
