"""Follows one object through the names, containers and functions that it is handed to."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Function, Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.names import Names
from codemods.libtorch.reading.references import References, arguments_of, is_assigned
from codemods.source.cpp.nodes import Node

_WRAPPERS = ("parenthesized_expression", "pointer_expression", "cast_expression")
_TESTS = (
    "expression_statement",
    "condition_clause",
    "unary_expression",
    "lambda_capture_specifier",
)


class How(Enum):
    METHOD = auto()  # one of its methods is called; `layer(x)` counts as `forward`
    FIELD = auto()
    STORED = auto()  # in a variable, whose uses follow
    ARGUMENT = auto()  # of a function that is not the project's
    UNKNOWN = auto()


class Use(NamedTuple):
    how: How
    node: Node  # the call, the field, the name of the variable, or the object itself
    name: str = ""


Step = Use | Node
"""What is done with the object, or another expression that is the same object."""


class Flow:
    def __init__(self, names: Names, expressions: Expressions, references: References) -> None:
        self._names = names
        self._expressions = expressions
        self._references = references

    def uses(self, expressions: Iterable[Node]) -> list[Use]:
        """A container stands for its elements. Calling contexts are not told apart."""
        aliases = list(dict.fromkeys(expressions))
        seen, found = set(aliases), []
        for alias in aliases:
            for step in self._steps(alias):
                if isinstance(step, Use):
                    found.append(step)
                elif step not in seen:
                    seen.add(step)
                    aliases.append(step)
        return list(dict.fromkeys(found))

    def uses_of(self, variable: Variable) -> list[Use]:
        return self.uses(self._references.mentions(variable))

    def _steps(self, node: Node) -> Iterable[Step]:
        parent = node.parent
        if variable := self._expressions.initialised_by(node):
            return self._stored_in(variable)
        if parent.kind in _TESTS or node.role == "condition" or is_assigned(node):
            return ()
        if parent.kind in (*_WRAPPERS, "conditional_expression"):
            return [parent]
        match parent.kind, node.role:
            case "subscript_expression", "argument":
                return [parent]
            case "field_expression", _:
                return self._accessed(node)
            case "call_expression", "function":
                return [Use(How.METHOD, parent, "forward")]
            case "assignment_expression", "right":
                return [*self._stored_at(parent["left"]), parent]
            case "for_range_loop", "right":
                names = syntax.names_declared_by(parent)
                return [step for name in names for step in self._stored_in(Variable(name))]
            case "binary_expression", _ if parent["operator"].text in ("==", "!=", "&&", "||"):
                return ()
            case "return_statement", _:
                return self._returned(node)
            case "argument_list" | "initializer_list", _:
                return self._passed(node)
        return [Use(How.UNKNOWN, node)]

    def _accessed(self, node: Node) -> Iterable[Step]:
        access, call = node.parent, syntax.call_on(node)
        name = "".join(syntax.name_of(access["field"])[-1:])
        if call and not self._expressions.variable(access):
            is_same = name in tables.SAME_OBJECT_METHODS and not self._expressions.targets(call)
            return [call.node] if is_same else [Use(How.METHOD, call.node, name)]
        return [access] if name == "second" else [Use(How.FIELD, access, name)]

    def _stored_in(self, variable: Variable) -> list[Step]:
        return [Use(How.STORED, variable.node), *self._references.mentions(variable)]

    def _stored_at(self, place: Node) -> list[Step]:
        variable = self.container_variable(place)
        return self._stored_in(variable) if variable else [Use(How.UNKNOWN, place)]

    def container_variable(self, place: Node) -> Variable | None:
        """The variable that `place` is, or is an element of."""
        while True:
            call = syntax.as_call(place)
            if place.kind in ("subscript_expression", *_WRAPPERS):
                place = place["argument"] or place.last
            elif call and call.name in tables.SAME_OBJECT_METHODS:
                place = call.receiver
            else:
                return self._expressions.variable(place)

    def _returned(self, node: Node) -> Iterable[Step]:
        function = node.enclosing(*syntax.CALLABLES)
        is_named = function.kind == "function_definition"
        callers = self._references.callers(Function(function)) if is_named else []
        if not callers or self._references.has_uncertain_callers(Function(function)):
            return [Use(How.UNKNOWN, node)]
        return [each.node for each in callers]

    def _passed(self, node: Node) -> Iterator[Step]:
        listed = node.parent
        whole = listed if self._expressions.initialised_by(listed) else listed.parent
        built, call = self._expressions.constructed(whole), syntax.as_call(whole)
        index = listed.children.index(node)
        if built and built.defined and not self._is_copy(whole):
            yield from self._bound(self._names.constructors(built.defined), index, node)
        elif built and (built.holds_modules or built.kind in (Kind.TENSOR, Kind.SCRIPT)):
            yield whole
        elif listed.kind == "initializer_list" and not built:
            yield listed
        elif call is None:
            yield Use(How.ARGUMENT, whole)
        elif targets := self._expressions.targets(call):
            yield from self._bound(targets, index, node)
        elif call.name in tables.FILLERS and call.receiver:
            yield from self._stored_at(call.receiver)
        elif call.name in (*tables.SAME_OBJECT_FUNCTIONS, "make_pair", "pair"):
            yield whole
        else:
            yield Use(How.ARGUMENT, whole, call.name)
            yield from [whole] if call.name in tables.REGISTRATIONS else ()

    def _is_copy(self, construction: Node) -> bool:
        built, arguments = self._expressions.constructed(construction), arguments_of(construction)
        given = [self._expressions.type(each).defined for each in arguments]
        return built is not None and given == [built.defined]

    def _bound(self, functions: list[Function], index: int, node: Node) -> Iterator[Step]:
        fitting = [each.parameters[index] for each in functions if index < len(each.parameters)]
        if not fitting or None in fitting:
            yield Use(How.UNKNOWN, node)
        for parameter in filter(None, fitting):
            yield from self._stored_in(parameter)
