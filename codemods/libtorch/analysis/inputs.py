"""What a function shows about the device of a parameter, by what it does with it."""

from collections.abc import Iterator
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.references import References
from codemods.source.cpp.nodes import Node

_OPERATIONS = ("binary_expression", "parenthesized_expression", "unary_expression")


class Treatment(NamedTuple):
    layers: list[Node]  # those with weights that it reaches
    may_be_moved: bool  # then it need not arrive where they are


def treatment_of(
    expressions: Expressions, references: References, parameter: Variable
) -> Treatment:
    """It takes in all that is computed from the parameter, in whatever order."""
    derived, layers, may_be_moved = [parameter], [], False
    for variable in derived:
        for node in (e for m in references.mentions(variable) for e in _computed(expressions, m)):
            call = syntax.call_with(node)
            module = call and expressions.called_module(call)
            layer = expressions.type(module).layer if module else ""
            if module and (layer in tables.LAYERS_WITH_TENSORS or layer == "Sequential"):
                layers.append(module)
            elif call and not layer and not _is_operation(expressions, call):
                may_be_moved |= call.node.parent.kind != "expression_statement" and not module
            if (move := syntax.call_on(node)) and move.name in tables.MOVES:
                may_be_moved |= _leads_away(expressions, move, derived)
            is_assigned = node.parent.kind == "assignment_expression"
            holder = expressions.variable(node.parent["left"]) if is_assigned else None
            holder = holder or expressions.initialised_by(node)
            derived += [holder] if holder and holder.is_local and holder not in derived else []
    return Treatment(layers, may_be_moved)


def _computed(expressions: Expressions, node: Node) -> Iterator[Node]:
    """The expression, and those around it that are on its device."""
    while expressions.type(node).kind in (Kind.TENSOR, Kind.SEQUENCE, Kind.UNKNOWN):
        yield node
        listed = node.parent if node.parent.kind == "initializer_list" else node
        call = syntax.call_on(node) or syntax.call_with(listed)
        if call and (_is_operation(expressions, call) or expressions.called_module(call)):
            node = call.node
        elif node.parent.kind in _OPERATIONS:
            node = node.parent
        else:
            return


def _is_operation(expressions: Expressions, call: syntax.Call) -> bool:
    is_method = expressions.type(call.receiver).kind is Kind.TENSOR
    is_packing = call.name in ("get", "make_tuple", "move")
    return is_method or is_packing or expressions.torch_function(call) is not None


def _leads_away(expressions: Expressions, move: syntax.Call, sources: list[Variable]) -> bool:
    target = move.node["arguments"].first
    is_own = any(expressions.variable(each) in sources for each in target.walk())
    is_cast = expressions.type(target).kind is Kind.DTYPE
    return not (is_own or is_cast or move.name == "cpu" or "CPU" in target.text)
