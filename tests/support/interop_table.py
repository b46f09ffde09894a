"""Runs every function on every container of one library, under each of its transformations.

A cell has to give what the function gives for a plain array, which other tests compare with NumPy,
or a clear refusal. `python interop_table.py LIBRARY NAMESPACE` prints the outcome of each cell as
it goes, so that the last line tells which cell crashed.
"""

import importlib
import sys
import warnings

import numpy as np

import fastkern as fk

X = np.array([[1, 2, 3, 4], [8, -9, 6, 5]], np.float32)
OTHER = np.array([[7, 1, 0, 2], [3, 3, -5, 9]], np.float32)


def copied_out(a):
    destination = np.zeros(X.shape, X.dtype)
    fk.copyto(destination, a)
    return destination


NAMES = """fwht ifwht fwhtn ifwhtn argmax argmin nanargmax nanargmin max min nanmax nanmin
    max_with_index min_with_index argminmax minmax argabsmax absmax copy ascontiguousarray
    asfortranarray tobytes"""


def functions_of(ns):
    """Those that the namespace has, which is fastkern, fastkern.torch or fastkern.jax."""
    functions = {name: getattr(ns, name) for name in NAMES.split() if hasattr(ns, name)} | {
        "argmax of rows": lambda a: ns.argmax(a, 1),
        "max_with_index of columns": lambda a: ns.max_with_index(a, 0),
        "argmax of two axes": lambda a: ns.argmax(a, (0, 1)),
        "min_with_index with skipna": lambda a: ns.min_with_index(a, 1, skipna=True),
        "top_k": lambda a: ns.top_k(a, 2),
        "astype": lambda a: ns.astype(a, np.float16),
        "quantize and dequantize": lambda a: ns.dequantize(ns.quantize(a, "int8", rotate=4)),
        "batch": lambda a: fk.batch(ns.fwht, [a])[0],
    }
    if ns is not fk:
        return functions
    return functions | {"max with initial": lambda a: fk.max(a, initial=0), "copyto": copied_out}


FUNCTIONS = functions_of(fk)


def eagerly(function, make):
    return function(make(X))


def numpy_library():
    import pandas as pd
    import scipy.sparse
    import xarray

    containers = {
        "list": np.ndarray.tolist,
        "big-endian": lambda a: a.astype(">f4"),
        "matrix": np.asmatrix,
        "recarray": lambda a: a.view(np.recarray),
        "masked, with nothing masked": np.ma.array,
        "memoryview": memoryview,
        "DataFrame": pd.DataFrame,
        "nullable DataFrame": lambda a: pd.DataFrame(a, dtype="Float32"),
        "DataArray": xarray.DataArray,
        "sparse": scipy.sparse.csr_array,
    }
    return containers, {"eager": eagerly}


def dask_library():
    import dask.array as da

    containers = {
        "one chunk": da.from_array,
        "many chunks": lambda a: da.from_array(a, (1, 2)),
        "big-endian": lambda a: da.from_array(a.astype(">f4"), 2),
        "masked, with nothing masked": lambda a: da.ma.masked_array(da.from_array(a, 2)),
        "unknown chunks": lambda a: da.from_array(a, 2)[da.ones(2, dtype=bool)],
    }
    return containers, {"eager": eagerly}


