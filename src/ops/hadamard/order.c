#include "ops/hadamard/order.h"

#include <string.h>

#include "core/compiler.h"
#include "core/loops.h"
#include "core/prefetch.h"
#include "ops/copy/copy2d.h"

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

/* Returns the index that item `2^bit` of the result is taken from. */
static ptrdiff_t source_of_bit(int bit, int bits, fk_order order, bool inverse) {
    return inverse ? permuted_index(fk_pow2(bit), bits, order) : natural_of_bit(bit, bits, order);
}

void fk_order_sources(uint16_t *sources, int bits, fk_order order, bool inverse) {
    sources[0] = 0;
    for (int bit = 0; bit < bits; bit++) {
        const ptrdiff_t image = source_of_bit(bit, bits, order, inverse);
        for (ptrdiff_t i = 0; i < fk_pow2(bit); i++)
            sources[fk_pow2(bit) + i] = (uint16_t)(sources[i] ^ image);
    }
}

enum { POSITION = FK_SRC + 1 };

/* Gathers the loops over whole transforms, and returns the bytes of the run that each index along
 * the axis stands for in both arrays. */
static ptrdiff_t gather_transforms(fk_loops *loops, const fk_array *dst, const fk_array *src,
                                   int axis, ptrdiff_t length) {
    loops->count = 0;
    for (int other = 0; other < dst->ndim; other++)
        if (other != axis)
            fk_loops_add(loops,
                         (fk_loop){dst->shape[other], {dst->strides[other], src->strides[other]}});
    fk_loops_add(loops, fk_loop_of_pieces((fk_loop){dst->shape[axis],
                                                    {dst->strides[axis], src->strides[axis], 1}},
                                          length));
    fk_loops_simplify(loops, FK_DST);
    const fk_loop *inner = &loops->at[0];
    const bool has_run = loops->count && inner->strides[FK_DST] == dst->itemsize &&
                         inner->strides[FK_SRC] == dst->itemsize && !inner->strides[POSITION];
    return dst->itemsize * (has_run ? fk_loops_take(loops, 0).extent : 1);
}

/* ---- From one array to another ---- */

/* A square joins the lowest and the highest bits of the index, so that both orders are read and
 * written in runs. It is transposed between the natural order and scratch memory, whose rows are
 * runs of the other order. In sequency order, half of those runs are reversed. */
enum { MAX_SIDE = 64, SQUARE_BYTES = 32 << 10 };

/* A square's runs lie a power of two apart, so only a few of them fit the cache together. */
enum { RUNS_AHEAD = 8 };

typedef struct {
    char *dst;
    const char *src;
    fk_isa isa;
    ptrdiff_t item, dst_step, src_step, available, side;
    int bits;
    fk_order order;
    bool inverse;
    fk_loops squares;                    /* the innermost loop counts the middle bits */
    ptrdiff_t run_positions[MAX_SIDE];   /* by the natural index's lowest bits */
    ptrdiff_t natural_offsets[MAX_SIDE]; /* by the position's lowest bits */
} reordering;

FK_INLINE void move_run_of(char *restrict dst, ptrdiff_t dst_step, const char *restrict src,
                           ptrdiff_t src_step, ptrdiff_t count, ptrdiff_t item) {
    if (dst_step == item && src_step == -item)
        for (ptrdiff_t i = 0; i < count; i++) memcpy(dst + i * item, src - i * item, item);
    else
        for (ptrdiff_t i = 0; i < count; i++) memcpy(dst + i * dst_step, src + i * src_step, item);
}

/* The baseline instruction set has no shuffle for 16-bit items, so they are reversed four to a
 * word. */
static void reverse_halves(char *restrict dst, const char *restrict last_word, ptrdiff_t words) {
    const uint64_t low_halves = 0x0000ffff0000ffff;
    for (ptrdiff_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, last_word - 8 * i, 8);
        word = word << 32 | word >> 32;
        word = (word & low_halves) << 16 | (word >> 16 & low_halves);
        memcpy(dst + 8 * i, &word, 8);
    }
}

