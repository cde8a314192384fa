"""A layer that a module holds, and never registers."""

from collections.abc import Iterator
from functools import cached_property

from codemods.edits import CannotEdit, Edit
from codemods.findings import Category, Finding
from codemods.libtorch.analysis.contents import Content, content_of
from codemods.libtorch.analysis.flow import How
from codemods.libtorch.analysis.meetings import Fate, fate_of
from codemods.libtorch.analysis.ownership import Ownership
from codemods.libtorch.analysis.placement import ON_CPU, Place, Where, find
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Variable
from codemods.libtorch.rules.support.construction import Construction
from codemods.libtorch.rules.support.context import Context, note
from codemods.libtorch.rules.support.registration import Registration
from codemods.libtorch.rules.support.safety import position, why_unsafe
from codemods.libtorch.rules.support.siblings import Siblings
from codemods.libtorch.tables import State
from codemods.rules.rule import attempt
from codemods.source.cpp.nodes import Node

_VERB = "register_module"


def check(context: Context) -> Iterator[Finding]:
    program = context.program
    ownership = Ownership(program)
    for module, member in context.members():
        declared = program.expressions.variable_type(member)
        content = ownership.of_variable(member) if declared.holds_modules else None
        if content == Content() and Siblings(program, module).slip_for(member, _VERB):
            content = content_of(program, declared, [])  # the slip may have left it unbuilt
        if content and content.state is not State.NONE:
            yield from _Layer(
                program, module, member, content, ownership.fillings(member)
            ).findings()


class _Layer:
    def __init__(
        self,
        program: Program,
        module: Class,
        member: Variable,
        content: Content,
        fillings: list[Node],
    ) -> None:
        self._program = program
        self._module = module
        self._member = member
        self._content = content
        self._fillings = fillings
        self._type = program.expressions.variable_type(member)
        self._handling = program.handlings.of_class(module)
        self._construction = Construction(program, module)
        self._definitions = program.references.definitions(member)
        self._registration = Registration(
            program, module, member, _VERB, self._definitions, fillings
        )
        uses = program.flow.uses_of(member)
        self._running = [u for u in uses if not self._construction.is_part_of_it(u.node)]
        computing = (u for u in self._running if u.how is How.METHOD and self._computes(u.name))
        self._calls = [use.node for use in computing]
        self._weights = fate_of(program, [u.node for u in self._running if u.how is How.FIELD], 1)
        self._uses = [*self._calls, *(each.operand for each in self._weights.meetings)]

    def _computes(self, method: str) -> bool:
        return method == "forward" or bool(
            self._type.defined and self._program.classes.methods_named(self._type.defined, method)
        )

    def findings(self) -> Iterator[Finding]:
        name, handling = self._member.name, self._handling
        if self._stays_on_purpose():
            return
        moved = find(self._program.placement.of_class(self._module), Where.DEVICE)
        if self._content.state is State.MODE:
            if handling.is_in_sight and not handling.mode_switches:
                return
            category, effect = Category.IDIOM, "`eval()` does not reach it"
            gains = "a checkpoint key"
            notes = [note(each, "the mode is switched here") for each in handling.mode_switches[:1]]
        else:
            category = Category.CRASH if moved else Category.LATENT
            if moved and self._cpu_input() and not self._results.meetings:
                category = Category.IDIOM  # it works, on the CPU
            effect = f"moving `{self._module.name}` leaves it on the CPU"
            gains = "checkpoint keys and trained parameters"
            notes = [note(moved.cause, "the module is moved here")] if moved else []
        own = self._program.handlings.of_variable(self._member)  # which takes in its owner's
        unsafe = why_unsafe(self._program.placement, own, gains, self._content.has_a_mode)
        if moved and not unsafe and self._may_work_on_the_cpu():
            unsafe = "its input cannot be traced, and may be on the CPU"
        fix, advice = attempt(self._registration.action, lambda: self._edits(moved), unsafe)
        slip = self._registration.slip
        place = slip.call.node if slip else self._built_at()
        yield Finding(
            category,
            place.file.site(place),
            f"{self._module.name}::{name}",
            f"`{name}` is never registered, so {effect}. Registering it adds {gains}",
            (*notes, note(self._uses[0], f"`{name}` runs here")),
            fix,
            advice,
        )

    def _built_at(self) -> Node:
        values = (each for each in self._definitions if not syntax.is_null(each.value))
        built = [each.target for each in values if each.target is not self._member.node]
        built += self._fillings if self._type.arguments else []
        return built[0] if built else self._member.node

    def _inputs(self) -> list[Place]:
        calls = filter(None, map(syntax.as_call, self._calls))
        placement = self._program.placement
        return [
            p for call in calls for each in call.arguments[:1] for p in placement.of_operand(each)
        ]

    def _cpu_input(self) -> Place | None:
        inputs = self._inputs()
        return None if find(inputs, Where.DEVICE, Where.MEANT) else find(inputs, *ON_CPU)

    def _may_work_on_the_cpu(self) -> bool:
        inputs = self._inputs()
        is_untraced = find(inputs, Where.UNKNOWN) and not find(inputs, Where.DEVICE, Where.MEANT)
        return bool(is_untraced) and not self._results.meetings

    @cached_property
    def _results(self) -> Fate:
        return fate_of(self._program, self._calls, 1)

    def _stays_on_purpose(self) -> bool:
        """Unused, fed from the CPU, or followed by a move of its result or its weights."""
        inputs = self._inputs()
        pinned = (each.cause for each in inputs if each.where is Where.PINNED)
        if not self._uses or any(map(self._is_inside, pinned)):
            return True
        if self._weights.moves or self._weights.cpu_uses:
            return True
        if find(inputs, Where.DEVICE):
            return False
        is_untraced = find(inputs, Where.UNKNOWN) is not None
        near = (each for each in self._results.moves if is_untraced or self._is_inside(each))
        moves = filter(None, map(syntax.as_call, near))
        return any(not find(self._program.placement.target(each), Where.PINNED) for each in moves)

    def _is_inside(self, node: Node) -> bool:
        return self._program.names.class_around(node) in self._program.classes.family(self._module)

    def _edits(self, moved: Place | None) -> Iterator[Edit]:
        on_cpu = self._cpu_input()
        if moved and on_cpu and self._content.state is State.TENSORS:
            raise CannotEdit(f"its input from {position(on_cpu.cause)} has to be moved too")
        layer = self._type.element if self._type.arguments else self._type
        if not layer.is_shared:
            raise CannotEdit("only a module holder or a `std::shared_ptr` can be registered")
        lineage = self._program.classes.lineage(layer.defined) if layer.defined else []
        if hiding := next((each for each in lineage if each.hides_its_bases), None):
            raise CannotEdit(f"`{hiding.name}` does not derive publicly")
        yield from self._registration.edits()
