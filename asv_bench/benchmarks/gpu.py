"""Skipped where there is no GPU."""

import numpy as np

import fastkern as fk

from .inputs import random_array, require_gpu


class Resident:
    params = ([(2**18, 128), (8192, 4096), (2048, 14336), (2, 2**24)], ["float16", "float32"])
    param_names = ("shape", "dtype")

    def setup(self, shape, dtype):
        require_gpu()
        x = random_array(shape, dtype)
        self.x, self.out, self.turned = fk.to_device(x), fk.to_device(x), fk.copy(fk.wrap(x.T))
        self.wait = fk.to_device([0]).to_numpy

    def time_fwht(self, *_):
        fk.fwht(self.x, norm="ortho", out=self.out)
        self.wait()

    def time_argmax_of_rows(self, *_):
        fk.argmax(self.x, 1)
        self.wait()

    def time_max_with_index_of_columns(self, *_):
        fk.max_with_index(self.x, 0)
        self.wait()

    def time_transpose(self, *_):
        fk.ascontiguousarray(self.turned)
        self.wait()


class Offload:
    params = ([(2**20,), (2**24,), (2**17, 128)], ["pageable", "page-locked"])
    param_names = ("shape", "memory")

    def setup(self, shape, memory):
        require_gpu()
        fk.set_config(device=fk.info().gpus[0].device.partition(":")[0])
        allocate = np.empty if memory == "pageable" else fk.pinned_empty
        self.x, self.out = allocate(shape, "float32"), allocate(shape, "float32")
        self.x[...] = self.out[...] = random_array(shape, "float32")

    def time_fwht_with_transfers(self, *_):
        fk.fwht(self.x, out=self.out)
