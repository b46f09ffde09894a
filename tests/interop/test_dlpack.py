"""Other libraries' arrays on the CPU, and the handling of capsules."""

import ctypes
import sys

import numpy as np
import pytest
from support.backends import require_module
from support.interpreters import run_script

import fastkern as fk

GRID = np.random.default_rng(0).standard_normal((6, 16), np.float32)
# Offsets into a DLManagedTensorVersioned.
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "data": (32, ctypes.c_void_p),
    "device": (40, ctypes.c_int32),
    "ndim": (48, ctypes.c_int32),
    "code": (52, ctypes.c_uint8),
    "lanes": (54, ctypes.c_uint16),
}
needs_versions = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy lacks DLPack 1"
)


class Lender:
    """Has nothing but DLPack. NumPy's deleter drops a reference, so references count its calls."""

    def __init__(self, array, **damage):
        self.array, self.damage = array, damage

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        for name, value in self.damage.items():
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(
                capsule, b"dltensor_versioned"
            )
            offset, kind = FIELDS[name]
            kind.from_address(address + offset).value = value
        return capsule


class OldLender(Lender):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.mark.parametrize("lender", [Lender, OldLender])
def test_bare_dlpack_is_read_and_its_deleter_called_once(isa, lender):
    a = GRID.copy()[::-1, ::2]
    references = sys.getrefcount(a)
    assert isa.argmax(lender(a)) == a.argmax()
    assert np.array_equal(isa.fwht(lender(a)), fk.fwht(a))
    assert isa.tobytes(lender(a)) == a.tobytes()
    with pytest.raises(np.exceptions.AxisError):
        fk.argmax(lender(a), 5)
    assert sys.getrefcount(a) == references


@needs_versions
@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        ({"major": 2}, BufferError, "DLPack 2"),
        ({"data": None}, BufferError, "no data"),
        ({"ndim": -1}, BufferError, "malformed"),
        ({"device": 8}, TypeError, "CPU or a CUDA GPU"),
        ({"device": 2}, BufferError, "not on the device"),
        ({"code": 9}, TypeError, "code 9"),
        ({"lanes": 4}, TypeError, "4 lanes"),
    ],
)
def test_malformed_tensor_is_refused_and_still_released(damage, error, message):
    a = GRID.copy()
    references = sys.getrefcount(a)
    with pytest.raises(error, match=message):
        fk.argmax(Lender(a, **damage))
    assert sys.getrefcount(a) == references


def test_something_that_is_no_capsule_is_refused():
    class Broken(Lender):
        def __dlpack__(self, **options):
            return 7

    with pytest.raises(BufferError, match="no unused DLPack capsule"):
        fk.argmax(Broken(GRID))


@needs_versions
def test_out_through_dlpack_is_written_unless_read_only():
    out = Lender(np.zeros_like(GRID))
    assert fk.fwht(GRID, out=out) is out
    assert np.array_equal(out.array, fk.fwht(GRID))
    with pytest.raises(ValueError, match="read-only"):
        fk.fwht(GRID, out=Lender(np.broadcast_to(GRID, GRID.shape)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
@pytest.mark.framework
def test_torch_tensors_come_back_as_tensors(isa, torch, dtype):
    x = (torch.from_numpy(GRID) * 9).to(getattr(torch, dtype))
    assert torch.equal(isa.argmax(x), x.argmax())
    assert torch.equal(isa.max(x), x.max())
    assert all(map(torch.equal, isa.max_with_index(x, 0), x.max(0)))
    assert isa.ascontiguousarray(x) is x
    turned = isa.ascontiguousarray(x.T)
    assert turned.is_contiguous()
    assert torch.equal(turned, x.T)
    want = x.double() @ torch.from_numpy(fk.hadamard(16, float))
    torch.testing.assert_close(isa.fwht(x), want.to(x.dtype))
    torch.testing.assert_close(isa.fwht(x, signs=-torch.ones(16), dtype=torch.float64), -want)
    assert isa.fwht(x, out=x) is x
    torch.testing.assert_close(x, want.to(x.dtype))


@pytest.mark.framework
def test_tensors_without_a_kernel_get_numpys_answer_as_tensors(torch):
    x = torch.from_numpy(GRID)
    assert torch.equal(fk.max(x, initial=99), torch.tensor(99.0))
    assert fk.last_route().backend == "numpy"


@pytest.mark.framework
def test_gradient_is_never_lost_silently(torch):
    x = torch.from_numpy(GRID).requires_grad_()
    for function in (fk.fwht, fk.max, fk.copy, lambda x: fk.fwht(GRID, out=x)):
        with pytest.raises(NotImplementedError, match="requires grad"):
            function(x)
    assert fk.argmax(x) == x.argmax()
    with torch.no_grad():
        assert fk.max(x) == x.max()


@pytest.mark.framework
def test_autograd_notices_a_tensor_that_was_overwritten(torch):
    saved = torch.ones(4)
    product = (torch.ones(4, requires_grad=True) * saved).sum()
    fk.fwht(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.framework
def test_pending_conjugation_is_honoured_and_other_devices_are_refused(torch):
    assert fk.fwht(torch.tensor([1j, 2j]).conj()).tolist() == [-3j, 1j]
    with pytest.raises(TypeError, match="meta"):
        fk.argmax(torch.empty(4, device="meta"))


@pytest.mark.framework
def test_jax_arrays_come_back_as_jax_arrays_and_are_never_written():
    require_module("jax")
    run_script(  # apart, because JAX's threads make every later fork warn
        """
        import jax, jax.numpy as jnp, pytest
        x = jnp.array([[1, 2, 3, 5]], jnp.bfloat16)
        y = fk.fwht(x)
        assert isinstance(y, jax.Array) and y.dtype == x.dtype and y.tolist() == [[11, -3, -5, 1]]
        assert fk.last_route().backend == fk.get_config().isa
        assert isinstance(fk.argmax(x), jax.Array) and fk.argmax(x) == 3
        with pytest.raises(TypeError, match="immutable"):
            fk.fwht(x, out=x)
        """,
        JAX_PLATFORMS="cpu",
    )


@pytest.mark.posix
def test_without_a_gpu_device_arrays_are_refused_with_the_reason():
    run_script(
        """
        import pytest
        for function in (fk.wrap, fk.to_device):
            with pytest.raises(RuntimeError, match="did not load"):
                function(np.ones(3))
        assert fk.pinned_empty((2, 3), "f4").flags.owndata
        """,
        FASTKERN_GPU_LIBRARY="/no/such/library.so",
    )
