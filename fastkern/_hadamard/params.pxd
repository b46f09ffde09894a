# The parameters of a transform, as src/ops/hadamard/params.h declares them.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint64_t

from fastkern._core.call cimport fk_call, fk_dtype, fk_op


cdef extern from "fastkern.h" nogil:
    const fk_op FK_HADAMARD

    ctypedef enum fk_order:
        FK_NATURAL, FK_SEQUENCY, FK_DYADIC

    ctypedef struct fk_base_matrix:
        ptrdiff_t order
        const uint8_t *packed_signs
        const fk_base_matrix *outer

    int fk_entries_per_byte(int order)

    ctypedef struct fk_hadamard_params:
        uint64_t axes
        ptrdiff_t block
        const fk_base_matrix *bases
        const void *signs
        ptrdiff_t signs_length
        double factor
        int64_t divisor
        fk_dtype work
        fk_order order
        bint inverse, signs_are_on_gpu, has_wide_sums, checks_range

    ptrdiff_t fk_transform_length(const fk_hadamard_params *params, const ptrdiff_t *shape,
                                  int axis)


cdef inline fk_hadamard_params *params_of(const fk_call *frame) noexcept:
    return <fk_hadamard_params *>&frame.params
