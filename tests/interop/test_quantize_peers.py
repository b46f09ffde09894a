"""The same bytes as torchao and MLX, which can each decode the other's."""

import numpy as np
import pytest
from support.backends import require_module

import fastkern as fk

pytestmark = [pytest.mark.framework, pytest.mark.filterwarnings("ignore")]


def weights():
    """Like a layer's weights, they have heavy tails and rows of different sizes."""
    rng = np.random.default_rng(0)
    return np.float32(rng.standard_t(4, (200, 576)) * rng.lognormal(-3, 1, (200, 1)))


@pytest.fixture
def torch():
    require_module("torchao")
    return require_module("torch")


def as_bytes(torch, tensor):
    return tensor.view(torch.uint8)


@pytest.mark.parametrize("swizzle", [False, True])
@pytest.mark.parametrize("rule", ["rceil", "floor", "even"])
@pytest.mark.parametrize(
    ("name", "item"), [("mxfp8", "float8_e4m3fn"), ("mxfp4", "float4_e2m1fn_x2")]
)
def test_mx_bytes_are_torchaos(torch, name, item, rule, swizzle):
    from torchao.prototype.mx_formats.mx_tensor import MXTensor, ScaleCalculationMode

    x = torch.from_numpy(weights()).bfloat16()
    theirs = MXTensor.to_mx(
        x, getattr(torch, item), 32, ScaleCalculationMode(rule), is_swizzled_scales=swizzle
    )
    q = fk.quantize(x, name, scale_rule=rule, swizzle=swizzle)
    assert fk.last_route().backend == fk.get_config().isa
    assert q.codes.equal(as_bytes(torch, theirs.qdata))
    assert q.scales.ravel().equal(as_bytes(torch, theirs.scale).ravel())
    assert fk.dequantize(q).equal(theirs.dequantize(torch.float32))


@pytest.mark.parametrize("swizzle", [False, True])
def test_nvfp4_bytes_are_torchaos(torch, swizzle):
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    x = torch.from_numpy(weights()).bfloat16()
    scale = per_tensor_amax_to_scale(x.abs().max())
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale, is_swizzled_scales=swizzle)
    q = fk.quantize(x, "nvfp4", swizzle=swizzle)
    assert fk.last_route().backend == fk.get_config().isa
    assert q.global_scale == scale
    assert q.codes.equal(as_bytes(torch, theirs.qdata))
    assert q.scales.ravel().equal(as_bytes(torch, theirs.scale).ravel())
    torch.testing.assert_close(
        fk.dequantize(q), theirs.dequantize(torch.float32), rtol=3e-7, atol=0
    )


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_mx_bytes_are_mlxs(name):
    require_module("mlx")
    import mlx.core as mx

    x = weights()
    codes, scales = mx.quantize(mx.array(x), mode=name)
    q = fk.quantize(x, name)
    assert fk.last_route().backend == fk.get_config().isa
    assert np.array_equal(q.codes.view(np.uint32), codes)
    assert np.array_equal(q.scales, scales)
    theirs = mx.dequantize(
        mx.array(q.codes.view(np.uint32)), mx.array(q.scales), mode=name, dtype=mx.float32
    )
    assert np.array_equal(fk.dequantize(q), theirs)
