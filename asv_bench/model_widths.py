"""Times the transform at the widths of common language models, as multiples of a plain copy."""

import argparse
from functools import partial

from random_shapes import CudaTensors, NumpyArrays, seconds

import fastkern as fk

WIDTHS = [768, 2880, 3584, 4096, 5120, 8192, 10944, 11008, 13696, 14336, 18944, 28672, 29568]
KRONECKER_WIDTHS = [2880, 10944, 29568]
ROUNDS = 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="use PyTorch tensors on the GPU")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--items", type=int, default=2**23, help="the size of each input")
    given = parser.parse_args()
    arrays = CudaTensors() if given.cuda else NumpyArrays()
    fk.set_config(device="cpu", threads=1)
    for width in WIDTHS:
        x, out = (arrays.random([given.items // width, width], given.dtype) for _ in range(2))
        for matrix in [None, "kronecker"] if width in KRONECKER_WIDTHS else [None]:
            calls = (
                partial(arrays.assign, out, x),
                partial(fk.fwht, x, norm="ortho", matrix=matrix, out=out),
            )
            # The two alternate, so that other load on the machine affects both alike.
            samples = [[seconds(call, arrays.wait) for call in calls] for _ in range(ROUNDS)]
            copy, own = map(min, zip(*samples, strict=True))
            print(f"{width:6} matrix={matrix!r:12} {own / copy:5.2f}")


if __name__ == "__main__":
    main()
