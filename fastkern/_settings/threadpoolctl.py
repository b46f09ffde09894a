"""Registers the thread pool with threadpoolctl, if version 3.2 or later is installed."""

from fastkern._core import runtime
from fastkern._settings.config import set_config
from fastkern._version import __version__


def register() -> None:
    try:
        from threadpoolctl import LibController, register  # type: ignore[import-untyped]
    except ImportError:
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "fastkern"
        filename_prefixes = ("runtime.",)
        check_symbols = ("fastkern_has_a_pool",)

        def get_num_threads(self) -> int:
            return runtime.process_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_config(threads=num_threads)

        def get_version(self) -> str:
            return __version__

    register(Controller)
