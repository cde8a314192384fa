"""Where a variable is used and given values, and where a function is called."""

from collections.abc import Iterator
from typing import NamedTuple

from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Class, Function, Holder, Named, Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.source.cpp.nodes import Node


class Definition(NamedTuple):
    """An initialisation or an assignment."""

    target: Node
    value: Node

    @property
    def is_assignment(self) -> bool:
        return self.value.parent.kind == "assignment_expression"


class Invocation(NamedTuple):
    node: Node
    arguments: list[Node]


class References:
    def __init__(self, names: Names, classes: Classes, expressions: Expressions) -> None:
        self._names = names
        self._classes = classes
        self._expressions = expressions

    @memoised
    def mentions(self, variable: Variable) -> list[Node]:
        """The expressions that are it, or may be: a field of an object of unknown type."""
        node = variable.node
        files = [node.file] if variable.is_local else self._names.files_using(node, variable.name)
        scope = node.enclosing(*syntax.CALLABLES) if variable.is_local else None
        names = (name for file in files for name in file.occurrences(variable.name))
        near = (name for name in names if name is not node and (not scope or scope.contains(name)))
        return list(filter(None, (self._mention(variable, name) for name in near)))

    def _mention(self, variable: Variable, name: Node) -> Node | None:
        if name.role == "field":
            is_unknown = self._expressions.type(name.parent["argument"]).kind is Kind.UNKNOWN
            is_it = self._expressions.variable(name.parent) == variable
            may_be_it = is_unknown and variable.is_member and name.parent.role != "function"
            return name.parent if is_it or may_be_it else None
        if name.parent.kind == "qualified_identifier":  # `Base::member`
            whole = syntax.whole_name(name)
            owner = self._names.named_type(syntax.name_of(whole)[:-1], name)
            is_it = isinstance(owner, Class) and self._classes.field(owner, name.text) == variable
            return whole if is_it else None
        is_plain = name.kind == "identifier" and name.role != "declarator"
        return name if is_plain and self._expressions.variable(name) == variable else None

    @memoised
    def definitions(self, variable: Variable) -> list[Definition]:
        found = [Definition(variable.node, variable.initialiser)] if variable.initialiser else []
        if variable.is_member and (owner := self._names.class_around(variable.node)):
            listed = (each for c in self._names.constructors(owner) for each in c.initialisers)
            found += [Definition(e.first, e.last) for e in listed if e.first.text == variable.name]
        assigned = (each for each in self.mentions(variable) if is_assigned(each))
        return [*found, *(Definition(each, each.parent["right"]) for each in assigned)]

    @memoised
    def callers(self, function: Function) -> list[Invocation]:
        """Those that are certain."""
        owner = self._names.owner(function)
        if owner and function.name == owner.name:
            built = (Invocation(each, arguments_of(each)) for each in self.constructions(owner))
            return [each for each in built if 0 < len(each.arguments) <= len(function.parameters)]
        candidates = self._calls_named(function)
        if owner and function.name in ("forward", "operator()"):
            candidates = [*candidates, *self._calls_of_objects(owner)]
        reaching = (call for call in candidates if function in self._expressions.targets(call))
        return [Invocation(call.node, call.arguments) for call in reaching]

    def arguments_for(self, parameter: Variable) -> list[Node]:
        """What the certain callers pass. Nothing for any other variable."""
        function = Function(parameter.node.enclosing(*syntax.CALLABLES))
        if parameter not in function.parameters:
            return []
        index = function.parameters.index(parameter)
        return [a for each in self.callers(function) for a in each.arguments[index : index + 1]]

    def has_uncertain_callers(self, function: Function) -> bool:
        """Whether an object of unknown type has a method of its name called."""
        receivers = filter(None, (call.receiver for call in self._calls_named(function)))
        return any(self._expressions.type(each).kind is Kind.UNKNOWN for each in receivers)

    def _calls_named(self, function: Function) -> list[syntax.Call]:
        owner = self._names.owner(function)
        if owner is None:
            files = self._names.files_sharing(function.node.file.path, function.name)
        else:  # a call through a base class may reach it, too
            declared = (each.node for each in self._classes.lineage(owner))
            using = (f for each in declared for f in self._names.files_using(each, function.name))
            files = list(dict.fromkeys(using))
        names = (name for file in files for name in file.occurrences(function.name))
        return list(filter(None, map(syntax.call_named_by, names)))

    def _calls_of_objects(self, owner: Class) -> Iterator[syntax.Call]:
        """`net(x)` names no method, so it is found from the variables of the type."""
        holders = (each for name in self.type_names(owner) for each in self.declared_with(name))
        for variable in dict.fromkeys(holders):
            called = (each for each in self.mentions(variable) if each.role == "function")
            yield from filter(None, (syntax.as_call(each.parent) for each in called))

    @memoised
    def type_names(self, declared: Class) -> list[Node]:
        """Wherever the class, its holder or an alias of either is written."""
        found: list[Node] = []
        words = [declared.name, *self._holder_names(declared)]
        for word in words:
            for file in self._names.files_using(declared.node, word):
                for name in map(syntax.whole_name, file.occurrences(word)):
                    alias = name.enclosing("alias_declaration", "type_definition")
                    if self._expressions.written(name).defined is not declared:
                        continue
                    if not alias:
                        found.append(name)
                    elif (other := (alias["name"] or alias["declarator"]).text) not in words:
                        words.append(other)
        return found

    def _holder_names(self, declared: Class) -> Iterator[str]:
        def holds_it(named: Named) -> bool:
            return isinstance(named, Holder) and named.held[-1] == declared.name

        def wraps_it(other: Class) -> bool:
            bases = (each.text for each in other.base_names)
            return any("ModuleHolder" in each and declared.name in each for each in bases)

        stem = declared.name.removesuffix("Impl")
        for word in dict.fromkeys((declared.name, stem)):
            for outline in map(self._names.outline, self._names.files_using(declared.node, word)):
                yield from (each.name for each in outline.classes.values() if wraps_it(each))
                yield from (n[-1] for n, all_ in outline.types.items() if any(map(holds_it, all_)))

    def declared_with(self, type_name: Node) -> list[Variable]:
        """The variables that have this type, or are initialised by constructing it."""
        outer = outer_type(type_name)
        if outer.role == "type" and outer.parent.kind.endswith(("declaration", "for_range_loop")):
            return list(map(Variable, syntax.names_declared_by(outer.parent)))
        initialised = self._expressions.initialised_by(outer.parent)
        return [initialised] if initialised else []

    @memoised
    def constructions(self, declared: Class) -> list[Node]:
        found = []
        for name in self.type_names(declared):
            values = (d.value for v in self.declared_with(name) for d in self.definitions(v))
            found += [outer_type(name).parent, *values]
        built = ((each, self._expressions.constructed(each)) for each in dict.fromkeys(found))
        return [each for each, type_ in built if type_ and type_.defined is declared]


def outer_type(name: Node) -> Node:
    """From `Net`, out to `std::vector<std::shared_ptr<Net>>`."""
    while name.parent.parent.kind == "template_argument_list":
        name = syntax.whole_name(name.parent.parent.parent)
    return name


def arguments_of(construction: Node) -> list[Node]:
    if construction.kind in syntax.LISTS:
        return construction.children
    return (construction["arguments"] or construction["value"]).children


def is_assigned(node: Node) -> bool:
    assignment = node.parent
    is_plain = assignment.kind == "assignment_expression" and assignment["operator"].text == "="
    return is_plain and node.role == "left"
