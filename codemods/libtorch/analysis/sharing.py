"""Who else holds a tensor member, or its memory. A module's move would be felt there."""

from collections.abc import Iterable

from codemods.libtorch import tables
from codemods.libtorch.analysis.flow import How
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Variable
from codemods.source.cpp.nodes import Node

_MAX_CALLERS = 3


def other_holder(
    program: Program, member: Variable, value: Node, depth: int = 0
) -> Variable | None:
    """A variable that is the same tensor, and is still used. A module moves its own in place."""
    value = value.first if value.kind in syntax.LISTS else value
    call = syntax.as_call(value)
    value = call.arguments[0] if call and call.name == "move" else value
    other = program.expressions.variable(value)
    if other is None or other == member:
        return None
    later = (each for each in program.references.mentions(other) if each.start > value.start)
    is_used = any(use.how is not How.STORED for use in program.flow.uses(later))
    if not other.is_local or depth > _MAX_CALLERS or (depth and is_used):
        return other
    given = program.references.arguments_for(other)
    return next(filter(None, (other_holder(program, member, e, depth + 1) for e in given)), None)


def borrowed_buffer(program: Program, values: Iterable[Node]) -> Node | None:
    """A `from_blob` whose result is kept without a copy."""
    calls = (call for value in values for call in syntax.calls_in(value))
    blobs = (call.node for call in calls if call.name == "from_blob")
    return next((each for each in blobs if _member_keeping(program, each)), None)


def kept_view(program: Program, member: Variable, mentions: Iterable[Node]) -> Node | None:
    """Where another member keeps a view of it, or a pointer into it."""
    keepers = ((each, _member_keeping(program, each)) for each in mentions)
    return next((each for each, keeper in keepers if keeper not in (None, member)), None)


def _member_keeping(program: Program, tensor: Node) -> Variable | None:
    view = _widest_view(tensor)
    view = view.parent if view.parent.kind in syntax.LISTS else view
    holder = program.expressions.initialised_by(view)
    if view.parent.kind == "assignment_expression" and view.role == "right":
        holder = program.expressions.variable(view.parent["left"])
    return holder if holder and holder.is_member else None


def _widest_view(node: Node) -> Node:
    while True:
        call = syntax.call_on(node)
        if call and call.name in tables.VIEWS | tables.NEEDING_CPU:
            node = call.node
        elif node.parent.kind == "subscript_expression":
            node = node.parent
        else:
            return node
