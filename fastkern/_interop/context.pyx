"""One call on other libraries' arrays: borrowing them, allocating beside them, and answering in
their type. In between, the families see only NumPy arrays; see array_over for those on a GPU."""

cimport cython
from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c
from fastkern._interop.cuda_array_interface cimport borrow_by_interface
from fastkern._interop.device_array cimport LEGACY_STREAM, DeviceArray, new_device_array, order, transfer
from fastkern._interop.dlpack cimport (
    DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, Loan, borrow_by_capsule, borrow_by_exchange,
    dtype_named)
from fastkern._interop.frameworks cimport FASTKERN, JAX, TORCH, library_of
from fastkern._core.ndarray cimport array_over, is_stand_in
from fastkern._core.runtime cimport check_gpu, gpu_for_arrays
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, SIGNS, WRITE

import numpy as np

from fastkern._interop.dlpack import HostExport

cnp.import_array()

# (mark, loans). A library whose stream we cannot learn could reuse an input's memory while our
# kernel still reads it, so its arrays are held until a later call finds that kernel done.
cdef list held = []


cdef int let_go_of_finished() except -1:
    cdef const c.fk_gpu_plugin *plugin = gpu_for_arrays()
    cdef char message[c.FK_MESSAGE_BYTES]
    while held and plugin.is_reached(<void *><uintptr_t>held[0][0]):
        finished = held.pop(0)
        plugin.pass_mark(<void *><uintptr_t>finished[0], message)
    return 0


cdef Visit start_foreign_visit(a, other):
    cdef Library library = library_of(a)
    if library is None and other is not None:
        library = library_of(other)
    if library is None:
        return None
    cdef Visit visit = Visit.__new__(Visit)
    visit.place, visit.library, visit.loans = fk_device_stream(FK_HOST, NULL), library, []
    return visit


cdef object widened_stand_in(array):
    """A host array of bfloat16 that NumPy sees only as bytes, as float32."""
    bits = array.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


cpdef object tensor_as_array(value):
    """For an argument that is read on the host, whatever the input is: a NumPy view of a PyTorch
    tensor, once that has passed the same checks as an input. Anything else is returned as it is."""
    cdef Visit visit = start_visit(value, None)
    if visit is None or visit.library.family != TORCH:
        return value
    view = visit.borrow(value, DIFFERENTIABLE)
    if is_on_gpu(visit):
        raise ValueError(f"this argument is read on the host, but is on {value.device}; "
                         "pass tensor.cpu()")
    return widened_stand_in(view) if is_stand_in(view) else view


cdef int check_narrowing(array, dtype) except -1:
    if dtype != array.dtype and (array.astype(dtype) != array).any():
        raise ValueError(f"the result does not fit {dtype}, to which JAX narrows {array.dtype}; "
                         "set jax_enable_x64")
    return 0


cdef int gpu_of(device, a) except -2:
    """The number of the GPU that a DLPack device names, or FK_HOST."""
    kind, number = device if isinstance(device, tuple) and len(device) == 2 else (device, 0)
    if kind == DL_CPU or kind == DL_CUDA_HOST:
        return FK_HOST
    if (kind != DL_CUDA and kind != DL_CUDA_MANAGED) or number not in range(1 << 16):
        where = getattr(a, "device", f"DLPack device {device}")
        raise TypeError(f"fastkern takes arrays on the CPU or a CUDA GPU, not on {where}")
    return number


