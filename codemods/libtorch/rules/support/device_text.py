"""Spells the device of a meeting at some place in a module's method."""

from codemods.libtorch import tables
from codemods.libtorch.analysis.emptiness import may_be_empty
from codemods.libtorch.analysis.meetings import Meeting
from codemods.libtorch.analysis.placement import ON_CPU, Where, find
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.reading.kinds import Kind
from codemods.source.cpp.nodes import Node

_PLACED = (Where.DEVICE, Where.CALLER)
_BRANCHES = ("if_statement", "switch_statement", "conditional_expression")


def device_at(program: Program, module: Class, place: Node, meeting: Meeting) -> str | None:
    tensor = _input(program, module, place, meeting) or _weight(program, module, place, meeting)
    return tensor and f"{tensor}.device()"


def _input(program: Program, module: Class, place: Node, meeting: Meeting) -> str | None:
    """The operand that it meets, or else a parameter that is on the same device."""
    inner = place.enclosing(*syntax.CALLABLES)
    named = (each for each in meeting.other.walk() if each.kind == "identifier")
    operands = filter(None, map(program.expressions.variable, named))
    parameters = Function(inner).parameters if inner.kind == "function_definition" else []
    for variable in (*operands, *filter(None, parameters)):
        is_first = variable in parameters[:1]
        if not inner.contains(variable.node) or not _is_defined(program, variable, place, is_first):
            continue
        places = program.placement.of_variable_at(variable, place)
        is_met = variable == program.expressions.variable(meeting.other) and variable.is_parameter
        is_met = is_met and not program.references.definitions(variable)
        if is_met or (meeting.place in places and not find(places, *ON_CPU, Where.MEANT)):
            return variable.name
        is_placed = bool(places) and all(each.where in _PLACED for each in places)
        if is_first and is_placed and _is_with_the_layers(program, module, meeting):
            return variable.name
    return None


def _is_defined(program: Program, variable: Variable, place: Node, is_the_input: bool) -> bool:
    """Whether it is a tensor in scope. One that is undefined, or moved from, has no device."""
    is_tensor = program.expressions.variable_type(variable).kind is Kind.TENSOR
    is_in_scope = program.expressions.scopes.local(variable.name, place) == variable
    if not is_tensor or not is_in_scope or variable.is_declared_with("pointer_declarator"):
        return False
    is_required = variable.is_parameter and not variable.initialiser
    is_set = not variable.is_parameter and program.reaching.is_set_before(variable, place)
    if not (is_required or is_set) or variable.declaration.contains(place):
        return False
    mentions = program.references.mentions(variable)
    calls = filter(None, (syntax.call_on(each) or syntax.call_with(each) for each in mentions))
    if any(call.name in ("defined", "move") for call in calls):
        return False
    computing = (
        e
        for e in mentions
        if e.parent.kind in ("binary_expression", "field_expression", *syntax.LISTS)
    )
    return is_the_input or any(not _is_in_a_branch(each, place) for each in computing)


def _is_in_a_branch(use: Node, place: Node) -> bool:
    around = syntax.common_ancestor(use, place)
    is_other_side = syntax.exclude_each_other(use, place)
    return is_other_side or any(each.kind in _BRANCHES for each in syntax.between(use, around))


def _is_with_the_layers(program: Program, module: Class, meeting: Meeting) -> bool:
    """Whether the other operand is where the module is."""
    is_unseen = meeting.place.where is Where.CALLER
    is_of_a_layer = is_unseen and not meeting.place.cause.enclosing("parameter_list")
    return is_of_a_layer or meeting.place in program.placement.of_class(module)


def _weight(program: Program, module: Class, place: Node, meeting: Meeting) -> str | None:
    function = Function(place.enclosing(*syntax.CALLABLES))
    is_method = (
        function.node.kind == "function_definition" and program.names.owner(function) is module
    )
    if not is_method or function.name in module.static_methods:
        return None
    for member in module.fields.values():
        declared = program.expressions.variable_type(member)
        weight = tables.WEIGHTS.get(declared.layer) if declared.is_holder else None
        is_hidden = program.expressions.scopes.local(member.name, place)
        if weight and not is_hidden and _goes_with_its_owner(program, module, member):
            return f"{member.name}->{weight}"
    return None


def _goes_with_its_owner(program: Program, module: Class, member: Variable) -> bool:
    """Whether the layer is always built, is registered, and is never moved on its own."""
    built = [e.value for e in program.references.definitions(member) if not syntax.is_null(e.value)]
    if not built or len(program.names.constructors(module)) != 1:
        return False
    if any(
        syntax.may_be_passed_over(each, each.enclosing("function_definition")) for each in built
    ):
        return False
    is_moved = any(use.name == "to" for use in program.flow.uses_of(member))
    is_optional = any(may_be_empty(program, each) for each in built)
    return program.reaching.is_registered(member) and not is_moved and not is_optional
