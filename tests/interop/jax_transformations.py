"""Every function under each of JAX's transformations. test_jax.py runs this file in a process of
its own, because JAX's threads make every later fork warn."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from support.traced_calls import CALLS, DIFFERENTIABLE, values

import fastkern as fk
import fastkern.jax as fkj

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
IS_ON_GPU = jax.default_backend() == "gpu"
two_devices = pytest.mark.skipif(len(jax.devices()) < 2, reason="it needs two devices")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def routes(monkeypatch):
    """The backends of the calls that XLA makes, on whichever thread."""
    from fastkern._driver import primitives

    found, run = [], primitives.run
    monkeypatch.setattr(
        primitives, "run", lambda *given: (run(*given), found.append(fk.last_route().backend))
    )
    return found


def assert_answers(got, want):
    for part, expected in zip(got, want, strict=True):
        assert isinstance(part, jax.Array)
        assert (part.shape, part.dtype) == (
            expected.shape,
            jax.dtypes.canonicalize_dtype(expected.dtype),
        )
        np.testing.assert_allclose(
            part, expected, rtol=0, atol=2e-6 if expected.dtype.kind == "f" else 0
        )


@every_call
@pytest.mark.parametrize("is_wide", [False, True])
def test_kernels_give_the_plain_answers_with_and_without_jit(call, is_wide, routes):
    x = values(5, 32).astype("f8" if is_wide else "f4")
    want = call(fk, x)
    with jax.enable_x64(is_wide):
        assert_answers(call(fkj, jnp.asarray(x)), want)
        assert_answers(jax.jit(partial(call, fk))(x), want)
    assert set(routes) == {"cuda" if IS_ON_GPU else fk.get_config().isa}


@pytest.mark.parametrize("call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_derivatives_in_both_modes_and_to_second_order(call, x64):
    def function(x):
        return [jnp.sin(part) for part in call(fkj, x) if part.dtype.kind == "f"]

    check_grads(jax.jit(function), (jnp.asarray(values(3, 32)),), 2, eps=1e-6, atol=1e-4, rtol=1e-4)


@every_call
def test_vmap_equals_a_loop(call, x64):
    x = values(3, 5, 32)
    got = jax.jit(jax.vmap(partial(call, fk), 2))(np.moveaxis(x, 0, 2))
    for i, example in enumerate(x):
        assert_answers([part[i] for part in got], call(fk, example))


def test_vmap_is_one_call(routes):
    x = jnp.asarray(values(3, 4, 32))
    jax.block_until_ready(jax.vmap(lambda x: fk.fwht(x, signs=x[0]))(x))
    assert len(routes) == 1


@pytest.mark.parametrize("name", ["fwht", "ifwht"])
def test_traced_signs_matrix_and_scale_beside_a_known_input(name, x64):
    x, signs, matrix = jnp.asarray(values(24)), values(24), np.roll(fk.hadamard(12, "f8"), 1, 0)

    def dense(signs, matrix, scale):
        whole = jnp.kron(matrix, jnp.array([[1, 1], [1, -1]])) * signs * scale
        return (whole.T / 24 if name == "ifwht" else whole) @ x

    def fast(signs, matrix, scale):
        return getattr(fk, name)(x, signs=signs, matrix=matrix, scale=scale)

    for jacobian in (jax.jacfwd, jax.jacrev):
        got, want = (jax.jit(jacobian(f, (0, 1, 2)))(signs, matrix, 0.5) for f in (fast, dense))
        assert_answers(got, want)
    assert_answers([jax.jit(lambda scale: fk.fwht(x, scale=scale))(2.0)], [2 * fk.fwht(x)])


def test_ties_share_a_gradient_as_in_jaxs_functions():
    x = jnp.array([[3.0, -3, 3, 1], [-2, -2, 0, 0]])
    for ours, theirs in [
        (fk.max, jnp.max),
        (fk.nanmin, jnp.nanmin),
        (fk.absmax, lambda x, axis: abs(x).max(axis)),
    ]:
        assert_answers(
            *([jax.grad(lambda x, f=f: (f(x, 1) ** 2).sum())(x)] for f in (ours, theirs))
        )


def test_the_straight_through_estimator_has_the_gradient_of_the_identity():
    def rounded(x):
        return x + jax.lax.stop_gradient(fk.dequantize(fk.quantize(x, "mxfp4")) - x)

    assert jax.grad(lambda x: rounded(x).sum())(jnp.arange(32.0)).tolist() == [1] * 32


def test_a_quantized_passes_through_jit_and_vmap():
    x = jnp.asarray(values(3, 4, 48), jnp.bfloat16)
    encode = partial(
        fk.quantize, format="nvfp4", rotate=48, signs=np.sign(values(48)), matrix="quarot"
    )
    want = jnp.stack([fk.dequantize(encode(example)) for example in x])
    assert_answers([jax.jit(jax.vmap(fk.dequantize))(jax.vmap(encode)(x))], [want])
    assert_answers([jax.jit(fk.dequantize)(encode(x[0]))], [want[0]])


def test_subnormal_numbers_are_kept():
    x = np.float32([1e-40, 2e-40])
    assert np.asarray(jax.jit(fk.fwht)(x)).tobytes() == fk.fwht(x).tobytes()


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn, jnp.bool_, jnp.uint8])
def test_other_dtypes_and_empty_arrays(dtype):
    def function(x):
        return (
            fk.fwht(x),
            *fk.max_with_index(x, 1),
            fk.copy(x.T),
            fk.fwht(x[:0]),
            fk.astype(x, jnp.float16),
        )

    x = np.arange(32).reshape(4, 8).astype(dtype)
    for got, want in zip(jax.jit(function)(x), function(x), strict=True):
        assert np.array_equal(got, want)


def test_narrowed_results_never_wrap():
    with pytest.raises(jax.errors.JaxRuntimeError, match="jax_enable_x64"):
        jax.jit(fk.fwht)(jnp.full(4, 2**30)).block_until_ready()
    with pytest.raises(ValueError, match="jax_enable_x64"):
        fkj.astype(jnp.ones(4), np.int64)
    with pytest.raises(ValueError, match="jax_enable_x64"):
        fkj.max(np.array([2**40]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fk.fwht(x, axis=0), ValueError, "length 5"),
        (lambda x: fk.fwht(x, signs=x[0, :3]), ValueError, "signs must be"),
        (lambda x: fk.argmax(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: fk.max(x[:, :0], 1), ValueError, "zero-size"),
        (lambda x: fk.top_k(x, 33), ValueError, "more than the 32"),
        (lambda x: fk.quantize(x, "int4"), ValueError, "does not divide"),
        (lambda x: fk.max(x, initial=0), NotImplementedError, "initial or where"),
        (lambda x: fk.max(x * 1j), TypeError, "complex"),
        (lambda x: fk.fwht(x, out=np.empty((5, 32), "f4")), NotImplementedError, "leave out `out`"),
        (lambda x: fkj.fwht(x, out=x), TypeError, "immutable"),
        (lambda x: fk.fwht(np.ones(32), signs=x[0]), NotImplementedError, "give a JAX array"),
        (fk.tobytes, NotImplementedError, "JAX is tracing"),
    ],
)
def test_what_cannot_be_traced_is_refused_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call, jnp.ones((5, 32)))


def test_errors_that_need_the_values_come_when_the_call_runs():
    with pytest.raises(jax.errors.JaxRuntimeError, match="All-NaN"):
        jax.jit(fk.nanargmax)(jnp.full(3, jnp.nan)).block_until_ready()


@two_devices
@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("spec", [("devices",), (None, "devices")])
def test_sharded_arrays_give_results_on_their_devices(kind, spec):
    mesh = jax.make_mesh((2,), ("devices",), (getattr(jax.sharding.AxisType, kind),))
    a = values(4, 32).astype("f4")
    x = jax.device_put(a, jax.NamedSharding(mesh, jax.P(*spec)))
    for function in (
        fk.fwht,
        jax.jit(fk.fwht),
        fk.argmax,
        lambda x: fk.dequantize(fk.quantize(x, "int8")),
    ):
        got = function(x)
        assert got.devices() == x.devices()
        assert_answers([got], [function(a)])
    with jax.set_mesh(mesh):
        assert_answers([jax.grad(lambda x: (fk.fwht(x, norm="ortho") ** 2).sum())(x)], [2 * a])


@two_devices
def test_shard_map_runs_each_shard_where_it_is(routes):
    mesh, a = (
        jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Auto,)),
        values(4, 32).astype("f4"),
    )
    on_shards = partial(jax.shard_map, mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows"))
    function = on_shards(partial(fk.fwht, norm="ortho", signs=np.sign(a[0])))
    assert_answers([jax.jit(function)(a)], [fk.fwht(a, norm="ortho", signs=np.sign(a[0]))])
    assert len(routes) == 2
    assert_answers([function(a)], [fk.fwht(a, norm="ortho", signs=np.sign(a[0]))])
    assert_answers([jax.grad(lambda x: (function(x) ** 2).sum())(a)], [2 * a])
