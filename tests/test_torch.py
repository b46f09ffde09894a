"""fastkern.torch, on the CPU and on CUDA."""

import numpy as np
import pytest
import scipy.linalg
from conftest import require_gpu, require_module

import fastkern as fk

# PyTorch's own modules warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore:::torch")
SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], 56)
CASES = [
    (8, {}),
    (40, {"norm": "ortho"}),
    (56, {"signs": SIGNS, "scale": 0.5}),
    (50, {"n": 56, "block": 28, "signs": SIGNS[:28], "matrix": "quarot"}),
    (9, {"n": 8, "order": "sequency", "norm": "forward"}),
    (24, {"matrix": np.roll(fk.hadamard(12), 1, 0)}),
]


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def ours(torch):
    return require_module("fastkern.torch")


@pytest.fixture(params=["cpu", "cuda"])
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


@pytest.mark.parametrize("inverse", [False, True])
def test_operator_passes_opcheck(torch, ours, noise, inverse):
    x, signs = noise(20, 3, dtype=torch.float32).T, torch.tensor(SIGNS[:28])
    arguments = (x, signs, None, None, inverse, 28, -1, "ortho", "natural", 2.0, None, x.dtype)
    assert set(torch.library.opcheck(torch.ops.fastkern.transform, arguments).values()) == {
        "SUCCESS"
    }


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
