from collections.abc import Callable
from typing import Any

ATTEMPTS: dict[str, Callable[..., Any]]
