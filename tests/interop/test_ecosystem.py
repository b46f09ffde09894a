"""Living beside other libraries, of which fastkern imports only threadpoolctl."""

import pickle

import numpy as np
import pytest
import xarray
from support.interpreters import python, run_script

import fastkern as fk

GRID = np.random.default_rng(0).standard_normal((6, 16))


def test_import_brings_in_no_framework():
    script = (
        "import sys, numpy; old = {*sys.modules}; import fastkern; print(*sys.modules.keys() - old)"
    )
    added = {name.partition(".")[0] for name in python("-c", script).stdout.split()}
    assert not added & {
        "torch",
        "jax",
        "dask",
        "cffi",
        "ml_dtypes",
        "matplotlib",
        "json",
    }


@pytest.mark.parametrize("imports", ["threadpoolctl, fastkern", "fastkern, threadpoolctl"])
def test_threadpoolctl_lists_and_limits_the_pool(imports):
    script = f"""if True:
        import numpy as np, {imports}
        def threads_used():
            fastkern.argmax(np.arange(2**20, dtype=float))
            return fastkern.last_route().threads
        (ours,) = [i for i in threadpoolctl.threadpool_info() if i["user_api"] == "fastkern"]
        assert (ours["num_threads"], ours["version"]) == (3, fastkern.__version__)
        with threadpoolctl.threadpool_limits(1):
            assert threads_used() == 1
        assert threads_used() == 3
        """
    python("-c", script, FASTKERN_NUM_THREADS=3, FASTKERN_DEVICE="cpu")


def test_functions_and_results_pickle_by_their_public_names():
    for name in set(fk.__all__) - {"__version__", "DeviceArray"}:
        stored = pickle.dumps(getattr(fk, name))
        assert pickle.loads(stored) is getattr(fk, name)
        assert b"fastkern." not in stored
    for result in (fk.minmax(GRID), fk.get_config(), fk.last_route()):
        assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("chunks", [None, {"row": 2}])
def test_xarray_applies_them_along_a_named_dimension(chunks):
    labelled = xarray.DataArray(GRID, dims=["row", "time"])
    labelled = labelled.chunk(chunks) if chunks else labelled
    options = {"input_core_dims": [["time"]], "dask": "allowed"}
    spectrum = xarray.apply_ufunc(fk.fwht, labelled, output_core_dims=[["rank"]], **options)
    peaks = xarray.apply_ufunc(fk.argmax, labelled, kwargs={"axis": -1}, **options)
    assert np.array_equal(spectrum, fk.fwht(GRID))
    assert np.array_equal(peaks, GRID.argmax(1))


def test_joblib_workers_read_memory_mapped_arguments():
    run_script(
        """
        import joblib
        a = np.random.default_rng(0).standard_normal((512, 1024))
        found = joblib.Parallel(2)(joblib.delayed(fk.argmax)(a, axis) for axis in (0, 1))
        assert all(np.array_equal(found[axis], a.argmax(axis)) for axis in (0, 1))
        """
    )
