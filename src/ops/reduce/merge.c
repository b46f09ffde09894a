#include "ops/reduce/merge.h"

FK_INLINE void store_as(char *restrict dst, ptrdiff_t step, int size,
                        const int64_t *restrict indices, ptrdiff_t count) {
    if (step == size)
        for (ptrdiff_t i = 0; i < count; i++) fk_write_bits(dst + i * size, size, indices[i]);
    else
        for (ptrdiff_t i = 0; i < count; i++) fk_write_bits(dst + i * step, size, indices[i]);
}

void fk_store_indices(char *dst, ptrdiff_t step, fk_dtype dtype, const int64_t *indices,
                      ptrdiff_t count) {
    if (dtype == FK_BOOL) {
        for (ptrdiff_t i = 0; i < count; i++) dst[i * step] = indices[i] != 0;
        return;
    }
    switch (fk_dtype_size(dtype)) {
    case 1: store_as(dst, step, 1, indices, count); break;
    case 2: store_as(dst, step, 2, indices, count); break;
    case 4: store_as(dst, step, 4, indices, count); break;
    default: store_as(dst, step, 8, indices, count);
    }
}

FK_INLINE void store_winners_as(char *restrict dst, ptrdiff_t step, const char *slices,
                                fk_gather_plan gather, fk_dtype dtype, int size,
                                const int64_t *indices, ptrdiff_t count) {
    /* Single slices are one long run. */
    const ptrdiff_t run = gather.run > 1 ? gather.run : count,
                    in_run = gather.run > 1 ? size : gather.between_slices;
    for (ptrdiff_t first = 0, start = 0; first < count;
         first += run, start += gather.between_slices) {
        const char *slice = slices + start;
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < run; i++)
            fk_store_winner(
                dst + (first + i) * step, dtype, size,
                fk_read_native_bits(slice + i * in_run + indices[first + i] * gather.between_items,
                                    size, gather.is_swapped));
    }
}

void fk_store_winners(char *dst, ptrdiff_t step, const char *slices, const fk_gather_plan *gather,
                      fk_dtype dtype, const int64_t *indices, ptrdiff_t count) {
    switch (gather->size) {
    case 1: store_winners_as(dst, step, slices, *gather, dtype, 1, indices, count); break;
    case 2: store_winners_as(dst, step, slices, *gather, FK_INT16, 2, indices, count); break;
    case 4: store_winners_as(dst, step, slices, *gather, FK_INT32, 4, indices, count); break;
    default: store_winners_as(dst, step, slices, *gather, FK_INT64, 8, indices, count);
    }
}

/* Without a comparison, so that the baseline instruction set can vectorise it: the difference is
 * negative just for a NaN. */
FK_INLINE bool any_above(const char *items, ptrdiff_t count, int size, int64_t max_non_nan) {
    int64_t wide = 0;
    int32_t narrow = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t magnitude = fk_read_bits(items + i * size, size) & fk_largest_signed(size);
        if (size == 8)
            wide |= max_non_nan - magnitude;
        else
            narrow |= (int32_t)max_non_nan - (int32_t)magnitude;
    }
    return wide < 0 || narrow < 0;
}

bool fk_any_nan(const char *items, ptrdiff_t count, fk_dtype dtype) {
    if (dtype == FK_TIME) {
        for (ptrdiff_t i = 0; i < count; i++)
            if (fk_read_bits(items + 8 * i, 8) == INT64_MIN) return true;
        return false;
    }
    switch (fk_dtype_size(dtype)) {
    case 1: return any_above(items, count, 1, fk_max_non_nan(dtype));
    case 2: return any_above(items, count, 2, fk_max_non_nan(dtype));
    case 4: return any_above(items, count, 4, fk_max_non_nan(dtype));
    default: return any_above(items, count, 8, fk_max_non_nan(dtype));
    }
}

void fk_mark_nan(int64_t *indices, const char *winners, ptrdiff_t count, fk_dtype dtype) {
    const ptrdiff_t size = fk_dtype_size(dtype);
    for (ptrdiff_t i = 0; i < count; i++)
        indices[i] |= -(int64_t)fk_is_nan(fk_read_bits(winners + i * size, size), dtype, size);
}
