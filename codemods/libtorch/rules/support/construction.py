"""Where a module builds a member, and so where the member can be registered exactly once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from codemods.edits import CannotEdit
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.rules.rule import group_by
from codemods.source.cpp.nodes import Node

_MAX_HELPERS = 6


class Construction:
    """Its questions raise `CannotEdit` where there is no such place."""

    def __init__(self, program: Program, module: Class) -> None:
        self._program = program
        self._names = program.names
        self._module = module

    def is_part_of_it(self, node: Node) -> bool:
        """Whether this code runs only while a module is being built."""
        function = node.enclosing(*syntax.CALLABLES)
        if function.kind != "function_definition":
            return not function
        return self._runs_while_building(Function(function), 0)

    def _is_constructor(self, function: Function) -> bool:
        owner = self._names.owner(function)
        return owner in self._program.classes.family(self._module) and owner.name == function.name

    def _runs_while_building(self, function: Function, depth: int) -> bool:
        if self._is_constructor(function):
            return True
        callers = self._program.references.callers(function)
        if self._names.owner(function) is None or not callers or depth > _MAX_HELPERS:
            return False
        calls = list(filter(None, (syntax.as_call(each.node) for each in callers)))
        if any(call.receiver and not syntax.is_this(call.receiver) for call in calls):
            return False
        around = (Function(call.node.enclosing("function_definition")) for call in calls)
        is_hidden = self._program.references.has_uncertain_callers(function)
        return not is_hidden and all(self._runs_while_building(each, depth + 1) for each in around)

    def _require_one_run(self, function: Function) -> None:
        if not self._runs_while_building(function, 0):
            raise CannotEdit(f"`{function.name}` may run again, and a name is registered only once")
        calls = [] if self._is_constructor(function) else self._program.references.callers(function)
        around = [Function(each.node.enclosing("function_definition")) for each in calls]
        is_spread = len(set(around)) == len(around) and all(map(self._is_primary, around))
        if (len(around) > 1 and not is_spread) or any(
            syntax.may_repeat(call.node, caller.node)
            for call, caller in zip(calls, around, strict=True)
        ):
            raise CannotEdit(f"`{function.name}` runs more than once")
        for caller in around:
            self._require_one_run(caller)

    def _is_primary(self, function: Function) -> bool:
        """A constructor of this very class that does not delegate to another."""
        targets = (syntax.name_of(each.first)[-1:] for each in function.initialisers)
        is_own = function.name == self._module.name and self._is_constructor(function)
        return is_own and (function.name,) not in targets

    def after_the_last(self, member: Variable, assignments: Sequence[Node]) -> Iterator[Node]:
        """The statements after which the member stays as it is: one in any construction."""
        ready, functions = self._starting_with(member), self._by_function(assignments)
        is_by_a_helper = not all(map(self._is_primary, functions))
        if ready and is_by_a_helper and not self._has_one_way(functions):
            raise CannotEdit("it is built in several functions")
        for function, own in functions.items():
            if (
                function in ready
                or (ready and is_by_a_helper)
                or _always_runs_one(function.body, own)
            ):
                yield syntax.statement_in(function.body, own[-1])
            elif any(syntax.may_repeat(each, function.node) for each in own):
                raise CannotEdit("it is assigned in a loop")
            elif all(syntax.exclude_each_other(*pair) for pair in combinations(own, 2)):
                yield from (each.parent for each in own)
            else:
                raise CannotEdit("it may be assigned twice")

    def _has_one_way(self, functions: Iterable[Function]) -> bool:
        """Whether every object of the class is built by these helpers."""
        primary = list(filter(self._is_primary, self._names.constructors(self._module)))
        return len(primary) == 1 and all(self._names.owner(e) is self._module for e in functions)

    def _starting_with(self, member: Variable) -> list[Function]:
        """The constructors in which the member is built before the body runs."""

        def value_in(constructor: Function) -> Node:
            listed = (e.last for e in constructor.initialisers if e.first.text == member.name)
            return next(listed, member.initialiser)

        primary = filter(self._is_primary, self._names.constructors(self._module))
        return [each for each in primary if self._is_built(member, value_in(each))]

    def others_starting_with(self, member: Variable, assignments: Sequence[Node]) -> list[Node]:
        """The bodies of those that keep what the member starts with, while others replace it."""
        assigning = self._by_function(assignments)
        if not all(map(self._is_primary, assigning)):
            return []
        return [e.body for e in self._starting_with(member) if e not in assigning and e.body]

    def require_no_copying(self) -> None:
        """A copy of the base class brings the registrations along."""
        for constructor in self._names.constructors(self._module):
            given = (
                each.last.first
                for each in constructor.initialisers
                if each.first.text not in self._module.fields
            )
            if any(self._program.expressions.type(each).defined is self._module for each in given):
                raise CannotEdit("its copy constructor would register it a second time")

    def after_all(self, writes: Sequence[Node]) -> Iterator[Node]:
        """The statements after which a container has been filled."""
        for function, own in self._by_function(writes).items():
            yield syntax.statement_in(function.body, own[-1])

    def _by_function(self, writes: Sequence[Node]) -> dict[Function, list[Node]]:
        ordered = sorted(writes, key=lambda each: each.start)
        found = group_by(ordered, lambda each: Function(each.enclosing("function_definition")))
        for function, own in found.items():
            self._require_one_run(function)
            if any(each.enclosing(*syntax.CALLABLES) is not function.node for each in own):
                raise CannotEdit("it is built in a lambda")
            if syntax.returns_before(syntax.statement_in(function.body, own[-1]), after=own[0]):
                raise CannotEdit(f"`{function.name}` may return while it is being built")
        if len(found) > 1 and not all(map(self._is_primary, found)):
            raise CannotEdit("it is built in several functions")
        return found

    def after_initialisers(self, member: Variable) -> list[Node]:
        """The bodies of the constructors that start with the member ready, or that of `reset`."""
        if any(
            each.kind in syntax.CONDITIONAL_TEXT
            for each in syntax.between(member.node, self._module.node)
        ):
            raise CannotEdit("it is declared under `#if`")
        blocks = []
        for constructor in self._starting_with(member):
            if constructor.body.kind == "compound_statement":
                blocks.append(self._in_reset(constructor) or constructor.body)
            elif not constructor.parameters and not constructor.node.of_kind(
                "delete_method_clause"
            ):
                raise CannotEdit("the constructor has no body")
        in_reset = [each for each in blocks if Function(each.parent).name == "reset"]
        if in_reset and len(in_reset) < len(blocks):
            raise CannotEdit("not every constructor calls `reset`")
        if not blocks:
            raise CannotEdit("no constructor builds it")
        return list(dict.fromkeys(blocks))

    def _is_built(self, member: Variable, value: Node) -> bool:
        declared = self._program.expressions.variable_type(member)
        if value and (value.kind not in syntax.LISTS or value.children):
            return not syntax.is_null(value)
        return declared.is_holder and declared.layer != "AnyModule"

    def _in_reset(self, constructor: Function) -> Node | None:
        """`clone` empties a copy and calls `reset`, which must then register it all again."""
        if not self._program.classes.is_cloneable(self._module):
            return None
        resets = [each for each in self._names.methods(self._module) if each.name == "reset"]
        if len(resets) != 1 or all(
            call.name != "reset" for call in syntax.calls_in(constructor.body)
        ):
            return None
        self._require_one_run(resets[0])
        return resets[0].body


def _always_runs_one(statement: Node, expressions: Sequence[Node]) -> bool:
    """Or else throws."""
    if statement.kind in ("compound_statement", "else_clause"):
        return any(_always_runs_one(each, expressions) for each in statement.children)
    if statement.kind == "if_statement":
        sides = (statement["consequence"], statement["alternative"])
        return all(_always_runs_one(each, expressions) for each in sides)
    return statement.kind == "throw_statement" or statement.first in expressions
