/* Each conversion, which may take several vector kernels, against the direct cast of one item. */
#include "convert/conversion.h"
#include "guarded.h"

/* Half of the arrays have only small magnitudes, which take the short vector code. */
static const char *place_items(harness *h, ptrdiff_t count, int size, int at) {
    char *source = place(h->source, count * size, at);
    const unsigned top_mask = noise(2) ? 0xff : 0xbf;
    for (ptrdiff_t i = 0; i < count * size; i++)
        source[i] = (char)(noise(256) & (i % size == size - 1 ? top_mask : 0xff));
    return source;
}

static void check_cast(harness *h, fk_dtype dst, fk_dtype src, bool saturates, ptrdiff_t count,
                       int at) {
    const int dst_size = fk_dtype_size(dst), src_size = fk_dtype_size(src);
    const char *source = place_items(h, count, src_size, at);
    twin t = place_twin(h, count * dst_size, at % AT_END ? at * 5 % AT_END : at);
    uint32_t out_of_range = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, source + i * src_size, src_size);
        bits = fk_cast_item(bits, fk_dtype_info[dst], fk_dtype_info[src],
                            fk_cast_rule_for(dst, src, saturates), &out_of_range);
        memcpy(t.want + i * dst_size, &bits, dst_size);
    }
    const fk_conversion conversion = fk_plan_conversion(h->isa, dst, src, saturates);
    const bool found = fk_convert(&conversion, t.got, source, count);
    expect(h, twins_agree(t) && found == !!out_of_range,
           "%s to %s, saturating %d, count %td, placement %d", fk_dtype_info[src].name,
           fk_dtype_info[dst].name, saturates, count, at);
}

void check_convert_kernels(harness *h) {
    for (int pair = 0; pair < FK_DTYPE_COUNT * FK_DTYPE_COUNT; pair++) {
        const fk_dtype dst = pair / FK_DTYPE_COUNT, src = pair % FK_DTYPE_COUNT;
        if (dst == src || !fk_is_real(dst) || !fk_is_real(src)) continue;
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at))
            for (int saturates = 0; saturates < 2; saturates++) {
                check_cast(h, dst, src, saturates, 1 + noise(3 * h->vector_bytes), at);
                if (at == AT_END) check_cast(h, dst, src, saturates, 1 + noise(1200), at);
            }
    }
}
