/* Products and divisions, item by item. The loops are plain C, which each ISA's compilation
 * vectorises. This is a template: see instantiate.h. */
#include "ops/hadamard/items_template.h"
#include "ops/hadamard/kernels.h"

#if !FLOATING
#include "ops/hadamard/integer_template.h"
#endif

/* For lines without gaps, of at most `copies` items and with one factor each. The factors are
 * repeated first, so that the products run across the lines. */
FK_INLINE void NAME(multiply_short_lines)(char *dst, const char *src, fk_view2d factors,
                                          ptrdiff_t lines, ptrdiff_t width, int copies) {
    enum { LINES = 64, MAX_COPIES = 32 };
    for (ptrdiff_t first = 0; first < lines; first += LINES) {
        ITEM repeated[LINES * MAX_COPIES];
        const ptrdiff_t count = fk_min(LINES, lines - first), start = first * width;
        for (ptrdiff_t line = 0; line < count; line++) {
            const ITEM factor = NAME(get)(factors.data + (first + line) * factors.pitch, 0);
            for (int i = 0; i < copies; i++) repeated[line * width + i] = factor;
        }
        for (ptrdiff_t i = 0; i < count * width; i++)
            NAME(put)(dst, start + i, NAME(get)(src, start + i) * repeated[i]);
    }
}

static void NAME(multiply)(fk_view2d dst, fk_view2d src, fk_view2d factors, ptrdiff_t step,
                           ptrdiff_t lines, ptrdiff_t width) {
    if (step == 0 && width <= 32 && dst.pitch == src.pitch &&
        dst.pitch == width * (ptrdiff_t)sizeof(ITEM)) {
        if (width <= 2)
            NAME(multiply_short_lines)(dst.data, src.data, factors, lines, width, 2);
        else if (width <= 8)
            NAME(multiply_short_lines)(dst.data, src.data, factors, lines, width, 8);
        else
            NAME(multiply_short_lines)(dst.data, src.data, factors, lines, width, 32);
        return;
    }
    for (ptrdiff_t line = 0; line < lines; line++) {
        char *dst_line = dst.data + line * dst.pitch;
        const char *src_line = src.data + line * src.pitch,
                   *by = factors.data + line * factors.pitch;
        ITEM first = NAME(get)(by, 0);
        if (step == sizeof(ITEM))
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * NAME(get)(by, i));
        else if (step == 0)
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * first);
        else
            for (ptrdiff_t i = 0; i < width; i++)
                NAME(put)(dst_line, i, NAME(get)(src_line, i) * NAME(get)(by + i * step, 0));
    }
}

static void NAME(install_elementwise)(fk_hadamard_kernels *kernels) {
    kernels->size = sizeof(ITEM);
    kernels->multiply = NAME(multiply);
#if !FLOATING
    NAME(install_integer)(kernels);
#endif
}
