/* The quantisation kernels of one ISA. Where a step of items does not divide their number, the last
 * step overlaps the one before it. */
#include "convert/narrow_to_bytes.h"
#include "core/prefetch.h"
#include "ops/quantize/loops.h"

enum {
    LANES = VEC_BYTES / sizeof(float),
    /* So many items share a factor, and take at most a cache line. */
    GROUP_ITEMS = 1 << FK_LEAST_SHIFT,
};

/* Prefetches for `count` items from `first` on. */
FK_INLINE void look_ahead(fk_lookahead ahead, ptrdiff_t first, int count) {
    char *base = (char *)((uintptr_t)ahead.start + (uintptr_t)(first * ahead.bytes_per_item));
    FK_UNROLL
    for (int i = 0; i < count / GROUP_ITEMS; i++)
        fk_prefetch(base, i * GROUP_ITEMS * ahead.bytes_per_item);
}

/* ---- Peaks ---- */

FK_INLINE vec load_magnitudes(const char *values, ptrdiff_t item) {
    return vec_load(values + item * sizeof(float)) & vec_splat(FK_FLOAT_MAGNITUDE, 4);
}

/* The largest magnitude in each lane, over the `length` items from `first` on. */
FK_INLINE vec peaks_of_lanes(const char *values, ptrdiff_t first, ptrdiff_t length,
                             fk_lookahead ahead) {
    enum { STEP = 2 * GROUP_ITEMS };
    vec peaks = load_magnitudes(values, first + length - LANES);
    ptrdiff_t at = 0;
    for (; at + STEP <= length; at += STEP) {
        vec step_peaks = load_magnitudes(values, first + at);
        FK_UNROLL
        for (int i = LANES; i < STEP; i += LANES)
            step_peaks = vec_max(step_peaks, load_magnitudes(values, first + at + i), 4);
        peaks = __builtin_constant_p(length) && length == STEP ? step_peaks
                                                               : vec_max(peaks, step_peaks, 4);
        look_ahead(ahead, first + at, STEP);
    }
    if (at < length) look_ahead(ahead, first + at, GROUP_ITEMS);
    for (; at + LANES < length; at += LANES)
        peaks = vec_max(peaks, load_magnitudes(values, first + at), 4);
    return peaks;
}

FK_INLINE vec max_of_zips(vec a, vec b, int size) {
    return vec_max(vec_zip(a, b, size, false), vec_zip(a, b, size, true), 4);
}

/* The peaks of LANES blocks. Each level of this tree transposes as it takes maxima. */
FK_INLINE vec peaks_of_blocks(const char *values, ptrdiff_t first, ptrdiff_t length,
                              fk_lookahead ahead) {
    vec fours[VEC_V128S];
    FK_UNROLL
    for (int four = 0; four < VEC_V128S; four++) {
        vec v[4];
        FK_UNROLL
        for (int i = 0; i < 4; i++)
            v[i] = peaks_of_lanes(values, first + (4 * four + i) * length, length, ahead);
        fours[four] = max_of_zips(max_of_zips(v[0], v[1], 4), max_of_zips(v[2], v[3], 4), 8);
    }
    FK_UNROLL
    for (int half = VEC_V128S / 2; half > 0; half /= 2) {
        FK_UNROLL
        for (int i = 0; i < half; i++) {
            const vec pair[2] = {fours[i], fours[i + half]};
            fours[i] =
                vec_max(vec_interleave_v128s(pair, 2, 0), vec_interleave_v128s(pair, 2, 1), 4);
        }
    }
    return fours[0];
}

FK_INLINE void find_peaks_of_length(int32_t *peaks, const char *values, ptrdiff_t blocks,
                                    ptrdiff_t length, fk_lookahead ahead) {
    ptrdiff_t block = 0;
    for (; block + LANES <= blocks; block += LANES)
        vec_store(peaks + block, peaks_of_blocks(values, block * length, length, ahead));
    for (; block < blocks; block++) {
        vec lanes = peaks_of_lanes(values, block * length, length, ahead);
        FK_UNROLL
        for (int bytes = 4; bytes < VEC_BYTES; bytes *= 2)
            lanes = vec_max(lanes, vec_swap(lanes, bytes), 4);
        peaks[block] = ((vec_i32)lanes)[0];
    }
}

