"""Every function of fastkern.torch under each of PyTorch's transformations."""

import io
import pickle
from functools import partial

import numpy as np
import pytest
from support.backends import require_gpu, require_module
from support.traced_calls import CALLS, DIFFERENTIABLE, values

import fastkern as fk

pytestmark = pytest.mark.filterwarnings(
    "ignore:::torch", "ignore:.*torch.jit", "ignore::FutureWarning"
)
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
every_differentiable_call = pytest.mark.parametrize(
    "call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE
)


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def ours(torch):
    return require_module("fastkern.torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def tensor(request, torch):
    if request.param == "cuda":
        require_gpu()
    return lambda *shape: torch.tensor(values(*shape), device=request.param)


def assert_answers(got, call, x):
    """The kernels ran, and gave what they give for a NumPy array."""
    assert fk.last_route().backend == ("cuda" if x.is_cuda else fk.get_config().isa)
    for part, want in zip(got, call(fk, x.numpy(force=True)), strict=True):
        assert part.device == x.device
        assert part.numpy(force=True).dtype == want.dtype
        np.testing.assert_allclose(
            part.numpy(force=True), want, rtol=0, atol=1e-6 if want.dtype.kind == "f" else 0
        )


def recorded_operators(torch, function):
    from torch.utils._python_dispatch import TorchDispatchMode

    found = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "fastkern":
                found.append((operator, arguments))
            return operator(*arguments, **keywords or {})

    with Recorder():
        function()
    return found


def floats_of(call, ours):
    return lambda x: tuple(part for part in call(ours, x) if part.is_floating_point())


@every_call
def test_eager_calls_with_and_without_a_gradient(ours, tensor, call):
    x = tensor(5, 32)
    assert_answers(call(ours, x), call, x)
    assert_answers(call(ours, x.requires_grad_()), call, x)


@every_differentiable_call
def test_gradcheck_in_both_modes_and_to_second_order(torch, ours, tensor, call):
    x, function = tensor(3, 32).requires_grad_(), floats_of(call, ours)
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


@every_differentiable_call
def test_jacobians_and_hessians_agree_in_every_order_of_modes(torch, ours, tensor, call):
    def loss(scales):
        return sum(part.sin().sum() for part in floats_of(call, ours)(x * scales))

    x, scales, modes = tensor(3, 32), tensor(3, 1), (torch.func.jacfwd, torch.func.jacrev)
    want = torch.autograd.functional.hessian(loss, scales)
    assert want.any()
    for inner in modes:
        torch.testing.assert_close(
            inner(loss)(scales), torch.autograd.functional.jacobian(loss, scales)
        )
        for outer in modes:
            torch.testing.assert_close(outer(inner(loss))(scales), want)


@every_call
@pytest.mark.parametrize("axis", [0, 2])
def test_vmap_equals_a_loop(torch, ours, tensor, call, axis):
    x = tensor(3, 5, 32)
    got = torch.vmap(partial(call, ours), axis)(x.movedim(0, axis))
    for i, example in enumerate(x):
        torch.testing.assert_close(
            [part[i] for part in got], call(ours, example), rtol=0, atol=1e-12
        )


@pytest.mark.parametrize(
    "name",
    [
        "fwht",
        "ifwht",
        "fwhtn",
        "max",
        "with index",
        "top_k",
        "astype",
        "indices",
        "int8",
        "given scale",
    ],
)
def test_vmap_is_one_batched_call(torch, ours, tensor, name):
    x, function = tensor(3, 5, 32), partial(CALLS[name], ours)
    mapped, single = (
        len(recorded_operators(torch, f))
        for f in (lambda: torch.vmap(function)(x), lambda: function(x[0]))
    )
    assert mapped == single > 0


def test_vmap_over_signs_is_one_call_too(torch, ours, tensor):
    x, signs = tensor(20, 3), tensor(4, 8)

    def function(signs):
        return ours.ifwht(x, 24, 0, signs=signs, block=8)

    assert torch.vmap(function)(signs).equal(torch.stack([function(row) for row in signs]))
    assert len(recorded_operators(torch, lambda: torch.vmap(function)(signs))) == 1


@every_call
def test_every_operator_passes_opcheck(torch, ours, tensor, call):
    x = tensor(5, 32)
    operators = recorded_operators(torch, lambda: call(ours, x))
    assert operators
    for operator, (first, *rest) in operators[:2]:
        first = first.detach().requires_grad_(call in DIFFERENTIABLE.values())
        assert set(torch.library.opcheck(operator, (first, *rest)).values()) == {"SUCCESS"}


def as_module(torch, function):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return Module()


@every_call
@pytest.mark.parametrize("tracer", ["functionalize", "fx", "make_fx", "export"])
def test_traced_programs_work_on_other_values(torch, ours, tensor, call, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    def exported():
        file = io.BytesIO()
        torch.export.save(torch.export.export(module, (example,)), file)
        return torch.export.load(file).module()

    module, x, example = as_module(torch, partial(call, ours)), tensor(5, 32), tensor(5, 32).cos()
    traced = {
        "functionalize": lambda: torch.func.functionalize(module),
        "fx": lambda: torch.fx.symbolic_trace(module),
        "make_fx": lambda: make_fx(module, tracing_mode="symbolic", _allow_non_fake_inputs=True)(
            example
        ),
        "export": exported,
    }[tracer]()
    assert_answers(traced(x), call, x)


def check_compiled(torch, ours, tensor, call, rows, **options):
    def run(function, x):
        results = function(x)
        loss = sum(part.square().sum() for part in results if part.requires_grad)
        return results, torch.autograd.grad(loss, x) if call in DIFFERENTIABLE.values() else ()

    torch.compiler.reset()
    compiled = torch.compile(lambda x: call(ours, x), fullgraph=True, **options)
    for step, count in enumerate(rows):
        x = (tensor(count, 32) * (step + 1)).requires_grad_(call in DIFFERENTIABLE.values())
        torch.compiler.cudagraph_mark_step_begin()
        torch.testing.assert_close(run(compiled, x), run(partial(call, ours), x))


@every_call
def test_whole_graph_compiles_with_dynamic_shapes(torch, ours, tensor, call):
    check_compiled(torch, ours, tensor, call, [5, 7], dynamic=True, backend="aot_eager")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["learnt signs", "top_k", "astype", "indices", "nvfp4", "given scale"]
)
def test_inductor_with_cuda_graphs(torch, ours, tensor, name):
    check_compiled(torch, ours, tensor, CALLS[name], [5] * 4, mode="reduce-overhead")


@pytest.mark.slow
def test_a_matrix_on_the_inputs_device_under_cuda_graphs(torch, ours, tensor):
    matrix = tensor(1).new_tensor(fk.hadamard(4))
    compiled = torch.compile(
        lambda x: ours.fwht(x.sin(), matrix=matrix).cos(), fullgraph=True, mode="reduce-overhead"
    )
    for step in range(4):
        x = tensor(5, 32) + step
        matrix[0] *= -1
        torch.testing.assert_close(compiled(x), ours.fwht(x.sin(), matrix=matrix).cos())


def test_dynamic_lengths_stay_dynamic(torch, ours, tensor):
    from torch._dynamo.testing import CompileCounterWithBackend

    def function(x):
        decoded = ours.dequantize(ours.quantize(x, "int8"))
        return ours.top_k(ours.fwht(x) + decoded, x.shape[0]).values, ours.argmax(x, 0)

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for x in (tensor(5, 32), tensor(7, 48), tensor(3, 64)):
        torch.testing.assert_close(compiled(x), function(x))
    assert counter.frame_count == 1


def test_transforms_of_torch_func_compile_too(torch, ours, tensor):
    function, x = torch.vmap(torch.func.grad(lambda x: ours.max(ours.fwht(x)))), tensor(5, 32)
    torch.compiler.reset()
    torch.testing.assert_close(
        torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x)
    )


