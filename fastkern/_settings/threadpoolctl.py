"""Makes the pool known to threadpoolctl, whether that is imported before fastkern or after it."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from fastkern._core import runtime
from fastkern._settings import config
from fastkern._version import __version__


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "fastkern"
        filename_prefixes = ("runtime.",)
        check_symbols = ("fastkern_has_a_pool",)

        def get_num_threads(self) -> int:
            return runtime.process_threads()

        def set_num_threads(self, num_threads: int) -> None:
            config.set_config(threads=num_threads)

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(Controller)


class _Watcher:
    """An import hook that finds nothing itself, and leaves once threadpoolctl has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "threadpoolctl":
            return None
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            self.loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self.loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        _register(module)


def join() -> None:
    if sys.modules.get("threadpoolctl"):
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _Watcher())
