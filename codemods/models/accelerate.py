"""Hugging Face Accelerate: `prepare` moves what it is given, and nothing else."""

from codemods.flow.escapes import harmless_call
from codemods.flow.heap import Value
from codemods.flow.library import UNKNOWN_CALLED, function, names
from codemods.flow.run import Call, Run
from codemods.flow.values import TRUE
from codemods.models.torch.placers import device_of, placer, put_all

_PREPARING = names("prepare prepare_data_loader prepare_model")
_GIVE_THEIR_ARGUMENT = names("gather_for_metrics unwrap_model")


@function("accelerate.Accelerator", "accelerate.PartialState")
def _accelerator(run: Run, call: Call) -> Value | None:
    is_on_cpu = call.keywords.get("cpu") is TRUE
    may_not_place = call.get(0, "device_placement") not in (None, TRUE) or call.rest_keywords
    return None if is_on_cpu or may_not_place else placer(run, call, "accelerate")


@UNKNOWN_CALLED.listen
def _method(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    device = device_of(callee, "accelerate")
    if device is None:
        return None
    if method in _PREPARING:
        return put_all(run, device, call)
    if method in _GIVE_THEIR_ARGUMENT:
        return call.get(0, "model", "input_data")
    return harmless_call(run, call)
