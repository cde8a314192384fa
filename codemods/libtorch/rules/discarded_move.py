"""`tensor.to(device);` as a statement of its own."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from codemods.edits import CannotEdit, Edit
from codemods.findings import Category, Finding, Fix
from codemods.libtorch.analysis.gradients import Gradient, gradient_of
from codemods.libtorch.analysis.meetings import Fate, fate_of
from codemods.libtorch.analysis.placement import Where, find, is_on_cpu
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.analysis.ranks import least_rank
from codemods.libtorch.analysis.reaching import Slot
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Alias
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.syntax import Call
from codemods.libtorch.rules.support import edits
from codemods.libtorch.rules.support.context import Context, category_of, evidence, note
from codemods.libtorch.rules.support.safety import position
from codemods.rules.rule import attempt
from codemods.source.cpp.nodes import Node

_ADVICE = "Assign the result if the move is meant, or else delete the statement"


class _Move(NamedTuple):
    call: Call
    slot: Slot | None
    fate: Fate
    is_to_cpu: bool


def check(context: Context) -> Iterator[Finding]:
    program = context.program
    names = (name for word in ("to", "cuda", "cpu") for name in context.file.occurrences(word))
    calls = (
        call for call in map(syntax.call_named_by, names) if call and _is_discarded(program, call)
    )
    moves = {call.node: _follow(program, call) for call in calls if context.may_edit(call.node)}
    for group in _groups(moves):
        yield from _findings(program, group)


def _is_discarded(program: Program, call: Call) -> bool:
    if not call.receiver or call.node.parent.kind != "expression_statement":
        return False
    is_tensor = program.expressions.type(call.receiver).kind is Kind.TENSOR
    return (
        is_tensor
        and call.callee.kind == "field_identifier"
        and bool(program.placement.target(call))
    )


def _follow(program: Program, call: Call) -> _Move:
    slot = program.reaching.moved_slot(call.node)
    reached = program.reaching.reached_by(call.node, slot) if slot else []
    fate = fate_of(program, reached, least_rank(program, call.receiver, unless_known=1))
    return _Move(call, slot, fate, is_on_cpu(program.placement.target(call)))


def _groups(moves: dict[Node, _Move]) -> list[list[_Move]]:
    """Tensors that meet each other have to move together."""
    groups = {node: [move] for node, move in moves.items()}
    for node, move in moves.items():
        for other in (each for each in move.fate.meant if each in groups):
            if groups[other] is not groups[node]:
                joined = [*groups[node], *groups[other]]
                groups.update((each.call.node, joined) for each in joined)
    return list({id(group): group for group in groups.values()}.values())


def _findings(program: Program, group: list[_Move]) -> Iterator[Finding]:
    categories = list(filter(None, (_fault(program, move) for move in group)))
    fix: Fix | None = None
    advice: str | None = _ADVICE
    if categories:
        names = " and ".join(dict.fromkeys(f"`{each.call.receiver.text}`" for each in group))
        fix, advice = attempt(
            f"Assign the result to {names}",
            lambda: (edit for move in group for edit in _edits(program, move, group)),
            next(filter(None, (_risk(program, move) for move in group)), None),
        )
    for call, _, fate, is_to_cpu in group:
        tensor = syntax.brief(call.receiver)
        reads = [note(each, "it is read on the CPU here") for each in fate.cpu_uses[:1]]
        related = tuple(reads) if is_to_cpu else evidence(fate.meeting) if fate.meeting else ()
        yield Finding(
            min(categories, default=Category.IDIOM),
            call.node.file.site(call.node),
            tensor,
            f"the result of `{syntax.brief(call.node)}` is discarded, so `{tensor}` does not move",
            related if categories else (),
            fix,
            advice,
        )


def _fault(program: Program, move: _Move) -> Category | None:
    """None if nothing is known to go wrong."""
    before = program.placement.of(move.call.receiver)
    if move.is_to_cpu:
        away = find(before, Where.DEVICE, Where.CALLER)
        reads = [each for each in move.fate.cpu_uses if "pin_memory" not in each.text]
        return category_of(away) if away and reads else None
    is_there = all(place.where is Where.DEVICE for place in before)
    meeting = move.fate.meeting
    if meeting is None or is_there:
        return None
    is_certain = find(before, Where.CPU, Where.PINNED) is not None
    return category_of(meeting.place) if is_certain else Category.LATENT


def _edits(program: Program, move: _Move, group: list[_Move]) -> list[Edit]:
    call, slot, fate, is_to_cpu = move
    assert slot is not None  # or nothing would be known to go wrong
    variable = slot.variable
    method = syntax.function_declarator(call.node.enclosing("function_definition"))
    is_frozen = variable.is_member and bool(method.of_kind("type_qualifier"))
    if variable.has("const") or is_frozen or _may_be_a_constant(program, call.node, slot):
        raise CannotEdit(f"`{variable.name}` cannot be assigned to here")
    if variable.is_member and (
        call.receiver.kind == "field_expression" and not syntax.is_this(call.receiver.first)
    ):
        raise CannotEdit("it belongs to another object")
    if variable.is_member and program.reaching.is_registered(variable):
        raise CannotEdit("the module would go on tracking the old tensor")
    values = [each.value for each in program.references.definitions(variable)]
    values += program.references.arguments_for(variable)
    if gradient_of(program, variable, values) is not Gradient.NONE and not is_to_cpu:
        raise CannotEdit("its copy would be no leaf, and get no gradient")
    outside = [each for each in fate.meant if all(each is not m.call.node for m in group)]
    needs = (
        [each.operand for each in fate.meetings]
        if is_to_cpu
        else [*fate.cpu_uses, *fate.partners, *outside]
    )
    if needs:
        raise CannotEdit(f"it is also needed where it is, at {position(needs[0])}")
    return edits.surround(call.node, f"{call.receiver.text} = ", "")


def _may_be_a_constant(program: Program, place: Node, slot: Slot) -> bool:
    """Through an alias, as a lambda's own copy, or as a reference to a constant."""
    variable = slot.variable
    written = variable.declaration["type"]
    alias = program.names.named_type(syntax.name_of(written), written)
    if isinstance(alias, Alias) and re.search(r"const|&|\*", alias.target.parent.text):
        return True
    captures = place.enclosing("lambda_expression")
    if captures and not captures.contains(variable.node) and captures["captures"].text != "[&]":
        return True
    is_deduced = written.kind == "placeholder_type_specifier"
    if not (is_deduced and variable.is_declared_with("reference_declarator")):
        return variable.is_declared_with("pointer_declarator")
    origin = variable.declaration["right"] or variable.initialiser
    source = program.flow.container_variable(origin)
    return source is None or source.has("const") or not source.is_local


def _risk(program: Program, move: _Move) -> str | None:
    call, slot, fate, _ = move
    if program.placement.casts(call):
        return "the call also casts, so values change on the CPU too"
    if slot and not slot.field and slot.variable.is_declared_with("reference_declarator"):
        return f"`{slot.variable.name}` is a reference, so the tensor that it stands for moves too"
    if fate.unknown_uses and not move.is_to_cpu and not _always_fails(call, fate):
        return f"its use at {position(fate.unknown_uses[0])} may need it where it is"
    return None


def _always_fails(call: Call, fate: Fate) -> bool:
    """Whether no run on a GPU gets past the function, whatever else is done with the tensor."""
    block = call.node.parent.parent
    certain = (each for each in fate.meetings if each.place.where is Where.DEVICE)
    return any(
        block.contains(each.operand) and not syntax.may_be_passed_over(each.operand, block)
        for each in certain
    )