def torch_library():
    import torch
    from torch._subclasses import FakeTensorMode
    from torch.distributed.tensor import Replicate, distribute_tensor, init_device_mesh
    from torch.fx.experimental.proxy_tensor import make_fx

    class Subclass(torch.Tensor): ...

    class Wrapper(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    def freed(a):
        tensor = torch.tensor(np.stack([a, a]))
        view = tensor[1]
        tensor.untyped_storage().resize_(0)
        return view

    store = torch.distributed.HashStore()
    from torch.testing._internal.distributed import fake_pg  # noqa: F401, it registers "fake"

    torch.distributed.init_process_group("fake", store=store, rank=0, world_size=1)
    mesh = init_device_mesh("cpu", (1,))
    containers = {
        "tensor": torch.tensor,
        "subclass": lambda a: torch.tensor(a).as_subclass(Subclass),
        "parameter": lambda a: torch.nn.Parameter(torch.tensor(a)),
        "negated": lambda a: torch.tensor(-a)._neg_view(),
        "freed": freed,
        "meta": lambda a: torch.tensor(a).to("meta"),
        "fake": lambda a: FakeTensorMode().from_tensor(torch.tensor(a)),
        "DTensor": lambda a: distribute_tensor(torch.tensor(np.stack([a, a])), mesh, [Replicate()])[
            1
        ],
        "masked": lambda a: torch.masked.masked_tensor(torch.tensor(a), torch.tensor(a < 99)),
        "sparse": lambda a: torch.tensor(a).to_sparse(),
        "sparse rows": lambda a: torch.tensor(a).to_sparse_csr(),
        "quantised": lambda a: torch.quantize_per_tensor(torch.tensor(a), 0.5, 3, torch.qint8),
        "nested": lambda a: torch.nested.nested_tensor(list(torch.tensor(a))),
        "jagged": lambda a: torch.nested.nested_tensor(list(torch.tensor(a)), layout=torch.jagged),
        "mkldnn": lambda a: torch.tensor(a).to_mkldnn(),
    }

    def as_tensors(function):
        def call(x):
            result = function(x)
            if isinstance(result, bytes):
                result = np.frombuffer(result, X.dtype).copy()
            return tuple(map(torch.as_tensor, result if isinstance(result, tuple) else [result]))

        return call

    def traced(trace):
        return lambda f, make: trace(as_tensors(f), torch.tensor(OTHER))(make(X))

    def mapped(function, make):
        return tuple(
            part[1] for part in torch.vmap(as_tensors(function))(make(np.stack([OTHER, X])))
        )

    def with_derivative(differentiate):
        """The cell fails unless the derivative of a floating result is refused, or is not zero."""

        def transformation(function, make):
            result = as_tensors(function)(make(X))
            is_rounded = "dequantize" in function.__code__.co_names
            if result[0].is_floating_point() and function is not fk.tobytes and not is_rounded:
                slope = differentiate(lambda x: as_tensors(function)(x)[0].square().sum(), make(X))
                assert slope is not None, "the derivative was dropped"
                assert slope.any(), "the derivative is zero"
            return result

        return transformation

    def dual_slope(function, x):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, x)
            return torch.autograd.forward_ad.unpack_dual(function(dual)).tangent

    transformations = {
        "eager": eagerly,
        "jit.trace": traced(torch.jit.trace),
        "make_fx": traced(lambda f, x: make_fx(f)(x)),
        "symbolic make_fx": traced(lambda f, x: make_fx(f, tracing_mode="symbolic")(x)),
        "compile": traced(lambda f, x: (g := torch.compile(f, backend="eager"), g(x))[0]),
        "export": traced(lambda f, x: torch.export.export(Wrapper(f), (x,)).module()),
        "functionalize": lambda f, make: torch.func.functionalize(as_tensors(f))(make(X)),
        "vmap": mapped,
        "grad": with_derivative(lambda f, x: torch.func.grad(f)(x)),
        "jvp": with_derivative(lambda f, x: torch.func.jvp(f, (x,), (x,))[1]),
        "dual": with_derivative(dual_slope),
    }
    return containers, transformations


def jax_library():
    import jax
    import jax.numpy as jnp
    from jax.experimental.sparse import BCOO

    def deleted(a):
        array = jnp.array(a)
        array.delete()
        return array

    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    containers = {
        "array": jnp.array,
        "on the second device": lambda a: jax.device_put(a, jax.devices()[1]),
        "sharded": lambda a: jax.device_put(a, rows),
        "deleted": deleted,
        "sparse": BCOO.fromdense,
    }
    transformations = {
        "eager": eagerly,
        "jit": lambda f, make: jax.jit(f)(make(X)),
        "vmap": lambda f, make: jax.tree.map(lambda y: y[0], jax.vmap(f)(make(X[None]))),
        "vjp": lambda f, make: jax.vjp(f, make(X))[0],
        "jvp": lambda f, make: jax.jvp(f, (make(X),), (make(X),))[0],
    }
    return containers, transformations


def as_numbers(result, dtype):
    """All parts of any kind of result, flattened."""
    if isinstance(result, tuple):
        return [number for part in result for number in as_numbers(part, dtype)]
    if isinstance(result, bytes):
        return np.frombuffer(result, dtype).tolist()
    result = result.toarray() if hasattr(result, "toarray") else result
    return np.asarray(result.tolist() if hasattr(result, "detach") else result).ravel().tolist()


def shapes_of(result):
    return [tuple(part.shape) for part in (result if isinstance(result, tuple) else [result])]


def outcome(name, function, container, make, transformation):
    try:
        result = transformation(function, make)
        if isinstance(result, np.ndarray) and result.dtype == object and result.size == 1:
            return "passed on"  # NumPy's own copies wrap what they do not know
        if container in ("meta", "fake"):
            return "right" if shapes_of(result) == shapes_of(FUNCTIONS[name](X)) else "WRONG shape"
        item = ">f4" if container == "big-endian" else "f8" if container == "list" else "f4"
        got = as_numbers(result, item)
    except (TypeError, ValueError, NotImplementedError) as error:
        return f"refused: {str(error).splitlines()[0]}"
    want = as_numbers(FUNCTIONS[name](X), X.dtype)
    return "right" if got == want else f"WRONG: {got} instead of {want}"


def main(library, namespace):
    warnings.simplefilter("ignore")
    containers, transformations = globals()[f"{library}_library"]()
    plainest = next(iter(containers))
    cells = [(container, "eager") for container in containers]
    cells += [(plainest, transformation) for transformation in list(transformations)[1:]]
    for container, transformation in cells:
        for name, function in functions_of(importlib.import_module(namespace)).items():
            print(f"{name} | {container} | {transformation} | ", end="", flush=True)
            make = containers[container]
            print(outcome(name, function, container, make, transformations[transformation]))


if __name__ == "__main__":
    main(*sys.argv[1:])