static void move_run(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                     ptrdiff_t count, ptrdiff_t item) {
    if (dst_step < 0) {
        dst += (count - 1) * dst_step, src += (count - 1) * src_step;
        dst_step = -dst_step, src_step = -src_step;
    }
    if (dst_step == item && src_step == item)
        memcpy(dst, src, count * item);
    else if (item == 2 && dst_step == 2 && src_step == -2 && count % 4 == 0)
        reverse_halves(dst, src - 6, count / 4);
    else if (item == 2)
        move_run_of(dst, dst_step, src, src_step, count, 2);
    else if (item == 4)
        move_run_of(dst, dst_step, src, src_step, count, 4);
    else if (item == 8)
        move_run_of(dst, dst_step, src, src_step, count, 8);
    else
        move_run_of(dst, dst_step, src, src_step, count, item);
}

/* Prefetches a run in the array of the other order, where runs follow no pattern that the processor
 * could detect. */
static void prefetch_run(const reordering *r, const fk_cursor *at, ptrdiff_t row,
                         ptrdiff_t middle_position) {
    const ptrdiff_t step = r->inverse ? r->src_step : r->dst_step;
    const ptrdiff_t start = (r->run_positions[row] ^ middle_position) & -r->side;
    if (step == r->item)
        fk_prefetch_run(r->inverse ? r->src : r->dst,
                        at->offsets[r->inverse ? FK_SRC : FK_DST] + start * step, r->side * step);
}

static void move_square(const reordering *r, const fk_cursor *at, char *square) {
    const ptrdiff_t side = r->side, item = r->item, pitch = side * item;
    const ptrdiff_t middle = at->indices[0] * side,
                    middle_position = permuted_index(middle, r->bits, r->order);
    const ptrdiff_t next_position = permuted_index(middle + side, r->bits, r->order);
    char *dst = r->dst + at->offsets[FK_DST];
    const char *src = r->src + at->offsets[FK_SRC];
    if (!r->inverse)
        fk_run_copy2d(r->isa,
                      &(fk_copy2d){square, src + middle * r->src_step, side, side, item, pitch,
                                   item, r->src_step, .src_column_table = r->natural_offsets});
    for (ptrdiff_t row = 0; row < side; row++) {
        const ptrdiff_t position = r->run_positions[row] ^ middle_position,
                        start = position & -side;
        char *first = square + row * pitch + (position - start) * item;
        const ptrdiff_t step = position == start ? item : -item;
        const ptrdiff_t later = row + RUNS_AHEAD;
        prefetch_run(r, at, later & (side - 1), later < side ? middle_position : next_position);
        if (!r->inverse) {
            move_run(dst + start * r->dst_step, r->dst_step, first, step, side, item);
            continue;
        }
        const ptrdiff_t count = fk_min(side, r->available - at->offsets[POSITION] - start);
        if (count < side) memset(square + row * pitch, 0, pitch);
        if (count > 0) move_run(first, step, src + start * r->src_step, r->src_step, count, item);
    }
    if (r->inverse)
        fk_run_copy2d(r->isa,
                      &(fk_copy2d){dst + middle * r->dst_step, square, side, side, item, 0,
                                   r->dst_step, item, pitch, .dst_row_table = r->natural_offsets});
}

static void reorder_squares(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const reordering *r = argument;
    fk_cursor at;
    fk_cursor_seek(&at, &r->squares, begin);
    for (; begin < end; begin++, fk_cursor_advance(&at, &r->squares)) move_square(r, &at, scratch);
}

void fk_reorder(fk_cpu_context *cpu, const fk_array *dst, const fk_array *src, int axis,
                ptrdiff_t length, fk_order order, bool inverse) {
    reordering r = {dst->data,
                    src->data,
                    cpu->isa,
                    .dst_step = dst->strides[axis],
                    .src_step = src->strides[axis],
                    .available = src->shape[axis],
                    .side = MAX_SIDE,
                    .bits = fk_log2(length),
                    .order = order,
                    .inverse = inverse};
    r.item = gather_transforms(&r.squares, dst, src, axis, length);
    if (r.item > SQUARE_BYTES) {
        fk_loops_insert(&r.squares, 0,
                        (fk_loop){r.item / dst->itemsize, {dst->itemsize, dst->itemsize}});
        r.item = dst->itemsize;
    }
    while (r.side * r.side * r.item > SQUARE_BYTES) r.side /= 2;
    for (ptrdiff_t i = 0; i < r.side; i++) {
        const ptrdiff_t high = i * (length / r.side);
        r.run_positions[i] = permuted_index(i, r.bits, order);
        r.natural_offsets[permuted_index(high, r.bits, order)] =
            high * (inverse ? r.dst_step : r.src_step);
    }
    fk_loops_insert(&r.squares, 0, (fk_loop){.extent = length / (r.side * r.side)});
    fk_parallel_for(cpu, reorder_squares, &r, fk_loops_size(&r.squares), fk_array_bytes(dst));
}

