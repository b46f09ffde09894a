"""The direction of imports and includes, which docs/development/architecture.md describes."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
OPERATIONS = {path.parent.name for path in ROOT.glob("fastkern/_*/api.pyx")}
# What each package or module may import, other than itself. "" is the public namespace.
IMPORTS = {
    "_core": set(),
    "_interop": {"_core"},
    "_driver": {"_core", "_interop"},
    **{name: {"_core", "_interop", "_driver", "records"} for name in OPERATIONS},
    "_top_k": {"_core", "_interop", "_driver", "_reduce"},
    "_quantize": {"_core", "_interop", "_driver", "_hadamard"},
    "_patch": {"_copy", "_core", "_driver", "_reduce"},
    "_settings": {"_core", "_version", "records"},
    "_version": set(),
    "records": {"_core"},
    "__init__": {
        "_core",
        "_interop",
        "_driver",
        "_patch",
        "_settings",
        "_version",
        "records",
        *OPERATIONS,
    },
    "_torch": {"", "_driver", *OPERATIONS},
    "torch": {"_quantize", "_torch"},
    "jax": {"", "_driver", "_quantize"},
    "_cli": {"", "_core", "_patch", "_settings", "records"},
    "__main__": {"_cli"},
}
# What each folder of src/ may include, other than itself. Any file may include an operation's
# params.h, which is part of the call frame.
BELOW_OPERATIONS = {"core", "simd", "convert", "fastkern.h", "ops"}
INCLUDES = {
    "core": set(),
    "simd": {"core"},
    "convert": {"core", "simd"},
    "fastkern.h": {"core", "ops"},
    "ops": {"core", "convert", "fastkern.h"},
    "ops/copy": BELOW_OPERATIONS,
    "ops/hadamard": {*BELOW_OPERATIONS, "ops/copy"},
    "ops/quantize": {*BELOW_OPERATIONS, "ops/copy", "ops/hadamard"},
    "ops/reduce": {*BELOW_OPERATIONS, "ops/copy"},
    "ops/top_k": {*BELOW_OPERATIONS, "ops/copy", "ops/reduce"},
    "runtime": {"core", "fastkern.h", "gpu", "ops", "ops/copy"},
    "gpu": {"core", "fastkern.h"},
    "gpu/cuda": {"core", "fastkern.h", "gpu", "ops"},
    "gpu/metal": {"core", "fastkern.h", "gpu", "ops"},
}


def files_in(folder, *suffixes):
    return [path for path in sorted((ROOT / folder).rglob("*")) if path.suffix in suffixes]


def imported_layers(text):
    for module, names in re.findall(r"^ *from fastkern([\w.]*) c?import (.*)", text, re.MULTILINE):
        if module:
            yield module.split(".")[1]
        else:
            yield from (name if name in IMPORTS else "" for name in re.findall(r"\w+", names))
    for module in re.findall(r"^ *c?import fastkern\.?(\w*)", text, re.MULTILINE):
        yield module


def test_python_imports_run_in_one_direction():
    found = set()
    for path in files_in("fastkern", ".py", ".pyx", ".pxd", ".pyi"):
        layer = path.relative_to(ROOT / "fastkern").parts[0].partition(".")[0]
        found |= {(layer, other) for other in imported_layers(path.read_text()) if other != layer}
    assert ("_reduce", "_driver") in found
    assert {(layer, other) for layer, other in found if other not in IMPORTS[layer]} == set()


def c_layer(path):
    parts = Path(path).parts
    return "/".join(parts[:2]) if parts[0] in ("ops", "gpu") and len(parts) > 2 else parts[0]


def test_c_includes_run_in_one_direction():
    found = set()
    for path in files_in("src", ".c", ".h", ".cu", ".cuh"):
        for included in re.findall(r'#include "(.*)"', path.read_text()):
            if (ROOT / "src" / included).exists() and not included.endswith("/params.h"):
                found.add((c_layer(path.relative_to(ROOT / "src")), c_layer(included)))
    assert ("ops/hadamard", "ops/copy") in found
    assert {(a, b) for a, b in found if a != b and b not in INCLUDES[a]} == set()


def test_each_module_that_can_inline_numpys_c_api_initialises_it():
    """Without that, NumPy's macros crash or give a wrong item size, and no compiler warns."""
    inlines = re.compile(r"_(core\.arrays|core\.dtypes|driver\.driver) cimport|cimport numpy")
    texts = {path: path.read_text() for path in files_in("fastkern", ".pyx")}
    users = [path for path, text in texts.items() if inlines.search(text)]
    assert users
    assert [path for path in users if "cnp.import_array()" not in texts[path]] == []
