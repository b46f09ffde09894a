"""patch, unpatch and is_patched."""

import copyreg
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from fastkern._core.fork_lock import fork_lock
from fastkern._patch.attempts import ATTEMPTS
from fastkern._patch.replacement import Replacement, reduce_by_name

REPLACEMENTS = {
    name: Replacement(getattr(np, name), attempt)
    for name, attempt in ATTEMPTS.items()
    if hasattr(np, name)
}
_ORIGINAL_TYPES = {type(replacement.original) for replacement in REPLACEMENTS.values()}
_depth = 0


def _reduce_original(function: Any) -> Any:
    """pickle refuses a function whose name leads to another object, as it does during a patch."""
    replacement = REPLACEMENTS.get(getattr(function, "__name__", ""))
    if replacement is not None and replacement.original is function:
        return reduce_by_name(function.__name__)
    return function.__reduce__()


def _replace_functions() -> None:
    """What another library has put in place of a function, or of a rule for pickling, stays."""
    for kind in _ORIGINAL_TYPES:
        copyreg.dispatch_table.setdefault(kind, _reduce_original)
    for name, replacement in REPLACEMENTS.items():
        replacement.is_active = True
        if getattr(np, name) is replacement.original:
            setattr(np, name, replacement)


def _restore_functions() -> None:
    """It undoes only what `_replace_functions` has put in place."""
    for name, replacement in REPLACEMENTS.items():
        replacement.is_active = False
        if getattr(np, name) is replacement:
            setattr(np, name, replacement.original)
    for kind in _ORIGINAL_TYPES:
        if copyreg.dispatch_table.get(kind) is _reduce_original:
            del copyreg.dispatch_table[kind]


class _Patch(AbstractContextManager[None]):
    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        unpatch()


def patch() -> AbstractContextManager[None]:
    """Replace NumPy's functions by fastkern's, in the whole process, until `unpatch`.

    It covers `argmax`, `argmin`, `max`, `min`, their forms that skip NaN, `minmax`, `copy`,
    `copyto`, `astype`, `ascontiguousarray` and `asfortranarray`. A call runs a kernel only if its
    results, errors and warnings are then NumPy's, and otherwise goes to NumPy. Patches nest.

    Returns
    -------
    context manager
        It can be ignored. In a ``with`` statement, it calls `unpatch` when the block ends.

    See Also
    --------
    unpatch : Undoes one patch.
    is_patched : Tells whether a patch is in force.

    Examples
    --------
    >>> with fk.patch():
    ...     int(np.argmax(np.array([1, 9, 3])))
    1
    >>> fk.last_route().backend == fk.get_config().isa
    True
    """
    global _depth
    with fork_lock:
        _depth += 1
        _replace_functions()
    return _Patch()


def unpatch() -> None:
    """Undo one call of `patch`. NumPy gets its functions back once all have been undone.

    Returns
    -------
    None
        Without a patch in force, the call does nothing.

    See Also
    --------
    patch : Replaces NumPy's functions.

    Examples
    --------
    >>> _ = fk.patch()
    >>> fk.unpatch()
    >>> fk.is_patched()
    False
    """
    global _depth
    with fork_lock:
        _depth = max(_depth - 1, 0)
        if _depth == 0:
            _restore_functions()


def is_patched() -> bool:
    """Return whether NumPy's functions are replaced.

    Returns
    -------
    bool
        True between a call of `patch` and its `unpatch`, in every thread.

    See Also
    --------
    patch : Replaces NumPy's functions.

    Examples
    --------
    >>> with fk.patch():
    ...     fk.is_patched()
    True
    """
    return _depth > 0
