"""What the plain functions do with PyTorch's tensors, on the CPU and on CUDA. CI also runs this
file without ml_dtypes, so it does not use support/arrays.py."""

import itertools
import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from support.backends import require_gpu, require_module
from support.interpreters import run_script

import fastkern as fk

pytestmark = pytest.mark.filterwarnings("ignore:::torch", "ignore:.*torch.jit")


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def x(request, torch):
    if request.param == "cuda":
        require_gpu()
    return torch.tensor([[1.0, 2.0, 3.0, 4.0], [8.0, 7.0, 6.0, 5.0]], device=request.param)


def test_results_are_in_pytorchs_own_memory(x):
    results = [fk.fwht(x), fk.copy(x.T), fk.asfortranarray(x), fk.argmax(x), *fk.minmax(x, 0)]
    results += fk.batch(fk.fwht, [x]) + fk.batch(fk.max, [x])
    if not x.is_cuda:
        results += [fk.max(x, 0, initial=0), fk.ascontiguousarray(x[0, 0])]
    for result in results:
        assert result.device == x.device
        assert result.resize_(100).shape == (100,)


def test_record_stream_protects_a_cuda_result(torch):
    require_gpu()
    x, side = torch.ones(2**20, device="cuda"), torch.cuda.Stream()
    y = fk.fwht(x, block=1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)
        seen = y.clone()
    y.record_stream(side)
    del y
    others = [torch.full_like(x, 7) for _ in range(4)]
    torch.cuda.synchronize()
    assert seen.equal(x)
    assert all((other == 7).all() for other in others)


@pytest.mark.parametrize("kept_bytes", [0, 16, 31])
def test_tensor_that_its_storage_does_not_cover_is_refused(x, kept_bytes):
    row, whole = x[1], x[1].clone()
    x.untyped_storage().resize_(kept_bytes)
    for call in (
        lambda: fk.argmax(row),
        lambda: fk.fwht(whole, out=row),
        lambda: fk.fwht(whole, signs=row),
        lambda: fk.copyto(row, whole),
    ):
        with pytest.raises((TypeError, ValueError), match="storage"):
            call()


def test_tracers_record_the_call_and_other_modes_let_it_run(torch, x):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    def function(x):
        return fk.fwht(x) + 0 * x

    ones = torch.ones_like(x)
    traces = [torch.jit.trace(function, ones), make_fx(function)(ones)]
    for traced in [*traces, make_fx(function, pre_dispatch=True)(ones)]:
        assert traced(x)[0].tolist() == [10, -2, -4, 0]
    for untraceable in (
        lambda x: fk.tobytes(x),
        lambda x: fk.fwht(x, out=x),
        lambda x: fk.copyto(x, ones),
    ):
        with pytest.raises(NotImplementedError, match="PyTorch is tracing"):
            make_fx(untraceable)(x)
    with FlopCounterMode(display=False), torch.device("meta"), torch.inference_mode():
        assert function(x)[0].tolist() == [10, -2, -4, 0]
    assert torch.vmap(lambda row: row + fk.max(x))(x).equal(x + 8)


def test_a_gradient_that_would_be_lost_is_refused_with_the_way_out(torch):
    parameter = torch.nn.Parameter(torch.ones(1))
    q = fk.Quantized(torch.ones(4, dtype=torch.int8), parameter, format="int8")
    for function in (fk.fwht, fk.max, fk.copy, fk.minmax, lambda _: fk.dequantize(q)):
        with pytest.raises(NotImplementedError, match=r"use fastkern\.torch, tensor\.detach"):
            function(parameter)


@pytest.mark.parametrize("convert", [np.asarray, lambda tensor: tensor], ids=["array", "tensor"])
def test_other_arguments_pass_the_same_checks_as_the_input(torch, convert):
    x = convert(torch.ones(4))
    arguments = {"signs": [1, 1, 1, 1], "matrix": fk.hadamard(4), "scale": 1}
    for name, value in arguments.items():
        tensor = torch.tensor(value, dtype=torch.bfloat16)
        assert fk.fwht(x, **{name: tensor}).tolist() == [4, 0, 0, 0]
        with pytest.raises(TypeError, match="meta"):
            fk.fwht(x, **{name: tensor.to("meta")})
        with pytest.raises(NotImplementedError, match="requires grad"):
            fk.fwht(x, **{name: tensor.requires_grad_()})
    with pytest.raises(NotImplementedError, match="requires grad"):
        fk.max(x, initial=torch.ones((), requires_grad=True))


