"""A factory in a module's method that does not take the input's device."""

import re
from collections.abc import Iterator

from codemods.edits import CannotEdit, Edit
from codemods.findings import Finding, Fix
from codemods.libtorch import tables
from codemods.libtorch.analysis.factories import Factory
from codemods.libtorch.analysis.meetings import Fate, Meeting, fate_of
from codemods.libtorch.analysis.placement import Where, find
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.rules.support import edits
from codemods.libtorch.rules.support.construction import Construction
from codemods.libtorch.rules.support.context import Context, category_of, evidence
from codemods.libtorch.rules.support.safety import position
from codemods.rules.rule import attempt
from codemods.source.cpp.nodes import Node

_TESTS_THE_DEVICE = re.compile(r"cuda|cpu|gpu|device", re.IGNORECASE)
_PLACED = (Where.DEVICE, Where.CALLER)


def check(context: Context) -> Iterator[Finding]:
    program = context.program
    shared: dict[tuple[Edit, ...], Fix] = {}  # one move may mend several factories
    for module, factory in _factories(context):
        node = factory.call.node
        fate = fate_of(program, [node], program.factories.rank(factory))
        meeting = fate.meeting
        if meeting is None or fate.moves or any(_is_guarded(e.operand) for e in fate.meetings):
            continue
        fix, advice = _repair(_Devices(program, module), factory, fate)
        name = syntax.brief(factory.call.callee)
        yield Finding(
            category_of(meeting.place),
            node.file.site(node),
            name,
            f"`{name}` makes a tensor on the CPU, which meets `{syntax.brief(meeting.other)}`",
            evidence(meeting),
            fix and shared.setdefault(fix.edits, fix),
            advice,
        )


def _factories(context: Context) -> Iterator[tuple[Class, Factory]]:
    program = context.program
    for module in context.modules:
        construction = Construction(program, module)
        methods = (each for each in program.names.methods(module) if each.node.file is context.file)
        for call in (call for method in methods for call in syntax.calls_in(method.body)):
            factory = program.factories.read(call.node)
            if factory and find(program.placement.of(call.node), Where.CPU):
                is_running = not construction.is_part_of_it(call.node)
                if is_running and not _is_guarded(call.node) and context.may_edit(call.node):
                    yield module, factory


def _is_guarded(node: Node) -> bool:
    """Whether it may run only on the CPU: under a test of the device, or after one that leaves."""
    body = node.enclosing("function_definition")["body"]
    around = (each["condition"] for each in syntax.between(node, body))
    earlier = (each for each in body.of_kind("if_statement") if each.end < node.start)
    leaving = (each["condition"] for each in earlier if re.search(r"\b(return|throw)\b", each.text))
    return any(_TESTS_THE_DEVICE.search(each.text) for each in (*around, *leaving))


def _repair(devices: "_Devices", factory: Factory, fate: Fate) -> tuple[Fix | None, str | None]:
    meeting = fate.meeting
    assert meeting is not None
    device = devices.at(factory.call.node, meeting)
    is_borrowed = factory.call.name == "from_blob"
    is_needed_on_cpu = fate.partners or fate.cpu_uses or fate.meant or (is_borrowed and fate.writes)
    is_written_to = any(each.is_written_to for each in fate.meetings)
    if device and not is_needed_on_cpu and (is_written_to or not fate.has_doubts):
        doubt = fate.has_doubts and f"its use at {position(fate.unknown_uses[0])} may need the CPU"
        message = f"Make it on `{device}`"
        return attempt(message, lambda: _made_on(devices.program, factory, device), doubt or None)
    moves = (edit for each in fate.meetings for edit in _moved(devices, each))
    return attempt("Move it where it meets the device", lambda: dict.fromkeys(moves))


def _made_on(program: Program, factory: Factory, device: str) -> list[Edit]:
    call, options = factory.call, factory.options
    if call.name == "from_blob" or (options is None and call.name in tables.LONG_BY_DEFAULT):
        return edits.call_method(call.node, f"to({device})")
    if options is None:
        return edits.surround(call.arguments[-1], "", f", {device}")
    if program.expressions.type(options).kind is Kind.OPTIONS:
        return edits.call_method(options, f"device({device})")
    namespace = "".join(f"{each}::" for each in syntax.name_of(call.callee)[:-1]) or "at::"
    return edits.surround(options, f"{namespace}dtype(", f").device({device})")


