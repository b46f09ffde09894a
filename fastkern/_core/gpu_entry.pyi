# setup.py has cffi write this module. It declares the one function that a GPU library exports.
from typing import Any

ffi: Any
