import fastkern as fk

from .inputs import WAYS, library_for, random_array, use_cpu

LAYOUTS = {
    "8 items": ((8,), None),
    "logits": ((151936,), None),
    "long rows": ((2048, 2048), 1),
    "short rows": ((2**18, 10), 1),
    "columns": ((2048, 2048), 0),
    "label map": ((1, 21, 512, 512), 1),
}


class DropIn:
    params = (list(LAYOUTS), ["int8", "int64", "float16", "float32"], WAYS)
    param_names = ("layout", "dtype", "way")

    def setup(self, layout, dtype, way):
        shape, self.axis = LAYOUTS[layout]
        self.a, self.library = random_array(shape, dtype), library_for(way)

    def time_argmax(self, *_):
        self.library.argmax(self.a, self.axis)

    def time_max(self, *_):
        self.library.max(self.a, self.axis)

    def time_nanargmax(self, *_):
        self.library.nanargmax(self.a, self.axis)


class OnePass:
    params = (["max_with_index", "argminmax", "minmax", "argabsmax"], [None, 0], [1, 2])
    param_names = ("function", "axis", "threads")

    def setup(self, function, axis, threads):
        use_cpu(threads)
        self.a, self.function = random_array((4096, 4096), "float32"), getattr(fk, function)

    def time_call(self, function, axis, threads):
        self.function(self.a, axis)