def _moved(devices: "_Devices", meeting: Meeting) -> list[Edit]:
    device = devices.at(meeting.operand, meeting)
    if meeting.is_written_to:
        raise CannotEdit(f"it is written to at {position(meeting.operand)}, and needed on the CPU")
    if device is None:
        raise CannotEdit("nothing in scope gives the device")
    if devices.program.expressions.type(meeting.operand).kind is not Kind.TENSOR:
        raise CannotEdit(f"at {position(meeting.operand)} it is inside a container")
    return edits.call_method(meeting.operand, f"to({device})")


class _Devices:
    """Spells the device of a meeting at some place in a module's method."""

    def __init__(self, program: Program, module: Class) -> None:
        self.program = program
        self._module = module

    def at(self, place: Node, meeting: Meeting) -> str | None:
        candidates = (self._input(place, meeting), self._weight(place, meeting))
        return next((f"{each}.device()" for each in candidates if each), None)

    def _input(self, place: Node, meeting: Meeting) -> str | None:
        """The operand that it meets, or else a parameter that is on the same device."""
        program = self.program
        inner = place.enclosing(*syntax.CALLABLES)
        named = (each for each in meeting.other.walk() if each.kind == "identifier")
        operands = filter(None, map(program.expressions.variable, named))
        parameters = Function(inner).parameters if inner.kind == "function_definition" else []
        for variable in (*operands, *filter(None, parameters)):
            if inner.contains(variable.node) and self._is_usable(variable, place, meeting):
                return variable.name
        return None

    def _is_usable(self, variable: Variable, place: Node, meeting: Meeting) -> bool:
        program = self.program
        is_tensor = program.expressions.variable_type(variable).kind is Kind.TENSOR
        is_pointer = variable.is_declared_with("pointer_declarator")
        if not is_tensor or is_pointer or variable.declaration.contains(place):
            return False
        mentions = program.references.mentions(variable)
        # It may be undefined, or have been emptied by `std::move`.
        calls = filter(None, (syntax.call_on(e) or syntax.call_with(e) for e in mentions))
        if any(call.name in ("defined", "move") for call in calls):
            return False
        if variable.is_parameter == bool(variable.initialiser):  # it has a default, or no value
            return False
        if program.expressions.scopes.local(variable.name, place) != variable:
            return False
        places = program.placement.of_variable_at(variable, place)
        is_the_operand = program.expressions.variable(meeting.other) == variable
        is_same = meeting.place in places or (is_the_operand and variable.is_parameter)
        is_input = variable in Function(place.enclosing("function_definition")).parameters[:1]
        is_placed = bool(places) and all(each.where in _PLACED for each in places)
        return is_same or (is_placed and is_input and self._feeds_layers(meeting))

    def _feeds_layers(self, meeting: Meeting) -> bool:
        """Whether the other operand is where the module is, as its first input has to be."""
        return meeting.place in self.program.placement.of_class(self._module) or (
            meeting.place.where is Where.CALLER
            and not meeting.place.cause.enclosing("parameter_list")
        )

    def _weight(self, place: Node, meeting: Meeting) -> str | None:
        program = self.program
        function = Function(place.enclosing("function_definition"))
        is_static = any(each.text == "static" for each in function.node.children)
        if (
            is_static
            or place.enclosing("lambda_expression")
            or program.names.owner(function) is not self._module
        ):
            return None
        for member in self._module.fields.values():
            declared = program.expressions.variable_type(member)
            has_weight = declared.is_holder and declared.layer in tables.LAYERS_WITH_A_WEIGHT
            if (
                has_weight
                and self._is_always_there(member)
                and not program.expressions.scopes.local(member.name, place)
            ):
                return f"{member.name}->weight"
        return None

    def _is_always_there(self, member: Variable) -> bool:
        program = self.program
        built = [
            e.value for e in program.references.definitions(member) if not syntax.is_null(e.value)
        ]
        is_optional = any(
            syntax.may_be_passed_over(e, e.enclosing("function_definition")) for e in built
        )
        is_single = len(program.names.constructors(self._module)) == 1
        return (
            bool(built) and is_single and not is_optional and program.reaching.is_registered(member)
        )
