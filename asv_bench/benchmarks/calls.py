"""What a call costs besides its kernel."""

from .define import Extra, benchmark, require
from .inputs import NUMPY, ONE_THREAD, Array, Text

BATCHES = [Array("float32", (256, 32)), *(Extra(Array("float32", (n, 32))) for n in (16, 4096))]
LOOP, BATCH = Text("fastkern.max in a loop"), Text("fastkern.batch")
NAMES = ["argmax", "max", "ascontiguousarray", "copy"]


def repeat_1000_times(function, a):
    def call():
        for _ in range(1000):
            function(a)

    return call


@benchmark(
    "A tiny array: time of 1000 calls",
    function=list(map(Text, NAMES)),
    input=[Array("float32", (4, 4), "transposed")],
    contender=[ONE_THREAD, NUMPY],
)
def time_1000_calls_on_tiny_array(name, array, contender):
    return repeat_1000_times(getattr(contender.activate(), name), array.make().T)


@benchmark("fwht of a tiny array: time of 1000 calls", input=[Array("float32", (8,))])
def time_1000_calls_of_tiny_fwht(array):
    return repeat_1000_times(ONE_THREAD.activate().fwht, array.make())


@benchmark("Small tobytes: time of 1000 calls", input=[Array("float32", (1, 1536))])
def time_1000_calls_of_small_tobytes(array):
    return repeat_1000_times(ONE_THREAD.activate().tobytes, array.make())


@benchmark(
    "max of each row in a list: total time",
    input=BATCHES,
    contender=[LOOP, BATCH],
)
def time_max_of_each_array_in_list(array, contender):
    require("batch")
    fk, arrays = ONE_THREAD.activate(), list(array.make())
    if contender is BATCH:
        return lambda: fk.batch(fk.max, arrays)
    return lambda: [fk.max(a) for a in arrays]


def timeraw_import_fastkern_after_numpy():
    return "import fastkern", "import numpy"


timeraw_import_fastkern_after_numpy.pretty_name = "import fastkern, after NumPy: time"
timeraw_import_fastkern_after_numpy.number = 1
