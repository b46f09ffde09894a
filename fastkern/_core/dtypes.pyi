from typing import Any, final

import numpy as np

@final
class ExtensionDType:
    @property
    def name(self) -> str: ...
    @property
    def itemsize(self) -> int: ...

def as_dtype(value: Any) -> np.dtype[Any] | ExtensionDType: ...
