"""torchmetrics: a metric is a module whose state starts on the CPU."""

import re

from codemods.flow.copies import deep_copy
from codemods.flow.heap import Value
from codemods.flow.library import names, package
from codemods.flow.run import Call, Run
from codemods.flow.values import NONE, Seq, Table, Tensor, Unknown, leaves, place_of
from codemods.models.torch.layers import apply_layer
from codemods.models.torch.modules import LAYER_METHODS
from codemods.models.torch.structure import touch_family
from codemods.models.torch.values import UNNAMED, Layer, Module

# These add each batch to tensors. Others, such as AUROC, keep lists and so work on any device.
SUMMING = names("""
    Accuracy CohenKappa ConfusionMatrix F1Score FBetaScore HammingDistance JaccardIndex
    MatthewsCorrCoef MeanAbsoluteError MeanSquaredError Precision R2Score Recall Specificity
    StatScores
""")
_TASK = re.compile("^(Binary|Multiclass|Multilabel)")


@package("torchmetrics")
def _call(run: Run, dotted: str, call: Call) -> Value | None:
    name = dotted.rpartition(".")[2]
    parts = call.get(0, "metrics") if name == "MetricCollection" else None
    is_summing = _TASK.sub("", name) in SUMMING and "multidim_average" not in call.keywords
    holds_one = parts and any(_is_metric(leaf) for leaf in leaves(parts))
    if call.rest_keywords is not None or not (is_summing or holds_one):
        return None
    metric = Module(None, Layer.METRIC, name, run.site(call.node), run.default_place)
    if parts is not None:
        metric.slots[UNNAMED] = Seq(more=leaves(parts))
    return metric


def _is_metric(value: Value) -> bool:
    return type(value) is Module and value.layer is Layer.METRIC


def _update(run: Run, metric: Module, call: Call) -> Value:
    apply_layer(run, metric, call)
    return NONE


def _compute(run: Run, metric: Module, call: Call) -> Value:
    touch_family(metric)
    if not place_of(metric).device.is_gpu:
        return Unknown()
    result = Tensor(place_of(metric))
    return Table([], [result]) if metric.name == "MetricCollection" else result


LAYER_METHODS[Layer.METRIC] = {
    "update": _update,
    "compute": _compute,
    "reset": lambda run, metric, call: NONE,
    "clone": lambda run, metric, call: deep_copy(run, metric, call.node),
}
