/* Runs every entry of every kernel table against the plain C version, between guard pages, for
 * every length up to several vectors and every misalignment. With an argument, it samples the
 * latter. */
#include <stdarg.h>

#include "guarded.h"
#include "runtime/dispatch.h"

void expect(harness *h, bool is_right, const char *format, ...) {
    h->cases++;
    if (is_right) return;
    va_list arguments;
    va_start(arguments, format);
    printf("wrong: ");
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    exit(1);
}

int main(int count, char **arguments) {
    harness h = {
        .is_quick = count > 1 && arguments[1], .source = new_arena(), new_arena(), new_arena()};
    fk_init();
    for (h.isa = FK_NEON; h.isa < FK_ISA_COUNT; h.isa++) {
        if (!fk_cpu_has(h.isa)) continue;
        h.vector_bytes = 8 << h.isa, h.cases = 0;
        check_convert_kernels(&h);
        check_copy_kernels(&h);
        check_hadamard_kernels(&h);
        check_quantize_kernels(&h);
        check_reduce_kernels(&h);
        check_top_k_kernels(&h);
        printf("%s: %ld cases agree\n", fk_backend_names[h.isa], h.cases);
    }
    return 0;
}
