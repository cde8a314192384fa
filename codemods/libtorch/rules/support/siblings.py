"""The registrations that a class already has: their style, their keys and their slips."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Variable
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_DECORATION = re.compile(r"^m_|^_+|_+$")


class Slip(NamedTuple):
    """A call that registers another member for the second time, and meant the forgotten one."""

    call: Call
    wrong_name: Node


class Siblings:
    def __init__(self, program: Program, module: Class) -> None:
        self._program = program
        self._module = module
        self._family = program.classes.family(module)
        calls = program.classes.calls_in_family(module)
        self.calls = [c for c in calls if c.name in tables.REGISTRATIONS and len(c.arguments) > 1]

    @property
    def use_this(self) -> bool:
        return 2 * sum(bool(each.receiver) for each in self.calls) > len(self.calls)

    @property
    def are_statements(self) -> bool:
        return 2 * sum(_is_statement(each.node) for each in self.calls) > len(self.calls)

    def member_of(self, call: Call) -> Variable | None:
        return self._program.expressions.variable(self._name_in(call))

    def _name_in(self, call: Call) -> Node:
        for name in (call.node.parent["left"], call.arguments[1]):
            if (variable := self._program.expressions.variable(name)) and variable.is_member:
                return name
        return call.node.file.nothing

    def key_for(self, member: Variable) -> str:
        """Its name, without a decoration such as `_` unless the other keys keep theirs.

        A container's keys start with it. No other member is given the same, now or later.
        """
        literals = {syntax.string_value(each.arguments[0]) or "" for each in self.calls}
        others = [f for each in self._family for f in each.fields.values() if f != member]
        name = member.name
        if any(each.name == name for each in others):
            name = f"{self._module.name}_{name}"
        elif all(_bare(each) == each for each in literals):
            name = name if any(_bare(each.name) == _bare(name) for each in others) else _bare(name)
        stems = tuple(stem for each in self.calls for stem in self._stems(each.arguments[0]))
        is_container = bool(self._program.expressions.variable_type(member).arguments)
        names = {
            *literals,
            *(spelled for each in others for spelled in (each.name, _bare(each.name))),
        }

        def is_free(key: str) -> bool:
            is_a_stem = is_container and any(
                each.startswith(f"{key}_") for each in (*names, *stems)
            )
            return key not in names and not key.startswith(stems) and not is_a_stem

        numbered = (f"member{number}_{name}" for number in range(1, len(names) + 2))
        return next(filter(is_free, (name, f"own_{name}", *numbered)), name)

    def _stems(self, key: Node, depth: int = 0) -> Iterator[str]:
        """How a key that is not written out may begin."""
        references = self._program.references
        for node in key.walk() if depth or key.kind != "string_literal" else ():
            if text := syntax.string_value(node):
                yield text
            elif depth < 2 and (variable := self._program.expressions.variable(node)):
                values = [each.value for each in references.definitions(variable)]
                for value in (
                    *values,
                    variable.declaration["right"],
                    *references.arguments_for(variable),
                ):
                    yield from self._stems(value, depth + 1)

    def slip_for(self, forgotten: Variable, verb: str) -> Slip | None:
        """`register_module("b", a)` beside `register_module("a", a)`."""
        variable_type = self._program.expressions.variable_type
        for call in (each for each in self.calls if each.name == verb):
            member, key = self.member_of(call), syntax.string_value(call.arguments[0])
            if member is None or key is None or not (twins := self._twins(call, member)):
                continue
            is_assigned = self._name_in(call) is not call.arguments[1]
            is_alike = variable_type(member) == variable_type(forgotten)
            # The second of two equal calls can only throw.
            is_copy = any(e.text == call.node.text and e.start < call.node.start for e in twins)
            is_meant = _fits_better(key, _bare(forgotten.name), _bare(member.name))
            if (is_meant and (is_alike or not is_assigned)) or (is_copy and is_alike):
                return Slip(call, self._name_in(call))
        return None

    def _twins(self, call: Call, member: Variable) -> list[Node]:
        function = call.node.enclosing("function_definition")
        same = (each.node for each in self.calls if each != call and self.member_of(each) == member)
        return [
            e for e in same if function.contains(e) and not syntax.exclude_each_other(e, call.node)
        ]

    def has_key_twice(self, call: Call) -> bool:
        return any(e != call and e.arguments[0].text == call.arguments[0].text for e in self.calls)


def _is_statement(node: Node) -> bool:
    return node.parent.kind == "expression_statement"


def _bare(name: str) -> str:
    return _DECORATION.sub("", name) or name


def _fits_better(key: str, wanted: str, other: str) -> bool:
    """`norm2` fits `bn2` better than `bn1`."""
    if _bare(key) == wanted:
        return True
    ending, own, theirs = (re.sub(r"\D", "", each) for each in (key, wanted, other))
    same_stem = re.sub(r"\d", "", wanted) == re.sub(r"\d", "", other)
    return same_stem and bool(ending) and ending == own != theirs
