"""Whether a holder or a pointer may be empty. Registering an empty one throws."""

from codemods.libtorch.analysis.program import Program
from codemods.libtorch.analysis.reaching import Slot
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.references import arguments_of
from codemods.source.cpp.nodes import Node

_MAX_DEPTH = 12


def may_be_empty(program: Program, value: Node, depth: int = 0) -> bool:
    """For a container: whether one of its elements may be."""
    value = syntax.unwrapped(value)
    if syntax.is_null(value) or depth > _MAX_DEPTH:
        return True
    parts = _parts(program, value)
    return parts is None or any(may_be_empty(program, each, depth + 1) for each in parts)


def _parts(program: Program, value: Node) -> list[Node] | None:
    """The values that it is one of, or consists of. None if it may be empty in itself."""
    expressions, call = program.expressions, syntax.as_call(value)
    if value.kind == "conditional_expression":
        return [value["consequence"], value["alternative"]]
    if variable := expressions.variable(value):
        starts_empty = (
            not variable.initialiser and not expressions.variable_type(variable).is_holder
        )
        sources = program.reaching.sources(Slot(variable), value)
        return (
            None
            if starts_empty or variable.is_parameter
            else [s for s in sources if s is not variable.node]
        )
    if call and (results := expressions.results(call)):
        return results
    built = expressions.constructed(value)
    if built is None:
        if value.kind == "initializer_list":
            return value.children or None
        return call.arguments[-1:] if call and call.name in ("move", "make_pair") else []
    arguments = arguments_of(value)
    if built.kind is not Kind.MODULE:  # a container, which a size fills with empty elements
        return (
            None if any(expressions.type(e).kind is Kind.NUMBER for e in arguments) else arguments
        )
    is_made = built.is_holder or (call is not None and call.name == "make_shared")
    if not arguments and (not is_made or built.layer == "AnyModule"):
        return None
    given = [expressions.type(each) for each in arguments]
    is_copy = (
        len(given) == 1 and given[0][:3] == built[:3] and not (call and call.name == "make_shared")
    )
    is_choice = len(given) == 1 and given[0].kind is Kind.UNKNOWN and "nullptr" in value.text
    return arguments if is_copy or is_choice else []
