"""Whether the analysis has seen every use of a name. It errs towards "no"."""

import ast
from collections.abc import Iterator
from functools import cached_property

from codemods.flow.facts import Facts
from codemods.source import Project, Site, Source, SourceError
from codemods.source.file import Definition
from codemods.source.languages import is_code
from codemods.source.syntax import last_name

# With these, a class can be built without its name appearing anywhere.
_REFLECTION = ("import_module", "__import__", "__subclasses__", "getmembers")


class OutOfSight(Exception):
    """A file that mentions the name cannot be analysed."""


class Callers:
    def __init__(self, project: Project, facts: Facts) -> None:
        self._project = project
        self._followed = set(facts.followed_calls)
        self._lost = set(facts.lost_definitions)
        self._verdicts: dict[Site, bool] = {}
        self._names: dict[str, bool] = {}

    def mentions(self, name: str) -> Iterator[tuple[Source, ast.AST]]:
        """Each node of the project that spells the name. Raises `OutOfSight`."""
        for path in self._project.mentioning(name):
            try:
                if not is_code(path):
                    raise OutOfSight(path)
                source = self._project.source(path)
            except SourceError:
                raise OutOfSight(path) from None
            yield from ((source, node) for node in source.spelling(name))

    def all_seen(self, definition: Site) -> bool:
        """Whether every call of a function, or construction of a class, was followed."""
        if definition not in self._verdicts:
            self._verdicts[definition] = False  # also ends a cycle
            try:
                self._verdicts[definition] = self._is_closed(definition)
            except OutOfSight:
                return False
        return self._verdicts[definition]

    @cached_property
    def _uses_reflection(self) -> bool:
        return any(map(self._project.may_use, _REFLECTION))

    def _is_closed(self, definition: Site) -> bool:
        node = self._project.source(definition.path).find(definition, ast.stmt)
        lost = definition in self._lost or Site.whole_file(definition.path) in self._lost
        if not isinstance(node, Definition) or lost or self._uses_reflection:
            return False
        if isinstance(node, ast.ClassDef) and node.decorator_list:
            return False
        if self._is_exported(definition.path, node):
            return False
        if node.name not in self._names:  # many classes have a method of one name
            mentions = self._under_any_alias(node.name)
            self._names[node.name] = all(self._is_accounted_for(*each) for each in mentions)
        return self._names[node.name]

    def _is_exported(self, path: str, node: Definition) -> bool:
        """Whether a package takes it in with `import *`, which does not spell its name."""
        imports = self._project.imports
        packages = (each for each in imports.importers_of(path) if each.endswith("__init__.py"))
        is_offered = node.col_offset == 0 and not node.name.startswith("_")
        return is_offered and any(imports.may_take(each, node.name) for each in packages)

    def _under_any_alias(self, name: str) -> Iterator[tuple[Source, ast.AST]]:
        names = [name]
        for each in names:
            for source, node in self.mentions(each):
                if isinstance(node, ast.alias) and node.asname and node.asname not in names:
                    names.append(node.asname)
                yield source, node

    def _is_accounted_for(self, source: Source, node: ast.AST) -> bool:
        parent = source.parent(node)
        if isinstance(node, ast.alias):
            return not source.path.endswith("__init__.py")  # a package exports what it imports
        if isinstance(node, ast.Constant):
            is_docstring = isinstance(parent, ast.Expr)
            return is_docstring or (isinstance(parent, ast.Dict) and node in parent.keys)
        if isinstance(parent, ast.Call) and node is parent.func:
            return source.site(parent) in self._followed
        if isinstance(parent, ast.Call):
            return last_name(parent) in ("super", "isinstance", "issubclass")
        if isinstance(parent, ast.ClassDef):
            return self.all_seen(source.site(parent))
        if isinstance(parent, ast.Dict | ast.List | ast.Tuple):
            return self._is_private_registry(source, parent)
        is_annotation = node in (getattr(parent, "annotation", None), getattr(parent, "returns", 0))
        return is_annotation or isinstance(parent, ast.Attribute)

    def _is_private_registry(self, source: Source, literal: ast.expr) -> bool:
        """Whether a literal collection of classes is only ever indexed and called."""
        statement = source.parent(literal)
        if isinstance(statement, ast.Subscript):
            return self._is_called_at_once(source, literal)
        if not isinstance(statement, ast.Assign) or not isinstance(statement.targets[0], ast.Name):
            return False
        return all(
            node is statement.targets[0]
            or (isinstance(node, ast.alias) and self._is_accounted_for(holder, node))
            or self._is_called_at_once(holder, node)
            for holder, node in self._under_any_alias(statement.targets[0].id)
        )

    def _is_called_at_once(self, source: Source, registry: ast.AST) -> bool:
        lookup = source.parent(registry)
        if not isinstance(lookup, ast.Subscript):
            return isinstance(lookup, ast.Compare) or last_name(lookup) == "keys"
        call = source.parent(lookup)
        return isinstance(call, ast.Call) and source.site(call) in self._followed
