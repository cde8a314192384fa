"""What a program does with the objects of a module class, and with the modules that own them."""

from collections.abc import Iterator
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.analysis.flow import Flow, How, Use
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Class, Variable
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.libtorch.reading.references import References, outer_type
from codemods.source.cpp.nodes import Node

_MODE_SWITCHES = ("eval", "train")


class Handling(NamedTuple):
    moves: list[Node]  # calls of `to`
    mode_switches: list[Node]
    inspections: list[Use]  # whatever else may notice what is registered
    is_in_sight: bool  # whether a whole program uses it, and not only a library

    @property
    def may_be_moved_unseen(self) -> bool:
        """A checkpoint can bring its device along."""
        return any(e.how is not How.METHOD and e.name != "save" for e in self.inspections)

    def does(self, name: str) -> Node | None:
        return next((each.node for each in self.inspections if each.name == name), None)


class Handlings:
    def __init__(
        self,
        names: Names,
        classes: Classes,
        expressions: Expressions,
        references: References,
        flow: Flow,
    ) -> None:
        self._names = names
        self._classes = classes
        self._expressions = expressions
        self._references = references
        self._flow = flow

    @memoised
    def of_class(self, module: Class) -> Handling:
        return self._handling([], self._classes.heirs(module))

    @memoised
    def of_variable(self, variable: Variable) -> Handling:
        stored = Use(How.STORED, variable.node)
        return self._handling([stored, *self._flow.uses_of(variable)], [])

    def _handling(self, uses: list[Use], modules: list[Class]) -> Handling:
        uses, owners = list(uses), list(modules)
        uses += (use for module in modules for use in self._uses_of_objects(module))
        for use in uses:  # what happens to a module happens to all that is registered in it
            for owner in (each for each in self._owners(use) if each not in owners):
                owners.append(owner)
                uses += self._uses_of_objects(owner)
        calls = [use for use in dict.fromkeys(uses) if use.how is How.METHOD]
        inspections = [use for use in dict.fromkeys(uses) if self._inspects(use)]
        return Handling(
            [use.node for use in calls if use.name == "to"],
            [use.node for use in calls if use.name in _MODE_SWITCHES and not _starts_training(use)],
            inspections,
            is_in_sight=any(self._is_in_a_program(use.node.file.path) for use in uses),
        )

    def _owners(self, use: Use) -> list[Class]:
        is_member = use.how is How.STORED and Variable(use.node).is_member
        if not is_member and not (use.how is How.ARGUMENT and use.name in tables.REGISTRATIONS):
            return []
        call = syntax.as_call(use.node)
        if call and call.receiver:
            owner = self._expressions.type(call.receiver).defined
        else:
            owner = self._names.class_around(use.node)
        return self._classes.heirs(owner) if owner and self._classes.is_module(owner) else []

    def _inspects(self, use: Use) -> bool:
        if use.how is How.ARGUMENT and use.name in tables.REGISTRATIONS:
            return not self._owners(use)
        if use.how is How.STORED:
            return self._names.is_in_a_macro(use.node.text, use.node.file.path)
        if use.how is How.FIELD and use.name in ("weight", "bias"):
            given = (each for each in self._flow.uses([use.node]) if each.how is How.ARGUMENT)
            return any(
                each.name in ("", "save", "load") or "optim" in each.node.text for each in given
            )
        if use.how is not How.METHOD:
            return use.how in (How.ARGUMENT, How.UNKNOWN)
        call = syntax.as_call(use.node)
        is_followed = call is not None and bool(self._expressions.targets(call))
        return not is_followed and use.name not in (*tables.BLIND_METHODS, *_MODE_SWITCHES, "to")

    @memoised
    def _uses_of_objects(self, module: Class) -> list[Use]:
        uses: list[Use] = []
        objects: list[Node] = []
        for name in self._references.type_names(module):
            outer, variables = outer_type(name), self._references.declared_with(name)
            uses += (Use(How.STORED, each.node) for each in variables)
            objects += (each for v in variables for each in self._references.mentions(v))
            if self._expressions.constructed(outer.parent):
                objects.append(outer.parent)
            elif not variables and not _names_no_object(outer):
                uses.append(Use(How.UNKNOWN, outer))
        return [*uses, *self._flow.uses(objects), *self._uses_from_inside(module)]

    def _uses_from_inside(self, module: Class) -> Iterator[Use]:
        methods = self._names.methods_of_all(self._classes.lineage(module))
        for node in (each for method in methods for each in method.node.walk()):
            call = syntax.as_call(node)
            if node.kind == "this":
                yield from (
                    u for u in self._flow.uses([node]) if u.name not in tables.REGISTRATIONS
                )
            elif call and not call.receiver and call.name in tables.MODULE_METHODS:
                qualifier = syntax.name_of(call.callee)[-2:-1]
                if qualifier not in (("torch",), ("std",), ("at",), ("jit",)):
                    yield Use(How.METHOD, node, call.name)

    @memoised
    def _is_in_a_program(self, path: str) -> bool:
        """Whether a `main` includes the file, or shares a header with it."""
        includes = self._names.includes
        near = {each for header in includes.seen_from(path) for each in includes.seeing(header)}
        files = (self._names.file(each) for each in near if self._names.holds(each, "main"))
        return any("main" in self._names.outline(file).functions for file in files if file)


def _starts_training(use: Use) -> bool:
    """A new module is in that mode already."""
    return use.name == "train" and use.node["arguments"].text in ("()", "(true)")


def _names_no_object(name: Node) -> bool:
    """A class's own name, a base, a return type, a constructor's name, or a nameless parameter."""
    around = name.parent
    harmless = ("base_class_clause", "function_declarator", "field_initializer", "destructor_name")
    if around.kind in (*harmless, *syntax.CLASSES, "friend_declaration", "using_declaration"):
        return True
    return name.role == "scope" or (name.role == "type" and around.kind != "type_descriptor")
