"""Finds what a name of a type or a function means at a place, across files."""

import re
from collections.abc import Callable, Iterable

from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import (
    Class,
    Function,
    Named,
    Outline,
    Variable,
    alias_in,
    scope_of,
)
from codemods.libtorch.reading.includes import Includes
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.syntax import Name
from codemods.source import Project, SourceError
from codemods.source.cpp.file import CppSource
from codemods.source.cpp.nodes import Node
from codemods.source.text import whole_word

_USING = re.compile(rb"using\s+(namespace\s+)?(?:::)?([\w:]+)\s*;")
_NAMESPACE_ALIAS = re.compile(rb"namespace\s+(\w+)\s*=\s*(?:::)?([\w:]+)\s*;")
_LIBRARIES = {"at": "torch", "c10": "torch", "std": "std", "torch": "torch"}


class Names:
    """Files are parsed only once a name that they hold is asked for."""

    def __init__(self, project: Project, includes: Includes) -> None:
        self._project = project
        self.includes = includes
        self.errors: dict[str, str] = {}

    @memoised
    def file(self, path: str) -> CppSource | None:
        try:
            source = self._project.text(path)
        except SourceError as error:
            self.errors[path] = str(error)
            return None
        return source if isinstance(source, CppSource) else None

    @memoised
    def outline(self, file: CppSource) -> Outline:
        return Outline(file.root)

    @memoised
    def holds(self, path: str, word: str) -> bool:
        data, needle = self.includes.searchable(path), word.encode()
        if needle not in data:
            return not word.isascii()  # its bytes depend on the file's encoding
        return whole_word(needle).search(data) is not None

    @memoised
    def _visible(self, path: str, word: str) -> list[Outline]:
        return list(map(self.outline, self._files_holding(self.includes.seen_from(path), word)))

    @memoised
    def files_sharing(self, path: str, word: str) -> list[CppSource]:
        """Where the word may mean what it does in `path`: below a header that both include."""
        headers = (each for each in self.includes.seen_from(path) if self.holds(each, word))
        sharing = {each for header in headers for each in self.includes.seeing(header)}
        return self._files_holding(sorted(sharing), word)

    def files_using(self, declaration: Node, word: str) -> list[CppSource]:
        """Those that see the declaration and hold the word."""
        return self._files_holding(self.includes.seeing(declaration.file.path), word)

    def _files_holding(self, paths: Iterable[str], word: str) -> list[CppSource]:
        return list(filter(None, (self.file(each) for each in paths if self.holds(each, word))))

    def has_unread_users(self, declaration: Node) -> bool:
        """Whether a file that sees it could not be parsed at all."""
        return not all(map(self.file, self.includes.seeing(declaration.file.path)))

    def named_type(self, name: Name, place: Node) -> Named | None:
        """One that the project declares. Two of a name, as under `#if`, count as none."""
        if not name:
            return None
        for block in (each for each in place.ancestors() if each.kind == "compound_statement"):
            if len(name) == 1 and (alias := self._local_aliases(block).get(name[0])):
                return alias
        outlines = self._visible(place.file.path, name[-1])
        for meaning in self._meanings(name, place.file.path, scope_of(place)):
            if found := [each for outline in outlines for each in outline.types.get(meaning, ())]:
                return found[0] if len(found) == 1 else None
        return None

    @memoised
    def _local_aliases(self, block: Node) -> dict[str, Named]:
        return dict(filter(None, map(alias_in, block.children)))

    def library_name(self, node: Node, is_known: Callable[[str], bool]) -> str | None:
        """Such as `torch::nn::Linear`, however it is spelled. `at` and `c10` count as `torch`."""
        name = syntax.name_of(node)
        for meaning in self._meanings(name, node.file.path, scope_of(node)) if name else ():
            library = _LIBRARIES.get(meaning[0])
            if library and is_known(spelled := "::".join((library, *meaning[1:]))):
                return spelled
        return None

    @memoised
    def _meanings(self, name: Name, path: str, scope: Name) -> list[Name]:
        """The full names that it may stand for. Every `using` in sight is taken to be in force."""
        namespaces, aliases = self._usings(path)
        names = [(*aliases[name[0]], *name[1:]), name] if name[0] in aliases else [name]
        prefixes = [*(scope[:length] for length in reversed(range(len(scope) + 1))), *namespaces]
        return [(*prefix, *each) for prefix in prefixes for each in names]

    @memoised
    def _usings(self, path: str) -> tuple[list[Name], dict[str, Name]]:
        namespaces: list[Name] = []
        aliases: dict[str, Name] = {}
        for each in reversed(self.includes.seen_from(path)):
            more_namespaces, more_aliases = self._own_usings(each)
            namespaces += more_namespaces
            aliases |= more_aliases
        nested = [("torch", *each) for each in namespaces if each[0] == "nn"]
        return list(dict.fromkeys([*namespaces, *nested])), aliases

    @memoised
    def _own_usings(self, path: str) -> tuple[list[Name], dict[str, Name]]:
        data = self._project.data(path)
        namespaces, aliases = [], {}
        for is_namespace, spelled in _USING.findall(data):
            name = tuple(spelled.decode().split("::"))
            if is_namespace:
                namespaces.append(name)
            else:
                aliases[name[-1]] = name
        for alias, spelled in _NAMESPACE_ALIAS.findall(data):
            aliases[alias.decode()] = tuple(spelled.decode().split("::"))
        return namespaces, aliases

    def free_functions(self, name: Name, place: Node) -> list[Function]:
        """The definitions in sight, or else those behind a header that is."""
        path = place.file.path
        meanings = self._meanings(name, path, scope_of(place))

        def fitting(outlines: Iterable[Outline]) -> list[Function]:
            defined = (f for outline in outlines for f in outline.functions.get(name[-1], ()))
            return [f for f in defined if (*scope_of(f.node), *f.full_name) in meanings]

        if name[0] in _LIBRARIES and len(name) > 1:
            return []
        return fitting(self._visible(path, name[-1])) or fitting(
            map(self.outline, self.files_sharing(path, name[-1]))
        )

    def global_variable(self, name: str, place: Node) -> Variable | None:
        outlines = self._visible(place.file.path, name)
        found = [each for outline in outlines for each in outline.globals.get(name, ())]
        return found[0] if len(found) == 1 else None

    def macro(self, name: Node) -> bytes | None:
        """The text that it stands for."""
        outlines = self._visible(name.file.path, name.text)
        return next((o.macros[name.text] for o in outlines if name.text in o.macros), None)

    @memoised
    def is_in_a_macro(self, word: str, path: str) -> bool:
        """Whether the text of a macro in sight holds the word."""
        texts = (text for each in self._visible(path, word) for text in each.macros.values())
        return any(word.encode() in re.findall(rb"\w+", text) for text in texts)

    @memoised
    def owner(self, function: Function) -> Class | None:
        node = function.node
        if around := node.enclosing(*syntax.CLASSES):
            return self.outline(node.file).classes.get(around)
        found = self.named_type(function.full_name[:-1], node)
        return found if isinstance(found, Class) else None

    def class_around(self, node: Node) -> Class | None:
        """The class in whose body or method it stands."""
        around = node.enclosing("function_definition", *syntax.CLASSES)
        if around.kind == "function_definition":
            return self.owner(Function(around))
        return self.outline(node.file).classes.get(around)

    @memoised
    def methods(self, owner: Class) -> list[Function]:
        outlines = map(self.outline, self.files_using(owner.node, owner.name))
        defined = (f for each in outlines for named in each.functions.values() for f in named)
        outside = [f for f in defined if f.full_name[-2:-1] == (owner.name,)]
        return [*owner.inline_functions, *(f for f in outside if self.owner(f) is owner)]

    def methods_of_all(self, owners: Iterable[Class]) -> list[Function]:
        return [method for owner in owners for method in self.methods(owner)]

    def constructors(self, owner: Class) -> list[Function]:
        return [each for each in self.methods(owner) if each.name == owner.name]