def test_ties_share_a_gradient_as_in_pytorchs_functions(torch, ours, tensor):
    x = tensor(1).new_tensor([[3, -3, 3, 1], [-2, -2, 0, 0]], requires_grad=True)
    for pair in [
        (ours.max(x, dim=1), x.amax(1)),
        (ours.min(x, [0, 1], True), x.amin((0, 1), True)),
        (ours.absmax(x, axis=1, keepdim=True), x.abs().amax(1, True)),
        (ours.max_with_index(x, 1).values, x.max(1).values),
    ]:
        torch.testing.assert_close(*pair)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in pair))


def test_a_skipped_nan_and_a_saturated_item_get_no_gradient(torch, ours, tensor):
    x = tensor(1).new_tensor([np.nan, 1e6, 2], requires_grad=True)
    for y, want in [
        (ours.nanmin(x), [0, 0, 1]),
        (ours.max(x), [1, 0, 0]),
        (ours.max_with_index(x, skipna=True).values, [0, 1, 0]),
        (ours.astype(x[1:], torch.float8_e4m3fn, saturate=True).float(), [0, 0, 1]),
    ]:
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == want


def test_a_quantized_passes_through_vmap_and_export(torch, ours, tensor):
    x, encode = tensor(3, 4, 32), partial(ours.quantize, format="nvfp4", rotate=16)
    want = torch.stack([ours.dequantize(encode(example)) for example in x])
    assert torch.vmap(ours.dequantize)(torch.vmap(encode)(x)).equal(want)
    q = torch.export.export(as_module(torch, encode), (x[1],)).module()(x[0])
    assert torch.export.export(as_module(torch, ours.dequantize), (q,)).module()(q).equal(want[0])
    assert torch.fx.symbolic_trace(as_module(torch, ours.dequantize))(q).equal(want[0])


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ns, x: ns.argmax(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda ns, x: ns.max(x[:, :0], 1), ValueError, "zero-size"),
        (lambda ns, x: ns.max(x, dim=0, axis=1), TypeError, "two names"),
        (lambda ns, x: ns.max(x, 0, x[0]), TypeError, "give out by name"),
        (lambda ns, x: ns.argmax(x, skipna=True), TypeError, "takes no skipna"),
        (lambda ns, x: ns.top_k(x, 33), ValueError, "more than the 32"),
        (lambda ns, x: ns.top_k(x, 1.5), TypeError, "integer"),
        (lambda ns, x: ns.fwht(x, norm=3), ValueError, "norm must be"),
        (lambda ns, x: ns.fwht(x, dim=0), ValueError, "length 5"),
        (lambda ns, x: ns.fwhtn(x, (8, 32), matrix=np.eye(2)), TypeError, "one axis at a time"),
        (lambda ns, x: ns.quantize(x, "int4"), ValueError, "does not divide"),
        (lambda ns, x: ns.quantize(x, "nvfp4", global_scale=0), ValueError, "at least 2"),
        (lambda ns, x: ns.dequantize(x), TypeError, "takes a Quantized"),
    ],
)
def test_bad_arguments_get_the_plain_functions_errors(
    torch, ours, call, error, message, needs_gradient
):
    with pytest.raises(error, match=message):
        call(ours, torch.ones(5, 32, requires_grad=needs_gradient))


