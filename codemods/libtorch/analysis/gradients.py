"""Whether a tensor requires gradients, which decides what it may be registered or assigned as."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from codemods.libtorch import tables
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Variable
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_SWITCHES = ("requires_grad", "requires_grad_", "set_requires_grad")


class Gradient(Enum):
    NONE = auto()
    LEAF = auto()
    UNCLEAR = auto()  # computed from such a tensor, or switched by a value that is not known


def gradient_of(program: Program, variable: Variable, values: Iterable[Node]) -> Gradient:
    """`values` are those that the variable is given."""
    on_it = filter(None, map(syntax.call_on, program.references.mentions(variable)))
    statements = [call for call in on_it if call.node.parent.kind == "expression_statement"]
    found = {_switched(call) for call in statements if call.name in _SWITCHES}
    found |= {_of_value(program, value, {variable}) for value in values}
    return max(found, key=lambda each: each.value, default=Gradient.NONE)


def _switched(call: Call) -> Gradient:
    setting = call.arguments[0].text if call.arguments else "true"
    return {"true": Gradient.LEAF, "false": Gradient.NONE}.get(setting, Gradient.UNCLEAR)


def _of_value(program: Program, value: Node, seen: set[Variable]) -> Gradient:
    value = syntax.unwrapped(value.first if value.kind in syntax.LISTS else value)
    call, variable = syntax.as_call(value), program.expressions.variable(value)
    if call and call.name in _SWITCHES:
        return _switched(call)
    if call and call.name == "detach":
        return Gradient.NONE
    if variable and variable not in seen:
        seen.add(variable)
        given = [each.value for each in program.references.definitions(variable)]
        found = {_of_value(program, each, seen) for each in given}
        found.add(gradient_of(program, variable, ()))
        return max(found, key=lambda each: each.value)
    parts = {_of_value(program, each, seen) for each in _parts(program, value)} - {Gradient.NONE}
    is_made_here = call is not None and (
        call.name in tables.FACTORY_ARGUMENTS or call.name in tables.OPTION_SETTERS
    )
    if parts == {Gradient.LEAF} and is_made_here:
        return Gradient.LEAF
    return Gradient.UNCLEAR if parts else Gradient.NONE


def _parts(program: Program, value: Node) -> Iterator[Node]:
    if call := syntax.as_call(value):
        yield from filter(None, [call.receiver, *call.arguments])
        for target in program.expressions.targets(call):
            if not target.node.contains(value):
                yield from syntax.returned_values(target.node)
    elif not syntax.name_of(value):
        yield from value.children
