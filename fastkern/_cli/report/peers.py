"""Other libraries' ways to the same results, on one thread, for those that are installed."""

import importlib
import logging
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

Peers = dict[str, Callable[[Any, Any], Any]]


@cache
def load(name: str) -> Any:
    """The module, or None."""
    logging.disable(logging.WARNING)  # torchao lists the GPU kernels that it cannot load.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = importlib.import_module(name)
    except (ImportError, OSError):
        return None
    finally:
        logging.disable(logging.NOTSET)
    if name in ("cv2", "torch"):
        (module.setNumThreads if name == "cv2" else module.set_num_threads)(1)
    return module


def _installed(peers: Peers) -> Peers:
    return {name: function for name, function in peers.items() if load(name)}


def transforms() -> Peers:
    return _installed({"fht_cpu": lambda x, out: load("fht_cpu").fht(x, out=out, num_threads=1)})


def argmaxes() -> Peers:
    return _installed(
        {
            "numkong": lambda x, _: load("numkong").argmax(
                x, axis=None if x.ndim == 1 else x.ndim - 1
            ),
            "torch": lambda x, _: load("torch").from_numpy(x).argmax(-1),
        }
    )


def maxima_with_index() -> Peers:
    return _installed({"torch": lambda x, _: load("torch").from_numpy(x).max(0)})


def top_values(k: int) -> Peers:
    return _installed({"torch": lambda x, _: load("torch").from_numpy(x).topk(k).values})


def mxfp4_encoders() -> Peers:
    def by_torchao(x: Any, _: Any) -> Any:
        scales, codes = formats.to_mx(
            torch.from_numpy(x), torch.float4_e2m1fn_x2, 32, formats.ScaleCalculationMode.RCEIL
        )
        return codes.view(torch.uint8), scales.view(torch.uint8)

    torch, formats = load("torch"), load("torchao.prototype.mx_formats.mx_tensor")
    return {"torchao": by_torchao} if formats else {}


def copies(ndim: int) -> Peers:
    def by_opencv(x: Any, out: Any) -> Any:
        return (
            load("cv2").transpose(x.T, out)
            if ndim == 2
            else load("cv2").merge(list(x.transpose(2, 0, 1)), out)
        )

    return _installed({"cv2": by_opencv}) | casts()


def casts() -> Peers:
    def by_torch(x: Any, out: Any) -> Any:
        return load("torch").from_numpy(out).copy_(load("torch").from_numpy(x))

    return _installed({"torch": by_torch})
