"""Convert a frame between layouts. NumPy describes each as a view, and fastkern copies it."""

import timeit
from functools import partial

import numpy as np

import fastkern as fk


def main() -> None:
    frame = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    planes = fk.ascontiguousarray(frame.transpose(2, 0, 1))
    views = {
        "HWC to CHW": frame.transpose(2, 0, 1),
        "CHW to HWC": planes.transpose(1, 2, 0),
        "BGR to RGB": frame[..., ::-1],
        "mirror": frame[:, ::-1],
        "rotate by 90 degrees": np.rot90(frame),
    }
    for name, view in views.items():
        out = np.empty(view.shape, view.dtype)  # reused from frame to frame
        numpys, ours = (
            min(timeit.repeat(partial(library.copyto, out, view), number=1, repeat=5))
            for library in (np, fk)
        )
        print(f"{name:22}{ours * 1e3:6.2f} ms, NumPy {numpys * 1e3:6.2f} ms")
        assert fk.tobytes(view) == view.tobytes()
    print("The same as NumPy's.")


if __name__ == "__main__":
    main()
