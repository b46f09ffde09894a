"""Turns a function that prepares a call into an asv benchmark of that call."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import fastkern as fk


class Extra(NamedTuple):
    """Marks a parameter's value as outside the default set. `--all` and `--bench` run it."""

    value: object


def _defaults_first(values: Sequence[object]) -> list[object]:
    """A graph on the site opens with the first few values, so those should have results."""
    extras = [each.value for each in values if isinstance(each, Extra)]
    return [each for each in values if not isinstance(each, Extra)] + extras


def require(name: str) -> None:
    """Have asv skip the case on a commit that lacks the feature."""
    if not hasattr(fk, name):
        raise NotImplementedError(f"this commit lacks {name}")


def benchmark(
    title: str, *, unit: str = "", needs_gpu: bool = False, **parameters: Sequence[object]
) -> Callable[[Callable[..., Callable[[], Any]]], Callable[..., Any]]:
    """The decorated function takes one value of each parameter, and returns the call to measure.
    As always in asv, its name says what is measured: `time_`, `peakmem_`, or `track_` for the
    number in `unit` that the call returns. The site cuts a `title` off at about 40 characters."""

    def decorate(prepare: Callable[..., Callable[[], Any]]) -> Callable[..., Any]:
        prepared = lru_cache(maxsize=1)(prepare)  # asv repeats the set-up before every sample

        def setup(*values: object) -> None:
            if needs_gpu and not fk.info().gpus:
                raise NotImplementedError("there is no GPU")
            prepared(*values)

        def run(*values: object) -> Any:
            return prepared(*values)()

        # asv discards a benchmark's history when its source changes, so the title and the lists
        # of parameters are left out of that source.
        source = inspect.getsource(prepare)
        setup.pretty_source = ""
        run.__name__ = prepare.__name__
        run.__dict__.update(
            setup=setup,
            pretty_name=title,
            pretty_source=source[source.index("\ndef ") :],
            param_names=list(parameters),
            params=list(map(_defaults_first, parameters.values())),
            extra_parameters=[
                repr(each.value)
                for values in parameters.values()
                for each in values
                if isinstance(each, Extra)
            ],
            needs_gpu=needs_gpu,
            unit=unit,
            warmup_time=0.02,
            repeat=(2, 200, 0.15),  # in each of two rounds, 2 to 200 calls within 0.15 s
        )
        return run

    return decorate
