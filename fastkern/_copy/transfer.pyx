"""Copies between the host and a GPU. Each is one transfer, and layouts change on either side."""

cimport numpy as cnp

from fastkern._copy.frame cimport (
    check_casting, copy_by_numpy, copy_into, has_cast_kernel, read_casting, write_first_items)
from fastkern._core.arrays cimport (
    describe, dtype_of, empty_on_host, has_order, is_contiguous, is_gpu_array,
    is_trivially_copyable, is_writable, new_view, view_over)
from fastkern._core.call cimport FK_UINT8, fk_array_bytes, fk_array_size, fk_device_stream
from fastkern._core.dtypes cimport are_equivalent, dtype_of_code
from fastkern._core.runtime cimport record_noop_route
from fastkern._interop.context cimport is_on_gpu, open_context
from fastkern._interop.device_array cimport new_device_array
from fastkern._interop.streams cimport LEGACY_STREAM, device_of, memcpy_and_sync
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE

import numpy as np

from fastkern._interop.containers import to_plain

cnp.import_array()

cdef const char *MOVED = b"the data was moved between the host and the GPU"


cdef bint is_contiguous_like(a, ArrayView model) except -1:
    """Whether one transfer can copy between `a` and a dense array like `model`."""
    return (is_trivially_copyable(a) and is_contiguous(a, False) and a.shape == model.shape
            and are_equivalent(dtype_of(a), model.dtype)
            and getattr(a.dtype, "names", None) is None)


cdef int download(InteropContext context, char *target, fk_array source, ptrdiff_t count) except -1:
    """Copies the first `count` items, in C order, to the host."""
    cdef ptrdiff_t nbytes = count * source.itemsize
    cdef char *dense = source.data
    if nbytes and not has_order(&source, False):
        dense = context.allocate_scratch(dtype_of_code(FK_UINT8), 1, &nbytes).array.data
        write_first_items(context, dense, source, count)
    memcpy_and_sync(context.place, target, dense, nbytes)
    return record_noop_route(True, MOVED)


cdef int download_into(InteropContext context, target, ArrayView source, casting, where) except -1:
    cdef bint is_direct = (
        where is True and is_contiguous_like(target, source) and is_writable(target))
    host = target if is_direct else empty_on_host(source.shape, source.dtype)
    cdef cnp.NPY_CASTING rule = read_casting(casting)
    download(context, describe(host).data, source.array, fk_array_size(&source.array))
    if not (is_direct or (where is True and is_trivially_copyable(target)
                          and copy_into(None, target, host, rule))):
        copy_by_numpy(target, host, casting, where)
    return record_noop_route(True, MOVED)


cdef ArrayView dense_on_host(source, dtype, casting):
    """Returns `source` in C order as `dtype`, converted by the rules of copyto."""
    cdef bint is_copyable = is_trivially_copyable(source)
    if is_copyable and is_contiguous(source, False) and are_equivalent(dtype_of(source), dtype):
        return view_over(source, dtype)
    dense = empty_on_host(np.shape(source), dtype)
    if not (is_copyable and copy_into(None, dense, source, read_casting(casting))):
        copy_by_numpy(dense, source, casting, True)
    return view_over(dense, dtype)


cdef int copy_to_gpu(InteropContext context, ArrayView target, source, casting) except -1:
    cdef ArrayView host
    cdef cnp.NPY_CASTING rule = read_casting(casting)
    if not is_gpu_array(source):
        host = dense_on_host(source, target.dtype, casting)
        source = target if is_contiguous_like(target, host) else context.allocate_scratch(
            host.dtype, host.array.ndim, host.array.shape)
        memcpy_and_sync(context.place, (<ArrayView>source).array.data, host.array.data,
                        fk_array_bytes(&host.array))
        record_noop_route(True, MOVED)
    if source is target or copy_into(context, target, source, rule):
        return 0
    check_casting(source.dtype, target.dtype, casting)
    if not (are_equivalent(source.dtype, target.dtype)
            or has_cast_kernel(context, target.dtype, source.dtype)):
        raise TypeError(f"no GPU kernel casts {source.dtype} to {target.dtype}")
    raise ValueError(f"cannot copy shape {source.shape} into shape {target.shape} on a GPU: it "
                     "does not broadcast, or the destination's items overlap or have gaps")


cdef object copy_to_new_device_array(a):
    cdef InteropContext context = open_context(a, None)
    source = (to_plain(a, "to_device", "a") if context is None
              else context.import_argument(a, DIFFERENTIABLE))
    if not is_trivially_copyable(source):
        raise TypeError(f"to_device cannot copy {source.dtype}, whose items point elsewhere")
    cdef fk_device_stream place = fk_device_stream(
        context.place.gpu if is_on_gpu(context) else device_of(NULL), <void *>LEGACY_STREAM)
    cdef fk_array described = describe(source)
    array = new_device_array(
        place, new_view(NULL, dtype_of(source), described.ndim, described.shape, NULL))
    if context is None:
        context = open_context(array, None)
    copy_to_gpu(context, context.import_argument(array, DIFFERENTIABLE), source, "no")
    context.close(None)
    return array
