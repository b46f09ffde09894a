#include "convert/kernels.h"
#include "guarded.h"

/* No item is a NaN, whose bits may differ between ISAs. */
static const char *place_items(harness *h, ptrdiff_t bytes, int at) {
    char *source = place(h->source, bytes, at);
    for (ptrdiff_t i = 0; i < bytes; i++) source[i] = (char)(noise(256) & 0xbf);
    return source;
}

static void check_conversions(harness *h, fk_dtype work, fk_dtype other, ptrdiff_t count, int at) {
    const fk_converter *plain = &fk_convert_tables[FK_SCALAR][work],
                       *vector = &fk_convert_tables[h->isa][work];
    const char *source = place_items(h, count * fk_dtype_size(other), at);
    twin t = place_twin(h, count * fk_dtype_size(work), at % AT_END ? at * 5 % AT_END : at);
    plain->widen(t.want, source, count, other);
    vector->widen(t.got, source, count, other);
    expect(h, twins_agree(t), "widening dtype %d to %d, count %td, placement %d", other, work,
           count, at);
    if (!fk_is_float(other)) return;
    source = place_items(h, count * fk_dtype_size(work), at);
    t = place_twin(h, count * fk_dtype_size(other), at);
    plain->narrow(t.want, source, count, other);
    vector->narrow(t.got, source, count, other);
    expect(h, twins_agree(t), "narrowing dtype %d to %d, count %td, placement %d", work, other,
           count, at);
}

void check_convert_kernels(harness *h) {
    static const fk_dtype types[] = {FK_INT32, FK_INT64, FK_FLOAT32, FK_FLOAT64};
    for (int i = 0; i < 4; i++)
        for (int other = 0; other < FK_DTYPE_COUNT; other++) {
            if (!(fk_is_float(types[i]) ? fk_is_real(other) : fk_is_integer(other))) continue;
            for (ptrdiff_t count = 1; count <= 5 * h->vector_bytes / fk_dtype_size(types[i]);
                 count++)
                for (int at = 0; at < PLACEMENTS; at = next_placement(h, at))
                    check_conversions(h, types[i], other, count, at);
        }
}
