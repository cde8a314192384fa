"""scikit-learn, which turns its inputs into arrays."""

from codemods.flow.escapes import harmless_call
from codemods.flow.heap import Value
from codemods.flow.host import converts_arguments
from codemods.flow.library import names, package
from codemods.flow.run import Call, Run
from codemods.flow.values import External

_ESTIMATOR = External("sklearn.estimator")
_METHODS = names("fit fit_predict fit_transform partial_fit predict score transform")
_DATA_KEYWORDS = names("X y y_pred y_prob y_score y_true sample_weight")


@package("sklearn")
def _call(run: Run, name: str, call: Call) -> Value:
    last = name.rpartition(".")[2]
    if name.startswith("sklearn.metrics.") or last in _METHODS:
        converts_arguments(run, call, _DATA_KEYWORDS)
    return _ESTIMATOR if last[:1].isupper() else harmless_call(run, call)
