#include "core/intmath.h"
#include "guarded.h"
#include "ops/top_k/kernels.h"

enum { MAX_LENGTH = 2200, MAX_K = 40, MAX_COLUMNS = 256 };

typedef struct {
    const fk_top_k_kernels *kernels;
    fk_top_k_rule rule;
    fk_ordering order;
} variant;

static void fill(char *items, ptrdiff_t count, fk_dtype dtype) {
    const bool with_nan = noise(2);
    const int size = fk_dtype_size(dtype);
    for (ptrdiff_t i = 0; i < count; i++)
        fk_write_bits(items + i * size, size, contested_bits(dtype, with_nan));
}

static int64_t key_at(const variant *v, const char *item) {
    return fk_top_k_key(item, &v->rule, v->rule.type);
}

/* The narrow keys have to order any two items as core/ordering.h does. */
static void check_keys(harness *h, const variant *v) {
    const int size = v->rule.type.size;
    for (int round = 0; round < 5000; round++) {
        char items[16];
        fill(items, 2, v->order.dtype);
        const int64_t first = fk_sort_key(fk_read_bits(items, size), size, v->order),
                      second = fk_sort_key(fk_read_bits(items + size, size), size, v->order);
        expect(h, (first > second) == (key_at(v, items) > key_at(v, items + size)),
               "top_k keys of dtype %d for %d", v->order.dtype, v->order.kind);
    }
}

static void check_row(harness *h, const variant *v, ptrdiff_t length, int at) {
    static fk_candidate got[MAX_LENGTH + FK_SPARE_CANDIDATES], want[MAX_LENGTH];
    static _Alignas(64) char maxima[4 * MAX_K * 8 + 128];
    const int size = v->rule.type.size;
    char *items = place(h->source, length * size, at);
    fill(items, length, v->order.dtype);
    fk_row row = {items, length, 1000, 0, 0};
    const ptrdiff_t k = 1 + noise((unsigned)fk_min(length, MAX_K)),
                    limit = 1 + noise(2 * (unsigned)length);
    const int64_t bound = v->kernels->lower_bound(&row, &v->rule, k, maxima);
    ptrdiff_t reaching = 0, n_got = 0, n_want = 0;
    for (ptrdiff_t i = 0; i < length; i++) reaching += key_at(v, items + i * size) >= bound;

    int64_t threshold = noise(2) ? bound : key_at(v, items + noise((unsigned)length) * size);
    threshold += noise(2) && threshold < fk_largest_signed(size);
    row.length = v->kernels->collect(&row, &v->rule, threshold, got, &n_got, limit);
    fk_top_k_tables[FK_SCALAR](v->rule.type)
        ->collect(&row, &v->rule, threshold, want, &n_want, MAX_LENGTH);
    expect(h,
           reaching >= k && (row.length == length || n_got >= limit) && n_got == n_want &&
               memcmp(got, want, n_want * sizeof *want) == 0,
           "top_k of dtype %d for %d, %td of a row of %td, placement %d", v->order.dtype,
           v->order.kind, k, length, at);
}

/* Each place has to go to the first best row that no earlier place has taken. */
static void check_columns(harness *h, const variant *v, ptrdiff_t count, int at) {
    enum { MAX_PLACES = 5 };
    static _Alignas(64) char state[2 * MAX_PLACES * MAX_COLUMNS * 8],
        row_ids[MAX_PLACES * MAX_COLUMNS * 8];
    const int size = v->rule.type.size;
    const ptrdiff_t k = 1 + noise(MAX_PLACES), length = k + noise(30), stride = count * size;
    char *items = place(h->source, length * stride, at);
    fill(items, length * count, v->order.dtype);
    v->kernels->insert_columns(&(fk_columns){items, length, stride, count, k, 0, row_ids, state},
                               &v->rule);
    bool is_right = true;
    for (ptrdiff_t column = 0; column < count; column++) {
        uint64_t taken = 0;
        for (ptrdiff_t place = 0; place < k; place++) {
            int64_t best = fk_lowest_key(v->rule.type), best_row = length;
            for (ptrdiff_t row = 0; row < length; row++) {
                const int64_t key = key_at(v, items + row * stride + column * size);
                if (!(taken >> row & 1) && key > best) best = key, best_row = row;
            }
            taken |= UINT64_C(1) << best_row;
            is_right &= fk_read_bits(row_ids + place * stride + column * size, size) == best_row;
        }
    }
    expect(h, is_right, "top_k of dtype %d for %d, %td of %td columns of %td, placement %d",
           v->order.dtype, v->order.kind, k, count, length, at);
}

static void check_counts(harness *h, const variant *v) {
    int16_t numbers[FK_MAX_RANKED], got[FK_MAX_RANKED], want[FK_MAX_RANKED];
    for (int i = 0; i < FK_MAX_RANKED; i++) numbers[i] = (int16_t)(((int)noise(64) - 32) * 1024);
    for (int count = 1; count <= FK_MAX_RANKED; count++) {
        v->kernels->count_smaller(numbers, count, got);
        fk_top_k_tables[FK_SCALAR](v->rule.type)->count_smaller(numbers, count, want);
        expect(h, memcmp(got, want, count * sizeof *got) == 0, "counts among %d numbers", count);
    }
}

void check_top_k_kernels(harness *h) {
    for (int dtype = 0; dtype < FK_DTYPE_COUNT; dtype++) {
        for (fk_reduce_kind kind = FK_MAX; kind <= FK_MIN && fk_is_ordered(dtype); kind++) {
            const fk_top_k_rule rule = fk_top_k_rule_for(dtype, kind);
            const variant v = {
                fk_top_k_tables[h->isa](rule.type), rule, {dtype, kind, FK_NAN_LOSES}};
            const ptrdiff_t lanes = v.kernels->lanes;
            check_keys(h, &v);
            if (dtype == FK_INT16) check_counts(h, &v);
            for (ptrdiff_t n = lanes; n < MAX_LENGTH; n += n < 200 ? 1 : 219) {
                for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
                    check_row(h, &v, n, at);
                    if (n <= 3 * lanes) check_columns(h, &v, n, at);
                }
            }
        }
    }
}
