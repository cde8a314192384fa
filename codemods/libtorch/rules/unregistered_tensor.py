"""A tensor that a module holds, and that is neither a buffer nor a parameter."""

from collections.abc import Iterator

from codemods.edits import CannotEdit, Edit
from codemods.findings import Category, Finding
from codemods.libtorch.analysis.gradients import Gradient, gradient_of
from codemods.libtorch.analysis.meetings import Fate, fate_of
from codemods.libtorch.analysis.placement import Where, find, is_on_cpu
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.analysis.ranks import least_rank
from codemods.libtorch.analysis.sharing import borrowed_buffer, kept_view, other_holder
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Variable
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.references import is_assigned
from codemods.libtorch.rules.support.construction import Construction
from codemods.libtorch.rules.support.context import Context, category_of, evidence
from codemods.libtorch.rules.support.registration import Registration
from codemods.libtorch.rules.support.safety import cast_of, position, why_unsafe
from codemods.rules.rule import attempt
from codemods.source.cpp.nodes import Node


def check(context: Context) -> Iterator[Finding]:
    program = context.program
    members = [
        _Member(program, module, member)
        for module, member in context.members()
        if program.expressions.variable_type(member).kind is Kind.TENSOR
    ]
    stranded = {each.variable: each for each in members if each.is_stranded()}
    for each in stranded.values():
        yield each.finding(stranded)


class _Member:
    def __init__(self, program: Program, module: Class, variable: Variable) -> None:
        self._program = program
        self._module = module
        self.variable = variable
        self._handling = program.handlings.of_class(module)
        self._construction = Construction(program, module)
        definitions = program.references.definitions(variable)
        self._built = [e for e in definitions if self._construction.is_part_of_it(e.value)]
        self._rebuilt = [each for each in definitions if each not in self._built]
        reads = [each for each in program.references.mentions(variable) if not is_assigned(each)]
        self._building = list(filter(self._construction.is_part_of_it, reads))
        self._running = [each for each in reads if each not in self._building]
        self._fate = Fate()

    def is_stranded(self) -> bool:
        program, variable = self._program, self.variable
        if not self._built or program.reaching.is_registered(variable):
            return False
        places = [place for each in self._built for place in program.placement.of(each.value)]
        if not places or any(place.where is not Where.CPU for place in places):
            return False
        reading = filter(self._may_read_the_first_value, self._running)
        rank = min(least_rank(program, each.value) for each in self._built)
        self._fate = fate_of(program, reading, rank)
        return bool(self._fate.meetings) and not self._may_be_moved_by_hand()

    def _may_be_moved_by_hand(self) -> bool:
        program = self._program
        moves = [
            *fate_of(program, self._running, 1).moves,
            *program.reaching.aliases(self.variable),
        ]
        uses = program.flow.uses_of(self.variable)
        return bool(moves) or any(use.name in ("set_data", "load") for use in uses)

    def _may_read_the_first_value(self, mention: Node) -> bool:
        reaching = self._program.reaching
        slot = reaching.slot(mention)
        if slot is None or reaching.may_be_a_placeholder(slot, mention):
            return False
        is_reached = any(each.value in reaching.sources(slot, mention) for each in self._built)
        return is_reached and not any(self._may_precede(e.value, mention) for e in self._rebuilt)

    def _may_precede(self, value: Node, mention: Node) -> bool:
        """Whether a call may put a placed tensor in its stead before it is read there."""
        reads_it = any(map(value.contains, self._program.references.mentions(self.variable)))
        is_placed = any(each.where is not Where.CPU for each in self._program.placement.of(value))
        is_later = (
            value.enclosing("function_definition").contains(mention) and value.start > mention.start
        )
        return is_placed and not reads_it and not is_later

    def finding(self, stranded: dict[Variable, "_Member"]) -> Finding:
        name, meeting = self.variable.name, self._fate.meeting
        assert meeting is not None
        gradient = gradient_of(self._program, self.variable, [each.value for each in self._built])
        is_buffer = gradient is Gradient.NONE
        role = "buffer" if is_buffer else "parameter"
        gains = "a checkpoint key" if is_buffer else "a checkpoint key and a trained parameter"
        registration = Registration(
            self._program, self._module, self.variable, f"register_{role}", self._built
        )
        fix, advice = attempt(
            f"{registration.action} as a {role}",
            lambda: self._edits(registration, gradient, stranded),
            why_unsafe(self._program.placement, self._handling, gains, False) or self._risk(),
        )
        is_moved = find(self._program.placement.of_class(self._module), Where.DEVICE)
        place = self._built[-1].target
        return Finding(
            Category.CRASH if is_moved else category_of(meeting.place),
            place.file.site(place),
            f"{self._module.name}::{name}",
            f"`{name}` is never registered, so moving `{self._module.name}` leaves it on the CPU. "
            f"Registering it adds {gains}",
            evidence(meeting),
            fix,
            advice,
        )

    def _risk(self) -> str | None:
        if self._rebuilt:
            where = position(self._rebuilt[0].target)
            return (
                f"it is assigned again at {where}, and the module goes on tracking the old tensor"
            )
        if self._fate.unknown_uses:
            return f"its use at {position(self._fate.unknown_uses[0])} may need it on the CPU"
        return None

    def _edits(
        self, registration: Registration, gradient: Gradient, stranded: dict[Variable, "_Member"]
    ) -> Iterator[Edit]:
        program = self._program
        if gradient is Gradient.UNCLEAR:
            raise CannotEdit("it may not be a leaf that requires gradients")
        if cast := cast_of(program.placement, self._handling):
            raise CannotEdit(f"the cast at {position(cast)} would change its dtype")
        if is_on_cpu(program.placement.of_class(self._module)):
            raise CannotEdit("the module has to be moved too")
        left_behind = (e for e in self._fate.partners if not self._comes_along(e, stranded))
        if need := next(iter([*self._fate.cpu_uses, *left_behind]), None):
            raise CannotEdit(f"it is needed on the CPU at {position(need)}")
        self._require_lasting()
        self._require_its_own()
        yield from registration.edits()

    def _require_lasting(self) -> None:
        """A value that it is given later has to be on the device by itself."""
        placement = self._program.placement
        for each in self._rebuilt:
            if not find(placement.of(each.value), Where.DEVICE, Where.CALLER):
                raise CannotEdit(f"it is replaced at {position(each.target)}")
        for call in filter(None, map(syntax.call_with, self._building)):
            if call.name == "tie":
                raise CannotEdit(f"it is replaced at {position(call.node)}")

    def _require_its_own(self) -> None:
        program, values = self._program, [each.value for each in self._built]
        for value in values:
            if other := other_holder(program, self.variable, value):
                raise CannotEdit(f"it is the same tensor as `{other.name}`, which would move too")
        if sharer := borrowed_buffer(program, values) or kept_view(
            program, self.variable, self._building
        ):
            raise CannotEdit(f"its memory is shared at {position(sharer)}, which a move would end")

    def _comes_along(self, partner: Node, stranded: dict[Variable, "_Member"]) -> bool:
        """Whether an operand is made of nothing but members that are registered with this one."""
        places = self._program.placement.of(partner)
        made = [each.value for member in stranded.values() for each in member._built]
        origins = {place.cause for value in made for place in self._program.placement.of(value)}
        return all(place.cause in origins for place in places)
