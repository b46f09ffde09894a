/* The quantisation kernels as plain loops over the rules of core/block_formats.h. The vector ISAs
 * use them for the scales, which the compiler vectorises, and for less than one step of items. */
#ifndef FK_OPS_QUANTIZE_LOOPS_H
#define FK_OPS_QUANTIZE_LOOPS_H

#include "ops/quantize/kernels.h"

static void find_peaks_plainly(int32_t *peaks, const char *values, ptrdiff_t blocks,
                               ptrdiff_t length) {
    const fk_unaligned_i32 *bits = (const fk_unaligned_i32 *)values;
    for (ptrdiff_t block = 0; block < blocks; block++, bits += length) {
        int32_t peak = 0;
        for (ptrdiff_t i = 0; i < length; i++) peak = fk_max32(peak, bits[i] & FK_FLOAT_MAGNITUDE);
        peaks[block] = peak;
    }
}

FK_INLINE bool choose_scales_of_type(char *restrict scales, float *restrict multipliers,
                                     const int32_t *restrict peaks, ptrdiff_t count,
                                     fk_scaling scaling, fk_scale_type type) {
    int32_t largest = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const fk_scale scale = fk_scale_for(peaks[i], scaling, type);
        if (type == FK_FLOAT32_SCALES)
            ((fk_unaligned_i32 *)scales)[i] = (int32_t)scale.bits;
        else
            scales[i] = (char)scale.bits;
        multipliers[i] = scale.multiplier;
        largest = fk_max32(largest, peaks[i]);
    }
    return largest >= scaling.peak_limit;
}

static bool choose_scales(char *scales, float *multipliers, const int32_t *peaks, ptrdiff_t count,
                          fk_scaling scaling, fk_scale_type type) {
    if (type == FK_E8M0_SCALES)
        return choose_scales_of_type(scales, multipliers, peaks, count, scaling, FK_E8M0_SCALES);
    if (type == FK_E4M3_SCALES)
        return choose_scales_of_type(scales, multipliers, peaks, count, scaling, FK_E4M3_SCALES);
    return choose_scales_of_type(scales, multipliers, peaks, count, scaling, FK_FLOAT32_SCALES);
}

static void decode_scales(float *restrict factors, const char *restrict scales, ptrdiff_t count,
                          float global_scale, fk_scale_type type) {
    if (type == FK_FLOAT32_SCALES) memcpy(factors, scales, (size_t)count * sizeof(float));
    for (ptrdiff_t i = 0; type == FK_E8M0_SCALES && i < count; i++)
        factors[i] = fk_decode_scale((uint8_t)scales[i], global_scale, FK_E8M0_SCALES);
    for (ptrdiff_t i = 0; type == FK_E4M3_SCALES && i < count; i++)
        factors[i] = fk_decode_scale((uint8_t)scales[i], global_scale, FK_E4M3_SCALES);
}

FK_INLINE float apply_factor(float value, fk_factors factors, ptrdiff_t item, fk_code_type type) {
    return type == FK_SIGN_CODES ? value : value * factors.at[item >> factors.shift];
}

FK_INLINE void encode_plainly(char *codes, const char *values, ptrdiff_t count, fk_factors factors,
                              fk_code_type type) {
    const int bits = fk_code_bits(type), per_byte = 8 / bits;
    for (ptrdiff_t first = 0; first < count; first += per_byte) {
        uint32_t byte = 0;
        for (int i = 0; i < per_byte; i++) {
            const float value = ((const fk_unaligned_f32 *)values)[first + i];
            const uint32_t code = fk_encode_item(apply_factor(value, factors, first, type), type);
            byte |= (code & ((1u << bits) - 1)) << i * bits;
        }
        *codes++ = (char)byte;
    }
}

FK_INLINE void decode_plainly(char *values, const char *codes, ptrdiff_t count, fk_factors factors,
                              fk_code_type type) {
    const int bits = fk_code_bits(type), per_byte = 8 / bits;
    for (ptrdiff_t first = 0; first < count; first += per_byte) {
        const uint32_t byte = (uint8_t)*codes++;
        for (int i = 0; i < per_byte; i++)
            ((fk_unaligned_f32 *)values)[first + i] = apply_factor(
                fk_decode_item(byte << (32 - (i + 1) * bits), type), factors, first, type);
    }
}

#endif
