#include "ops/hadamard/order.h"

#include <string.h>

#include "core/compiler.h"
#include "core/layout.h"
#include "core/loops.h"

/* Returns the position of natural coefficient j in the order. The map is linear over XOR. */
static ptrdiff_t permuted_index(ptrdiff_t j, int bits, fk_order order) {
    ptrdiff_t reversed = 0;
    for (; j; j &= j - 1) reversed |= fk_pow2(bits - 1 - __builtin_ctzll(j));
    return order == FK_SEQUENCY ? (ptrdiff_t)fk_sequency_of_dyadic(reversed, bits) : reversed;
}

/* Returns the natural coefficient whose position is 2^bit. */
static ptrdiff_t natural_of_bit(int bit, int bits, fk_order order) {
    ptrdiff_t reversed = fk_pow2(bits - 1 - bit);
    return order == FK_SEQUENCY && bit ? 3 * reversed : reversed;
}

void fk_order_sources(uint16_t *sources, int bits, fk_order order, bool inverse) {
    sources[0] = 0;
    for (int bit = 0; bit < bits; bit++) {
        ptrdiff_t image =
            inverse ? permuted_index(fk_pow2(bit), bits, order) : natural_of_bit(bit, bits, order);
        for (ptrdiff_t i = 0; i < fk_pow2(bit); i++)
            sources[fk_pow2(bit) + i] = (uint16_t)(sources[i] ^ image);
    }
}

enum { POSITION = FK_SRC + 1 };

/* A square joins the lowest and the highest bits of the index, so that both orders are read and
 * written in runs. Items as wide as two cache lines are runs already. */
enum { SIDE_BITS = 5, WIDE_ITEM = 2 * FK_CACHE_LINE };

typedef struct {
    char *dst;
    const char *src;
    ptrdiff_t item, dst_step, src_step, available;
    int bits, side_bits;
    fk_order order;
    bool inverse;
    fk_loops squares; /* the innermost loop counts the middle bits */
    ptrdiff_t low_indices[1 << SIDE_BITS], high_indices[1 << SIDE_BITS];
} reordering;

FK_INLINE void read_item(char *dst, const char *src, ptrdiff_t step, ptrdiff_t index,
                         ptrdiff_t available, ptrdiff_t item) {
    if (index < available)
        memcpy(dst, src + index * step, item);
    else
        memset(dst, 0, item);
}

FK_INLINE void move_square(const reordering *r, const fk_cursor *at, char *square, ptrdiff_t item) {
    const ptrdiff_t side = fk_pow2(SIDE_BITS), high = fk_pow2(r->bits - SIDE_BITS);
    const ptrdiff_t dst_step = r->dst_step, src_step = r->src_step;
    const ptrdiff_t available = r->available - at->offsets[POSITION];
    const ptrdiff_t middle = at->indices[0] * side,
                    middle_index = permuted_index(middle, r->bits, r->order);
    char *dst = r->dst + at->offsets[FK_DST];
    const char *src = r->src + at->offsets[FK_SRC];
    for (ptrdiff_t run = 0; run < side; run++)
        for (ptrdiff_t i = 0; i < side; i++)
            read_item(square + (run * side + i) * item, src, src_step,
                      r->inverse ? r->low_indices[run] ^ middle_index ^ r->high_indices[i]
                                 : run * high + middle + i,
                      available, item);
    for (ptrdiff_t run = 0; run < side; run++)
        for (ptrdiff_t i = 0; i < side; i++) {
            ptrdiff_t index = r->inverse ? run * high + middle + i
                                         : r->low_indices[run] ^ middle_index ^ r->high_indices[i];
            memcpy(dst + index * dst_step, square + (i * side + run) * item, item);
        }
}

static void move_item(const reordering *r, const fk_cursor *at) {
    ptrdiff_t natural = at->indices[0], ordered = permuted_index(natural, r->bits, r->order);
    read_item(r->dst + at->offsets[FK_DST] + (r->inverse ? natural : ordered) * r->dst_step,
              r->src + at->offsets[FK_SRC], r->src_step, r->inverse ? ordered : natural,
              r->available - at->offsets[POSITION], r->item);
}

static void reorder_range(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const reordering *r = argument;
    fk_cursor at;
    fk_cursor_seek(&at, &r->squares, begin);
    for (; begin < end; begin++, fk_cursor_advance(&at, &r->squares)) {
        if (!r->side_bits)
            move_item(r, &at);
        else if (r->item == 2)
            move_square(r, &at, scratch, 2);
        else if (r->item == 4)
            move_square(r, &at, scratch, 4);
        else if (r->item == 8)
            move_square(r, &at, scratch, 8);
        else
            move_square(r, &at, scratch, r->item);
    }
}

void fk_reorder(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src, int axis,
                ptrdiff_t length, fk_order order, bool inverse) {
    reordering r = {dst->data,          src->data,          dst->itemsize,
                    dst->strides[axis], src->strides[axis], src->shape[axis],
                    fk_log2(length),    .order = order,     .inverse = inverse};
    for (int other = 0; other < dst->ndim; other++)
        if (other != axis)
            fk_loops_add(&r.squares,
                         (fk_loop){dst->shape[other], {dst->strides[other], src->strides[other]}});
    fk_loops_add(&r.squares, fk_loop_of_pieces(
                                 (fk_loop){dst->shape[axis], {r.dst_step, r.src_step, 1}}, length));
    fk_loops_simplify(&r.squares, FK_DST);
    const ptrdiff_t *inner = r.squares.at[0].strides;
    if (inner[FK_DST] == r.item && inner[FK_SRC] == r.item)
        r.item *= fk_loops_take(&r.squares, 0).extent;
    r.side_bits = r.item < WIDE_ITEM && r.bits >= 2 * SIDE_BITS ? SIDE_BITS : 0;
    for (ptrdiff_t i = 0; i < fk_pow2(r.side_bits); i++) {
        r.low_indices[i] = permuted_index(i, r.bits, order);
        r.high_indices[i] = permuted_index(i << (r.bits - r.side_bits), r.bits, order);
    }
    fk_loops_insert(&r.squares, 0, (fk_loop){.extent = length >> 2 * r.side_bits});
    fk_parallel_for(cpu, reorder_range, &r, fk_loops_size(&r.squares),
                    fk_array_size(dst) * dst->itemsize);
}