@cython.final
cdef class Visit:
    cdef cnp.ndarray borrow_foreign(self, Library library, a, Use use, fk_device_stream *place):
        cdef Loan loan
        if library.family == FASTKERN:
            place[0] = (<DeviceArray>a).place
            if not (<DeviceArray>a).wraps_host:
                return (<DeviceArray>a).layout
            self.must_wait = True
            return (<DeviceArray>a).layout.view(np.ndarray)  # whose shape no other thread can set
        if library.api:
            loan = borrow_by_exchange(library.api, a)
            if loan.tensor.device_type != DL_CPU:
                place.gpu = gpu_of((loan.tensor.device_type, loan.tensor.device_id), a)
            if place.gpu != FK_HOST:
                place.stream = library.current_stream(place.gpu)
            return loan.as_array()
        if not hasattr(a, "__dlpack__"):
            self.must_hold = True
            return borrow_by_interface(a, place)

        place.gpu, stream = gpu_of(a.__dlpack_device__(), a), None
        if place.gpu != FK_HOST:
            place.stream, stream = library.current_stream(place.gpu), -1
            if place.stream == NULL:  # the library is to make our stream wait for the data
                place.stream = self.place.stream if self.place.stream else <void *>LEGACY_STREAM
                stream, self.must_hold = <uintptr_t>place.stream, True
        loan = borrow_by_capsule(a, stream, use == WRITE)
        if gpu_of((loan.tensor.device_type, loan.tensor.device_id), a) != place.gpu:
            raise BufferError("the DLPack tensor is not on the device that __dlpack_device__ names")
        return loan.as_array()

    cdef cnp.ndarray borrow_tensor(self, Library library, tensor, Use use, fk_device_stream *place):
        cdef cnp.ndarray view
        try:
            view = self.borrow_foreign(library, tensor, use, place)
            library.tensors.check_storage(tensor, view)
        except (BufferError, RuntimeError) as error:
            raise library.tensors.unreadable(tensor, error) from error
        return view

    cdef int join(self, fk_device_stream place) except -1:
        """The first GPU array chooses the stream, which then waits for those of the others."""
        if self.place.gpu == FK_HOST:
            self.place = place
        elif place.gpu != self.place.gpu:
            raise ValueError(f"the arrays are on different devices: cuda:{self.place.gpu} and "
                             f"cuda:{place.gpu}")
        elif place.stream != self.place.stream:
            order(place, self.place.stream)
            self.other_streams = [*(self.other_streams or ()), <uintptr_t>place.stream]
        return 0

    cdef object borrow(self, a, Use use):
        """A NumPy view of a foreign array. Anything else is returned as it is."""
        cdef Library library = library_of(a)
        if library is None:
            return a
        cdef fk_device_stream place = fk_device_stream(FK_HOST, NULL)
        source = library.prepare(a, use)
        cdef cnp.ndarray view = (
            self.borrow_tensor(library, source, use, &place) if library.family == TORCH
            else self.borrow_foreign(library, source, use, &place))
        if use == WRITE and not cnp.PyArray_ISWRITEABLE(view):
            raise ValueError("the array to be written is read-only")
        if use == WRITE and library.family == TORCH:
            self.written_tensor = library.module, a
        if place.gpu != FK_HOST:
            if use == SIGNS and self.place.gpu == FK_HOST:
                raise ValueError(f"the arrays are on different devices: cpu and cuda:{place.gpu}")
            self.join(place)
        self.loans.append((view, a, place.gpu != FK_HOST, source))
        return view

    cdef tuple borrow_both(self, a, Use use, out):
        """An input, and an `out` that may be None, which have to be in one place."""
        view = self.borrow(a, use)
        target = None if out is None else self.borrow(out, WRITE)
        if out is not None and self.holds_on_gpu(view) != self.holds_on_gpu(target):
            raise ValueError(f"the input and out are on different devices: one on the host, and "
                             f"one on cuda:{self.place.gpu}; copyto moves data between those")
        if out is not None and target is out:  # a NumPy array, to be returned as it is
            self.loans.append((out, out, False, out))
        return view, target

    cdef bint holds_on_gpu(self, view) noexcept:
        for loan in self.loans:
            if (<tuple>loan)[0] is view and (<tuple>loan)[2]:
                return True
        return False

    cdef object read_dtype(self, dtype):
        """PyTorch's dtypes as NumPy's."""
        if self.library.family == TORCH and isinstance(dtype, self.library.module.dtype):
            return dtype_named(str(dtype).removeprefix("torch."))
        return dtype

    cdef cnp.ndarray allocate(self, cnp.dtype dtype, int ndim, const ptrdiff_t *shape,
                              const ptrdiff_t *strides):
        """A view of a new array in the library's memory or on the GPU, which is its base."""
        if self.library.family == JAX:  # it has no other layout
            strides = NULL
        cdef cnp.ndarray layout = array_over(NULL, dtype, ndim, shape, strides, True)
        cdef void *data = NULL
        array = self.library.allocate(self.place.gpu, layout, &data)
        if array is None:
            array = new_device_array(self.place, layout)
            data = (<DeviceArray>array).block
        layout = array_over(data, dtype, ndim, shape, strides, True)
        cnp.set_array_base(layout, array)
        if self.library.family == TORCH:
            self.loans.append((layout, array, self.place.gpu != FK_HOST, array))
        return layout

    cdef cnp.ndarray allocate_like(self, cnp.ndarray model, cnp.NPY_ORDER layout, cnp.dtype dtype,
                                   const ptrdiff_t *shape):
        """The order of axes is that which NumPy would choose."""
        cdef ptrdiff_t strides[c.FK_MAX_DIMS]
        cdef ptrdiff_t weights[c.FK_MAX_DIMS]
        cdef int axis, other, ndim = cnp.PyArray_NDIM(model)
        cdef bint follows = layout == cnp.NPY_KEEPORDER or layout == cnp.NPY_ANYORDER
        cdef bint fortran = layout == cnp.NPY_FORTRANORDER or (
            follows and cnp.PyArray_ISFORTRAN(model))
        cdef bint sorts = layout == cnp.NPY_KEEPORDER and not cnp.PyArray_ISONESEGMENT(model)
        if not fortran and not sorts:
            return self.allocate(dtype, ndim, shape, NULL)
        for axis in range(ndim):
            weights[axis] = abs(cnp.PyArray_STRIDE(model, axis)) if sorts else axis
        for axis in range(ndim):
            strides[axis] = dtype.itemsize
            for other in range(ndim):
                if weights[other] < weights[axis] + (other > axis):
                    strides[axis] *= max(shape[other], 1)
        return self.allocate(dtype, ndim, shape, strides)

    cdef cnp.ndarray allocate_scratch(self, cnp.dtype dtype, int ndim, const ptrdiff_t *shape):
        """In C order and of any dtype, for as long as the visit lasts."""
        cdef DeviceArray array = new_device_array(
            self.place, array_over(NULL, dtype, ndim, shape, NULL, True))
        self.loans.append((array.layout, array, True, array))
        return array.layout

    cdef object finish(self, result):
        """Settles the streams, and returns the result, or pair of them, as the caller's type."""
        cdef char message[c.FK_MESSAGE_BYTES]
        cdef void *mark = NULL
        for stream in self.other_streams or ():
            order(self.place, <void *><uintptr_t>stream)
        if self.must_wait:
            transfer(self.place, NULL, NULL, 0)
        elif self.must_hold:
            check_gpu(gpu_for_arrays().mark(self.place, &mark, message), message)
            held.append((<uintptr_t>mark, self.loans))
        if held and self.place.gpu != FK_HOST:
            let_go_of_finished()
        if self.written_tensor is not None:  # so that autograd notices the change
            self.written_tensor[0].autograd.graph.increment_version(self.written_tensor[1])
        if type(result) is tuple:
            return self.hand_over((<tuple>result)[0]), self.hand_over((<tuple>result)[1])
        return self.hand_over(result)

    cdef object hand_over(self, result):
        for loan in self.loans:
            if (<tuple>loan)[0] is result:
                return (<tuple>loan)[1]
        if result is None or type(result) is bytes:
            return result
        model = self.loans[0][1]
        if self.place.gpu != FK_HOST:
            result = (<object>result).base
            if type(result) is not DeviceArray or self.library.family == FASTKERN:
                return result
            adopted = self.library.adopt(result, model)
        else:
            array = np.asarray(result)
            if array.dtype.kind in "iu":
                check_narrowing(array, self.library.kept_dtype(array.dtype))
            adopted = self.library.adopt(HostExport(array), model)
        return result if adopted is None else adopted
