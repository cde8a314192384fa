"""Where a tensor lives, worked out backwards from the place that asks."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.factories import Factories
from codemods.libtorch.analysis.handling import Handling, Handlings
from codemods.libtorch.analysis.inputs import treatment_of
from codemods.libtorch.analysis.reaching import Reaching, Slot
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import TENSORS, Kind
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.libtorch.reading.references import References, arguments_of
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node


class Where(Enum):
    DEVICE = auto()  # on one that may be a GPU
    CALLER = auto()  # wherever an unseen caller puts it
    MEANT = auto()  # its move is there, but the result is discarded
    UNKNOWN = auto()
    PINNED = auto()  # the code asks for the CPU
    CPU = auto()  # the code names no device


class Place(NamedTuple):
    where: Where
    cause: Node


Places = tuple[Place, ...]
"""One for each way in which a run may come by. What is no tensor has none."""

ON_CPU = (Where.CPU, Where.PINNED)
_NO_TENSORS = (Kind.NUMBER, Kind.OTHER, Kind.DTYPE, Kind.DEVICE, Kind.OPTIONS, Kind.MODULE)
_MAX_DEPTH = 400
_MAX_CALLERS = 4


def find(places: Iterable[Place], *wheres: Where) -> Place | None:
    """The first in the order of `wheres`."""
    listed = list(places)
    return next((each for where in wheres for each in listed if each.where is where), None)


def is_on_cpu(places: Places) -> bool:
    return bool(places) and all(each.where in ON_CPU for each in places)


class Placement:
    def __init__(
        self,
        names: Names,
        expressions: Expressions,
        references: References,
        handlings: Handlings,
        reaching: Reaching,
        factories: Factories,
    ) -> None:
        self._names = names
        self._expressions = expressions
        self._references = references
        self._handlings = handlings
        self._reaching = reaching
        self._factories = factories
        self._known: dict[Node, Places] = {}
        self._open: set[Node] = set()  # those being worked out
        self._guessed: dict[Node, Places] = {}  # while a loop led back to one of them
        self._guesses = 0

    def of(self, node: Node) -> Places:
        """For a device or for options, where they would put a tensor."""
        if node in self._known:
            return self._known[node]
        if node in self._open or node in self._guessed or len(self._open) > _MAX_DEPTH:
            self._guesses += 1
            return self._guessed.get(node, (Place(Where.UNKNOWN, node),))
        guesses = self._guesses
        self._open.add(node)
        try:
            places = self._distinct(node)
        finally:
            self._open.remove(node)
            if not self._open:  # asked for on their own, they may get a better answer
                self._guessed.clear()
        is_final = self._guesses == guesses or not self._open
        (self._known if is_final else self._guessed)[node] = places
        return places

    def _distinct(self, node: Node) -> Places:
        places = {each.where: each for each in reversed(tuple(self._of(node)))}
        is_a_device = self._expressions.type(node).kind in (Kind.DEVICE, Kind.OPTIONS)
        if is_a_device and Where.DEVICE in places:  # the run that matters has a GPU
            places.pop(Where.PINNED, None)
        return tuple(places.values())

    def of_operand(self, node: Node) -> Places:
        """Nothing for a number, a dtype or a device."""
        return () if self._expressions.type(node).kind in _NO_TENSORS else self.of(node)

    def of_variable_at(self, variable: Variable, place: Node) -> Places:
        return tuple(self._of_slot(Slot(variable), place))

    def of_class(self, module: Class) -> Places:
        """Once it has been built."""
        return self._after(self._handlings.of_class(module), module.node)

    def _any(self, nodes: Iterable[Node]) -> Places:
        return tuple(place for node in nodes for place in self.of(node))

    def _of(self, node: Node) -> Iterable[Place]:
        kind = self._expressions.type(node).kind
        if kind in (Kind.NUMBER, Kind.DTYPE):
            return ()
        if slot := self._reaching.slot(node):
            return self._of_slot(slot, node)
        if call := syntax.as_call(node):
            return self._of_call(call)
        match node.kind:
            case "string_literal" | "identifier" | "qualified_identifier":
                return _of_device_name(node)
            case "parenthesized_expression" | "unary_expression" | "pointer_expression":
                return self.of(node.last)
            case "subscript_expression":
                return self.of(node["argument"])
            case "conditional_expression":
                return self._any([node["consequence"], node["alternative"]])
            case "binary_expression":
                return self._combined([node["left"], node["right"]])
            case "argument_list" | "initializer_list" | "compound_literal_expression":
                items = arguments_of(node)
                built = self._expressions.constructed(node)
                is_device = built is not None and built.kind in (Kind.DEVICE, Kind.OPTIONS)
                return self._any(items[:1]) if is_device else self._together(items)
            case "field_expression" if self._expressions.type(node.first) == TENSORS:
                return self.of(node.first)
            case "field_expression" if kind is Kind.TENSOR:  # a layer's weight
                return self.of_module(node["argument"])
        return [Place(Where.UNKNOWN, node)]

    def _combined(self, operands: Iterable[Node]) -> Places:
        """If a run gets past the operation, all are on the device of the one that is known best."""
        known = [places for places in map(self.of_operand, operands) if places]
        return min(known, key=lambda each: min(p.where.value for p in each), default=())

    def _together(self, elements: Iterable[Node]) -> Places:
        """The elements of a list or a tuple need not share a device."""
        known = [places for places in map(self.of_operand, elements) if places]
        if len({is_on_cpu(each) for each in known}) > 1:
            return (Place(Where.UNKNOWN, known[0][0].cause),)
        return max(known, key=lambda each: min(p.where.value for p in each), default=())

    def _of_slot(self, slot: Slot, node: Node) -> Iterable[Place]:
        variable = slot.variable
        if variable.is_member and self._reaching.is_registered(variable):
            return self.of_owner(variable.node, node)
        places: list[Place] = []
        for source in self._reaching.sources(slot, node):
            if source is variable.node:
                places += self._on_entry(slot)
            elif source.parent.kind == "expression_statement":
                is_move = self._reaching.moved_slot(source) == slot
                places.append(Place(Where.MEANT if is_move else Where.UNKNOWN, source))
            else:
                places += self.of(source)
        return places

    def _on_entry(self, slot: Slot) -> Iterable[Place]:
        variable = slot.variable
        if variable.is_loop_variable:
            is_batch = self._expressions.variable_type(variable).kind is Kind.BATCH
            iterated = variable.declaration["right"]
            return [Place(Where.CPU, variable.node)] if is_batch else self.of(iterated)
        function = variable.node.enclosing(*syntax.CALLABLES)
        if not variable.is_parameter or function.kind != "function_definition" or slot.field:
            return [Place(Where.UNKNOWN, variable.node)]
        return self._of_parameter(variable)

    @memoised
    def _of_parameter(self, parameter: Variable) -> Places:
        given = self._any(self._references.arguments_for(parameter))
        traced = tuple(e for e in given if e.where not in (Where.UNKNOWN, Where.CALLER))
        if given and traced == given:
            return given
        layers, may_be_moved = treatment_of(self._expressions, self._references, parameter)
        if may_be_moved:  # so it may well arrive on the CPU
            return (*traced, Place(Where.UNKNOWN, parameter.node))
        beside = (place for each in layers for place in self.of_module(each))
        if needed := find(beside, Where.DEVICE, Where.CALLER):
            return (*traced, needed)
        return given or (Place(Where.CALLER, parameter.node),)

    def _of_call(self, call: Call) -> Iterable[Place]:
        expressions, name = self._expressions, call.name
        built = expressions.constructed(call.node)
        if built and built.kind in (Kind.DEVICE, Kind.OPTIONS, Kind.TENSOR):
            return self._any(call.arguments[:1])
        if expressions.targets(call):
            return self._any(expressions.results(call))
        if module := expressions.called_module(call):
            known = (self.of_module(module), self._combined(call.arguments))
            return min(filter(None, known), key=lambda each: min(p.where.value for p in each))
        if factory := self._factories.read(call.node):
            if not factory.is_understood:
                return [Place(Where.UNKNOWN, call.node)]
            named = self.of(factory.options) if factory.options else ()
            return _asked_for(named, call.node) or [Place(Where.CPU, call.node)]
        if name in tables.OPTION_SETTERS and expressions.type(call.node).kind is Kind.OPTIONS:
            return self._any(
                call.arguments[:1] if name == "device" else filter(None, [call.receiver])
            )
        if call.receiver:
            return self._of_method(call)
        if expressions.torch_function(call):
            listed = (e.children if e.kind == "initializer_list" else [e] for e in call.arguments)
            return self._named_by(call) or self._combined(
                each for group in listed for each in group
            )
        if name in ("get", "move", "make_tuple", "make_pair"):
            return self._together(call.arguments)
        return [Place(Where.UNKNOWN, call.node)]

    def _of_method(self, call: Call) -> Places:
        if call.name in tables.MOVES:
            return self.target(call) or self.of(call.receiver)
        if call.name.removesuffix("_") in tables.COMBINING - {"copy"}:
            return self._combined([call.receiver, *call.arguments])
        is_tensor = self._expressions.type(call.receiver).kind in (Kind.TENSOR, Kind.DEVICE)
        if is_tensor or call.name in (*tables.FOLLOWING, "toTensor", "device", "options"):
            return self._named_by(call) or self.of(call.receiver)
        return (Place(Where.UNKNOWN, call.node),)

    def _named_by(self, call: Call) -> Places:
        """`zeros_like(x, device)` is not where `x` is."""
        kinds = ((each, self._expressions.type(each).kind) for each in call.arguments)
        return self._any(each for each, kind in kinds if kind in (Kind.DEVICE, Kind.OPTIONS))

    def target(self, move: Call) -> Places:
        """Nothing for a call of `to` that only casts."""
        if move.name in ("cpu", "cuda"):
            return (Place(Where.PINNED if move.name == "cpu" else Where.DEVICE, move.node),)
        given = move.node["arguments"].first
        places, getter = self._any(move.arguments[:1]), syntax.as_call(given)
        kind = self._expressions.type(getter.receiver if getter and getter.receiver else given).kind
        is_named = kind is Kind.DEVICE or (kind is not Kind.TENSOR and "dev" in given.text.lower())
        # A device that is chosen out of sight may be a GPU. A tensor's is only as sure as its own.
        if is_named and find(places, Where.DEVICE, Where.UNKNOWN):
            return (Place(Where.DEVICE, move.node),)
        return _asked_for(places, move.node)

    def casts(self, move: Call) -> bool:
        kinds = [self._expressions.type(each).kind for each in move.arguments]
        return any(kind in (Kind.DTYPE, Kind.OPTIONS, Kind.TENSOR) for kind in kinds)

    def of_module(self, module: Node, depth: int = 0) -> Places:
        variable = self._reaching.holder_of(module)
        if variable is None:
            is_own = syntax.is_this(module)
            return self.of_owner(module, module) if is_own else (Place(Where.UNKNOWN, module),)
        handling = self._handlings.of_variable(variable)
        if variable.is_member and not self._reaching.is_placed(variable):
            return (Place(Where.UNKNOWN, module),)
        if not variable.is_parameter or handling.moves:
            return self._loaded(variable, handling) or self._after(handling, module)
        given = self._references.arguments_for(variable) if depth < _MAX_CALLERS else []
        places = tuple(place for each in given for place in self.of_module(each, depth + 1))
        return places or (Place(Where.CALLER, variable.node),)

    def _loaded(self, variable: Variable, handling: Handling) -> Places:
        """A module that is not built here, and not moved either, is wherever it came from."""
        values = [each.value for each in self._references.definitions(variable)]
        if handling.moves or variable.is_member:
            return ()
        calls = (call for call in map(syntax.as_call, values) if call and call.name == "load")
        if devices := self._any(each for call in calls for each in call.arguments[1:2]):
            return devices
        is_built = all(self._expressions.constructed(each) for each in values)
        is_script = self._expressions.variable_type(variable).kind is Kind.SCRIPT
        return () if is_built and not is_script else (Place(Where.UNKNOWN, variable.node),)

    def of_owner(self, inside: Node, asked_at: Node) -> Places:
        """Of the module in whose class `inside` stands."""
        owner = self._names.class_around(inside)
        function = Function(asked_at.enclosing("function_definition"))
        if owner is None or function.name in (owner.name, "reset"):  # it may not have moved yet
            return (Place(Where.UNKNOWN, asked_at),)
        return self._after(self._handlings.of_class(owner), asked_at)

    def _after(self, handling: Handling, node: Node) -> Places:
        function = node.enclosing(*syntax.CALLABLES)
        moves = (
            each
            for each in handling.moves
            if not function.contains(each) or each.start < node.start
        )
        targets = [p for call in map(syntax.as_call, moves) if call for p in self.target(call)]
        if find(targets, Where.PINNED) and find(targets, Where.DEVICE, Where.CALLER):
            return (Place(Where.UNKNOWN, node),)
        if targets:
            return tuple(targets)
        is_closed = handling.is_in_sight and not handling.may_be_moved_unseen
        return (Place(Where.CPU if is_closed else Where.CALLER, node),)


def _asked_for(places: Places, call: Node) -> Places:
    """Where a call puts its result when it is told these places: never on the CPU by default."""
    told = {Where.CPU: Where.PINNED, Where.PINNED: Where.PINNED, Where.DEVICE: Where.DEVICE}
    return tuple(Place(told[each.where], call) if each.where in told else each for each in places)


def _of_device_name(node: Node) -> list[Place]:
    text = syntax.string_value(node)
    name = "".join(syntax.name_of(node)[-1:]) if text is None else text.partition(":")[0].upper()
    if name in tables.CPU_NAMES:
        return [Place(Where.PINNED, node)]
    return [Place(Where.DEVICE if name in tables.GPU_NAMES else Where.UNKNOWN, node)]
