"""argmax and the related reductions.

Stored pickles name the result types by this module, so they are defined here.
"""

from typing import Any, NamedTuple


class ValuesAndIndices(NamedTuple):
    values: Any
    indices: Any


class ArgMinMax(NamedTuple):
    argmin: Any
    argmax: Any


class MinMax(NamedTuple):
    min: Any
    max: Any
