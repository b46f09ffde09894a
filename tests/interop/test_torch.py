"""fastkern.torch, on the CPU and on CUDA."""

import numpy as np
import pytest
import scipy.linalg
from support.backends import require_gpu, require_module
from support.interpreters import run_script

import fastkern as fk

# PyTorch's own modules warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore:::torch", "ignore:.*torch.jit")
SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], 56)
CASES = [
    (8, {}),
    (40, {"norm": "ortho"}),
    (56, {"signs": SIGNS, "scale": 0.5}),
    (50, {"n": 56, "block": 28, "signs": SIGNS[:28], "matrix": "quarot"}),
    (9, {"n": 8, "order": "sequency", "norm": "forward"}),
    (144, {"matrix": "kronecker"}),
    (24, {"matrix": np.roll(fk.hadamard(12), 1, 0)}),
]


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def ours(torch):
    return require_module("fastkern.torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def noise(request, torch):
    if request.param == "cuda":
        require_gpu()
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float64: torch.randn(
        shape, dtype=dtype, device=request.param, requires_grad=True
    )


@pytest.mark.parametrize("name", ["fwht", "ifwht"])
@pytest.mark.parametrize(("length", "options"), CASES)
def test_values_are_the_kernels_and_gradients_pass_gradcheck(
    torch, ours, noise, name, length, options
):
    x = noise(length, 2)

    def function(x):
        return getattr(ours, name)(x, axis=0, **options)

    got = function(x)
    assert fk.last_route().backend == ("cuda" if x.is_cuda else fk.get_config().isa)
    np.testing.assert_allclose(
        got.numpy(force=True), getattr(fk, name)(x.numpy(force=True), axis=0, **options), atol=1e-12
    )
    assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


@pytest.mark.parametrize("name", ["fwht", "ifwht"])
def test_gradients_reach_learnt_signs_and_complex_input(torch, ours, noise, name):
    function = getattr(ours, name)
    assert torch.autograd.gradcheck(
        lambda x, signs: function(x, 40, 0, block=20, signs=signs), (noise(33, 2), noise(20))
    )
    assert torch.autograd.gradcheck(function, noise(20, dtype=torch.complex128))
    assert torch.autograd.gradcheck(lambda x: function(x, dtype=torch.complex128), noise(4))


@pytest.mark.slow
def test_compiled_graph_has_no_break_and_the_same_gradients(torch, ours, noise):
    x = noise(5, 24, dtype=torch.float32)

    def loss(x):
        return ours.ifwht(ours.hadamard_transform(x, 0.5).sin(), norm="ortho").square().sum()

    compiled = torch.compile(loss, fullgraph=True)(x)
    torch.testing.assert_close(compiled, loss(x))
    torch.testing.assert_close(torch.autograd.grad(compiled, x), torch.autograd.grad(loss(x), x))


@pytest.mark.parametrize(("length", "padded"), [(1, 1), (64, 64), (12, 16), (137, 256)])
def test_hadamard_transform_pads_and_cuts_back(torch, ours, noise, length, padded):
    x = noise(2, 3, length)
    matrix = torch.tensor(scipy.linalg.hadamard(padded, float)[:length, :length], device=x.device)
    torch.testing.assert_close(ours.hadamard_transform(x, 0.25), x @ matrix * 0.25)
    assert ours.hadamard_transform(x.bfloat16()).dtype == torch.bfloat16


def test_integers_out_and_errors_follow_the_plain_functions(torch, ours):
    x, out = torch.tensor([1, 2, 3, 5]), torch.zeros(4, dtype=torch.int64)
    assert ours.fwht(x, out=out) is out
    assert out.tolist() == [11, -3, -5, 1]
    assert torch.equal(ours.ifwht(out), x.double())
    for options, message in [
        ({"n": 7}, "length 7"),
        ({"out": out[:2]}, "out needs"),
        ({"n": -1}, "at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.fwht(x, **options)


def test_forward_derivatives_are_those_of_the_matrix(torch, ours):
    ones, x, forward = torch.ones(4), torch.tensor([1.0, 2.0, 3.0, 4.0]), torch.autograd.forward_ad
    for function, want in [
        (ours.fwht, [10, -2, -4, 0]),
        (ours.hadamard_transform, [10, -2, -4, 0]),
        (lambda signs: ours.ifwht(ones, signs=signs), [1, 0, 0, 0]),
        (lambda scale: ours.fwht(ones, scale=scale[1]), [8, 0, 0, 0]),
        (lambda x: torch.vmap(ours.fwht)(x[None])[0], [10, -2, -4, 0]),
    ]:
        assert torch.func.jvp(function, (ones,), (x,))[1].tolist() == want
        with forward.dual_level():
            assert (
                forward.unpack_dual(function(forward.make_dual(ones, x))).tangent.tolist() == want
            )


def test_tracers_record_the_operator(torch, ours):
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        return ours.fwht(x) + 0 * x

    ones, x = torch.ones(4), torch.tensor([1.0, 2.0, 3.0, 4.0])
    traces = [torch.jit.trace(function, ones), make_fx(function)(ones)]
    for traced in [*traces, make_fx(function, pre_dispatch=True)(ones)]:
        assert traced(x).tolist() == [10, -2, -4, 0]


@pytest.mark.parametrize("name", ["signs", "matrix", "out"])
def test_argument_on_the_meta_device_is_refused_beside_a_real_input(torch, ours, name):
    argument = torch.ones((4, 4) if name == "matrix" else 4, device="meta")
    with pytest.raises(ValueError, match=f"{name} is on meta"):
        ours.fwht(torch.ones(4), **{name: argument})
    assert ours.fwht(torch.ones(4, device="meta"), **{name: argument}).is_meta


@pytest.mark.parametrize("name", ["fwht", "ifwht"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_every_tensor_argument_has_the_derivatives_of_the_dense_product(
    torch, ours, noise, name, dtype
):
    """gradcheck cannot move a matrix's entries, which have to be 1 or -1."""
    x, signs, scale = noise(40, 3, dtype=getattr(torch, dtype)), noise(24), noise()
    matrix = signs.new_tensor(np.roll(fk.hadamard(12), 1, 0))

    def dense(x, signs, matrix, scale):
        whole = torch.kron(matrix, matrix.new_tensor([[1, 1], [1, -1]])) * signs * scale / 24**0.5
        blocks = torch.cat([x, x.new_zeros(8, 3)]).reshape(2, 24, 3)
        return ((whole.T if name == "ifwht" else whole).to(x) @ blocks).reshape(48, 3)

    def fast(x, signs, matrix, scale):
        return getattr(ours, name)(
            x, 48, 0, "ortho", block=24, signs=signs, matrix=matrix, scale=scale
        )

    arguments = (x, signs, matrix, scale)
    tangents, cotangent = tuple(map(torch.randn_like, arguments)), noise(48, 3, dtype=x.dtype)
    torch.testing.assert_close(*(torch.func.jvp(f, arguments, tangents) for f in (fast, dense)))
    torch.testing.assert_close(
        *(torch.func.vjp(f, *arguments)[1](cotangent) for f in (fast, dense))
    )


@pytest.mark.parametrize("name", ["fwht", "ifwht"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int64"])
def test_learning_the_signs_changes_neither_the_answer_nor_the_errors(torch, ours, name, dtype):
    function, x = getattr(ours, name), torch.arange(3, 19).to(getattr(torch, dtype))
    signs = torch.linspace(0.1, 1.7, 16, dtype=torch.float64, requires_grad=True)
    got, want = function(x, signs=signs), function(x, signs=signs.detach())
    assert got.dtype == want.dtype
    assert got.equal(want)
    with pytest.raises(TypeError, match="needs integer input and signs"):
        function(x, signs=signs, dtype=torch.int64)


def test_arguments_are_read_as_the_plain_functions_read_them(torch, ours):
    x = torch.tensor([1.0, 2.0], dtype=torch.float64)
    assert ours.fwht(x, signs=[0.1, 0.3]).tolist() == [0.1 + 0.6, 0.1 - 0.6]
    assert ours.fwht(x.clone().requires_grad_(), signs=np.array([3, 1])[::-1]).tolist() == [7, -5]
    for options, error, message in [
        ({"signs": [True, False]}, TypeError, "np.where"),
        ({"signs": torch.tensor([True, False])}, TypeError, "np.where"),
        ({"signs": np.ma.masked_equal([1, 9], 9)}, TypeError, "mask"),
        ({"signs": range(10**12)}, ValueError, "signs must be a vector"),
        ({"matrix": torch.ones(1).expand(10**6, 10**6)}, ValueError, "order 1 to 1024"),
        ({"n": 10**13 + 2}, ValueError, "no Hadamard matrix"),
    ]:
        with pytest.raises(error, match=message):
            ours.fwht(x.long(), **options)
    with pytest.raises(ValueError, match="cannot hold the uint64"):
        ours.fwht(torch.from_numpy(np.array([2**63, 0], "u8")))


def test_backward_ignores_a_later_change_to_numpy_signs(torch, ours):
    x, signs = torch.ones(2, requires_grad=True), np.float32([1, -1])
    first = ours.fwht(x, signs=signs)[0]
    signs *= 5
    assert torch.autograd.grad(first, x)[0].tolist() == [1, -1]


def test_hadamard_transform_keeps_no_cut_items_in_its_storage(torch, ours):
    assert ours.hadamard_transform(torch.ones(1, 12)).untyped_storage().nbytes() == 48


def test_an_older_pytorch_is_refused_by_its_version(torch):
    run_script(
        """
        import pytest, torch
        torch.__version__ = torch.torch_version.TorchVersion("2.7.1+cpu")
        with pytest.raises(ImportError, match="need PyTorch 2.8 or later, not 2.7.1"):
            import fastkern.torch
        """
    )
