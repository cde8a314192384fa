"""What one file declares outside its function bodies."""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.syntax import Name
from codemods.source.cpp.masking import HOLDER_MACRO
from codemods.source.cpp.nodes import Node

_DECLARATIONS = (
    *("declaration", "field_declaration", "for_range_loop"),
    *("parameter_declaration", "optional_parameter_declaration"),
)
_MACRO = re.compile(rb"#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|[^\n])*)")


class Variable(NamedTuple):
    """A local, a parameter, a data member or a global, known by the name in its declaration."""

    node: Node

    @property
    def name(self) -> str:
        return self.node.text

    @property
    def declaration(self) -> Node:
        return self.node.enclosing(*_DECLARATIONS)

    @property
    def is_member(self) -> bool:
        return self.declaration.kind == "field_declaration"

    @property
    def is_parameter(self) -> bool:
        return self.declaration.parent.kind == "parameter_list"

    @property
    def is_loop_variable(self) -> bool:
        return self.declaration.kind == "for_range_loop"

    @property
    def is_local(self) -> bool:
        """Parameters are, too."""
        return bool(self.node.enclosing(*syntax.CALLABLES)) and not self.is_member

    def has(self, word: str) -> bool:
        """Such as `const` or `static`."""
        words = self.declaration.of_kind("type_qualifier", "storage_class_specifier")
        return any(each.text == word for each in words)

    def is_declared_with(self, kind: str) -> bool:
        return any(each.kind == kind for each in syntax.between(self.node, self.declaration))

    @property
    def initialiser(self) -> Node:
        """An expression, or the list of a constructor's arguments."""
        declaration = self.declaration
        declarator = syntax.statement_in(declaration, self.node)
        if declarator.kind == "init_declarator":
            return declarator["value"]
        after = declaration.children[declaration.children.index(declarator) + 1 :]
        return after[0] if after and after[0].role == "default_value" else self.node.file.nothing


class Function(NamedTuple):
    node: Node

    @property
    def full_name(self) -> Name:
        return syntax.name_of(syntax.function_declarator(self.node)["declarator"])

    @property
    def name(self) -> str:
        return "".join(self.full_name[-1:])

    @property
    def body(self) -> Node:
        return self.node["body"]

    @property
    def parameters(self) -> list[Variable | None]:
        """None stands for one without a name."""
        listed = syntax.function_declarator(self.node)["parameters"].children
        return [next(map(Variable, syntax.names_declared_by(each)), None) for each in listed]

    @property
    def initialisers(self) -> list[Node]:
        lists = self.node.of_kind("field_initializer_list")
        return [each for listed in lists for each in listed.children]


class Class:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.full_name = (*scope_of(node), *syntax.name_of(node["name"]))
        self.name = self.full_name[-1]
        self._items = list(syntax.statements_in(node["body"]))

    @cached_property
    def base_names(self) -> list[Node]:
        clauses = self.node.of_kind("base_class_clause")
        return [each for clause in clauses for each in clause.children if syntax.name_of(each)]

    @property
    def hides_its_bases(self) -> bool:
        """Whether it derives privately, as `class` does unless it is told otherwise."""
        words = [
            e.text
            for clause in self.node.of_kind("base_class_clause")
            for e in clause.of_kind("access_specifier")
        ]
        is_default = not words and bool(self.base_names) and self.node.kind == "class_specifier"
        return is_default or (bool(words) and "public" not in words)

    @cached_property
    def fields(self) -> dict[str, Variable]:
        declarations = (each for each in self._items if each.kind == "field_declaration")
        names = (name for each in declarations for name in syntax.names_declared_by(each))
        return {name.text: Variable(name) for name in names}

    @cached_property
    def inline_functions(self) -> list[Function]:
        return [Function(each) for each in self._items if each.kind == "function_definition"]

    @cached_property
    def prototypes(self) -> list[str]:
        """The names of the methods that are defined elsewhere, once for each overload."""
        declarations = (e for e in self._items if e.kind in ("declaration", "field_declaration"))
        impure = (each for each in declarations if not each["default_value"])
        return [name for each in impure if (name := Function(each).name)]

    @cached_property
    def static_methods(self) -> set[str]:
        static = (each for each in self._items if each.of_kind("storage_class_specifier"))
        return {Function(each).name for each in static if "static" in each.text.partition("(")[0]}

    @property
    def is_template(self) -> bool:
        return bool(self.node.enclosing("template_declaration"))


class Holder(NamedTuple):
    """What `TORCH_MODULE` declares: a shared pointer to a module."""

    place: Node
    held: Name


class Alias(NamedTuple):
    target: Node


Named = Class | Holder | Alias


class Outline:
    def __init__(self, root: Node) -> None:
        self.classes: dict[Node, Class] = {}
        self.types: defaultdict[Name, list[Named]] = defaultdict(list)
        self.functions: defaultdict[str, list[Function]] = defaultdict(list)
        self.globals: defaultdict[str, list[Variable]] = defaultdict(list)
        self.macros = {name.decode(): body for name, body in _MACRO.findall(root.file.code)}
        self._read(root)
        for found in HOLDER_MACRO.finditer(root.file.code):
            place, name = root.innermost_at(found.start()), found[1].decode()
            held = found[2].decode() if found[2] else f"{name}Impl"
            self.types[(*scope_of(place), name)].append(Holder(place, tuple(held.split("::"))))

    def _read(self, block: Node) -> None:
        for item in syntax.statements_in(block):
            if item.kind in ("namespace_definition", "linkage_specification"):
                self._read(item["body"])
            elif item.kind == "ERROR":
                self._read(item)
            elif item.kind == "function_definition":
                if block.kind != "field_declaration_list":
                    self.functions[Function(item).name].append(Function(item))
            elif alias := alias_in(item):
                self.types[(*scope_of(item), alias[0])].append(alias[1])
            else:
                self._read_declaration(item)

    def _read_declaration(self, item: Node) -> None:
        node = item if item.kind in syntax.CLASSES else item["type"]
        if node.kind in syntax.CLASSES and node["body"] and syntax.name_of(node["name"]):
            found = self.classes[node] = Class(node)
            self.types[found.full_name].append(found)
            self._read(node["body"])
        if item.kind == "declaration":
            for name in syntax.names_declared_by(item):
                self.globals[name.text].append(Variable(name))


def alias_in(item: Node) -> tuple[str, Alias] | None:
    if item.kind in ("alias_declaration", "type_definition") and not item["type"]["body"]:
        return (item["name"] or item["declarator"]).text, Alias(item["type"])
    return None


def scope_of(node: Node) -> Name:
    """The namespaces and classes around it, with those that qualify a method's name."""
    scope: Name = ()
    for each in node.ancestors():
        if each.kind in ("namespace_definition", *syntax.CLASSES):
            scope = (*syntax.name_of(each["name"]), *scope)
        elif each.kind == "function_definition":
            scope = (*Function(each).full_name[:-1], *scope)
    return scope
