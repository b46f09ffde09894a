"""Fuzz targets for what fastkern reads from others. Each takes any bytes, and must end in a right
answer or a clear refusal. It counts the inputs that it reads in ACCEPTED. test_fuzz.py runs them
briefly. For longer, with atheris installed:

    python tests/fuzz/fuzz_readers.py dlpack|interface|calibration -max_total_time=600

The interface target needs tests/native/fake_gpu_plugin.c, built, as FASTKERN_GPU_LIBRARY.
"""

import contextlib
import ctypes
import json
import math
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

import fastkern as fk
from fastkern._core import cost_model, runtime

MEMORY = np.random.default_rng(0).integers(0, 100, 4096, np.uint8)
ACCEPTED = Counter()
REFUSALS = (BufferError, TypeError, ValueError)
NUMBERS = [0, 1, 1, 2, 2, 3, 4, 7, 8, 16, -1, -2, 64, 65, 2**31 - 1, 2**62 - 1, 2**62, -(2**63)]


class Chooser:
    def __init__(self, data):
        self.unread = iter(data)

    def __call__(self, options):
        return options[next(self.unread, 0) % len(options)]


class Tensor(ctypes.Structure):
    _fields_ = [
        *(("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("context", ctypes.c_void_p)),
        *(("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)), ("flags", ctypes.c_uint64)),
        *(("data", ctypes.c_void_p), ("device", ctypes.c_int32), ("number", ctypes.c_int32)),
        *(("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8)),
        *(("lanes", ctypes.c_uint16), ("shape", ctypes.c_void_p), ("strides", ctypes.c_void_p)),
        ("byte_offset", ctypes.c_uint64),
    ]


make_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def read_like_numpy(array, shape, strides, size, offset):
    """No reader can check a promise of memory, so items are read only where that holds."""
    try:
        want = np.ndarray(shape, f"V{size}", MEMORY, offset, strides)
    except (ValueError, OverflowError):
        want = None
    reach = sum(abs(stride) * extent for stride, extent in zip(strides or (), shape, strict=False))
    if want is None or math.prod(shape) > 10_000 or reach > 10**6:
        assert fk.tobytes(array, limit=0) == b""
        return
    assert fk.tobytes(array) == want.tobytes()
    fk.argmax(array)
    ACCEPTED["arrays"] += 1


def dlpack(data):
    choose, deleted = Chooser(data), []
    ndim, bits, offset = (
        choose([2, 1, 0, 3, 4, 64, 65, -1, 2**31 - 1]),
        choose([32, 8, 16, 64, 128, 0, 1, 24]),
        choose([2048, 2049, 0]),
    )
    count = ndim if 0 <= ndim <= 65 else 0
    shape, strides = (np.array([choose(NUMBERS) for _ in range(count)], np.int64) for _ in range(2))
    has_strides = choose([True, True, False])
    tensor = Tensor(
        choose([1] * 7 + [0, 2]),
        choose(NUMBERS),
        None,
        Tensor._fields_[3][1](deleted.append),
        choose(NUMBERS),
    )
    tensor.data, tensor.device = (
        choose([MEMORY.ctypes.data] * 7 + [None]),
        choose([1] * 7 + [0, 2, 3, 8, -1]),
    )
    tensor.ndim, tensor.code, tensor.bits, tensor.lanes = (
        ndim,
        choose([2, 0, 1, 3, 4, 5, 6, 255]),
        bits,
        choose([1] * 7 + [0, 4]),
    )
    tensor.shape, tensor.byte_offset = choose([shape.ctypes.data] * 7 + [None]), offset
    tensor.strides = strides.ctypes.data if has_strides else None
    name, lent = choose([b"dltensor_versioned"] * 7 + [b"used_dltensor", None]), []

    def lend(**options):
        lent.append(name)
        return make_capsule(ctypes.addressof(tensor), name, None)

    claimed = choose([(1, 0)] * 9 + [(3, 0), (7, 0), (1,), None, ("cpu", 0), (2**70, 0)])
    array = SimpleNamespace(__dlpack__=lend, __dlpack_device__=lambda: claimed)
    in_bytes = [int(stride) * (bits // 8) for stride in strides] if has_strides else None
    with contextlib.suppress(*REFUSALS):
        read_like_numpy(array, shape.tolist(), in_bytes, max(bits // 8, 1), offset)
    assert len(deleted) == lent.count(b"dltensor_versioned")


def interface(data):
    choose, ndim = Chooser(data), len(data) % 4
    junk = [None, "", "x", 1.5, -1, 2**70, (), [], (None, None), (1, 2, 3), b"", {}]
    typestr = choose(
        ["<f4", "|u1", "<i8", ">i2", "|b1", "<c8", "|V3", "|O", "<U2", "<M8[s]", "f", "<f3"]
    )
    fields = {
        "shape": tuple(choose(NUMBERS) for _ in range(ndim)),
        "strides": choose([None, tuple(choose(NUMBERS) for _ in range(ndim))]),
        "typestr": typestr,
        "data": (choose([MEMORY.ctypes.data + 2048] * 5 + [0]), choose([False, True])),
        "version": choose([3, 2, 0, 99]),
        "stream": choose([None, 1, 2]),
    }
    changed, how = (
        choose([None, None, "mask", "descr", "offset", *fields]),
        choose([KeyError, *junk]),
    )
    if how is KeyError:
        fields.pop(changed, None)
    elif changed:
        fields[changed] = how
    array = SimpleNamespace(__cuda_array_interface__=choose([fields] * 20 + junk))
    with contextlib.suppress(*REFUSALS):
        if changed:
            assert fk.tobytes(array, limit=0) == b""
        else:
            read_like_numpy(
                array, fields["shape"], fields["strides"], np.dtype(typestr).itemsize, 2048
            )


def calibration(data):
    """The bytes are both a file of their own, and edits to a good one."""
    good = json.dumps({"format_version": 1, "hardware": {}, "rates": cost_model.DEFAULTS}).encode()
    at = int.from_bytes(data[:2], "little") % len(good)
    for content in (data, good[:at] + data[3:] + good[at + sum(data[2:3]) % 16 :]):
        try:
            rates = cost_model.parse(content, {})
        except ValueError:
            continue
        runtime.set_rates(rates)
        assert fk.argmax(np.broadcast_to(MEMORY, (256, 4096))) == MEMORY.argmax()
        ACCEPTED["files"] += 1


if __name__ == "__main__":
    import atheris

    for function in (cost_model.parse, cost_model._read_like, read_like_numpy):
        atheris.instrument_func(function)
    atheris.Setup(sys.argv[:1] + sys.argv[2:], globals()[sys.argv[1]])
    atheris.Fuzz()
