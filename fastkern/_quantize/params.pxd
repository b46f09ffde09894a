# The parameters of quantize and dequantize, as src/ops/quantize/params.h declares them.
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_op
from fastkern._hadamard.params cimport fk_hadamard_params


cdef extern from "fastkern.h" nogil:
    const fk_op FK_QUANTIZE, FK_DEQUANTIZE

    enum:
        FK_CODES, FK_SCALES, FK_GLOBAL_SCALE
        FK_SWIZZLE_ROWS, FK_SWIZZLE_COLUMNS

    ctypedef enum fk_code_type:
        FK_INT8_CODES, FK_INT4_CODES, FK_E4M3_CODES, FK_E2M1_CODES, FK_SIGN_CODES

    ctypedef enum fk_scale_type:
        FK_NO_SCALES, FK_FLOAT32_SCALES, FK_E8M0_SCALES, FK_E4M3_SCALES

    ctypedef enum fk_scale_rule:
        FK_RCEIL, FK_FLOOR, FK_EVEN

    int fk_code_bits(fk_code_type code_type)
    bint fk_is_valid_global_scale(float scale)
    float fk_global_scale_for(int peak)

    ctypedef struct fk_quantize_params:
        fk_hadamard_params rotation
        ptrdiff_t block
        float global_scale
        fk_code_type code_type
        fk_scale_type scale_type
        fk_scale_rule scale_rule
        bint is_swizzled, is_swapped
