/* The table of one ISA's kernels. The including file defines find_peaks, and the inline functions
 * encode and decode, which take the type of the codes after a kernel's parameters. */

#define KERNELS(name, type)                                                                        \
    static void encode_##name(char *codes, const char *values, ptrdiff_t count,                    \
                              fk_factors factors, fk_lookahead ahead) {                            \
        encode(codes, values, count, factors, ahead, type);                                        \
    }                                                                                              \
    static void decode_##name(char *values, const char *codes, ptrdiff_t count,                    \
                              fk_factors factors, fk_lookahead ahead) {                            \
        decode(values, codes, count, factors, ahead, type);                                        \
    }
KERNELS(int8, FK_INT8_CODES)
KERNELS(int4, FK_INT4_CODES)
KERNELS(e4m3, FK_E4M3_CODES)
KERNELS(e2m1, FK_E2M1_CODES)
KERNELS(sign, FK_SIGN_CODES)

static const fk_quantize_kernels TABLE = {
    find_peaks,
    choose_scales,
    decode_scales,
    {encode_int8, encode_int4, encode_e4m3, encode_e2m1, encode_sign},
    {decode_int8, decode_int4, decode_e4m3, decode_e2m1, decode_sign},
};