static void find_peaks(int32_t *peaks, const char *values, ptrdiff_t blocks, ptrdiff_t length,
                       fk_lookahead ahead) {
    if (length < LANES)
        find_peaks_plainly(peaks, values, blocks, length);
    else if (length == 16)
        find_peaks_of_length(peaks, values, blocks, 16, ahead);
    else if (length == 32)
        find_peaks_of_length(peaks, values, blocks, 32, ahead);
    else
        find_peaks_of_length(peaks, values, blocks, length, ahead);
}

/* ---- Encoding ---- */

/* A step fills one vector with codes, or 64 bits with sign codes. */
FK_INLINE int step_items(fk_code_type type) {
    return type == FK_SIGN_CODES ? 64 : VEC_BYTES * 8 / fk_code_bits(type);
}

FK_INLINE byte_float byte_float_of(fk_code_type type) {
    return (byte_float){fk_code_bits(type), fk_code_mantissa_bits(type), fk_code_bias(type),
                        (int)fk_encode_item(fk_largest_code(type), type)};
}

/* Returns a code in each byte, for the items from first + offset on. */
FK_INLINE vec encode_bytes(const char *values, ptrdiff_t first, int offset, fk_factors factors,
                           fk_code_type type) {
    vec v[4];
    FK_UNROLL
    for (int i = 0; i < 4; i++) {
        const ptrdiff_t item = offset + i * LANES;
        const ptrdiff_t index = __builtin_constant_p(factors.shift)
                                    ? (first >> factors.shift) + (item >> factors.shift)
                                    : (first + (item & -GROUP_ITEMS)) >> factors.shift;
        v[i] =
            (vec)((vec_f32)vec_load(values + (first + item) * sizeof(float)) * factors.at[index]);
    }
    if (type == FK_INT8_CODES) return round_to_int8(v);
    if (type == FK_INT4_CODES) return round_to_int8(v) & vec_splat(15, 1);
    return round_to_byte_floats(v, byte_float_of(type));
}

FK_INLINE void encode_step(char *codes, const char *values, ptrdiff_t first, fk_factors factors,
                           fk_code_type type) {
    codes += (size_t)first * fk_code_bits(type) / 8;
    if (type == FK_SIGN_CODES) {
        uint64_t bits = 0;
        FK_UNROLL
        for (int i = 0; i < 64; i += LANES) {
            const vec not_negative =
                vec_float_max(vec_load(values + (first + i) * sizeof(float)), (vec){0}, 4);
            bits |= mask_bits(vec_greater(not_negative, (vec){0}, 4), 4) << i;
        }
        memcpy(codes, &bits, sizeof bits);
        return;
    }
    const vec bytes = encode_bytes(values, first, 0, factors, type);
    vec_store(codes, fk_code_bits(type) == 8
                         ? bytes
                         : vec_pack_to_nibbles(
                               bytes, encode_bytes(values, first, VEC_BYTES, factors, type)));
}

FK_INLINE void encode_steps(char *codes, const char *values, ptrdiff_t count, fk_factors factors,
                            fk_lookahead ahead, fk_code_type type) {
    const ptrdiff_t last = count - step_items(type);
    for (ptrdiff_t at = 0; at < count; at += step_items(type)) {
        encode_step(codes, values, at < last ? at : last, factors, type);
        look_ahead(ahead, at, step_items(type));
    }
}

