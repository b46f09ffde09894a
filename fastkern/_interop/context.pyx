"""One call on other frameworks' arrays: imports them as ArrayViews, allocates results beside them,
orders their streams, and returns the results in their type."""

cimport cython
from libc.stdint cimport int64_t, uintptr_t

from fastkern._core.arrays cimport as_ndarray, has_shape, is_gpu_array, new_view
from fastkern._core.call cimport FK_UINT8, fk_array_bytes
from fastkern._core.dtypes cimport ExtensionDType, code_of, dtype_of_code, optional_numpy_dtype
from fastkern._interop.cuda_array_interface cimport from_cuda_array_interface
from fastkern._interop.device_array cimport DeviceArray, new_device_array
from fastkern._interop.dlpack cimport (
    ManagedTensorRef, from_dlpack_capsule, from_dlpack_exchange, kDLCPU, kDLCUDA, kDLCUDAHost,
    kDLCUDAManaged)
from fastkern._interop.frameworks cimport (
    CUPY, FASTKERN, JAX, TORCH, XLA, XlaBuffer, framework_of)
from fastkern._interop.streams cimport (
    LEGACY_STREAM, is_capturing, keep_alive_until_done, release_completed, stream_sync, stream_wait)
from fastkern._interop.torch_tensors cimport DIFFERENTIABLE, SIGNS, WRITE

import numpy as np

from fastkern._interop.dlpack import HostExport

cnp.import_array()

cdef object new_tuple = tuple.__new__


cdef InteropContext open_foreign_context(a, other):
    cdef Framework framework = framework_of(a)
    if framework is None and other is not None:
        for item in other if type(other) is tuple else (other,):
            framework = framework_of(item)
            if framework is not None:
                break
    if framework is None:
        return None
    cdef InteropContext context = InteropContext.__new__(InteropContext)
    context.place, context.framework, context.views = fk_device_stream(FK_HOST, NULL), framework, []
    return context


cpdef object tensor_as_array(value):
    """For an argument that is read on the host wherever the input is. Returns a PyTorch tensor as a
    NumPy array, after the checks that an input gets. Any other value is returned as it is."""
    cdef InteropContext context = open_context(value, None)
    if context is not None and context.framework.kind == JAX:
        context.framework.prepare(value, DIFFERENTIABLE)
    if context is None or context.framework.kind != TORCH:
        return value
    cdef ArrayView view = context.import_argument(value, DIFFERENTIABLE)
    if view.is_on_gpu:
        raise ValueError(f"this argument is read on the host, but is on {value.device}; "
                         "pass tensor.cpu()")
    if optional_numpy_dtype(view.dtype) is None:
        view = context.import_argument(value.detach().float(), DIFFERENTIABLE)
    return as_ndarray(view)


cdef int check_narrowing(array, dtype) except -1:
    if dtype != array.dtype and (array.astype(dtype) != array).any():
        raise ValueError(f"the result does not fit {dtype}, to which JAX narrows {array.dtype}; "
                         "set jax_enable_x64")
    return 0


cdef int gpu_of(device, a) except -2:
    """Returns the number of the GPU that a DLPack device names, or FK_HOST."""
    kind, number = device if isinstance(device, tuple) and len(device) == 2 else (device, 0)
    if kind == kDLCPU or kind == kDLCUDAHost:
        return FK_HOST
    if (kind != kDLCUDA and kind != kDLCUDAManaged) or number not in range(1 << 16):
        where = getattr(a, "device", f"DLPack device {device}")
        raise TypeError(f"fastkern takes arrays on the CPU or a CUDA GPU, not on {where}")
    return number


cdef int gpu_of_tensor(ManagedTensorRef imported, a) except -2:
    if imported.tensor.device.device_type == kDLCPU:
        return FK_HOST
    return gpu_of((imported.tensor.device.device_type, imported.tensor.device.device_id), a)


cdef ArrayView allocate_bytes(Framework framework, int gpu, ptrdiff_t nbytes):
    cdef ArrayView view = new_view(NULL, dtype_of_code(FK_UINT8), 1, &nbytes, NULL)
    view.owner = framework.allocate(gpu, view)
    return view


cdef void *allocate_block(void *context, int64_t nbytes) noexcept with gil:
    """The GPU library calls this for scratch memory."""
    cdef InteropContext self = <InteropContext>context
    cdef ArrayView block
    try:
        block = allocate_bytes(self.scratch_framework, self.place.gpu, nbytes)
        self.scratch_blocks = self.scratch_blocks or {}
        self.scratch_blocks[<uintptr_t>block.array.data] = block
        return block.array.data
    except BaseException as error:
        self.allocation_error = error
        return NULL


cdef void release_block(void *context, void *block) noexcept with gil:
    del (<InteropContext>context).scratch_blocks[<uintptr_t>block]


