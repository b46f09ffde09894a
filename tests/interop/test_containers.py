"""The functions that NumPy lacks respect a container's meaning, or refuse the container."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray
from support.backends import require_module
from support.interpreters import run_script

import fastkern as fk

MASKED = np.ma.masked_equal([1.0, 99.0, 3.0, 4.0], 99)


class Metres(np.ndarray):
    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


class Labelled(np.ndarray):
    def __array_finalize__(self, source):
        self.label = getattr(source, "label", None)


class ReadsAsMasked:
    def __array__(self, dtype=None, copy=None):
        return MASKED


class Duck:
    def __array__(self, dtype=None, copy=None):
        return np.ones(4)

    def __array_function__(self, *arguments):
        return NotImplemented


def test_nullable_integers_keep_their_precision():
    series = pd.Series([1, pd.NA, 2**53 + 1], dtype="Int64")
    greatest, index = fk.max_with_index(series)
    assert (int(greatest), index) == (2**53 + 1, 2)
    assert fk.argabsmax(pd.Series([5, pd.NA, -(2**63)], dtype="Int64")) == 2


@pytest.mark.parametrize("container", [pd.DataFrame, xarray.DataArray])
def test_nan_that_a_container_skips_is_never_picked(container):
    with_nan = container([[1, np.nan], [7, 2], [3, 9]])
    assert tuple(map(float, fk.minmax(with_nan))) == (1, 9)
    for function in (fk.max_with_index, fk.min_with_index, fk.argminmax, fk.argabsmax):
        with pytest.raises(TypeError, match="skips as missing"):
            function(with_nan)
    values, indices = fk.max_with_index(container([[1, 0], [7, 2], [3, 9]]), 0)
    assert (values.tolist(), indices.tolist()) == ([7, 9], [1, 2])


def test_masked_item_never_wins_a_tie():
    masked = np.ma.array([[9, 0, 0], [9, 9, 9]], "u1", mask=[[1, 0, 0], [1, 1, 1]])
    values, indices = fk.max_with_index(masked, 1)
    assert (values.tolist(), indices[0]) == ([0, None], 1)
    assert fk.argminmax(masked) == (1, 1)
    assert fk.argabsmax(masked.astype("i1")) == 1


def test_masked_bytes_use_the_arrays_own_fill_value():
    masked = np.ma.array([1, 2, 3], "u1", mask=[0, 1, 0], fill_value=7)
    assert fk.tobytes(masked, limit=2) == bytes([1, 7])
    assert fk.tobytes(masked) == bytes([1, 7, 3])


def test_values_come_in_native_byte_order():
    a = np.array([[1, 9], [7, 2]], ">f4")
    for axis, keepdims in [(0, False), (0, True), (None, True)]:
        assert fk.max_with_index(a, axis, keepdims=keepdims).values.dtype == np.dtype("=f4")


@pytest.mark.parametrize(
    ("container", "cause"),
    [
        (MASKED, "mask"),
        (ReadsAsMasked(), "mask"),
        ([1.0, np.ma.masked, 3.0, 4.0], "mask"),
        (np.ones(4).view(Metres), "a Metres, such as its units"),
        (Duck(), "a Duck"),
        (pd.Series([1, pd.NA, 3, 4], dtype="Int64"), "missing values"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_transforms_refuse_a_meaning_that_they_would_lose(container, cause):
    for call in (
        lambda: fk.fwht(container),
        lambda: fk.ifwhtn([container, container]),
        lambda: fk.fwht(np.ones(4), signs=container),
        lambda: fk.fwht(np.ones(4), matrix=[container] * 4),
        lambda: fk.to_device(container),
    ):
        with pytest.raises(TypeError, match=cause):
            call()


def test_out_and_scale_with_a_meaning_of_their_own_are_refused():
    for options in ({"out": np.ones(4).view(Metres)}, {"scale": np.ones(()).view(Metres)}):
        with pytest.raises(TypeError, match="units"):
            fk.fwht(np.ones(4), **options)


def test_sparse_matrices_and_objects_never_give_their_addresses():
    sparse = scipy.sparse.csr_array([[0, 5], [2, 0]])
    assert fk.max_with_index(sparse) == (5, 1)
    for function in (fk.tobytes, fk.fwht):
        with pytest.raises(TypeError, match="sparsity"):
            function(sparse)
    with pytest.raises(TypeError, match="addresses"):
        fk.tobytes([1, None])


def test_subclass_keeps_its_attributes_and_numpys_own_subclasses_give_plain_arrays():
    x = np.array([1.0, 2.0]).view(Labelled)
    x.label = "volts"
    for y in (fk.fwht(x), *fk.batch(fk.fwhtn, [x])):
        assert (y.tolist(), y.label) == ([3, -1], "volts")
    assert type(fk.fwht(x.view(np.recarray))) is np.ndarray


def test_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="at most 64 axes"):
        fk.fwht(endless)


@pytest.mark.linux
def test_sizes_are_checked_before_anything_of_that_size_is_made():
    run_script(
        """
        import itertools, pytest, dask.array as da
        from support.memory_limit import limit_memory
        x, row = np.ones(4), [1] * 30000
        limit_memory(200)
        for call in [
            lambda: fk.fwhtn(x, s=range(1, 10**8)),
            lambda: fk.fwhtn(x, axes=itertools.count()),
            lambda: fk.fwhtn(da.ones(4), s=range(1, 10**8)),
            lambda: fk.hadamard(10**6 + 2),
            lambda: fk.hadamard(2**20, order="gray"),
            lambda: fk.hadamard(2**20, matrix=np.ones((4, 4))),
            lambda: fk.fwht(x, matrix=da.ones((30000, 30000))),
            lambda: fk.fwht(x, matrix=[row] * 30000),
            lambda: fk.fwht(x, matrix=np.broadcast_to(np.ones(1, ">f8"), (30000, 30000))),
            lambda: fk.fwht(x, signs=range(10**9)),
            lambda: fk.fwht(x, signs=da.ones(10**9)),
            lambda: fk.fwht(da.ones(4), signs=range(10**9)),
            lambda: fk.batch(fk.fwht, [x], out=itertools.repeat(None)),
        ]:
            with pytest.raises(ValueError):
                call()
        """
    )


@pytest.mark.framework
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_an_array_of_mlx_gives_numpy_results(dtype):
    require_module("mlx")
    import mlx.core as mx

    x = mx.array([1, 2, 3, 4]).astype(getattr(mx, dtype))
    assert (fk.fwht(x).dtype.name, fk.fwht(x).tolist()) == (dtype, [10, -2, -4, 0])
    assert fk.max_with_index(x) == (4, 3)
    assert fk.last_route().backend == fk.get_config().isa
