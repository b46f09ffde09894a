"""Every function, on every container, under every transformation: see interop_table.py."""

import pytest
from support import interop_table
from support.backends import require_module
from support.interpreters import python, run_script

# A container for which refusing everything would be no answer.
ALWAYS_RIGHT = {
    "numpy": ["list", "big-endian", "recarray", "memoryview"],
    "dask": ["one chunk", "many chunks", "big-endian"],
    "torch": ["tensor", "subclass", "negated"],
    "jax": ["array", "on the second device"],
}
TWO_JAX_DEVICES = {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
}


@pytest.mark.parametrize("library", ALWAYS_RIGHT)
@pytest.mark.slow
def test_each_cell_is_right_or_clearly_refused(library):
    require_module(library)
    lines = python(interop_table.__file__, library, **TWO_JAX_DEVICES).stdout.splitlines()
    cells = [line.split(" | ", 3) for line in lines]
    assert [cell for cell in cells if cell[3].startswith("WRONG")] == []
    for container in ALWAYS_RIGHT[library]:
        right = {cell[0] for cell in cells if cell[1:] == [container, "eager", "right"]}
        assert right >= set(interop_table.FUNCTIONS) - {"max with initial"}, container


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
