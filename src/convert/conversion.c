#include "convert/conversion.h"

#include <string.h>

#include "core/intmath.h"

/* The items between two steps stay in L1. */
enum { BLOCK_ITEMS = 512 };

/* It holds the source's values exactly, or is the target, or can be rounded to odd. */
static fk_dtype intermediate_for(fk_dtype dst, fk_dtype src, bool saturates) {
    if (fk_is_integer(dst) && fk_is_integer(src))
        return fk_max(fk_dtype_size(dst), fk_dtype_size(src)) <= 4 ? FK_INT32 : FK_INT64;
    if (dst == FK_FLOAT64 || (src == FK_FLOAT64 && (dst == FK_FLOAT32 || fk_is_integer(dst))))
        return FK_FLOAT64;
    const bool is_float8 = fk_is_float(src) && fk_dtype_size(src) == 1;
    return is_float8 && dst == FK_BFLOAT16 && !saturates ? FK_BFLOAT16 : FK_FLOAT32;
}

static bool keeps_bits(fk_dtype dst, fk_dtype src, bool saturates) {
    if (dst == src) return !(saturates && fk_is_float(dst));
    return !saturates && fk_dtype_size(dst) == fk_dtype_size(src) && dst != FK_BOOL &&
           src != FK_BOOL && fk_is_integer(dst) && fk_is_integer(src);
}

fk_conversion fk_plan_conversion(fk_isa isa, fk_dtype dst, fk_dtype src, bool saturates) {
    fk_conversion plan = {.kernels = &fk_convert_tables[isa],
                          .dst = fk_part_dtype(dst),
                          .src = fk_part_dtype(src),
                          .parts = 1 + fk_is_complex(dst),
                          .dst_size = fk_dtype_size(dst),
                          .src_size = fk_dtype_size(src)};
    dst = plan.dst, src = plan.src;
    if (keeps_bits(dst, src, saturates)) return plan;
    const fk_dtype intermediate = intermediate_for(dst, src, saturates);
    /* An integer that float32 would have to round is beyond every small float but bfloat16. */
    const bool rounds_twice = fk_is_float(dst) && fk_dtype_size(dst) < 4 &&
                              (fk_is_float(src) || dst == FK_BFLOAT16),
               clamps_integers = saturates && fk_is_integer(intermediate);
    plan.widening_rule = rounds_twice ? FK_ROUND_TO_ODD : clamps_integers ? FK_SATURATE : FK_WRAP;
    plan.narrowing_rule = fk_cast_rule_for(dst, src, saturates);
    if (!keeps_bits(intermediate, src, clamps_integers))
        plan.widen = plan.kernels->widen[intermediate];
    if (!keeps_bits(dst, intermediate, saturates)) plan.narrow = plan.kernels->narrow[intermediate];
    return plan;
}

/* Each step but the last writes to the buffer that the step before it did not write. */
static bool convert_block(const fk_conversion *c, int steps, char *dst, const char *src,
                          ptrdiff_t count) {
    _Alignas(FK_CACHE_LINE) char buffers[2][BLOCK_ITEMS * sizeof(uint64_t)];
    bool out_of_range = false;
    if (c->swaps_src) {
        char *next = --steps ? buffers[steps % 2] : dst;
        c->kernels->swap(next, src, count, fk_dtype_size(c->src));
        src = next;
    }
    if (c->widen) {
        char *next = --steps ? buffers[steps % 2] : dst;
        out_of_range = c->widen(next, src, count, c->src, c->widening_rule);
        src = next;
    }
    if (c->narrow) {
        char *next = --steps ? buffers[steps % 2] : dst;
        out_of_range |= c->narrow(next, src, count, c->dst, c->narrowing_rule);
        src = next;
    }
    if (c->swaps_dst) c->kernels->swap(dst, src, count, fk_dtype_size(c->dst));
    return out_of_range;
}

bool fk_convert(const fk_conversion *c, char *dst, const char *src, ptrdiff_t count) {
    const int steps = c->swaps_src + !!c->widen + !!c->narrow + c->swaps_dst;
    if (steps == 0) return memcpy(dst, src, (size_t)(count * c->dst_size)), false;
    count *= c->parts;
    if (steps == 1 && c->widen) return c->widen(dst, src, count, c->src, c->widening_rule);
    if (steps == 1 && c->narrow) return c->narrow(dst, src, count, c->dst, c->narrowing_rule);
    if (steps == 1) return convert_block(c, steps, dst, src, count);
    bool out_of_range = false;
    for (ptrdiff_t done = 0; done < count; done += BLOCK_ITEMS)
        out_of_range |=
            convert_block(c, steps, dst + done * fk_dtype_size(c->dst),
                          src + done * fk_dtype_size(c->src), fk_min(count - done, BLOCK_ITEMS));
    return out_of_range;
}

void fk_swap_in_place(fk_isa isa, char *items, ptrdiff_t count, int size) {
    _Alignas(FK_CACHE_LINE) char saved[2048];
    for (ptrdiff_t at = 0; at < count * size; at += sizeof saved) {
        const ptrdiff_t bytes = fk_min(count * size - at, sizeof saved);
        fk_convert_tables[isa].swap(items + at, memcpy(saved, items + at, bytes), bytes / size,
                                    size);
    }
}
