"""einops, and opt_einsum, which has its `einsum` too."""

from codemods.flow.heap import Value
from codemods.flow.library import function
from codemods.flow.run import Call, Run
from codemods.flow.tensors import combine, derived, operand_tensor
from codemods.flow.tracing import needs_float
from codemods.flow.values import DATA, NONE, Seq, contents
from codemods.models.torch.values import Layer, Module


@function("einops.rearrange", "einops.repeat")
def _reshape(run: Run, call: Call) -> Value | None:
    given = call.get(0, "tensor") or NONE
    if isinstance(given, Seq):  # it is stacked first
        return _together(run, call, contents(given), 1)
    tensor = operand_tensor(run, given, call.node)
    return tensor and derived(tensor, 1)


@function("einops.reduce")
def _reduce(run: Run, call: Call) -> Value | None:
    tensor = operand_tensor(run, call.get(0, "tensor") or NONE, call.node)
    return tensor and derived(tensor, 0)


@function("einops.einsum", "opt_einsum.contract", "opt_einsum.contract.contract")
def _einsum(run: Run, call: Call) -> Value | None:
    return needs_float(run, call.node, _together(run, call, call.arguments, 0))


@function("einops.pack")
def _pack(run: Run, call: Call) -> Value | None:
    given = call.get(0, "tensors")
    packed = _together(run, call, contents(given), 1) if isinstance(given, Seq) else None
    return packed and Seq([packed, DATA], kind="tuple")


@function("einops.layers.torch.Rearrange", "einops.layers.torch.Reduce")
def _layer(run: Run, call: Call) -> Value:
    return Module(None, Layer.STATELESS, "Rearrange", run.site(call.node), run.default_place)


def _together(run: Run, call: Call, operands: list[Value], rank: int) -> Value | None:
    """None if all of them may be arrays."""
    if not any(operand_tensor(run, each, call.node) for each in operands):
        return None
    return derived(combine(run, call.node, operands, strict=False), rank)
