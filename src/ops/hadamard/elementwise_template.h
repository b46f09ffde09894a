/* Products and divisions, item by item. The loops are plain C, which each ISA's compilation
 * vectorises. This is a template: see instantiate.h. */
#include "ops/hadamard/items_template.h"
#include "ops/hadamard/kernels.h"

#if !FLOATING
#include "ops/hadamard/integer_template.h"
#endif

static void NAME(multiply)(fk_view2d dst, fk_view2d src, fk_view2d factors, ptrdiff_t step,
                           ptrdiff_t lines, ptrdiff_t width) {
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