/* ---- In place ---- */

/* Rows move along the cycles of the permutation. Scratch memory holds a row, and a bit for each row
 * that has moved. */
enum { TABLE_BITS = 11, MIN_ROW_BYTES = 16, MAX_ROW_BYTES = 4096, ROWS_AHEAD = 8 };
_Static_assert(MAX_ROW_BYTES + (1 << 2 * TABLE_BITS) / 8 <= FK_SCRATCH_BYTES,
               "the bits fit the scratch");

typedef struct {
    char *data;
    ptrdiff_t length, step, row_bytes, piece_bytes;
    fk_loops pieces;                      /* the innermost loop counts the pieces of a row */
    uint32_t sources[2][1 << TABLE_BITS]; /* by the low bits of an index, and by its high bits */
} row_permutation;

static ptrdiff_t source_row(const row_permutation *p, size_t row) {
    return p->sources[0][row % (1 << TABLE_BITS)] ^ p->sources[1][row >> TABLE_BITS];
}

static void follow_cycles(const row_permutation *p, char *rows, ptrdiff_t bytes, char *scratch) {
    uint8_t *moved = memset(scratch + MAX_ROW_BYTES, 0, p->length / 8);
    for (ptrdiff_t first = 0; first < p->length; first++) {
        if (moved[first / 8] >> first % 8 & 1) continue;
        ptrdiff_t row = first, ahead = first;
        for (int i = 0; i < ROWS_AHEAD; i++) ahead = source_row(p, ahead);
        memcpy(scratch, rows + first * p->step, bytes);
        for (ptrdiff_t next; (next = source_row(p, row)) != first; row = next) {
            fk_prefetch_run(rows, (ahead = source_row(p, ahead)) * p->step, bytes);
            memcpy(rows + row * p->step, rows + next * p->step, bytes);
            moved[next / 8] |= 1 << next % 8;
        }
        memcpy(rows + row * p->step, scratch, bytes);
    }
}

static void permute_pieces(void *argument, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    const row_permutation *p = argument;
    fk_cursor at;
    fk_cursor_seek(&at, &p->pieces, begin);
    for (; begin < end; begin++, fk_cursor_advance(&at, &p->pieces))
        follow_cycles(p, p->data + at.offsets[FK_DST],
                      fk_min(p->piece_bytes, p->row_bytes - at.indices[0] * p->piece_bytes),
                      scratch);
}

bool fk_is_reordered_in_place(const fk_array *array, int axis, ptrdiff_t length,
                              ptrdiff_t temporary_bytes) {
    fk_loops loops;
    const ptrdiff_t row = gather_transforms(&loops, array, array, axis, length);
    const ptrdiff_t least =
        row * length > temporary_bytes ? fk_max(MIN_ROW_BYTES, 2 * array->itemsize) : FK_CACHE_LINE;
    return length <= 1 << 2 * TABLE_BITS && row >= least;
}

void fk_reorder_in_place(fk_cpu_context *cpu, const fk_array *array, int axis, ptrdiff_t length,
                         fk_order order, bool inverse) {
    row_permutation p;
    p.data = array->data, p.length = length, p.step = array->strides[axis];
    p.row_bytes = gather_transforms(&p.pieces, array, array, axis, length);
    const ptrdiff_t pieces =
        fk_ceil_div(fk_thread_count(cpu, fk_array_bytes(array)), fk_loops_size(&p.pieces));
    p.piece_bytes =
        fk_min(MAX_ROW_BYTES, fk_round_up(fk_ceil_div(p.row_bytes, pieces), 4 * FK_CACHE_LINE));
    fk_loops_insert(&p.pieces, 0, fk_loop_of_pieces((fk_loop){p.row_bytes, {1}}, p.piece_bytes));
    p.sources[0][0] = p.sources[1][0] = 0;
    for (int bit = 0, bits = fk_log2(length); bit < bits; bit++) {
        uint32_t *table = p.sources[bit / TABLE_BITS];
        const ptrdiff_t count = fk_pow2(bit % TABLE_BITS),
                        image = source_of_bit(bit, bits, order, inverse);
        for (ptrdiff_t i = 0; i < count; i++) table[count + i] = (uint32_t)(table[i] ^ image);
    }
    fk_parallel_for(cpu, permute_pieces, &p, fk_loops_size(&p.pieces), fk_array_bytes(array));
}