@cython.final
cdef class InteropContext:
    # ---- Importing ----

    cdef ArrayView import_foreign(self, Framework framework, a, Use use, fk_device_stream *place):
        cdef ManagedTensorRef imported
        if framework.kind == FASTKERN:
            place[0] = (<DeviceArray>a).memory.place
            self.needs_sync |= (<DeviceArray>a).layout is None
            return (<DeviceArray>a).view()
        if framework.kind == XLA:
            imported = from_dlpack_capsule((<XlaBuffer>a).buffer, None, False)
            place.gpu, place.stream = gpu_of_tensor(imported, a), (<XlaBuffer>a).stream
            return imported.view()
        if framework.api:
            imported = from_dlpack_exchange(framework.api, a)
            place.gpu = gpu_of_tensor(imported, a)
            if place.gpu != FK_HOST:
                place.stream = framework.current_stream(place.gpu)
            return imported.view()
        if not hasattr(a, "__dlpack__"):
            self.needs_keep_alive = True
            return from_cuda_array_interface(a, place)

        place.gpu, stream = gpu_of(a.__dlpack_device__(), a), None
        if place.gpu != FK_HOST:
            place.stream, stream = framework.current_stream(place.gpu), -1
            if place.stream == NULL:  # The framework makes the call's stream wait for the data.
                place.stream = self.place.stream if self.place.stream else <void *>LEGACY_STREAM
                stream, self.needs_keep_alive = <uintptr_t>place.stream, True
        imported = from_dlpack_capsule(a, stream, use == WRITE)
        if gpu_of_tensor(imported, a) != place.gpu:
            raise BufferError("the DLPack tensor is not on the device that __dlpack_device__ names")
        return imported.view()

    cdef ArrayView import_tensor(self, Framework framework, tensor, Use use,
                                 fk_device_stream *place):
        cdef ArrayView view
        try:
            view = self.import_foreign(framework, tensor, use, place)
            framework.tensors.check_storage(tensor, view)
        except (BufferError, RuntimeError) as error:
            raise framework.tensors.unreadable(tensor, error) from error
        return view

    cdef int join(self, Framework framework, fk_device_stream place) except -1:
        """The first GPU array chooses the stream, which then waits for those of the others."""
        if self.place.gpu == FK_HOST:
            self.place = place
            if framework.kind == TORCH or framework.kind == CUPY:
                self.scratch_framework = framework
                self.allocator = fk_allocator(allocate_block, release_block, <void *>self)
        elif place.gpu != self.place.gpu:
            raise ValueError(f"the arrays are on different devices: cuda:{self.place.gpu} and "
                             f"cuda:{place.gpu}")
        elif place.stream != self.place.stream:
            stream_wait(place, self.place.stream)
            self.other_streams = [*(self.other_streams or ()), <uintptr_t>place.stream]
        return 0

    cdef object import_argument(self, a, Use use):
        """Returns an ArrayView of another framework's array. Any other value is returned as it is.
        """
        cdef Framework framework = framework_of(a)
        if framework is None:
            return a
        cdef fk_device_stream place = fk_device_stream(FK_HOST, NULL)
        source = framework.prepare(a, use)
        cdef ArrayView view = (
            self.import_tensor(framework, source, use, &place) if framework.kind == TORCH
            else self.import_foreign(framework, source, use, &place))
        view.original, view.is_on_gpu = a, place.gpu != FK_HOST
        if use == WRITE and not view.is_writable:
            raise ValueError("the array to be written is read-only")
        if use == WRITE and framework.kind == TORCH:
            self.written_tensors = [*(self.written_tensors or ()), (framework.module, a)]
        if view.is_on_gpu:
            if use == SIGNS and self.place.gpu == FK_HOST:
                raise ValueError(f"the arrays are on different devices: cpu and cuda:{place.gpu}")
            self.join(framework, place)
        self.views.append(view)
        return view

    cdef tuple import_input_and_out(self, a, Use use, out):
        """`out` is None, an array, or a tuple of those."""
        source = self.import_argument(a, use)
        if type(out) is tuple:
            return source, tuple([self.import_out(source, item) for item in out])
        return source, self.import_out(source, out)

    cdef object import_out(self, source, out):
        """The input and `out` have to be both on the host, or both on one GPU."""
        if out is None:
            return None
        target = self.import_argument(out, WRITE)
        if is_gpu_array(source) != is_gpu_array(target):
            raise ValueError(f"the input and out are on different devices: one on the host, and "
                             f"one on cuda:{self.place.gpu}; copyto moves data between those")
        if target is out:
            self.numpy_outs = [*(self.numpy_outs or ()), out]
        return target

    # ---- Allocating ----

    cdef bint gives_numpy_results(self, dtype) except -1:
        """Whether results are computed in NumPy arrays, which the framework then imports."""
        return (self.place.gpu == FK_HOST and self.framework.kind not in (TORCH, XLA)
                and (type(dtype) is not ExtensionDType or optional_numpy_dtype(dtype) is not None))

    cdef object kept_dtype(self, dtype):
        """What the last result becomes in the framework, if it is of this integer dtype. JAX
        narrows 64 bits by default."""
        if self.framework.kind == XLA:
            return (<ArrayView>self.destinations[-1]).dtype
        if self.framework.kind == JAX:
            return self.framework.module.dtypes.canonicalize_dtype(dtype)
        return dtype

    cdef object allocate(self, dtype, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides):
        cdef ArrayView destination
        if self.destinations is not None and self.used_destinations < len(self.destinations):
            destination = self.destinations[self.used_destinations]
            if (destination.array.dtype == code_of(dtype)
                    and has_shape(&destination.array, ndim, shape)):
                self.used_destinations += 1
                return destination
        if self.gives_numpy_results(dtype):
            return new_ndarray(optional_numpy_dtype(dtype), ndim, shape, strides)
        if self.framework.kind == JAX:  # It has no other layout than C order.
            strides = NULL
        cdef ArrayView view = new_view(NULL, dtype, ndim, shape, strides)
        view.is_on_gpu = self.place.gpu != FK_HOST
        if view.is_on_gpu or self.framework.kind == TORCH:
            view.owner = view.original = self.framework.allocate(self.place.gpu, view)
        return self.allocate_own(view) if view.owner is None else view

    cdef ArrayView allocate_scratch(self, dtype, int ndim, const ptrdiff_t *shape):
        """Returns an array in C order and of any dtype, which lives as long as this context."""
        cdef ArrayView block, view = new_view(NULL, dtype, ndim, shape, NULL)
        if self.scratch_framework is None:
            return self.allocate_own(view)
        block = allocate_bytes(self.scratch_framework, self.place.gpu, fk_array_bytes(&view.array))
        view.array.data, view.owner, view.is_on_gpu = block.array.data, block, True
        self.views.append(view)
        return view

    cdef ArrayView allocate_own(self, ArrayView layout):
        """Allocates memory that belongs to no other framework."""
        cdef ArrayView view = layout
        if self.place.gpu == FK_HOST:
            view.owner = np.empty(fk_array_bytes(&view.array), np.uint8)
            view.array.data = cnp.PyArray_BYTES(view.owner)
        else:
            view = new_device_array(self.place, layout).view()
        self.views.append(view)
        return view

    def memory_error(self, str reason):
        """Returns the error to raise when the GPU library could not allocate."""
        error, self.allocation_error = self.allocation_error, None
        if error is None and self.scratch_framework.kind == TORCH:
            return self.scratch_framework.tensors.memory_error(reason)
        return MemoryError(reason) if error is None else error

    # ---- Returning ----

    cdef object close(self, result):
        """Orders the streams, and returns the result, or tuple of results, in the caller's type."""
        cdef ArrayView view
        if self.place.gpu != FK_HOST:
            for stream in self.other_streams or ():
                stream_wait(self.place, <void *><uintptr_t>stream)
            self.move_to_legacy_stream()
            if self.needs_sync:
                stream_sync(self.place)
            elif self.needs_keep_alive:
                keep_alive_until_done(
                    self.place, [view for view in self.views if view.original is not None])
            release_completed(self.place)
        for torch, tensor in self.written_tensors or ():  # Autograd has to notice the change.
            torch.autograd.graph.increment_version(tensor)
        if isinstance(result, tuple):
            return new_tuple(type(result), [self.export_result(item) for item in result])
        return self.export_result(result)

    cdef int move_to_legacy_stream(self) except -1:
        """A new DeviceArray may outlive the stream that it was computed on, so it changes to the
        legacy stream, which first waits for that one."""
        cdef ArrayView view
        cdef bint has_waited = False
        if self.place.stream == <void *>LEGACY_STREAM or self.destinations is not None:
            return 0
        for view in self.views:
            if view.original is None and type(view.owner) is DeviceArray:
                if not has_waited and not is_capturing(self.place):
                    stream_wait(self.place, <void *>LEGACY_STREAM)
                has_waited = True
                (<DeviceArray>view.owner).memory.place.stream = <void *>LEGACY_STREAM
        return 0

    cdef object export_result(self, result):
        if result is None or type(result) is bytes:
            return result
        for out in self.numpy_outs or ():
            if result is out:
                return result
        if cnp.PyArray_CheckExact(result) and type(result.base) is ArrayView:
            if (<ArrayView>result.base).original is not None:  # NumPy returned its argument.
                result = result.base
        if type(result) is ArrayView and (<ArrayView>result).original is not None:
            return (<ArrayView>result).original
        if is_gpu_array(result):
            exporter = result = (<ArrayView>result).owner
            if self.framework.kind == FASTKERN:
                return result
        elif type(result) is ArrayView:
            exporter = HostExport(result)
        else:
            array = np.asarray(result)
            if array.dtype.kind in "iu":
                check_narrowing(array, self.kept_dtype(array.dtype))
            exporter = HostExport(array)
        imported = self.framework.from_dlpack(exporter, (<ArrayView>self.views[0]).original)
        return as_ndarray(result) if imported is None else imported
