"""Writes the call that registers a member, as its class writes the others."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from codemods.edits import CannotEdit, Edit
from codemods.libtorch.analysis.emptiness import may_be_empty
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Variable
from codemods.libtorch.reading.kinds import Kind, Type
from codemods.libtorch.reading.references import Definition
from codemods.libtorch.rules.support import edits
from codemods.libtorch.rules.support.construction import Construction
from codemods.libtorch.rules.support.safety import require_sound_clones
from codemods.libtorch.rules.support.siblings import Siblings, Slip
from codemods.source.cpp.nodes import Node


class Registration:
    def __init__(
        self,
        program: Program,
        module: Class,
        member: Variable,
        verb: str,
        definitions: Sequence[Definition],
        fillings: Sequence[Node] = (),
    ) -> None:
        """`verb` is the function to call, and `fillings` put layers into the member."""
        self._program = program
        self._module = module
        self._member = member
        self._verb = verb
        self._definitions = definitions
        self._assignments = [each.value.parent for each in definitions if each.is_assignment]
        self._fillings = fillings
        self._type = program.expressions.variable_type(member)
        self._construction = Construction(program, module)
        self._siblings = Siblings(program, module)

    @cached_property
    def slip(self) -> Slip | None:
        return None if self._type.arguments else self._siblings.slip_for(self._member, self._verb)

    @property
    def action(self) -> str:
        twice = self.slip and f" in place of the second `{self.slip.wrong_name.text}`"
        return f"Register `{self._member.name}`{twice or ''}"

    def edits(self) -> Iterator[Edit]:
        require_sound_clones(self._program, self._module, [*self._assignments, *self._fillings])
        self._construction.require_no_copying()
        if self._type.arguments:
            yield from self._of_container()
        elif self.slip and self._can_correct(self.slip):
            yield from self._corrected(self.slip)
        elif self._assignments:
            yield from self._of_assigned()
        elif self._program.names.constructors(self._module):
            yield from self._of_initialised(self._construction.after_initialisers(self._member))
        else:
            yield from self._in_declaration()

    @cached_property
    def _key(self) -> str:
        return self._siblings.key_for(self._member)

    def _opening(self, place: Node) -> str:
        """A template sees nothing of a base class that depends on its parameters."""
        owner = self._program.names.class_around(place) or self._module
        prefix = "this->" if owner.is_template or self._siblings.use_this else ""
        return f'{prefix}{self._verb}("{self._key}'

    def _spelled_member(self, place: Node) -> str:
        name, scopes = self._member.name, self._program.expressions.scopes
        is_hidden = scopes.local(name, place) or scopes.local(name, place.last) or name == "i"
        owner = self._program.names.class_around(place)
        is_inherited = owner is not None and owner is not self._module and owner.is_template
        mentions = self._program.references.mentions(self._member)
        is_the_style = 2 * sum(syntax.is_this(each.first) for each in mentions) > len(mentions)
        return f"this->{name}" if is_hidden or is_inherited or is_the_style else name

    def _call(self, place: Node, value: str, key_ending: str, *, guarded: bool) -> list[str]:
        is_any = (self._type.element if self._type.arguments else self._type).layer == "AnyModule"
        call = f"{self._opening(place)}{key_ending}, {value}{'.ptr()' * is_any});"
        test = f"!{value}.is_empty()" if is_any else value
        return [f"if ({test}) {{", f"\t{call}", "}"] if guarded else [call]

    def _add_call(self, block: Node, after: Node | None, *, guarded: bool) -> list[Edit]:
        lines = self._call(block, self._spelled_member(block), '"', guarded=guarded)
        return edits.add_statements(block, after, lines)

    def _may_be_empty(self, value: Node) -> bool:
        return self._type.kind is not Kind.TENSOR and may_be_empty(self._program, value)

    def _of_initialised(self, blocks: Sequence[Node]) -> Iterator[Edit]:
        values = (each.value for each in self._definitions if not syntax.is_null(each.value))
        guarded = any(map(self._may_be_empty, values))
        for block in blocks:
            filled = (syntax.statement_in(block, e) for e in self._fillings if block.contains(e))
            anchors = (e for e in (*filled, self._neighbour(block)) if e and not self._own_move(e))
            anchor = max(anchors, key=lambda each: each.start, default=None)
            yield from self._add_call(block, anchor, guarded=guarded)

    def _in_declaration(self) -> list[Edit]:
        """The base class is ready by the time that a member is initialised."""
        value = self._member.initialiser
        is_bare = not value or (value.kind in syntax.LISTS and not value.children)
        if is_bare or self._type.layer == "AnyModule" or self._may_be_empty(value):
            raise CannotEdit("the class has no constructor")
        opening = f'{self._opening(value)}", '
        if value.kind not in syntax.LISTS:
            return edits.surround(value, opening, ")")
        given = self._program.expressions.type(value.first)
        is_whole = len(value.children) == 1 and given[:3] == self._type[:3]
        opening += "" if is_whole else f"{self._member.declaration['type'].text}("
        closing = edits.surround(value.last, "", ")" if is_whole else "))")
        return [*edits.surround(value.first, opening, ""), *closing]

    def _of_assigned(self) -> Iterator[Edit]:
        for assignment in self._assignments:
            target = assignment["left"]
            if assignment.parent.kind != "expression_statement":
                raise CannotEdit("its assignment is part of a larger expression")
            if target.kind == "field_expression" and not syntax.is_this(target.first):
                raise CannotEdit("it is assigned from outside")
        others = self._construction.others_starting_with(self._member, self._assignments)
        yield from self._of_initialised(others)
        for statement in self._construction.after_the_last(self._member, self._assignments):
            self._require_before_own_move(statement)
            if not (
                statement.first in self._assignments and syntax.is_null(statement.first["right"])
            ):
                yield from self._after(statement)

    def _after(self, statement: Node) -> list[Edit]:
        block, value = statement.parent, statement.first["right"]
        can_follow = block.kind == "compound_statement"
        is_assignment = statement.first in self._assignments
        earlier = (
            e.value for e in self._definitions if e.is_assignment or not syntax.is_null(e.value)
        )
        guarded = any(map(self._may_be_empty, [value] if is_assignment else earlier))
        # `register_module` gives a pointer back, which an `AnyModule` does not accept.
        is_layer = (
            self._program.expressions.type(value).is_shared and self._type.layer != "AnyModule"
        )
        can_wrap = is_assignment and not guarded and (is_layer or self._type.kind is Kind.TENSOR)
        if can_wrap and not (can_follow and self._siblings.are_statements):
            return edits.surround(value, f'{self._opening(value)}", ', ")")
        if not can_follow:
            raise CannotEdit("its assignment has no braces around it")
        neighbour = self._neighbour(block)
        anchor = neighbour if neighbour and neighbour.start > statement.start else statement
        return self._add_call(block, anchor, guarded=guarded)

    def _neighbour(self, block: Node) -> Node | None:
        """The registration after which this one keeps the order of the members."""
        found = None
        for sibling in (each for each in self._siblings.calls if block.contains(each.node)):
            statement = syntax.statement_in(block, sibling.node)
            member = self._siblings.member_of(sibling)
            is_earlier = member is None or member.node.start < self._member.node.start
            is_reached = not self._own_move(statement) and not syntax.returns_before(statement)
            if is_earlier and is_reached and statement.kind == "expression_statement":
                found = statement
        return found

    def _own_move(self, node: Node) -> bool:
        """Whether the whole module is moved earlier in the function."""
        body = node.enclosing("function_definition")
        moves = self._program.handlings.of_class(self._module).moves
        return any(body.contains(each) and each.start < node.start for each in moves)

    def _require_before_own_move(self, node: Node) -> None:
        if self._own_move(node):
            raise CannotEdit("the module has moved itself before it builds this")

    def _can_correct(self, slip: Slip) -> bool:
        """Whether the member is ready for that call; or, if the call assigns, still unbuilt."""
        statement = slip.call.node.enclosing("expression_statement")
        values = [each.value for each in self._definitions if not syntax.is_null(each.value)]
        if slip.wrong_name is not slip.call.arguments[1]:
            return not values
        if any(map(self._may_be_empty, values)):
            return False
        if not self._assignments:
            return self._construction.after_initialisers(self._member) == [statement.parent]
        return all(
            e.parent.parent is statement.parent and e.end < statement.start
            for e in self._assignments
        )

    def _corrected(self, slip: Slip) -> Iterator[Edit]:
        if self._siblings.has_key_twice(slip.call):
            yield edits.replace(slip.call.arguments[0], f'"{self._key}"')
        yield edits.replace(slip.wrong_name, self._spelled_member(slip.call.node))

    def _of_container(self) -> Iterator[Edit]:
        written = self._member.declaration["type"].text.partition("<")[0]
        is_indirect = any(
            map(self._member.is_declared_with, ("array_declarator", "pointer_declarator"))
        )
        if is_indirect or not written.endswith(("array", "deque", "map", "vector")):
            raise CannotEdit("its container is not one that devfix writes a loop for")
        self._require_plain_keys()
        if writes := [*self._assignments, *self._fillings]:
            for statement in self._construction.after_all(writes):
                self._require_before_own_move(statement)
                yield from edits.add_statements(
                    statement.parent, statement, self._loop(statement.parent)
                )
        else:
            for block in self._construction.after_initialisers(self._member):
                yield from edits.add_statements(block, None, self._loop(block))

    def _loop(self, block: Node) -> list[str]:
        member = self._spelled_member(block)
        if self._type.kind is Kind.MAP:
            is_numbered = self._type.arguments[0].kind is Kind.NUMBER
            head, layer = f"auto& entry : {member}", "entry.second"
            name = "std::to_string(entry.first)" if is_numbered else "entry.first"
        else:
            head, layer = f"size_t i = 0; i < {member}.size(); ++i", f"{member}[i]"
            name = "std::to_string(i)"
        body = self._call(block, layer, f'_" + {name}', guarded=self._may_have_gaps())
        return [f"for ({head}) {{", *(f"\t{line}" for line in body), "}"]

    def _may_have_gaps(self) -> bool:
        calls = list(filter(None, map(syntax.as_call, self._fillings)))
        is_sized = any(use.name == "resize" for use in self._program.flow.uses_of(self._member))
        is_array = "array" in self._member.declaration["type"].text.partition("<")[0]
        values = [each.value for each in self._definitions if each.value.children]
        values += (each for call in calls for each in call.arguments[-1:])
        layers = (e for e in values if self._program.expressions.type(e).kind is not Kind.NUMBER)
        has_holes = is_sized or is_array or len(calls) < len(self._fillings)
        return has_holes or any(map(self._may_be_empty, layers))

    def _require_plain_keys(self) -> None:
        """A name with a dot in it throws."""
        if self._type.kind is not Kind.MAP or self._type.arguments[0].kind is Kind.NUMBER:
            return
        for filling in self._fillings or [self._member.node]:
            key = (filling["left"]["indices"] or filling["arguments"]).first
            text = syntax.string_value(key.first if key.kind == "initializer_list" else key)
            if text is None or "." in text or self._type.arguments[0] != Type(Kind.OTHER):
                raise CannotEdit("its keys may not be valid names")
