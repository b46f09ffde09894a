"""The bytes between a record's fields can be fields that a view dropped. No copy holds them."""

import io

import numpy as np
import pytest

import fastkern as fk

SECRET = b"a secret"
INNER = np.dtype({"names": ["a"], "formats": ["u1"], "offsets": [8], "itemsize": 9})


def with_secrets_in_gaps(dtype, shape=(6, 4)):
    """Also returns the bytes that a copy in C order should hold."""
    dtype = np.dtype(dtype)
    size = np.prod(shape) * dtype.itemsize
    records = np.resize(np.frombuffer(SECRET, "u1"), size).view(dtype).reshape(shape)
    clean = np.zeros(shape, dtype)

    def fill(*arrays):
        if arrays[0].dtype.names is None:
            for array in arrays:
                array[...] = np.arange(array.size).reshape(array.shape)
        for name in arrays[0].dtype.names or ():
            fill(*(array[name] for array in arrays))

    fill(records, clean)
    return records, bytes(clean.view("u1"))


def test_saved_copy_of_two_fields_holds_nothing_of_the_third():
    table = np.array([(1, SECRET, 5)] * 3, [("id", "i8"), ("note", "S8"), ("visits", "i8")])
    copied, file = fk.copy(table[["id", "visits"]]), io.BytesIO()
    np.save(file, copied)
    assert copied.tolist() == [(1, 5)] * 3
    assert SECRET not in file.getvalue()


@pytest.mark.parametrize(
    "dtype",
    [
        {"names": ["a", "b"], "formats": ["i8", "i2"], "offsets": [0, 16], "itemsize": 32},
        {"names": ["late", "early"], "formats": ["i4", "i4"], "offsets": [20, 8]},
        np.dtype([("a", "u1"), ("b", "f8")], align=True),
        [("nested", INNER), ("repeated", INNER, (3,))],
    ],
    ids=["dropped", "reordered", "aligned", "nested"],
)
def test_every_copy_has_zeros_between_the_fields(backend, dtype):
    records, want = with_secrets_in_gaps(dtype)
    backwards = np.frombuffer(want, f"V{records.itemsize}").reshape(records.shape)[::-1].tobytes()
    on_host = fk if backend.name == "cuda" else backend  # which clears the gaps of bytes
    assert on_host.tobytes(records) == fk.tobytes(records.view(np.recarray)) == want
    assert on_host.tobytes(records, limit=5) == want[: 5 * records.itemsize]
    assert on_host.batch(fk.tobytes, [records[::-1]]) == [backwards]
    for copied in (
        backend.copy(records[::-1]),
        backend.ascontiguousarray(records[::-1]),
        backend.asfortranarray(records[::-1].T).T,
        *backend.batch(fk.copy, [records[::-1]]),
    ):
        assert bytes(copied.view("u1")) == backwards