FK_INLINE void encode(char *codes, const char *values, ptrdiff_t count, fk_factors factors,
                      fk_lookahead ahead, fk_code_type type) {
    if (count < step_items(type))
        encode_plainly(codes, values, count, factors, type);
    else if (type == FK_SIGN_CODES || factors.shift == FK_ONE_FACTOR)
        encode_steps(codes, values, count, (fk_factors){factors.at, FK_ONE_FACTOR}, ahead, type);
    else if (factors.shift == 4)
        encode_steps(codes, values, count, (fk_factors){factors.at, 4}, ahead, type);
    else if (factors.shift == 5)
        encode_steps(codes, values, count, (fk_factors){factors.at, 5}, ahead, type);
    else
        encode_steps(codes, values, count, factors, ahead, type);
}

/* ---- Decoding ---- */

/* The bytes of a group's codes, in every 128-bit lane. */
FK_INLINE vec load_group(const char *codes, int bytes) {
    uint64_t word = 0;
    if (bytes <= 8) return memcpy(&word, codes, (size_t)bytes), vec_splat(word, bytes);
    v128 copies[VEC_V128S];
    FK_UNROLL
    for (int i = 0; i < VEC_V128S; i++) copies[i] = v128_load(codes);
    return vec_from_v128s(copies);
}

/* Puts the codes from item `first` of a group on into the highest bits of the lanes. */
FK_INLINE vec_u32 spread_codes(vec group, int first, int bits) {
    vec_u32 picks = {0}, shifts = {0};
    FK_UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        const uint32_t position = (uint32_t)((first + lane) * bits);
        picks[lane] = position / 8 << 24 | 0x808080, shifts[lane] = 8 - bits - position % 8;
    }
    return (vec_u32)vec_shuffle_bytes(group, (vec)picks) << shifts;
}

/* This is fk_decode_item. */
FK_INLINE vec_f32 decode_lanes(vec_u32 words, fk_code_type type) {
    const int spare = 32 - fk_code_bits(type);
    const vec_u32 signs = words & 0x80000000u;
    if (type == FK_SIGN_CODES) return (vec_f32)(signs ^ fk_bits_of_float(-1));
    if (type == FK_INT8_CODES || type == FK_INT4_CODES)
        return __builtin_convertvector((vec_i32)words >> spare, vec_f32);
    const int shift = 23 - fk_code_mantissa_bits(type);
    const vec_u32 magnitudes =
        words >> (spare - shift) & ((uint32_t)FK_FLOAT_MAGNITUDE >> spare << shift);
    const vec_f32 normal = (vec_f32)(magnitudes + fk_widen_normal_code(0, type));
    const vec_f32 subnormal =
        vec_fma_f32(normal, (vec_f32){0} + 2, (vec_f32){0} - fk_least_normal_code(type));
    vec bits = vec_min_i32((vec)normal, (vec)subnormal);
    if (type == FK_E4M3_CODES)
        bits = vec_select(vec_equal((vec)magnitudes, vec_splat(0x7f << shift, 4), 4),
                          vec_splat(FK_FLOAT_NAN, 4), bits, 4);
    return (vec_f32)((vec_u32)bits | signs);
}

FK_INLINE void decode(char *values, const char *codes, ptrdiff_t count, fk_factors factors,
                      fk_lookahead ahead, fk_code_type type) {
    const int bits = fk_code_bits(type);
    const ptrdiff_t last = count - GROUP_ITEMS;
    if (last < 0) decode_plainly(values, codes, count, factors, type);
    for (ptrdiff_t at = 0; last >= 0 && at < count; at += GROUP_ITEMS) {
        const ptrdiff_t first = at < last ? at : last;
        const vec group = load_group(codes + (size_t)first * bits / 8, GROUP_ITEMS * bits / 8);
        const float factor = apply_factor(1, factors, first, type);
        FK_UNROLL
        for (int i = 0; i < GROUP_ITEMS; i += LANES)
            vec_store(values + (first + i) * sizeof(float),
                      (vec)(decode_lanes(spread_codes(group, i, bits), type) * factor));
        look_ahead(ahead, at, GROUP_ITEMS);
    }
}

#include "ops/quantize/table.h"

void PER_ISA(fk_quantize_kernels)(fk_quantize_kernels *table) { *table = TABLE; }
