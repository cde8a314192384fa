"""Follows a tensor that is on the CPU, and all that is computed from it, to what it meets."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.placement import ON_CPU, Place, Places, Where, find, is_on_cpu
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.analysis.ranks import rank_after
from codemods.libtorch.analysis.reaching import Slot
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Function, Variable
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.references import is_assigned
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_CARRIERS = ("parenthesized_expression", "unary_expression", "conditional_expression")
_PACKERS = ("get", "make_optional", "make_pair", "make_tuple", "move")
_ANY_DEVICE = ("copy_", "save", "print", "is_same")
_INDEXING = ("index", "index_put_")


class Meeting(NamedTuple):
    operand: Node  # the expression that is on the CPU
    other: Node  # the tensor or the module that is not
    place: Place  # of the other
    is_written_to: bool = False  # then moving the operand would lose the result


@dataclass
class Fate:
    meetings: list[Meeting] = field(default_factory=list)
    partners: list[Node] = field(default_factory=list)  # operands that are on the CPU with it
    meant: list[Node] = field(default_factory=list)  # discarded moves of operands that it meets
    moves: list[Node] = field(default_factory=list)
    cpu_uses: list[Node] = field(default_factory=list)
    unknown_uses: list[Node] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)  # in place

    @property
    def meeting(self) -> Meeting | None:
        """The one that is surest to fail."""
        return min(self.meetings, key=lambda each: each.place.where.value, default=None)


def fate_of(program: Program, expressions: Iterable[Node], rank: int) -> Fate:
    """`rank` is the least that the tensor has."""
    follower = _Follower(program)
    for each in expressions:
        follower.carry(each, rank)
    seen = follower.run()
    fate = follower.fate
    fate.partners = [each for each in fate.partners if each not in seen]
    return fate


class _Follower:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._expressions = program.expressions
        self.fate = Fate()
        self._pending: list[tuple[Node, int, tuple[Node, ...]]] = []
        self._calls: tuple[Node, ...] = ()  # those that it has been followed into

    def carry(self, node: Node, rank: int) -> None:
        self._pending.append((node, rank, self._calls))

    def run(self) -> set[Node]:
        """Returns the expressions that it has passed through."""
        seen: set[tuple[Node, ...]] = set()
        for node, rank, calls in self._pending:
            if (key := (node, *calls[-1:])) not in seen:
                self._calls = calls
                seen.add(key)
                self._follow(node, rank)
        return {key[0] for key in seen}

    def _follow(self, node: Node, rank: int) -> None:
        parent = node.parent
        if parent.kind == "expression_statement" or is_assigned(node):
            return
        if variable := self._expressions.initialised_by(node):
            self._store(node, Slot(variable), rank)
        elif parent.kind == "init_declarator":
            for name in syntax.declared_names(parent["declarator"]):
                self._store(node, Slot(Variable(name)), rank)
        elif parent.kind in _CARRIERS:
            self.carry(parent, rank)
        elif call := syntax.call_on(node):
            self._as_receiver(call, node, rank)
        elif parent.kind in ("binary_expression", "assignment_expression"):
            self._as_operand(node, rank)
        elif parent.kind == "subscript_expression":
            self._index(node, parent["indices"].children, parent, rank)
        elif parent.kind == "subscript_argument_list":
            self._as_index(parent.parent["argument"])
        elif parent.kind in syntax.LISTS:
            self._as_argument(node, rank)
        elif parent.kind == "return_statement":
            self._return(node, rank)
        else:
            self.fate.unknown_uses.append(node)

    def _store(self, value: Node, slot: Slot | None, rank: int) -> None:
        if slot is None or not (slot.variable.is_local or slot.variable.is_member):
            self.fate.unknown_uses.append(value)
            return
        reaching = self._program.reaching
        self.fate.moves += reaching.aliases(slot.variable)
        for reader in reaching.reached_by(value, slot):
            if reaching.may_be_a_placeholder(slot, reader):
                self.fate.unknown_uses.append(reader)
            else:
                self.carry(reader, rank)

    def _as_operand(self, node: Node, rank: int) -> None:
        operation = node.parent
        operator, left = operation["operator"].text, operation["left"]
        other = operation["right"] if node is left else left
        if operator == "=" and (tie := syntax.as_call(left)) and tie.name == "tie":
            for slot in filter(None, map(self._program.reaching.slot, tie.arguments)):
                self._store(node, slot, rank)
        elif operator == "=":
            # Assigning to an element or a slice copies, which may cross devices.
            if (
                self._program.reaching.slot(left)
                or self._expressions.type(left).kind is not Kind.TENSOR
            ):
                self._store(node, self._program.reaching.slot(left), rank)
        elif operator != "<<":
            is_in_place = operation.kind == "assignment_expression" and node is left
            self._meet(node, [other], operation, rank, is_written_to=is_in_place)

    def _meet(
        self,
        node: Node,
        others: Iterable[Node],
        result: Node,
        rank: int,
        *,
        is_written_to: bool = False,
        after: int | None = None,
    ) -> None:
        if is_written_to:
            self.fate.writes.append(result)
        placed = [(other, places) for other in others if (places := self._places_of(other))]
        # In a function that others call too, the other operand may be elsewhere for this call.
        doubtful = (*ON_CPU, Where.MEANT, Where.UNKNOWN) if self._calls else ()
        sure = (each for each in placed if not find(each[1], *doubtful))
        away = ((other, find(places, Where.DEVICE, Where.CALLER)) for other, places in sure)
        meetings = [Meeting(node, other, place, is_written_to) for other, place in away if place]
        if meetings and (rank > 0 or is_written_to):
            self.fate.meetings += meetings
        for other, places in placed:
            if meant := find(places, Where.MEANT):
                self.fate.meant.append(meant.cause)
            elif not meetings and not is_on_cpu(places):
                self.fate.unknown_uses.append(other)
            elif not meetings and not self._is_scalar(other):
                self.fate.partners.append(other)
        if not meetings:
            self.carry(result, rank if after is None else after)

    def _places_of(self, operand: Node) -> Places:
        """A layer with weights needs its input beside them."""
        given = self._expressions.type(operand)
        call = syntax.call_on(operand)
        is_run = call is not None and self._expressions.called_module(call) is operand
        if given.kind not in (Kind.MODULE, Kind.SCRIPT) and not is_run:
            return self._program.placement.of_operand(operand)
        is_plain = given.layer in tables.PLAIN_LAYERS or given.layer in tables.LAYERS_WITH_A_MODE
        return () if is_plain else self._program.placement.of_module(operand)

    def _is_scalar(self, node: Node) -> bool:
        factory = self._program.factories.read(node)
        return factory is not None and self._program.factories.rank(factory) == 0

    def _as_receiver(self, call: Call, node: Node, rank: int) -> None:
        name = call.name
        if name in tables.MOVES:
            is_cast = not self._program.placement.target(call)
            if is_cast:
                self.carry(call.node, rank)
            elif not self._program.reaching.moved_slot(call.node):
                self.fate.moves.append(call.node)
        elif name in tables.NEEDING_CPU:
            self.fate.cpu_uses.append(call.node)
        elif name in _INDEXING:
            indices = call.arguments[0].children if call.arguments else []
            self._index(node, indices, call.node, rank)
        elif name in _ANY_DEVICE:
            self.fate.writes += [call.node] * name.endswith("_")
        elif name not in tables.GIVING_NO_TENSOR:
            others = [] if name in tables.TAKING_ONLY_A_SHAPE else call.arguments
            self._compute(call, node, others, rank)

    def _index(self, node: Node, indices: list[Node], result: Node, rank: int) -> None:
        """A CPU index is always allowed, and one on a GPU only in a tensor that is there."""
        tensors = [each for each in indices if self._expressions.type(each).kind is Kind.TENSOR]
        away = [each for each in tensors if not is_on_cpu(self._program.placement.of(each))]
        is_put = result.parent.kind == "expression_statement" or is_assigned(result)
        kept = sum(any(word in each.text for word in ("Slice", "None")) for each in indices)
        if result.kind == "subscript_expression" and away:
            self.fate.unknown_uses.append(result)  # `[]` reads the one number in its index
        elif away:
            self._meet(node, away, result, rank, is_written_to=is_put)
        elif is_put:
            self.fate.writes.append(result)
        else:
            self.carry(result, max(rank - len(indices) + kept, 0))

    def _as_index(self, indexed: Node) -> None:
        if is_on_cpu(self._program.placement.of_operand(indexed)):
            self.fate.partners.append(indexed)

    def _as_argument(self, node: Node, rank: int) -> None:
        listed = node.parent
        outer = listed if listed.kind == "initializer_list" else node
        call = syntax.call_with(outer)
        is_torch = call is not None and self._is_operation(call)
        if call and is_torch and call.name in _INDEXING:
            self._as_index(call.receiver)
        elif call and is_torch:
            given = (each.children if each is listed else [each] for each in call.arguments)
            others = [call.receiver, *(each for group in given for each in group)]
            if call.name not in (*_ANY_DEVICE, *tables.TAKING_ONLY_A_SHAPE):
                self._compute(call, node, [e for e in others if e and e is not node], rank)
        elif outer is listed or self._expressions.initialised_by(listed):
            self.carry(listed, rank)
        elif call:
            self._hand_over(call, node, rank)
        else:
            self.fate.unknown_uses.append(node)

    def _is_operation(self, call: Call) -> bool:
        if call.receiver:
            return self._expressions.type(call.receiver).kind is Kind.TENSOR
        return self._expressions.torch_function(call) is not None

    def _hand_over(self, call: Call, node: Node, rank: int) -> None:
        module, targets = self._expressions.called_module(call), self._expressions.targets(call)
        # Its class may be on a device for the sake of another object.
        is_away = not module or find(self._places_of(module), Where.DEVICE, Where.CALLER)
        if targets and is_away:
            index = call.arguments.index(node)
            self._calls = (*self._calls, call.node)
            for parameter in filter(None, (each.parameters[index] for each in targets)):
                self._store(parameter.node, Slot(parameter), rank)
        elif module and self._expressions.type(module).layer not in ("", *tables.CONTAINER_LAYERS):
            others = (each for each in (module, *call.arguments) if each is not node)
            self._meet(node, others, call.node, rank)
        elif module and node is call.arguments[0]:  # what becomes of the others is not known
            self._meet(node, [module], call.node, rank)
        elif call.name in tables.FILLERS and call.receiver:
            self._store(node, self._program.reaching.slot(call.receiver), rank)
        elif call.name in _PACKERS:
            self.carry(call.node, rank)
        elif call.name not in _ANY_DEVICE and "init" not in syntax.name_of(call.callee):
            self.fate.unknown_uses.append(call.node)

    def _compute(self, call: Call, node: Node, others: list[Node], rank: int) -> None:
        name = call.name.removesuffix("_")
        is_in_place = call.name.endswith("_") and call.receiver is node
        if name in tables.COMBINING:
            is_elementwise = name in tables.REDUCING and any(map(self._is_tensor, others))
            operands = [each for each in others if each.kind != "initializer_list"]
            after = rank if is_elementwise else rank_after(call, node, rank)
            self._meet(node, operands, call.node, rank, is_written_to=is_in_place, after=after)
        elif name not in tables.FOLLOWING or any(map(self._is_tensor, others)):
            self.fate.unknown_uses.append(call.node)
        elif any(self._expressions.type(e).kind in (Kind.DEVICE, Kind.OPTIONS) for e in others):
            self.fate.moves.append(call.node)
        else:
            self.fate.writes += [call.node] * is_in_place
            self.carry(call.node, rank_after(call, node, rank))

    def _is_tensor(self, node: Node) -> bool:
        return self._expressions.type(node).kind is Kind.TENSOR

    def _return(self, node: Node, rank: int) -> None:
        function = node.enclosing(*syntax.CALLABLES)
        is_named = function.kind == "function_definition"
        callers = self._program.references.callers(Function(function)) if is_named else []
        calls = [each.node for each in callers]
        if self._calls and self._calls[-1] in calls:
            calls, self._calls = [self._calls[-1]], self._calls[:-1]
        for call in calls:
            self.carry(call, rank)
        if not calls:
            self.fate.unknown_uses.append(node)
