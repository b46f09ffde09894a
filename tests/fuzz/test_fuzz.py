"""A few thousand seeded inputs for each target of fuzz_readers.py."""

import pytest
from support.interpreters import run_with_gpu


@pytest.mark.parametrize("target", ["dlpack", "interface", "calibration"])
def test_any_bytes_end_in_an_answer_or_a_refusal(plugin, target):
    script = f"""
        from fuzz.fuzz_readers import ACCEPTED, {target}
        rng = np.random.default_rng(0)
        for _ in range(4000):
            {target}(rng.bytes(rng.integers(0, 40)))
        assert 20 < ACCEPTED.total() < 3000, ACCEPTED
        """
    run_with_gpu(script, plugin)
