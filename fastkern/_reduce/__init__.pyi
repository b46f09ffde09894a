# Python 3.10 cannot make a generic named tuple at run time, so only this stub does.
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

_Values_co = TypeVar("_Values_co", covariant=True, default=Any)
_Indices_co = TypeVar("_Indices_co", covariant=True, default=Any)

class ValuesAndIndices(NamedTuple, Generic[_Values_co, _Indices_co]):
    values: _Values_co
    indices: _Indices_co

class ArgMinMax(NamedTuple, Generic[_Indices_co]):
    argmin: _Indices_co
    argmax: _Indices_co

class MinMax(NamedTuple, Generic[_Values_co]):
    min: _Values_co
    max: _Values_co
