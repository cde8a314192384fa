"""Writes the call that registers a member, as its class writes the others."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from codemods.edits import CannotEdit, Edit
from codemods.libtorch import tables
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.references import Definition
from codemods.libtorch.reading.syntax import Call
from codemods.libtorch.rules.support import edits
from codemods.libtorch.rules.support.construction import Construction, Point
from codemods.source.cpp.nodes import Node

_DECORATION = re.compile(r"^m_|^_+|_+$")


def bare_name(name: str) -> str:
    return _DECORATION.sub("", name) or name


class Registration:
    """`verb` is `register_module`, `register_buffer` or `register_parameter`."""

    def __init__(self, program: Program, module: Class, member: Variable, verb: str) -> None:
        self._program = program
        self._module = module
        self._member = member
        self._verb = verb
        self._type = program.expressions.variable_type(member)
        self._construction = Construction(program, module)

    @cached_property
    def _siblings(self) -> list[Call]:
        family = self._program.classes.family(self._module)
        methods = (method for each in family for method in self._program.names.methods(each))
        calls = (call for method in methods for call in syntax.calls_in(method.node))
        return [call for call in calls if call.name in tables.REGISTRATIONS and call.arguments]

    def _member_of(self, sibling: Call) -> Variable | None:
        named = (sibling.node.parent["left"], sibling.arguments[-1], *sibling.arguments[1:2])
        variables = filter(None, map(self._program.expressions.variable, named))
        return next((each for each in variables if each.is_member), None)

    @cached_property
    def key(self) -> str:
        """The member's name, without a decoration such as `_` unless the other keys keep theirs."""
        keys = {syntax.string_value(each.arguments[0]) for each in self._siblings}
        name, bare = self._member.name, bare_name(self._member.name)
        keeps_decoration = any(key and bare_name(key) != key for key in keys)
        others = {bare_name(each) for each in self._module.fields if each != name}
        wanted = name if keeps_decoration or bare in others else bare
        numbered = (f"{wanted}_{number}" for number in range(1, len(keys) + 2))
        return next(each for each in (wanted, name, *numbered) if each not in keys)

    def _spelled_verb(self, place: Node) -> str:
        """A template sees nothing of a base class that depends on its parameters."""
        owner = self._program.names.class_around(place) or self._module
        with_this = sum(bool(each.receiver) for each in self._siblings)
        uses_this = owner.is_template or 2 * with_this > len(self._siblings)
        return f"this->{self._verb}" if uses_this else self._verb

    def _spelled_member(self, place: Node) -> str:
        name, scopes = self._member.name, self._program.expressions.scopes
        is_hidden = scopes.local(name, place) or scopes.local(name, place.last) or name == "i"
        owner = self._program.names.class_around(place)
        is_inherited = owner is not None and owner is not self._module and owner.is_template
        mentions = self._program.references.mentions(self._member)
        is_the_style = 2 * sum(syntax.is_this(each.first) for each in mentions) > len(mentions)
        return f"this->{name}" if is_hidden or is_inherited or is_the_style else name

    def _statement(self, point: Point) -> list[str]:
        member = self._spelled_member(point.block)
        value = f"{member}.ptr()" if self._type.layer == "AnyModule" else member
        return [f'{self._spelled_verb(point.block)}("{self.key}", {value});']

    def of_single(
        self, definitions: Sequence[Definition], fillings: Sequence[Node] = ()
    ) -> Iterator[Edit]:
        assignments = [each.value.parent for each in definitions if each.is_assignment]
        if not assignments:
            yield from self._of_initialised(fillings)
        for assignment in assignments:
            self._require_plain(assignment)
        for statement in self._construction.after_the_last(assignments):
            self._require_before_own_move(statement)
            yield from self._after(statement, assignments)

    def _of_initialised(self, fillings: Sequence[Node]) -> Iterator[Edit]:
        if not self._program.names.constructors(self._module):
            yield from self._in_declaration()
            return
        points = self._construction.after_initialisers(self._member)
        if not points:
            raise CannotEdit("no constructor builds it")
        for point in points:
            inside = (each for each in fillings if point.block.contains(each))
            filled = [syntax.statement_in(point.block, each) for each in inside]
            anchors = (
                e for e in (*filled, self._neighbour(point.block)) if e and not self._own_move(e)
            )
            anchor = max(anchors, key=lambda each: each.start, default=None)
            yield from edits.add_statements(point.block, anchor, self._statement(point))

    def _in_declaration(self) -> list[Edit]:
        """The base class is ready by the time that a member is initialised."""
        value = self._member.initialiser
        if not value or self._type.layer == "AnyModule":
            raise CannotEdit("the class has no constructor")
        opening = f'{self._spelled_verb(value)}("{self.key}", '
        if value.kind not in syntax.LISTS:
            return edits.surround(value, opening, ")")
        if not value.children:
            raise CannotEdit("the class has no constructor")
        given = self._program.expressions.type(value.first)
        is_whole = len(value.children) == 1 and given.kind is self._type.kind
        opening += "" if is_whole else f"{self._member.declaration['type'].text}("
        closing = edits.surround(value.last, "", ")" * opening.count("("))
        return [*edits.surround(value.first, opening, ""), *closing]

    def _require_plain(self, assignment: Node) -> None:
        target, value = assignment["left"], syntax.unwrapped(assignment["right"])
        if assignment.parent.kind != "expression_statement":
            raise CannotEdit("its assignment is part of a larger expression")
        if target.kind == "field_expression" and not syntax.is_this(target.first):
            raise CannotEdit("it is assigned from outside")
        sides = (value["consequence"], value["alternative"])
        if any(map(syntax.is_null, sides)) or (syntax.is_null(value) and self._is_last(assignment)):
            raise CannotEdit("it may be empty")

    def _is_last(self, assignment: Node) -> bool:
        body = assignment.enclosing("function_definition")
        later = (each.value for each in self._program.references.definitions(self._member))
        return not any(
            body.contains(each) and each.start > assignment.end
            for each in later
            if not syntax.may_be_passed_over(each, body)
        )

    def _after(self, statement: Node, assignments: Sequence[Node]) -> list[Edit]:
        block, value = statement.parent, statement.first["right"]
        can_follow = block.kind == "compound_statement"
        given = self._program.expressions.type(value)
        # `register_module` gives a pointer back, which an `AnyModule` does not accept.
        is_layer = given.is_shared and self._type.layer != "AnyModule"
        can_wrap = statement.first in assignments and (is_layer or self._type.kind is Kind.TENSOR)
        separate = sum(each.node.parent.kind == "expression_statement" for each in self._siblings)
        if can_wrap and not (can_follow and 2 * separate > len(self._siblings)):
            return edits.surround(value, f'{self._spelled_verb(value)}("{self.key}", ', ")")
        if not can_follow:
            raise CannotEdit("its assignment has no braces around it")
        neighbour = self._neighbour(block)
        anchor = neighbour if neighbour and neighbour.start > statement.start else statement
        return edits.add_statements(block, anchor, self._statement(Point(block)))

    def _neighbour(self, block: Node) -> Node | None:
        """The registration after which this one keeps the order of the members."""
        found = None
        for sibling in (each for each in self._siblings if block.contains(each.node)):
            statement, member = syntax.statement_in(block, sibling.node), self._member_of(sibling)
            is_earlier = member is None or member.node.start < self._member.node.start
            if (
                is_earlier
                and statement.kind == "expression_statement"
                and not self._own_move(statement)
            ):
                found = statement
        return found

    def _own_move(self, node: Node) -> Node | None:
        """A move of the whole module that comes earlier in the function."""
        body = node.enclosing("function_definition")
        moves = self._program.handlings.of_class(self._module).moves
        return next(
            (each for each in moves if body.contains(each) and each.start < node.start), None
        )

    def _require_before_own_move(self, node: Node) -> None:
        if self._own_move(node):
            raise CannotEdit("the module has moved itself before it builds this")

    def of_container(self, writes: Sequence[Node]) -> Iterator[Edit]:
        """`writes` put layers in. Without any, it is filled as it is initialised."""
        if writes:
            points = self._construction.after_all(writes)
        elif not (points := self._construction.after_initialisers(self._member)):
            raise CannotEdit("no constructor builds it")
        for point in points:
            if point.after:
                self._require_before_own_move(point.after)
            yield from edits.add_statements(point.block, point.after, self._loop(point.block))

    def _loop(self, block: Node) -> list[str]:
        member, verb = self._spelled_member(block), self._spelled_verb(block)
        if self._type.kind is Kind.MAP:
            is_numbered = self._type.arguments[0].kind is Kind.NUMBER
            head, layer = f"auto& entry : {member}", "entry.second"
            name = "std::to_string(entry.first)" if is_numbered else "entry.first"
        else:
            head, layer = f"size_t i = 0; i < {member}.size(); ++i", f"{member}[i]"
            name = "std::to_string(i)"
        layer += ".ptr()" if self._type.element.layer == "AnyModule" else ""
        return [f"for ({head}) {{", f'\t{verb}("{self.key}_" + {name}, {layer});', "}"]

    def require_plain_keys(self, fillings: Sequence[Node]) -> None:
        """A name with a dot in it throws."""
        if self._type.kind is not Kind.MAP or self._type.arguments[0].kind is Kind.NUMBER:
            return
        for filling in fillings or [self._member.node]:
            key = (filling["left"]["indices"] or filling["arguments"]).first
            text = syntax.string_value(key.first if key.kind == "initializer_list" else key)
            if text is None or "." in text:
                raise CannotEdit("its keys may not be valid names")

    def in_place_of(self, twin: Call) -> list[Edit]:
        key = twin.arguments[0]
        is_taken = any(e != twin and e.arguments[0].text == key.text for e in self._siblings)
        renaming = [edits.replace(key, f'"{self.key}"')] if is_taken else []
        return [*renaming, edits.replace(twin.arguments[1], self._spelled_member(twin.node))]

    def mistaken_twin(self) -> Call | None:
        """A call that registers another member for the second time, and meant this one."""
        wanted = bare_name(self._member.name)
        for call in (each for each in self._siblings if each.name == self._verb):
            member, key = self._member_of(call), syntax.string_value(call.arguments[0])
            if member is None or key is None or call.node.parent.kind != "expression_statement":
                continue
            function = Function(call.node.enclosing("function_definition"))
            repeats = (e for e in self._siblings if e != call and self._member_of(e) == member)
            twins = [
                each.node
                for each in repeats
                if function.node.contains(each.node)
                and not syntax.exclude_each_other(each.node, call.node)
            ]
            if twins and _fits_better(key, wanted, bare_name(member.name)):
                return call
            is_copy = any(
                each.text == call.node.text and each.start < call.node.start for each in twins
            )
            if is_copy and self._program.expressions.variable_type(member) == self._type:
                return call  # the second of two equal calls can only throw
        return None


def _fits_better(key: str, wanted: str, other: str) -> bool:
    """`norm2` fits `bn2` better than `bn1`."""
    if bare_name(key) == wanted:
        return True
    ending, own, theirs = (re.sub(r"\D", "", each) for each in (key, wanted, other))
    same_stem = re.sub(r"\d", "", wanted) == re.sub(r"\d", "", other)
    return same_stem and bool(ending) and ending == own != theirs