def test_derivatives_that_do_not_exist_are_refused(torch, ours):
    q = fk.Quantized(
        torch.ones(4, dtype=torch.int8), torch.ones(1, requires_grad=True), format="int8"
    )
    with pytest.raises(NotImplementedError, match="no derivative for its scales"):
        ours.dequantize(q).sum().backward()
    with pytest.raises(TypeError, match="complex"):
        ours.absmax(torch.ones(2, dtype=torch.complex64, requires_grad=True))
    assert not ours.quantize(torch.ones(4, requires_grad=True), "int8").scales.requires_grad


def test_a_pair_of_outs_is_checked_before_either_is_written(torch, ours):
    x, best, places = torch.tensor([[1.0, 5], [3, 2]]), torch.zeros(2), torch.zeros(3).long()
    with pytest.raises(ValueError, match="out needs"):
        ours.max_with_index(x, 0, out=(best, places))
    assert not best.any()
    assert ours.max_with_index(x, 0, out=(best, None)).values is best
    assert best.tolist() == [3, 5]


def test_functions_pickle_by_their_public_names(ours):
    for name in set(ours.__all__) - {"Quantized"}:
        stored = pickle.dumps(getattr(ours, name))
        assert b"fastkern.torch" in stored
        assert pickle.loads(stored) is getattr(ours, name)
