"""What a new layer has that its owner must know of: tensors, or a mode."""

from collections.abc import Iterable
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function
from codemods.libtorch.reading.kinds import Kind, Type
from codemods.libtorch.tables import State
from codemods.source.cpp.nodes import Node


class Content(NamedTuple):
    state: State = State.NONE
    has_a_mode: bool = False


def worst_of(contents: Iterable[Content | None]) -> Content | None:
    """None if one of them is not known."""
    known = []
    for each in contents:
        if each is None:
            return None
        known.append(each)
    state = max((each.state for each in known), key=lambda each: each.value, default=State.NONE)
    return Content(state, any(each.has_a_mode for each in known))


def content_of(program: Program, built: Type, arguments: list[Node]) -> Content | None:
    """Without the layers that are put into it."""
    if built.defined is not None:
        return _of_class(program, built.defined)
    if built.kind is not Kind.MODULE:
        return Content() if built.holds_modules else None
    if _has_tensors(built.layer, _spelled_out(program, arguments)):
        return Content(State.TENSORS, built.layer not in tables.MODELESS_LAYERS)
    if built.layer in tables.LAYERS_WITH_A_MODE:
        return Content(State.MODE, has_a_mode=True)
    return Content() if built.layer else None


def _spelled_out(program: Program, arguments: list[Node]) -> str:
    """With the values of the variables among them, and the results of the helpers."""
    texts = [each.text for each in arguments]
    for argument in arguments:
        if variable := program.expressions.variable(argument):
            uses = program.references.mentions(variable)
            texts += [
                variable.initialiser.text,
                *(each.enclosing("expression_statement").text for each in uses),
            ]
        elif call := syntax.as_call(argument):
            texts += (each.body.text for each in program.expressions.targets(call))
    return "".join("".join(texts).split())


def _has_tensors(layer: str, options: str) -> bool:
    switches = tables.TENSOR_SWITCHES.get(layer)
    if switches is None:
        return layer in tables.LAYERS_WITH_TENSORS
    is_on_by_default = layer in tables.LAYERS_WITH_TENSORS
    return any(
        f".{s}(true" in options if f".{s}(" in options else is_on_by_default for s in switches
    )


def _of_class(program: Program, module: Class) -> Content | None:
    """None for a module that places itself."""
    lineage = program.classes.lineage(module)
    methods = program.names.methods_of_all(lineage)
    if any(_places_its_module(program, module, each) for each in methods):
        return None
    called = {call.name for method in methods for call in syntax.calls_in(method.node)}
    types = (program.expressions.variable_type(f) for each in lineage for f in each.fields.values())
    layers = {
        (each.element if each.arguments else each).layer for each in types if each.holds_modules
    }
    layers |= {
        each.removesuffix("Impl") for each in program.classes.library_bases(module)
    } - tables.MODULE_BASES
    layers |= {""} if "register_module" in called and not layers else set()
    layers -= tables.PLAIN_LAYERS
    has_a_mode = "is_training" in called or bool(layers - tables.MODELESS_LAYERS)
    if layers - tables.LAYERS_WITH_A_MODE or called & {"register_parameter", "register_buffer"}:
        return Content(State.TENSORS, has_a_mode)
    return Content(State.MODE if has_a_mode else State.NONE, has_a_mode)


def _places_its_module(program: Program, module: Class, method: Function) -> bool:
    """An override of `to` only passes on what its owner asks for."""
    moves = (call for call in syntax.calls_in(method.node) if call.name in tables.MOVES)
    is_building = method.name in (module.name, "reset")
    return method.name != "to" and any(
        program.placement.target(call)
        for call in moves
        if is_building or not call.receiver or program.expressions.type(call.receiver).holds_modules
    )
