"""When registering a member changes nothing but its device."""

from collections.abc import Sequence

from codemods.edits import CannotEdit
from codemods.libtorch.analysis.handling import Handling
from codemods.libtorch.analysis.placement import Placement
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function
from codemods.source.cpp.nodes import Node

_DEEDS = {
    "save": "saves the module",
    "load": "loads the module",
    "parameters": "uses its `parameters()`",
    "named_parameters": "uses its `named_parameters()`",
    "clone": "clones the module",
}


def position(node: Node) -> str:
    return f"{node.file.path}:{node.file.line_of_byte(node.start)}"


def cast_of(placement: Placement, handling: Handling) -> Node | None:
    moves = filter(None, map(syntax.as_call, handling.moves))
    return next((each.node for each in moves if placement.casts(each)), None)


def why_unsafe(
    placement: Placement, handling: Handling, gains: str, has_a_mode: bool
) -> str | None:
    """`gains` says what registering adds."""
    for name, deed in _DEEDS.items():
        if node := handling.does(name):
            return f"it adds {gains}, and {position(node)} {deed}"
    if not handling.is_in_sight:
        return f"it adds {gains}, and code that is not here may save, load or optimise the module"
    if handling.inspections:
        where = position(handling.inspections[0].node)
        return f"it adds {gains}, which the use of the module at {where} may depend on"
    if cast := cast_of(placement, handling):
        return f"the cast at {position(cast)} will now reach it"
    if has_a_mode and handling.mode_switches:
        return f"the change of mode at {position(handling.mode_switches[0])} will now reach it"
    return None


def require_sound_clones(program: Program, module: Class, writes: Sequence[Node]) -> None:
    """`clone` calls `reset` on a copy, and needs it to build and register all anew."""
    clone = program.handlings.of_class(module).does("clone")
    in_reset = (Function(each.enclosing("function_definition")).name == "reset" for each in writes)
    if clone and program.classes.is_cloneable(module) and not (writes and all(in_reset)):
        raise CannotEdit(f"it has to be built in `reset()`, for the clone at {position(clone)}")
