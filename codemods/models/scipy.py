"""SciPy and pandas, which turn their inputs into arrays."""

from codemods.flow.escapes import NEEDS_CPU, harmless_call
from codemods.flow.heap import Value
from codemods.flow.host import converts_arguments, needs_cpu
from codemods.flow.library import TYPE_NAMES, function, names
from codemods.flow.run import Call, Run
from codemods.flow.tensors import tensor_of
from codemods.flow.type_tests import is_instance
from codemods.flow.values import External, Unknown

CONVERTING = names("""
    linalg.sqrtm ndimage.distance_transform_edt ndimage.gaussian_filter ndimage.label ndimage.zoom
    optimize.linear_sum_assignment spatial.distance.cdist spatial.distance.pdist special.softmax
    stats.entropy stats.kendalltau stats.pearsonr stats.spearmanr stats.wasserstein_distance
""")
TYPE_NAMES.update(
    DataFrame="frame", Series="series", spmatrix="sparse matrix", csr_matrix="sparse matrix"
)


@function(*(f"scipy.{name}" for name in CONVERTING))
def _convert(run: Run, call: Call) -> Value:
    converts_arguments(run, call, ())
    return harmless_call(run, call, NEEDS_CPU)


@function("scipy.sparse.issparse", "scipy.sparse.isspmatrix")
def _is_sparse(run: Run, call: Call) -> Value:
    return is_instance(run, call.get(0, "x") or Unknown(), External("scipy.sparse.spmatrix"))


@function("pandas.DataFrame", "pandas.Series")
def _frame(run: Run, call: Call) -> Value:
    """A list of tensors is kept as one of objects."""
    data = call.get(0, "data")
    if data is not None and (tensor := tensor_of(run, data)) and tensor.rank:
        needs_cpu(run, call.node, call.node_of(0, "data"), data)
    return harmless_call(run, call, NEEDS_CPU)
