#include "core/intmath.h"
#include "guarded.h"
#include "ops/copy/kernels.h"

enum { TRANSPOSE, DEINTERLEAVE, INTERLEAVE, SHUFFLE, FILL, STRIDED, ENTRIES };

/* Strides count items. */
typedef struct {
    ptrdiff_t rows, columns, src_row, src_column;
} layout;

static long accepted[ENTRIES];

/* As fk_run_copy2d offers them. */
static bool is_offered(int entry, const fk_copy2d *p) {
    bool transposed = p->rows > 1 && p->src_row == p->item;
    if (entry != STRIDED && p->item > FK_SHUFFLE_BYTES) return false;
    return entry > INTERLEAVE || transposed || (entry == DEINTERLEAVE && p->rows == 1);
}

static void check_matrix(harness *h, layout l, ptrdiff_t item) {
    const fk_copy_kernels *table = &fk_copy_tables[h->isa];
    fk_copy2d_kernel *const entries[] = {table->transpose, table->deinterleave, table->interleave,
                                         table->shuffle,   table->fill,         table->strided};
    const ptrdiff_t down = (l.rows - 1) * l.src_row * item,
                    across = (l.columns - 1) * l.src_column * item;
    const ptrdiff_t bytes = l.rows * l.columns * item, span = fk_abs(down) + fk_abs(across) + item;
    for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
        twin t = place_twin(h, bytes, at % AT_END ? at * 5 % AT_END : at);
        fk_copy2d p = {t.want,
                       place(h->source, span, at) - fk_min(down, 0) - fk_min(across, 0),
                       l.rows,
                       l.columns,
                       item,
                       l.columns * item,
                       item,
                       l.src_row * item,
                       l.src_column * item,
                       NULL,
                       NULL};
        fk_copy_tables[FK_SCALAR].strided(&p);
        p.dst = t.got;
        for (int entry = 0; entry < ENTRIES; entry++) {
            if (!is_offered(entry, &p) || !entries[entry](&p)) continue;
            accepted[entry]++;
            expect(h, twins_agree(t),
                   "copy entry %d, item %td, %td x %td, strides %td %td, placement %d", entry, item,
                   l.rows, l.columns, l.src_row, l.src_column, at);
            memset(t.got, 0x5a, bytes);
        }
    }
}

static void check_item(harness *h, ptrdiff_t item) {
    const ptrdiff_t longest = 5 * fk_max(h->vector_bytes / item, 4), side = fk_max(16 / item, 2);
    for (ptrdiff_t n = 1; n <= longest; n++) {
        const ptrdiff_t others[] = {2, 3, 4, 5, side, 2 * side + 1};
        for (int i = 0; i < 6; i++) {
            check_matrix(h, (layout){others[i], n, 1, others[i]}, item);
            check_matrix(h, (layout){n, others[i], 1, n}, item);
        }
        for (ptrdiff_t step = -3; step <= 4; step++)
            check_matrix(h, (layout){1 + n % 2, n, 4 * n, step}, item);
        for (ptrdiff_t channels = 2; channels <= 4; channels++) {
            check_matrix(h, (layout){n * item, channels, channels, -1}, item);
            check_matrix(h, (layout){n, channels, -channels, 1}, item);
        }
    }
    /* Long channels are interleaved with aligned stores. */
    for (ptrdiff_t channels = 2; channels <= 4; channels++) {
        const ptrdiff_t n = 4 * longest + 1;
        check_matrix(h, (layout){n, channels, 1, n}, item);
    }
    /* Strides that alias in the cache take kernels of their own. */
    if (fk_is_power_of_two(item))
        check_matrix(h, (layout){300 / item, 512 / item, 1, 1024 / item}, item);
}

void check_copy_kernels(harness *h) {
    static const ptrdiff_t items[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 40};
    const fk_copy_kernels *table = &fk_copy_tables[h->isa];
    memset(accepted, 0, sizeof accepted);
    for (ptrdiff_t i = 0; i < ARENA_BYTES; i++) h->source.start[i] = (char)noise(256);
    for (size_t i = 0; i < sizeof items / sizeof *items; i++) check_item(h, items[i]);
    for (int entry = 0; entry < ENTRIES; entry++)
        expect(h, accepted[entry] > 0, "copy entry %d never ran", entry);
    for (ptrdiff_t bytes = 0; bytes <= 5 * 64; bytes++) {
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
            twin t = place_twin(h, bytes, at);
            memcpy(t.want, place(h->source, bytes, AT_END - at), bytes);
            table->stream(t.got, place(h->source, bytes, AT_END - at), bytes);
            table->fence();
            expect(h, twins_agree(t), "stream of %td bytes, placement %d", bytes, at);
            if (bytes < 64) continue;
            table->move(memset(t.got, 0, bytes), place(h->source, bytes, AT_END - at), bytes);
            expect(h, twins_agree(t), "move of %td bytes, placement %d", bytes, at);
        }
    }
}
