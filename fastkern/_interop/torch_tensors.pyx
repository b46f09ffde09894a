"""PyTorch's tensors: which of them may be read as plain memory, and how results are allocated."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t

from fastkern._core cimport call as c
from fastkern._core.ndarray cimport byte_range, bytes_of_view, dtype_of
from fastkern._core.runtime cimport prefer_huge_pages

cnp.import_array()

# In the order of fk_dtype.
cdef tuple DTYPE_NAMES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
    "bfloat16", "float32", "float64", "complex64", "complex128")


cdef str way_to_keep_gradient(Use use):
    return "fastkern.torch" if use == TRANSFORMED or use == SIGNS else "PyTorch's own function"


@cython.final
cdef class Tensors:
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
                f"fastkern outside the transform, or use {way_to_keep_gradient(READ)}")
        return 0

    cdef object prepare(self, tensor, Use use):
        """Refuses a tensor that must not be used so, and returns the one to borrow."""
        if self.has_own_dispatch:
            raise TypeError(
                f"a {type(tensor).__name__} defines its own operations, so its memory is not its "
                f"value; pass a plain tensor, or use {way_to_keep_gradient(READ)}")
        if self.is_traced():
            raise NotImplementedError(
                "PyTorch is tracing, and would record this result as a constant; "
                f"use {way_to_keep_gradient(use)}")
        if use != READ:
            self.refuse_functorch(tensor)
        if (use != READ and self.forward_ad._current_level >= 0
                and self.forward_ad.unpack_dual(tensor).tangent is not None):
            raise NotImplementedError("this tensor has a forward-mode tangent, which the result "
                                      "would lose; pass its primal, or tensor.detach()")
        if tensor.requires_grad:
            if use != READ and self.torch.is_grad_enabled():
                raise NotImplementedError(
                    "this tensor requires grad, which the result would lose; "
                    f"use {way_to_keep_gradient(use)}, tensor.detach() or torch.no_grad()")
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

    cdef int check_storage(self, tensor, cnp.ndarray view) except -1:
        """A storage can be freed or shrunk under its tensors, as FSDP does."""
        cdef byte_range used = bytes_of_view(view)
        storage = tensor.untyped_storage()
        cdef uintptr_t start = storage.data_ptr(), size = storage.nbytes()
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

    cdef object allocate(self, int gpu, cnp.ndarray layout, void **data):
        """A tensor like `layout`. Only one from PyTorch's own allocator can be resized, or be
        protected by record_stream."""
        cdef int axis, kind = dtype_of(layout.descr), ndim = cnp.PyArray_NDIM(layout)
        cdef ptrdiff_t itemsize = cnp.PyArray_ITEMSIZE(layout)
        if kind not in self.dtypes:
            self.dtypes[kind] = getattr(self.torch, DTYPE_NAMES[kind])
        strides = tuple([cnp.PyArray_STRIDE(layout, axis) // itemsize for axis in range(ndim)])
        try:
            tensor = self.new_tensor(gpu, (<object>layout).shape, strides, self.dtypes[kind])
        except RuntimeError as error:
            raise MemoryError(str(error)) from error
        if type(tensor) is not self.torch.Tensor:
            raise TypeError(f"an active PyTorch mode made the result a {type(tensor).__name__}, "
                            "whose memory fastkern cannot write; call fastkern outside that mode")
        data[0] = <void *><uintptr_t>tensor.data_ptr()
        if gpu == c.FK_HOST:
            prefer_huge_pages(data[0], cnp.PyArray_NBYTES(layout))
        return tensor
