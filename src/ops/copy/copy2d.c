#include "core/intmath.h"
#include "ops/copy/kernels.h"

fk_copy_kernels fk_copy_tables[FK_ISA_COUNT];

/* Setting up a vector kernel costs about as much as moving this many items one by one. */
enum { FEW_ITEMS = 32 };

static void exchange_axes(fk_copy2d *p) {
    *p = (fk_copy2d){p->dst,     p->src,        p->columns, p->rows, p->item, p->dst_column,
                     p->dst_row, p->src_column, p->src_row, NULL,    NULL};
}

static void reverse_rows(fk_copy2d *p) {
    p->dst += (p->rows - 1) * p->dst_row;
    p->src += (p->rows - 1) * p->src_row;
    p->dst_row = -p->dst_row;
    p->src_row = -p->src_row;
}

/* Makes the columns run forwards through the destination, and a contiguous row one item. */
static void normalise(fk_copy2d *p) {
    if (p->columns == 1 || (p->rows > 1 && fk_abs(p->dst_row) < fk_abs(p->dst_column)))
        exchange_axes(p);
    if (p->dst_column < 0) {
        exchange_axes(p);
        reverse_rows(p);
        exchange_axes(p);
    }
    if (p->columns > 1 && p->dst_column == p->item && p->src_column == p->item) {
        p->item *= p->columns;
        p->columns = 1;
        normalise(p);
    }
    if (p->rows > 1 && p->src_row == -p->item) reverse_rows(p);
}

static bool copy_by_vectors(const fk_copy_kernels *kernels, const fk_copy2d *p) {
    if (p->dst_column != p->item || p->item > FK_SHUFFLE_BYTES) return false;
    if (p->rows * p->columns < FEW_ITEMS) return false;
    bool transposed = p->rows > 1 && p->src_row == p->item;
    if ((transposed || p->rows == 1) && kernels->deinterleave(p)) return true;
    if (transposed && (kernels->interleave(p) || kernels->transpose(p))) return true;
    return kernels->fill(p) || kernels->shuffle(p);
}

void fk_run_copy2d(fk_isa isa, const fk_copy2d *given) {
    fk_copy2d matrix = *given;
    const fk_copy_kernels *kernels = &fk_copy_tables[isa];
    if (!matrix.dst_row_table && !matrix.src_column_table) normalise(&matrix);
    if (!copy_by_vectors(kernels, &matrix)) kernels->strided(&matrix);
}
