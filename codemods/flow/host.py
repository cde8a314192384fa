"""Uses that work only on the CPU, such as turning a tensor into an array."""

import ast
from collections.abc import Collection

from codemods.devices.terms import DeviceKind
from codemods.flow.escapes import NEEDS_CPU, observe
from codemods.flow.facts import HostUse
from codemods.flow.heap import Cell, Value
from codemods.flow.operations import CONFLICTED
from codemods.flow.run import Call, Run
from codemods.flow.tensors import tensor_of
from codemods.flow.values import Seq, Tensor, Unknown, contents, options
from codemods.flow.waypoints import Holds
from codemods.source import Site
from codemods.source.syntax import last_name

_TAKE_LISTS = ("array", "asarray", "concatenate", "stack")


def needs_cpu(run: Run, node: ast.expr, operand: ast.expr | None, value: Value) -> None:
    """`value`, which `operand` spells, is used by `node` as only CPU data can be."""
    observe(run, value, node, NEEDS_CPU)
    if operand is None or type(operand) is ast.Constant:
        return
    if type(operand) is ast.List or type(operand) is ast.Tuple:
        if isinstance(value, Seq) and len(value.items) == len(operand.elts) and not value.more:
            for element, item in zip(operand.elts, value.items, strict=True):
                needs_cpu(run, node, element, item)
        return
    is_list = type(value) is Seq and value.kind in ("list", "tuple")
    items = [o for item in (contents(value) if is_list else [value]) for o in options(item)]
    tensors = [tensor for item in items if (tensor := _tensor(run, item))]
    # Code that converts what an object keeps knows more of that object than the analysis does.
    places = (tensor.place for tensor in tensors if not tensor.place.device.is_held)
    on_device = next((place for place in places if place.device.is_gpu), None)
    is_sure = len(tensors) == len(items) and all(tensor.parts is None for tensor in tensors)
    holds = Holds.UNKNOWN if not is_sure else Holds.TENSOR_LIST if is_list else Holds.TENSOR
    is_partly = not is_list and len(tensors) < len(items)  # a type test may have converted it
    is_partly |= not is_sure and not is_list and bool(run.conditions)  # or may have chosen the path
    # A batch that was moved as a whole may also hold strings and lists.
    is_part = type(value) is Tensor and type(value.parts) is Cell
    is_partly |= is_part and last_name(node) in _TAKE_LISTS
    if on_device is None or is_partly or run.mode.shadow or _is_guarded(run):
        kind, placed = DeviceKind.UNKNOWN, None
    else:
        kind, placed = on_device.device.evidence, on_device.site
        for listener in CONFLICTED:
            listener(run, on_device)
    if on_device is None and any(tensor.place.device.is_held for tensor in tensors):
        note_cpu_code(run)
    is_on_cpu = bool(tensors) and all(tensor.place.device.is_cpu for tensor in tensors)
    if is_on_cpu and run.unseen_caller and len(run.calls) > 1 and run.frame.path == run.path:
        run.facts.meant_for_cpu.append(run.site(operand))
    if items:
        operands = (run.site(operand), *_arguments_behind(run, operand, value))
        run.facts.host_uses.append(HostUse(run.site(node), operands, holds, kind, placed))


def note_cpu_code(run: Run) -> None:
    """A function that converts a caller's value without a copy works on the CPU throughout."""
    is_plain = not (run.conditions or run.mode.guard or run.mode.shadow)
    if is_plain and len(run.calls) == 1 and run.entry.definition:
        run.facts.meant_for_cpu.append(run.entry.definition)


def _tensor(run: Run, value: Value) -> Tensor | None:
    if type(value) is Unknown:
        return value.as_tensor if value.is_proven_in(run.conditions) else None
    return tensor_of(run, value)


def _is_guarded(run: Run) -> bool:
    return run.expects_host_data or (run.mode.guard is not None and run.mode.guard.truth is None)


def _arguments_behind(run: Run, operand: ast.expr, value: Value) -> list[Site]:
    """The arguments through which a parameter got its value, from the innermost call outwards."""
    found = []
    for frame, _, call_site in reversed(run.calls):
        if type(operand) is not ast.Name or frame.given is None or operand.id in frame.written:
            break
        call, arguments, keywords = frame.given
        if not isinstance(call, ast.Call) or operand.id not in frame.slots:
            break
        if any(type(argument) is ast.Starred for argument in call.args):
            break
        given = [
            *zip(reversed(call.args), reversed(arguments), strict=False),
            *((keyword.value, keywords.get(keyword.arg or "")) for keyword in call.keywords),
        ]
        nodes = [node for node, passed in given if passed is frame.slots[operand.id]]
        if len(nodes) != 1:
            break
        operand = nodes[0]
        found.append(Site.of(call_site.path, operand))
    return found


def converts_arguments(run: Run, call: Call, keywords: Collection[str]) -> None:
    """A library turns the positional arguments, and these keywords, into arrays."""
    if isinstance(call.node, ast.Call) and call.rest is None:
        named = [
            (k.value, call.keywords[k.arg])
            for k in call.node.keywords
            if k.arg in keywords and k.arg
        ]
        for operand, value in (*zip(call.node.args, call.arguments, strict=False), *named):
            needs_cpu(run, call.node, operand, value)
