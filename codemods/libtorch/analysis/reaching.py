"""Which values a variable may hold at a place, and which places a value reaches."""

import re
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.flow import Flow, How
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.references import References, is_assigned
from codemods.source.cpp.nodes import Node

_TENSOR_MOVES = ("to", "cuda", "cpu")
_OVERWRITING = ("load", "swap")


class Slot(NamedTuple):
    """A variable, or a part of a batch."""

    variable: Variable
    field: str = ""


class _Write(NamedTuple):
    source: Node
    end: int  # it takes effect here
    replaces: bool = True  # a container keeps its other elements


class Reaching:
    def __init__(self, expressions: Expressions, references: References, flow: Flow) -> None:
        self._expressions = expressions
        self._references = references
        self._flow = flow

    def slot(self, node: Node) -> Slot | None:
        if variable := self._expressions.variable(node):
            return Slot(variable)
        owner = node["argument"]
        if node.kind == "field_expression" and self._expressions.type(owner).kind is Kind.BATCH:
            batch = self._expressions.variable(owner)
            return batch and Slot(batch, node["field"].text)
        return None

    def mentions(self, slot: Slot) -> list[Node]:
        """Of a part, the uses of the whole batch too."""
        found = self._references.mentions(slot.variable)
        if not slot.field:
            return found
        parts = (e.parent if e.parent.kind == "field_expression" else e for e in found)
        return [each for each in parts if each["field"].text in (slot.field, "")]

    def moved_slot(self, statement: Node) -> Slot | None:
        """The `x` of `x.to(device);`."""
        call = syntax.as_call(statement)
        if (
            not call
            or call.name not in _TENSOR_MOVES
            or statement.parent.kind != "expression_statement"
        ):
            return None
        first = self._expressions.type(call.arguments[0]) if call.arguments else None
        return None if first and first.kind is Kind.DTYPE else self.slot(call.receiver)

    @memoised
    def sources(self, slot: Slot, use: Node) -> list[Node]:
        """Values; discarded moves; statements that may overwrite it; or the variable's own name,
        for what it holds on entry."""
        variable, writes = slot.variable, self._writes(slot)
        function = use.enclosing("function_definition")
        own = [each for each in writes if function.contains(each.source)]
        found = [
            each.source for each in own if each.end > use.start and _loops_back(each, use, slot)
        ]
        for write in sorted((w for w in own if w.end <= use.start), key=lambda w: -w.end):
            if syntax.exclude_each_other(write.source, use):
                continue
            found.insert(0, write.source)
            if write.replaces and _always_precedes(write.source, use):
                return found
        if not variable.is_local:  # any earlier call may have left its value
            found += [each.source for each in writes if each.source not in found]
        is_given = variable.is_parameter or variable.is_loop_variable
        return [variable.node, *found] if is_given or not found else found

    @memoised
    def aliases(self, variable: Variable) -> list[Node]:
        """The places that hand out the variable itself, through which it may be replaced."""
        return [each for each in self._references.mentions(variable) if self._is_handed_out(each)]

    def _is_handed_out(self, mention: Node) -> bool:
        around, call = mention.parent, syntax.call_with(mention)
        if around.kind == "return_statement":
            function = mention.enclosing(*syntax.CALLABLES)
            is_reference = function["declarator"].kind == "reference_declarator"
            return is_reference and not function.of_kind("type_qualifier")
        if call and (body := self._expressions.called_lambda(call)):
            return "&" in re.sub(r"const[^,]*", "", body["declarator"].text)
        bound = self._expressions.initialised_by(mention)
        is_bound = bound is not None and bound.is_declared_with("reference_declarator")
        is_reassigned = bound is not None and len(self._references.definitions(bound)) > 1
        is_pointed_at = around.kind == "pointer_expression" and around.text.startswith("&")
        return is_pointed_at or (is_bound and is_reassigned)

    def may_be_a_placeholder(self, slot: Slot, reader: Node) -> bool:
        """Whether a branch may keep the first value from this place.

        It does so by a test of the tensor, or by giving it a new value on its other side.
        """
        if (use := syntax.call_on(reader)) and use.name in tables.MOVES:
            return False
        if any(syntax.exclude_each_other(each.source, reader) for each in self._writes(slot)):
            return True
        branches = (
            e for e in reader.ancestors() if e.kind in ("if_statement", "conditional_expression")
        )
        tests = [each["condition"] for each in branches if not each["condition"].contains(reader)]
        tested = (m for m in self.mentions(slot) if any(test.contains(m) for test in tests))
        return any(call.name != "defined" for call in map(syntax.call_on, tested) if call)

    def is_set_before(self, variable: Variable, use: Node) -> bool:
        earlier = (each for each in self._writes(Slot(variable)) if each.end <= use.start)
        return any(each.replaces and _always_precedes(each.source, use) for each in earlier)

    def origins(self, slot: Slot, use: Node) -> list[Node]:
        """The values among its sources; for a parameter, the arguments."""
        found = []
        for source in self.sources(slot, use):
            if source is slot.variable.node:
                found += self._references.arguments_for(slot.variable)
            elif source.parent.kind != "expression_statement" and not source.contains(use):
                found.append(source)
        return found

    def reached_by(self, source: Node, slot: Slot) -> list[Node]:
        return self._readers(slot).get(source, [])

    @memoised
    def _readers(self, slot: Slot) -> dict[Node, list[Node]]:
        readers: dict[Node, list[Node]] = {}
        for mention in (each for each in self.mentions(slot) if not _is_written(each)):
            for source in self.sources(slot, mention):
                readers.setdefault(source, []).append(mention)
        return readers

    @memoised
    def _writes(self, slot: Slot) -> list[_Write]:
        defined = [] if slot.field else self._references.definitions(slot.variable)
        writes = [_Write(each.value, each.value.end) for each in defined]
        for mention in self.mentions(slot):
            call, taker = syntax.call_on(mention), syntax.call_with(mention)
            if slot.field and is_assigned(mention):
                writes.append(_Write(mention.parent["right"], mention.parent.end))
            elif taker and taker.name == "tie" and is_assigned(taker.node):
                writes.append(_Write(taker.node.parent["right"], taker.node.parent.end))
            elif call and self.moved_slot(call.node):
                writes.append(_Write(call.node, call.node.end))
            elif call and call.name in tables.FILLERS:
                writes += [_Write(each, call.node.end, replaces=False) for each in call.arguments]
            elif changer := (
                call if call and call.name == "set_data" else self._changer(taker, mention)
            ):
                statement = changer.node.enclosing("expression_statement").first or changer.node
                writes.append(_Write(statement, statement.end))
        return writes

    def _changer(self, call: syntax.Call | None, argument: Node) -> syntax.Call | None:
        if call is None or call.name in _OVERWRITING:
            return call
        index = call.arguments.index(argument)
        taking = filter(None, (each.parameters[index] for each in self._expressions.targets(call)))
        shared = (each for each in taking if each.is_declared_with("reference_declarator"))
        return call if any(self._references.definitions(each) for each in shared) else None

    def holder_of(self, module: Node) -> Variable | None:
        """The variable that holds a module, or the container that it comes from."""
        variable = self._flow.container_variable(module)
        if variable and variable.is_loop_variable:
            return self.holder_of(variable.declaration["right"])
        return variable

    @memoised
    def is_registered(self, member: Variable) -> bool:
        values = [each.value for each in self._references.definitions(member)]
        values += [each.source for each in self._writes(Slot(member)) if not each.replaces]
        calls = (call for value in values for call in syntax.calls_in(value))
        if any(call.name in tables.REGISTRATIONS for call in calls):
            return True
        given = [*self._references.mentions(member)]
        for local in filter(None, map(self._expressions.variable, values)):
            given += self._references.mentions(local)
        uses = self._flow.uses(given)
        return any(use.how is How.ARGUMENT and use.name in tables.REGISTRATIONS for use in uses)

    def is_placed(self, member: Variable) -> bool:
        """Whether a layer goes with its owner, or is moved itself."""
        moves = (use for use in self._flow.uses_of(member) if use.name == "to")
        return self.is_registered(member) or any(moves)


def _always_precedes(write: Node, use: Node) -> bool:
    around = syntax.common_ancestor(write, use)
    return not syntax.may_be_passed_over(write, around)


def _loops_back(write: _Write, use: Node, slot: Slot) -> bool:
    loops = (each for each in use.ancestors() if each.kind in syntax.LOOPS)
    return any(e.contains(write.source) and not e.contains(slot.variable.node) for e in loops)


def _is_written(mention: Node) -> bool:
    tied = syntax.call_with(mention)
    return is_assigned(tied.node if tied and tied.name == "tie" else mention)
