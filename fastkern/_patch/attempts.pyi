from collections.abc import Callable
from typing import Any

__all__ = ["ATTEMPTS"]

ATTEMPTS: dict[str, Callable[..., Any]]
