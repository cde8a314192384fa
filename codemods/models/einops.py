"""einops."""

from codemods.flow.heap import Value
from codemods.flow.library import function
from codemods.flow.run import Call, Run
from codemods.flow.tensors import derived, operand_tensor
from codemods.flow.values import NONE


@function("einops.rearrange", "einops.repeat")
def _reshape(run: Run, call: Call) -> Value | None:
    tensor = operand_tensor(run, call.get(0, "tensor") or NONE, call.node)
    return tensor and derived(tensor, 1)


@function("einops.reduce")
def _reduce(run: Run, call: Call) -> Value | None:
    tensor = operand_tensor(run, call.get(0, "tensor") or NONE, call.node)
    return tensor and derived(tensor, 0)
