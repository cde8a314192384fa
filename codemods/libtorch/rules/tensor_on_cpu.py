"""A factory in a module's method that does not take the input's device."""

import re
from collections.abc import Iterator

from codemods.edits import CannotEdit, Edit
from codemods.findings import Finding, Fix
from codemods.libtorch import tables
from codemods.libtorch.analysis.factories import Factory
from codemods.libtorch.analysis.meetings import Fate, Meeting, fate_of
from codemods.libtorch.analysis.placement import Where, find, is_on_cpu
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.rules.support import edits
from codemods.libtorch.rules.support.construction import Construction
from codemods.libtorch.rules.support.context import Context, category_of, evidence
from codemods.libtorch.rules.support.device_text import device_at
from codemods.libtorch.rules.support.safety import position
from codemods.rules.rule import attempt
from codemods.source.cpp.nodes import Node

_TESTS_THE_DEVICE = re.compile(r"cuda|cpu|gpu|device", re.IGNORECASE)


def check(context: Context) -> Iterator[Finding]:
    program = context.program
    shared: dict[tuple[Edit, ...], Fix] = {}  # one move may mend several factories
    for module, factory in _factories(context):
        node = factory.call.node
        fate = fate_of(program, [node], program.factories.rank(factory))
        meeting = fate.meeting
        if meeting is None or fate.moves or any(_is_guarded(e.operand) for e in fate.meetings):
            continue
        fix, advice = _repair(program, module, factory, fate)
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


def _repair(
    program: Program, module: Class, factory: Factory, fate: Fate
) -> tuple[Fix | None, str | None]:
    """Make it on the device if nothing speaks against that; else move it at the last moment."""
    node, meeting = factory.call.node, fate.meeting
    assert meeting is not None
    device = device_at(program, module, node, meeting)
    is_borrowed = factory.call.name == "from_blob"  # its buffer may change until it is used
    may_be_made_there = not (fate.partners or fate.cpu_uses or fate.meant or is_borrowed)
    doubt = next((f"its use at {position(e)} may need the CPU" for e in fate.unknown_uses), None)
    moves = (edit for each in fate.meetings for edit in _moved(program, module, node, each))
    moved = attempt("Move it where it meets the device", lambda: dict.fromkeys(moves))
    if device is None or not may_be_made_there or (doubt and moved[0]):
        return moved
    return attempt(f"Make it on `{device}`", lambda: _made_on(program, factory, device), doubt)


def _made_on(program: Program, factory: Factory, device: str) -> list[Edit]:
    call, options = factory.call, factory.options
    is_untyped = call.name == "tensor" and syntax.name_of(call.callee)[0] != "torch"  # as in `at::`
    has_no_room = len(call.arguments) < tables.FACTORY_ARGUMENTS[call.name][0]
    if is_untyped or has_no_room or (not options and call.name in tables.LONG_BY_DEFAULT):
        return edits.call_method(call.node, f"to({device})")
    if options is None:
        return edits.surround(call.arguments[-1], "", f", {device}")
    if program.expressions.type(options).kind is Kind.OPTIONS:
        return edits.call_method(options, f"device({device})")
    namespace = "".join(f"{each}::" for each in syntax.name_of(call.callee)[:-1]) or "at::"
    return edits.surround(options, f"{namespace}dtype(", f").device({device})")


def _moved(program: Program, module: Class, made: Node, meeting: Meeting) -> list[Edit]:
    operand = meeting.operand
    if meeting.is_written_to:
        raise CannotEdit(f"it is written to at {position(operand)}, and needed on the CPU")
    is_near = program.names.class_around(operand) is module and (
        operand.enclosing("function_definition").contains(made)
        or is_on_cpu(program.placement.of(operand))
    )
    if not is_near:
        raise CannotEdit(f"it is one of several values that come to {position(operand)}")
    if find(program.placement.of(operand), Where.UNKNOWN):
        raise CannotEdit(f"it may fail before it comes to {position(operand)}")
    if program.expressions.type(operand).kind is not Kind.TENSOR:
        raise CannotEdit(f"at {position(operand)} it is inside a container")
    device = device_at(program, module, operand, meeting)
    if device is None:
        raise CannotEdit("nothing in scope gives the device")
    return edits.call_method(operand, f"to({device})")
