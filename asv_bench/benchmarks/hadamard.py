import numpy as np

import fastkern as fk

from .inputs import WAYS, library_for, numpy_fwht, random_array, use_cpu


class PowersOfTwo:
    params = ([(8,), (256, 128), (1024, 4096), (2**20,), (2**24,)], ["float32", "float64"], WAYS)
    param_names = ("shape", "dtype", "way")

    def setup(self, shape, dtype, way):
        self.fwht = numpy_fwht if library_for(way) is np else fk.fwht
        self.x = random_array(shape, dtype)
        self.out = self.x.copy()

    def time_last_axis(self, *_):
        self.fwht(self.x, out=self.out)

    def time_first_axis(self, *_):
        self.fwht(self.x, axis=0, out=self.out)


class Rotation:
    params = ([4096, 11008, 14336], ["float16", "bfloat16", "float32"])
    param_names = ("length", "dtype")

    def setup(self, length, dtype):
        use_cpu()
        self.x = random_array((256, length), dtype)
        self.signs = np.sign(random_array(length, "float32"))

    def time_signed_orthonormal(self, *_):
        fk.fwht(self.x, norm="ortho", signs=self.signs)


class Images:
    params = ([(256, 128, 128), (1, 2048, 2048)], ["natural", "sequency"])
    param_names = ("shape", "order")

    def setup(self, shape, order):
        use_cpu()
        self.x = random_array(shape, "float32")

    def time_two_axes(self, shape, order):
        fk.fwhtn(self.x, axes=(1, 2), order=order)
