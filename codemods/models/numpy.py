"""numpy and math, which work on the CPU. Tests hold the tables to the simulator."""

import re

from codemods.flow.escapes import NEEDS_CPU, harmless_call
from codemods.flow.heap import Value
from codemods.flow.host import converts_arguments, needs_cpu
from codemods.flow.joins import widened
from codemods.flow.library import NAMES, TYPE_NAMES, names, package
from codemods.flow.run import Call, Run
from codemods.flow.summaries import note_type_test
from codemods.flow.values import ARRAY, DATA, NONE, NUMBER, Seq, Unknown

CONVERTING = names("""
    abs allclose append argmax argmin argsort array asanyarray asarray
    ascontiguousarray average bincount ceil column_stack concatenate copy corrcoef count_nonzero
    dot dstack exp expand_dims floor histogram hstack isclose isfinite isnan log log10 log2
    median percentile quantile save savetxt sort sqrt stack transpose unique vstack where
""")
# These convert a list, but hand a single tensor to its own method.
REDUCING = names("amax amin max mean min prod std sum var")
_SCALARS = re.compile(
    r"(nan)?(mean|sum|prod|std|var|median|a?max|a?min|arg(max|min)|percentile|quantile)|all|any"
    r"|average|count_nonzero|dot|trace|linalg\.(det|norm)|random\.(?!permutation)\w+"
)
# These give a number for numbers, and an array for an array.
_ELEMENTWISE = re.compile(
    r"abs(olute)?|(arc)?(sin|cos|tan)[h2]?|a?round|ceil|clip|deg2rad|degrees|exp(2|m1)?|floor"
    r"|(float|u?int)\d*|log(\d*|1p)|m(ax|in)imum|mod|power|rad2deg|radians|sign|sqrt|square"
    r"|add|subtract|multiply|divide"
)

NAMES.update(
    {f"{home}.{n}": NUMBER for home in ("math", "numpy") for n in ("pi", "e", "inf", "nan")}
)
NAMES["numpy.newaxis"] = NONE
TYPE_NAMES["ndarray"] = "array"


@package("math")
def _math(run: Run, name: str, call: Call) -> Value:
    harmless_call(run, call, NEEDS_CPU)
    return NUMBER


@package("numpy")
def _numpy(run: Run, dotted: str, call: Call) -> Value:
    name, first = dotted.partition(".")[2], call.get(0)
    if name in CONVERTING:
        converts_arguments(run, call, ())
    elif name in REDUCING and isinstance(first, Seq) and call.rest is None:
        needs_cpu(run, call.node, call.node_of(0), first)
    elif name == "isscalar" and type(first) is Unknown:
        note_type_test(run, first)
    harmless_call(run, call, NEEDS_CPU)
    if name == "load" or name.endswith(("default_rng", "RandomState")):
        return Unknown()
    if name in ("array", "asarray") and first and widened(first) is NUMBER:
        return NUMBER  # 0-dim
    if _ELEMENTWISE.fullmatch(name):
        return ARRAY if ARRAY in call.arguments else DATA
    if _SCALARS.fullmatch(name):
        is_random_array = "size" in call.keywords or name.endswith(("rand", "randn"))
        return ARRAY if is_random_array and call.values() else DATA
    return ARRAY
