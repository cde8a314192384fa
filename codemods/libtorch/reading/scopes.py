"""Finds the variable that a plain name means."""

from collections import defaultdict

from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Variable
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.source.cpp.nodes import Node

_SCOPES = (
    *("compound_statement", "case_statement", "if_statement", "switch_statement", "catch_clause"),
    *syntax.LOOPS,
    *syntax.CALLABLES,
)
_HEADERS = ("condition_clause", "init_statement", "parameter_list")


class Scopes:
    def __init__(self, names: Names, classes: Classes) -> None:
        self._names = names
        self._classes = classes

    @memoised
    def variable(self, name: Node) -> Variable | None:
        if local := self.local(name.text, name):
            return local
        owner = self._names.class_around(name)
        member = self._classes.field(owner, name.text) if owner else None
        return member or self._names.global_variable(name.text, name)

    def local(self, name: str, place: Node) -> Variable | None:
        for scope in (each for each in (place, *place.ancestors()) if each.kind in _SCOPES):
            is_iterated = scope["right"].contains(place)
            declared = () if is_iterated else self._declared_in(scope).get(name, ())
            if earlier := [each for each in declared if each.start <= place.start]:
                return Variable(earlier[-1])
        return None

    @memoised
    def _declared_in(self, scope: Node) -> dict[str, list[Node]]:
        declared = defaultdict(list)
        for name in _names_in(scope):
            declared[name.text].append(name)
        return declared


def _names_in(scope: Node) -> list[Node]:
    if scope.kind == "function_definition":
        return _names_in(syntax.function_declarator(scope)["parameters"])
    if scope.kind == "lambda_expression":
        return _names_in(scope["declarator"]["parameters"])
    names = syntax.names_declared_by(scope) if scope.kind == "for_range_loop" else []
    for each in syntax.statements_in(scope):
        if each.kind in _HEADERS:
            names += _names_in(each)
        elif each.kind.endswith("declaration"):
            names += syntax.names_declared_by(each)
    return names
