import asyncio
import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.interpreters import run_script

import fastkern as fk
from fastkern._core import runtime, system
from fastkern.records import Config

ABSENT_ISA = "avx2" if "neon" in runtime.available_isas() else "neon"


def test_blocks_nest_inherit_and_restore_after_an_error():
    before = fk.get_config()
    with fk.config(threads=5, isa="scalar"):
        with pytest.raises(KeyError), fk.config(device="cpu", threads=2):  # noqa: PT012
            assert fk.get_config() == Config(2, "cpu", "scalar")
            raise KeyError
        assert fk.get_config() == Config(5, before.device, "scalar")
    assert fk.get_config() == before


def test_config_and_route_belong_to_one_thread_and_set_config_to_all():
    before = fk.get_config()
    with ThreadPoolExecutor(1) as other, fk.config(threads=11):
        fk.argmax(np.ones(3))
        assert other.submit(fk.get_config).result() == before
        assert other.submit(fk.last_route).result() is None
        try:
            fk.set_config(threads=9, isa="scalar")
            assert other.submit(fk.get_config).result() == Config(9, before.device, "scalar")
            assert fk.get_config() == Config(11, before.device, "scalar")
        finally:
            fk.set_config(**dataclasses.asdict(before))


def test_each_asyncio_task_keeps_its_own_settings_across_an_await():
    async def threads_after_a_wait(threads):
        with fk.config(threads=threads):
            await asyncio.sleep(0)
            return fk.get_config().threads

    async def both():
        return await asyncio.gather(threads_after_a_wait(3), threads_after_a_wait(5))

    before = fk.get_config()
    assert asyncio.run(both()) == [3, 5]
    assert fk.get_config() == before


def test_call_with_nothing_to_do_reports_the_device_that_holds_the_data():
    with fk.config(device="cuda"):
        fk.ascontiguousarray(np.ones(3))
    assert fk.last_route().backend == fk.get_config().isa


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"threads": 0}, ValueError, "at least 1"),
        ({"threads": 2.0}, TypeError, "integer"),
        ({"threads": 2, "device": "tpu"}, ValueError, "auto, cpu, cuda, metal, not 'tpu'"),
        ({"threads": 2, "isa": ABSENT_ISA}, ValueError, f"'{ABSENT_ISA}' is not available"),
        ({"isa": "numpy"}, ValueError, "use one of scalar"),
    ],
)
def test_bad_settings_are_refused_whole(settings, error, message):
    before = fk.get_config()
    with pytest.raises(error, match=message):
        fk.set_config(**settings)
    with pytest.raises(error, match=message), fk.config(**settings):
        pass
    assert fk.get_config() == before


@pytest.mark.parametrize(
    ("variables", "threads"),
    [({"FASTKERN_NUM_THREADS": " 5 ", "OMP_NUM_THREADS": 3}, 5), ({"OMP_NUM_THREADS": "3,2"}, 3)],
)
def test_environment_gives_the_defaults(variables, threads):
    done = run_script(
        "print(fk.get_config())", FASTKERN_ISA="Scalar", FASTKERN_DEVICE="CPU ", **variables
    )
    assert done.stdout.strip() == repr(Config(threads, "cpu", "scalar"))
    assert not done.stderr


@pytest.mark.parametrize("name", ["FASTKERN_NUM_THREADS", "FASTKERN_DEVICE", "FASTKERN_ISA"])
def test_bad_variable_warns_once_and_the_default_applies(name):
    done = run_script("print(fk.get_config())", **{name: "many"})
    assert done.stderr.count(f"ignoring {name}='many'") == 1
    assert done.stdout == run_script("print(fk.get_config())").stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_hardware_threads_of_one_core_count_once(tmp_path):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3"]):
        write(tmp_path / f"cpu{cpu}/topology/thread_siblings_list", siblings + "\n")
    assert system.physical_cores({0, 1, 2, 3}, str(tmp_path)) == 2
    assert system.physical_cores({0, 2, 7}, str(tmp_path)) == 2


def test_tightest_cgroup_quota_applies(tmp_path):
    def quota():
        return system.cgroup_quota(str(tmp_path), str(tmp_path / "own"))

    write(tmp_path / "own", "0::/jobs/mine\n")
    write(tmp_path / "jobs/mine/cpu.max", "max 100000\n")
    assert quota() == math.inf
    write(tmp_path / "jobs/cpu.max", "250000 100000\n")
    assert quota() == 2.5
    write(tmp_path / "cpu/cpu.cfs_quota_us", "50000\n")
    write(tmp_path / "cpu/cpu.cfs_period_us", "100000\n")
    assert quota() == 0.5


@pytest.mark.linux
def test_import_loads_no_gpu_machinery_and_starts_no_threads():
    run_script(
        """
        import os, sys
        assert not {"cffi", "pycparser", "ml_dtypes"} & set(sys.modules)
        loaded = open("/proc/self/maps").read()
        assert "libcuda" not in loaded and "libfastkern_" not in loaded
        assert len(os.listdir("/proc/self/task")) == 1
        """,
        OPENBLAS_NUM_THREADS=1,
    )