def test_bfloat16_without_ml_dtypes_is_right_or_refused(torch):
    run_script(
        """
        import sys, pytest, torch
        sys.modules["ml_dtypes"] = None
        x, floats = torch.tensor([1, 2, 3, 5], dtype=torch.bfloat16), torch.ones(4)
        assert fk.fwht(x).tolist() == [11, -3, -5, 1] and fk.fwht(x).dtype == x.dtype
        assert fk.fwht(floats, signs=x).tolist() == fk.fwht(np.ones(4), signs=x).tolist()
        assert fk.fwht(floats, signs=x).tolist() == [11, -3, -5, 1]
        assert fk.fwht(floats, dtype=torch.bfloat16).tolist() == [4, 0, 0, 0]
        assert fk.max(x).equal(x.max()) and fk.ascontiguousarray(x[3]).equal(x[3:])
        copied = torch.zeros_like(x)
        fk.copyto(copied, x, where=np.array([True, False, True, False]))
        assert copied.tolist() == [1, 0, 3, 0]
        for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
            narrow = fk.ascontiguousarray(x.half(), dtype)
            assert narrow.dtype == dtype and fk.astype(narrow, "f4").tolist() == [1, 2, 3, 5]
            assert fk.argmax(narrow) == 3 and fk.fwht(narrow).tolist() == [11, -3, -5, 1]
            fk.copyto(integers := np.zeros(4, "u2"), narrow, casting="unsafe")
            assert integers.tolist() == [1, 2, 3, 5]
            with pytest.raises(TypeError, match="according to the rule 'same_kind'"):
                fk.copyto(integers, narrow)
        for call in [
            lambda: fk.astype(x, torch.complex64),
            lambda: fk.copyto(x, 1),
            lambda: fk.max(x, initial=0),
            lambda: fk.max(floats[None], 0, x),
        ]:
            with pytest.raises(TypeError, match="install ml_dtypes"):
                call()
        assert x.tolist() == [1, 2, 3, 5]
        with pytest.raises(np.exceptions.AxisError):
            fk.max(x, 1)
        """
    )


NAMES = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "float64"]
NAMES += ["float8_e4m3fn", "float8_e5m2"]


@pytest.mark.parametrize("name", NAMES)
def test_casts_of_tensors_match_pytorch_within_range(x, torch, name):
    source = (x * 13.37).to(getattr(torch, name))
    for dtype in (getattr(torch, other) for other in NAMES):
        want = source.to(dtype)
        for got in (fk.astype(source.T, dtype).T, *fk.batch(fk.astype, [source], dtype)):
            assert fk.last_route().backend == ("cuda" if x.is_cuda else fk.get_config().isa)
            assert (got.dtype, got.device, got.tolist()) == (dtype, x.device, want.tolist())
    assert fk.astype(source, source.dtype, copy=False, device=x.device) is source


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind"])
def test_casts_of_tensors_are_allowed_as_ml_dtypes_allows_them(x, torch, casting):
    pytest.importorskip("ml_dtypes", minversion="0.7")
    for names in itertools.product(NAMES, NAMES):
        src, dst = (x.to(getattr(torch, name)).clone() for name in names)
        is_allowed = np.can_cast(*map(np.dtype, names), casting)
        with nullcontext() if is_allowed else pytest.raises(TypeError, match="Cannot cast"):
            fk.copyto(dst, src, casting)


def test_a_pair_of_outs_may_be_tensors_or_arrays(torch):
    a, values, indices = np.array([[1.0, 5.0], [3.0, 2.0]]), np.zeros(2), torch.zeros(2).long()
    for x in (a, torch.from_numpy(a)):
        version = indices._version
        got = fk.max_with_index(x, 0, out=(values, indices))
        assert got.values is values
        assert got.indices is indices
        assert indices._version > version
        assert (values.tolist(), indices.tolist()) == ([3, 5], [1, 0])


def test_top_k_and_absmax_of_bfloat16_and_integer_tensors(torch):
    x = torch.tensor([[3, -128, 9, 3]])
    values, indices = fk.top_k(x.bfloat16(), 3)
    assert (values.dtype, values.tolist(), indices.tolist()) == (
        torch.bfloat16,
        [[9, 3, 3]],
        [[2, 0, 3]],
    )
    assert fk.absmax(x.bfloat16()).equal(torch.tensor(128).bfloat16())
    assert (fk.absmax(x.char()).dtype, fk.absmax(x.char())) == (torch.uint8, 128)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_quantized_parts_are_tensors_on_the_inputs_device(torch, x, dtype):
    values, signs = x.repeat(1, 8).to(getattr(torch, dtype)), x[0].cos().sign().repeat(4)
    options = {"rotate": 16, "signs": signs, "global_scale": x.max() / 512}
    q = fk.quantize(values, "nvfp4", **options)
    plain = {name: np.asarray(value.cpu()) for name, value in options.items() if name != "rotate"}
    want = fk.quantize(values.float().cpu().numpy(), "nvfp4", rotate=16, **plain)
    for name in ("codes", "scales", "global_scale", "signs"):
        assert getattr(q, name).device == x.device
        assert getattr(q, name).tolist() == getattr(want, name).tolist()
    decoded = fk.dequantize(pickle.loads(pickle.dumps(q)), values.dtype)
    assert decoded.equal(torch.from_numpy(fk.dequantize(want)).to(values))
