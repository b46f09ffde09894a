"""Every function, on every container, under every transformation: see interop_table.py."""

import pytest
from support import interop_table
from support.backends import require_module
from support.interpreters import python, run_script

# For a library and a namespace: the containers and transformations for which a refusal is no
# answer.
ALWAYS_RIGHT = {
    ("numpy", "fastkern"): "list; big-endian; recarray; memoryview",
    (
        "dask",
        "fastkern",
    ): "one chunk; many chunks; big-endian; masked, with nothing masked; unknown chunks",
    (
        "torch",
        "fastkern",
    ): "tensor; subclass; negated; jit.trace; make_fx; symbolic make_fx; compile; export",
    (
        "torch",
        "fastkern.torch",
    ): (
        "tensor; subclass; negated; parameter; meta; fake; jit.trace; make_fx; symbolic make_fx; "
        "compile; export; functionalize; vmap; grad; jvp; dual"
    ),
    ("jax", "fastkern"): "array; on the second device; sharded; jit; vmap; jvp; vjp",
    ("jax", "fastkern.jax"): "array; on the second device; sharded; jit; vmap; jvp; vjp",
}
# These write to memory or have no kernel, so no framework can trace them.
EAGER_ONLY = {"max with initial", "tobytes", "copyto"}
# What else such a container or transformation may refuse.
EXCUSED = {
    "list": {"astype"},
    "memoryview": {"astype"},
    "unknown chunks": {"fwhtn", "ifwhtn"},
}
TRACING = {
    "jit.trace",
    "make_fx",
    "symbolic make_fx",
    "export",
    "sharded",
    "jit",
    "vmap",
    "jvp",
    "vjp",
}
TWO_JAX_DEVICES = {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
}


@pytest.mark.parametrize(("library", "namespace"), ALWAYS_RIGHT)
@pytest.mark.slow
def test_each_cell_is_right_or_clearly_refused(library, namespace):
    require_module(library)
    output = python(interop_table.__file__, library, namespace, **TWO_JAX_DEVICES).stdout
    cells = [line.split(" | ", 3) for line in output.splitlines()]
    assert [cell for cell in cells if cell[3].startswith("WRONG")] == []
    for case in ALWAYS_RIGHT[library, namespace].split("; "):
        excused = EXCUSED.get(case, set()) | (
            EAGER_ONLY if case in TRACING else {"max with initial"}
        )
        demanded = [cell for cell in cells if cell[2] == case or cell[1:3] == [case, "eager"]]
        assert len(demanded) > 20
        assert [cell for cell in demanded if cell[3] != "right" and cell[0] not in excused] == []


def test_results_that_jax_narrows_never_wrap():
    require_module("jax")
    run_script(
        """
        import jax, jax.numpy as jnp, pytest
        small, large = jnp.full(4, 2**28, "i4"), jnp.full(4, 2**30, "i4")
        assert fk.fwht(small).tolist() == [2**30, 0, 0, 0] and fk.fwht(small).dtype == "i4"
        for call in [
            lambda: fk.fwht(large),
            lambda: fk.fwhtn(large.astype("u4"), dtype="i8"),
            lambda: fk.batch(fk.ifwht, [large], norm="forward"),
            lambda: fk.ascontiguousarray(jnp.full(4, 2.0**40), "i8"),
        ]:
            with pytest.raises(ValueError, match="jax_enable_x64"):
                call()
        assert fk.fwht(large, dtype="i4").tolist() == [0] * 4  # the caller named that type
        assert fk.fwht(large, out=np.empty(4, "i8")).tolist() == [2**32, 0, 0, 0]
        jax.config.update("jax_enable_x64", True)
        assert fk.fwht(large).tolist() == [2**32, 0, 0, 0]
        """,
        JAX_PLATFORMS="cpu",
    )
