import numpy as np

import fastkern as fk

from .inputs import WAYS, library_for, random_array, use_cpu

VIEWS = {
    "transpose float32": lambda: random_array((4096, 4096), "float32").T,
    "transpose uint8": lambda: random_array((4096, 4096), "uint8").T,
    "HWC to CHW": lambda: random_array((1080, 1920, 3), "uint8").transpose(2, 0, 1),
    "CHW to HWC": lambda: random_array((3, 1080, 1920), "uint8").transpose(1, 2, 0),
    "BGR to RGB": lambda: random_array((1080, 1920, 3), "uint8")[..., ::-1],
    "attention heads": lambda: random_array((4, 1024, 32, 128), "float16").transpose(0, 2, 1, 3),
}


class Layouts:
    params = (list(VIEWS), WAYS)
    param_names = ("view", "way")

    def setup(self, view, way):
        self.view, self.library = VIEWS[view](), library_for(way)
        self.out = np.ones(self.view.shape, self.view.dtype)

    def time_copyto(self, *_):
        self.library.copyto(self.out, self.view)


class ToBytes:
    params = ([(1, 1536), (64, 1536), (512, 1536), (1024, 1024)],)
    param_names = ("shape",)
    number = 20

    def setup(self, shape):
        use_cpu()
        self.a = random_array(shape, "float32")

    def time_fastkern(self, shape):
        fk.tobytes(self.a)

    def time_numpy(self, shape):
        self.a.tobytes()

    def time_element_by_element(self, shape):
        """NumPy's flat iterator moves one item at a time, as a copy that ignores layout does."""
        self.a.flat[:].tobytes()
