"""The time of one reduction."""

from .define import Extra, benchmark, require
from .inputs import NUMPY, ONE_THREAD, TWO_THREADS, Array, Text

LAYOUTS = [
    ((151936,), "logits", None),
    ((2048, 2048), "long rows", 1),
    ((2**18, 10), "short rows", 1),
    ((2048, 2048), "columns", 0),
    ((1, 21, 512, 512), "label map", 1),
]
CONTENDERS = [ONE_THREAD, Extra(TWO_THREADS), NUMPY]


def inputs(*defaults):
    """Every layout in four dtypes. `defaults` name those of the default set."""
    arrays = (
        Array(dtype, *layout)
        for layout in LAYOUTS
        for dtype in ("float32", "float16", "int8", "int64")
    )
    return [each if f"{each.dtype} {each.remark}" in defaults else Extra(each) for each in arrays]


@benchmark(
    "argmax: time per call",
    input=inputs(
        *(f"float32 {remark}" for _, remark, _ in LAYOUTS),
        "float16 logits",
        "int8 columns",
        "int64 long rows",
    ),
    contender=CONTENDERS,
)
def time_argmax(array, contender):
    library, a = contender.activate(), array.make()
    return lambda: library.argmax(a, array.axis)


@benchmark(
    "max: time per call",
    input=inputs("float32 long rows", "float32 columns"),
    contender=CONTENDERS,
)
def time_max(array, contender):
    library, a = contender.activate(), array.make()
    return lambda: library.max(a, array.axis)


@benchmark("nanargmax: time per call", input=inputs("float32 long rows"), contender=CONTENDERS)
def time_nanargmax(array, contender):
    library, a = contender.activate(), array.make()
    return lambda: library.nanargmax(a, array.axis)


@benchmark(
    "Other reductions: time per call",
    function=list(map(Text, ["max_with_index", "argminmax", "minmax", "argabsmax"])),
    input=[Array("float32", (4096, 4096), axis=0), Extra(Array("float32", (4096, 4096)))],
    contender=[ONE_THREAD, TWO_THREADS],
)
def time_max_with_index_and_relatives(name, array, contender):
    function, a = getattr(contender.activate(), name), array.make()
    return lambda: function(a, array.axis)


OPTIONS = {
    Text("absmax"): lambda fk, stack, swapped: fk.absmax(stack, 2),
    Text("two axes, cropped"): lambda fk, stack, swapped: fk.argmax(stack[:, 3:, 3:], (1, 2)),
    Text("skipna"): lambda fk, stack, swapped: fk.max_with_index(stack, 0, skipna=True),
    Text("big-endian"): lambda fk, stack, swapped: fk.max_with_index(swapped, 0),
}


@benchmark(
    "Options of reductions: time per call",
    option=list(OPTIONS),
    input=[Array("float32", (32, 256, 512))],
)
def time_options_of_reductions(option, array):
    require("absmax")  # It came with the others.
    library, stack = ONE_THREAD.activate(), array.make()
    swapped = stack.astype(stack.dtype.newbyteorder())
    return lambda: OPTIONS[option](library, stack, swapped)
