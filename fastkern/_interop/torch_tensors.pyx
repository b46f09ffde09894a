"""PyTorch's tensors: which of them may be read as plain memory, and how results are allocated."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c
from fastkern._core.runtime cimport prefer_huge_pages, span_of

from fastkern._core.errors import TracedArrayError

cnp.import_array()


def reduce_memory_error(error):
    """The class is made at run time, so a pickle names its built-in base."""
    return MemoryError, error.args


@cython.final
cdef class TorchTensors:
    """For one subclass of torch.Tensor. What every call needs is looked up once."""

    def __init__(self, torch, kind):
        self.torch, self.forward_ad = torch, torch.autograd.forward_ad
        self.is_tracing = torch._C._is_tracing
        self.count_dispatch_modes = torch._C._len_torch_dispatch_stack
        self.count_function_modes = torch._C._len_torch_function_stack
        self.is_in_functorch = torch._C._are_functorch_transforms_active
        self.empty_strided, self.devices, self.dtypes = torch.empty_strided, {}, {}
        # torch.compile's way into the same allocator. It saves a tenth of a small CUDA call.
        self.empty_on_current_gpu = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
        self.current_gpu = getattr(torch._C, "_cuda_getDevice", None)
        self.out_of_memory_type = type(
            "OutOfMemoryError", (MemoryError, torch.cuda.OutOfMemoryError),
            {"__module__": "fastkern", "__reduce__": reduce_memory_error})
        self.has_own_dispatch = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__

    cdef bint is_traced(self) except -1:
        """Whether a tracer is recording PyTorch's operations, and so would miss a kernel."""
        if self.is_tracing():
            return True
        if not self.count_dispatch_modes() and not self.count_function_modes():
            return False
        core = self.torch._C
        for key in core._TorchDispatchModeKey.__members__.values():
            if core._get_dispatch_mode(key) is not None:
                return True
        return self.torch._ops._len_torch_dispatch_stack_pre_dispatch() > 0

    cdef int refuse_functorch(self, tensor) except -1:
        if self.is_in_functorch() and self.torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise NotImplementedError(
                "a tensor inside one of torch.func's transforms has no memory of its own; call "
                "fastkern outside the transform, or use fastkern.torch")
        return 0

    cdef object prepare(self, tensor, Use use):
        """Refuses a tensor that must not be used so, and returns the one to import."""
        if self.is_traced():
            raise TracedArrayError(
                "PyTorch is tracing, and would record this result as a constant; give a tensor as "
                "the input of a function that returns tensors, and leave out `out`")
        if self.has_own_dispatch:
            raise TypeError(
                f"a {type(tensor).__name__} defines its own operations, so its memory is not its "
                "value; pass a plain tensor, or use PyTorch's own function")
        if use != READ:
            self.refuse_functorch(tensor)
        if (use != READ and self.forward_ad._current_level >= 0
                and self.forward_ad.unpack_dual(tensor).tangent is not None):
            raise NotImplementedError("this tensor has a forward-mode tangent, which the result "
                                      "would lose; use fastkern.torch, or tensor.detach()")
        if tensor.requires_grad:
            if use != READ and self.torch.is_grad_enabled():
                raise NotImplementedError(
                    "this tensor requires grad, which the result would lose; "
                    "use fastkern.torch, tensor.detach() or torch.no_grad()")
            tensor = tensor.detach()
        if tensor.is_neg() or tensor.is_conj():  # DLPack cannot tell of these pending operations
            if use == WRITE:
                raise ValueError("a lazily negated or conjugated tensor cannot be written to")
            tensor = tensor.resolve_neg().resolve_conj()
        return tensor

    cdef object unreadable(self, tensor, error):
        """The error to raise where PyTorch would not show a tensor's memory."""
        self.refuse_functorch(tensor)
        cause = str(error).partition("\n")[0]
        return TypeError(
            f"fastkern cannot read the memory of this {tensor.layout} tensor on {tensor.device} "
            f"({cause}); pass a dense tensor that has storage")

    cdef int check_storage(self, tensor, ArrayView view) except -1:
        """A storage can be freed or shrunk under its tensors, as FSDP does."""
        cdef c.fk_byte_range used = span_of(&view.array)
        storage = tensor.untyped_storage()
        cdef Py_ssize_t start = storage.data_ptr(), size = storage.nbytes()
        if used.start != used.end and not (0 < start <= used.start and used.end <= start + size):
            raise ValueError(f"the tensor reaches beyond its storage of {size} bytes, which was "
                             "freed or resized; restore the storage first")
        return 0

    cdef object new_tensor(self, int gpu, tuple shape, tuple strides, dtype):
        if gpu != c.FK_HOST and self.empty_on_current_gpu is not None and gpu == self.current_gpu():
            return self.empty_on_current_gpu(shape, strides, dtype)
        if gpu not in self.devices:
            self.devices[gpu] = self.torch.device("cpu" if gpu == c.FK_HOST else f"cuda:{gpu}")
        if not self.is_in_functorch():
            return self.empty_strided(shape, strides, dtype=dtype, device=self.devices[gpu])
        with self.torch._C._DisableFuncTorch():
            return self.empty_strided(shape, strides, dtype=dtype, device=self.devices[gpu])

    cdef object allocate(self, int gpu, ArrayView view):
        """Returns a tensor with the layout of `view`, and points `view` to its memory. Only a
        tensor from PyTorch's own allocator can be resized, or be protected by record_stream."""
        cdef c.fk_array *array = &view.array
        cdef int axis, code = array.dtype
        if code not in self.dtypes:
            self.dtypes[code] = getattr(self.torch, c.fk_dtype_info[code].name.decode())
        shape = tuple([array.shape[axis] for axis in range(array.ndim)])
        strides = tuple([array.strides[axis] // array.itemsize for axis in range(array.ndim)])
        try:
            tensor = self.new_tensor(gpu, shape, strides, self.dtypes[code])
        except RuntimeError as error:
            raise self.memory_error(str(error)) from error
        if type(tensor) is not self.torch.Tensor:
            raise TypeError(f"an active PyTorch mode made the result a {type(tensor).__name__}, "
                            "whose memory fastkern cannot write; call fastkern outside that mode")
        cdef uintptr_t address = tensor.data_ptr()
        if address:
            array.data = <char *>address
        if gpu == c.FK_HOST:
            prefer_huge_pages(array.data, c.fk_array_bytes(array))
        return tensor

    cdef object memory_error(self, str reason):
        """Returns an error that is both a MemoryError and a torch.OutOfMemoryError."""
        return self.out_of_memory_type(reason)
