"""Converts other containers to plain arrays, and refuses those whose meaning that would lose.

In each function, `name` is the public function and `what` is its argument, for error messages.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

# NumPy's limit on the number of axes, and so on the depth of nested sequences.
_MAX_DEPTH = 64
_SCALARS = (int, float, complex, str, bytes, np.generic)
# A subclass that overrides one of these gives its own meaning to arithmetic.
_HOOKS = ("__array_function__", "__array_ufunc__", "__array_wrap__")


def is_masked(value: object) -> bool:
    """This never imports numpy.ma, without which no masked array can exist."""
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes, memoryview))


def declared_shape(value: Any) -> tuple[int, ...] | None:
    """The shape that a conversion would give, found without one. None if it is not declared."""
    outer: list[int] = []
    while _is_sequence(value) and len(value) and len(outer) <= _MAX_DEPTH:
        outer.append(len(value))
        value = value[0]
    inner = () if isinstance(value, _SCALARS) else getattr(value, "shape", None)
    if not isinstance(inner, tuple) or not all(isinstance(extent, int) for extent in inner):
        return None
    return (*outer, *inner)


def check_subclass(array: NDArray[Any], name: str, what: str) -> None:
    """Refuses a subclass of ndarray whose items alone do not tell its value."""
    if is_masked(array):
        raise TypeError(
            f"{name} cannot honour the mask of {what}; fill it first, as with filled(0)"
        )
    kind, base = type(array), np.memmap if isinstance(array, np.memmap) else np.ndarray
    if any(getattr(kind, hook) is not getattr(base, hook) for hook in _HOOKS):
        raise _meaning_error(array, name, what)


def _meaning_error(value: object, name: str, what: str) -> TypeError:
    return TypeError(
        f"{name} cannot honour the meaning of {what}, a {type(value).__name__}, such as its units "
        "or sparsity; pass its values as a plain NumPy array"
    )


def _check_items(items: Any, name: str, what: str, depth: int, checked: set[int]) -> None:
    """NumPy drops the masks and units of the arrays inside a sequence."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"{name} takes at most {_MAX_DEPTH} axes, but {what} is nested deeper")
    if all(kind is np.ndarray or issubclass(kind, _SCALARS) for kind in set(map(type, items))):
        return
    for item in items:
        if _is_sequence(item) and id(item) not in checked:
            _check_items(item, name, what, depth + 1, checked)
            checked.add(id(item))
        elif hasattr(item, "__array__") and not isinstance(item, np.generic):
            to_plain(item, name, f"an item of {what}")


def _has_missing_values(container: Any, array: NDArray[Any]) -> bool:
    """A dtype that NumPy lacks converts its missing values to NaN, NaT or objects."""
    if array.dtype.kind not in "fcmMO" or hasattr(container, "__dlpack__"):
        return False
    declared = getattr(container, "dtypes", getattr(container, "dtype", array.dtype))
    dtypes = declared if hasattr(declared, "__iter__") else [declared]
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return False
    try:
        return bool((array != array).any()) or (array.dtype.kind == "O" and None in array)
    except TypeError:  # pandas' NA is neither equal nor unequal to anything
        return True


def to_plain(value: Any, name: str, what: str) -> NDArray[Any]:
    """An exact ndarray of the same values. It shares their memory where it can."""
    if isinstance(value, np.ndarray):
        check_subclass(value, name, what)
        return np.asarray(value)
    if _is_sequence(value):
        _check_items(value, name, what, 1, set())
        return np.asarray(value)
    if hasattr(value, "dims") and hasattr(type(value), "data"):  # labels around another array
        return to_plain(value.data, name, what)
    if hasattr(value, "__dask_graph__"):
        return to_plain(value.compute(), name, what)
    if hasattr(value, "__array_function__"):
        raise _meaning_error(value, name, what)
    array = to_plain(np.asanyarray(value), name, what)
    if array.dtype.kind == "O" and array.ndim == 0 and hasattr(value, "shape"):
        raise _meaning_error(value, name, what)
    if _has_missing_values(value, array):
        raise TypeError(
            f"{name} cannot honour the missing values of {what}; drop or fill them first"
        )
    return array


def with_attributes_of(original: object, result: NDArray[Any]) -> Any:
    """The result as the user's own subclass, if that carries attributes as through a ufunc."""
    kind: type[Any] = type(original)
    if (
        isinstance(original, np.ndarray)
        and not kind.__array_finalize__.__qualname__.startswith("ndarray.")
        and not kind.__array_finalize__.__module__.startswith("numpy")
    ):
        return original.__array_wrap__(result)
    return result
