"""The types that get_config, last_route and info return."""

import dataclasses
from typing import TYPE_CHECKING

from fastkern._core.fork_lock import fork_lock

__all__ = ["Config", "Gpu", "Info", "Route"]

# Generating the dataclasses' methods would add half to the time of `import fastkern`, so each class
# is set aside at the end of this module, and becomes a dataclass when it is first looked up.
if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(*, frozen: bool):
        return lambda cls: cls


@dataclass(frozen=True)
class Config:
    """The settings that a call would use."""

    threads: int
    device: str
    isa: str


@dataclass(frozen=True)
class Route:
    """Where a call ran, on how many CPU threads, and why."""

    backend: str
    threads: int
    reason: str

    def __str__(self) -> str:
        return f"{self.backend}, {self.threads} thread{'s' * (self.threads != 1)}: {self.reason}"


@dataclass(frozen=True)
class Gpu:
    """A usable GPU. `device` is a string such as ``"cuda:0"``."""

    device: str
    name: str
    memory_bytes: int

    def __str__(self) -> str:
        return f"{self.device} {self.name}, {self.memory_bytes / 2**30:.0f} GiB"


@dataclass(frozen=True)
class Info:
    """`isas` are the usable instruction sets, and `missing` says why each other backend is not."""

    version: str
    isas: tuple[str, ...]
    isa: str
    threads: int
    device: str
    gpus: tuple[Gpu, ...]
    missing: dict[str, str]

    def __str__(self) -> str:
        rows = [
            ("isa", f"{self.isa} (of {', '.join(self.isas)})"),
            ("threads", self.threads),
            ("device", self.device),
            *(("gpu", gpu) for gpu in self.gpus),
            *((f"no {backend}", reason) for backend, reason in self.missing.items()),
        ]
        return "\n".join([f"fastkern {self.version}", *(f"{name:11}{text}" for name, text in rows)])


if not TYPE_CHECKING:
    _set_aside = {name: globals().pop(name) for name in __all__}

    def __getattr__(name: str) -> type:
        if name not in _set_aside:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with fork_lock:
            if name not in globals():
                globals()[name] = dataclasses.dataclass(frozen=True)(_set_aside[name])
        return globals()[name]
