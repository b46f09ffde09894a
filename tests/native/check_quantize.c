#include "guarded.h"
#include "ops/quantize/kernels.h"

enum { MAX_ITEMS = 1100 };

typedef struct {
    const fk_quantize_kernels *kernels, *plain;
} tables;

/* Multiples of a quarter of at most `largest`, of which many are ties. */
static void fill_values(char *values, ptrdiff_t count, float largest) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const float value = (float)noise((unsigned)(4 * largest) + 1) / (noise(2) ? 4 : -4);
        memcpy(values + i * sizeof value, &value, sizeof value);
    }
}

static int32_t any_peak(void) { return (int32_t)(noise(256) << 23 | noise(2) * noise(1 << 23)); }

/* Backends may differ in the bits of a NaN. */
static void unify_nans(char *values, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++)
        if ((fk_read_bits(values + 4 * i, 4) & FK_FLOAT_MAGNITUDE) > FK_FLOAT_INFINITY)
            fk_write_bits(values + 4 * i, 4, FK_FLOAT_NAN);
}

static void check_peaks(harness *h, tables t, ptrdiff_t length, int at) {
    int32_t got[40], want[40];
    const ptrdiff_t blocks = 1 + noise(40);
    char *values = place(h->source, blocks * length * 4, at);
    for (ptrdiff_t i = 0; i < blocks * length; i++)
        fk_write_bits(values + 4 * i, 4, any_peak() >> noise(3) | (int64_t)noise(2) << 31);
    t.kernels->find_peaks(got, values, blocks, length, (fk_lookahead){values, 4});
    t.plain->find_peaks(want, values, blocks, length, (fk_lookahead){values, 4});
    expect(h, memcmp(got, want, blocks * sizeof *got) == 0,
           "peaks of %td blocks of %td, placement %d", blocks, length, at);
}

static void check_scales(harness *h, tables t, fk_scale_type type, ptrdiff_t count, int at) {
    int32_t peaks[MAX_ITEMS];
    float got[MAX_ITEMS], want[MAX_ITEMS];
    for (ptrdiff_t i = 0; i < count; i++) peaks[i] = any_peak();
    const fk_scaling scaling = fk_scaling_for(FK_E4M3_CODES + noise(2), noise(3), 0.003f);
    const twin scales = place_twin(h, count * fk_scale_bytes(type), at & -fk_scale_bytes(type));
    bool is_right = t.kernels->choose_scales(scales.got, got, peaks, count, scaling, type) ==
                    t.plain->choose_scales(scales.want, want, peaks, count, scaling, type);
    is_right &= twins_agree(scales) && memcmp(got, want, count * sizeof *got) == 0;
    t.kernels->decode_scales(got, scales.got, count, scaling.global_scale, type);
    t.plain->decode_scales(want, scales.got, count, scaling.global_scale, type);
    unify_nans((char *)got, count), unify_nans((char *)want, count);
    expect(h, is_right && memcmp(got, want, count * sizeof *got) == 0,
           "%td scales of type %d, placement %d", count, type, at);
}

static void check_codes(harness *h, tables t, fk_code_type type, ptrdiff_t count, int shift,
                        int at) {
    float at_most_one[(MAX_ITEMS >> FK_LEAST_SHIFT) + 1];
    for (ptrdiff_t i = 0; i <= count >> shift; i++) at_most_one[i] = 1.f / (float)(1 + noise(3));
    const fk_factors factors = {at_most_one, shift};
    const ptrdiff_t bytes = count * fk_code_bits(type) / 8;

    char *values = place(h->source, count * 4, at);
    fill_values(values, count, fk_largest_code(type));
    const fk_lookahead ahead = {values, 4};
    const twin codes = place_twin(h, bytes, at);
    t.kernels->encode[type](codes.got, values, count, factors, ahead);
    t.plain->encode[type](codes.want, values, count, factors, ahead);
    expect(h, twins_agree(codes), "encoding %td codes of type %d, shift %d, placement %d", count,
           type, shift, at);

    char *any_codes = place(h->source, bytes, at);
    for (ptrdiff_t i = 0; i < bytes; i++) any_codes[i] = (char)noise(256);
    const twin decoded = place_twin(h, count * 4, at);
    t.kernels->decode[type](decoded.got, any_codes, count, factors, ahead);
    t.plain->decode[type](decoded.want, any_codes, count, factors, ahead);
    unify_nans(decoded.got, count), unify_nans(decoded.want, count);
    expect(h, twins_agree(decoded), "decoding %td codes of type %d, shift %d, placement %d", count,
           type, shift, at);
}

void check_quantize_kernels(harness *h) {
    const tables t = {&fk_quantize_tables[h->isa], &fk_quantize_tables[FK_SCALAR]};
    for (ptrdiff_t n = 1; n < MAX_ITEMS; n += n < 288 ? 1 : 112) {
        for (int at = 0; at < PLACEMENTS; at = next_placement(h, at)) {
            check_peaks(h, t, n, at);
            for (fk_scale_type type = FK_FLOAT32_SCALES; type <= FK_E4M3_SCALES; type++)
                check_scales(h, t, type, n, at);
            for (fk_code_type type = 0; type < FK_CODE_TYPE_COUNT; type++) {
                if (n * fk_code_bits(type) % 8 == 0) check_codes(h, t, type, n, FK_ONE_FACTOR, at);
                for (int shift = FK_LEAST_SHIFT; n % (1 << shift) == 0; shift++)
                    check_codes(h, t, type, n, shift, at);
            }
        }
    }
}
