"""Whether all of a class has been read, so that what is not seen in it is really not there."""

import re
from collections import Counter
from collections.abc import Iterator

from codemods.flow.waypoints import Note
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Class, Function
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.source.cpp.file import CppSource
from codemods.source.cpp.nodes import Node

_MODULE_HEAD = re.compile(
    rb"\b(?:class|struct)\s[^;{}:]*?(\w+)\s*(?:final\s*)?:(?!:)[^;{}]*\bnn::(?:Module|Cloneable)\b"
)
_MACRO_NAME = re.compile(r"[A-Z][A-Z0-9_]{2,}")
_HARMLESS_MACRO = re.compile(r"TORCH_|AT_|C10_|.*(ASSERT|CHECK|LOG|THROW|UNUSED)")
_CHANGES_PLACEMENT = re.compile(rb"register_|\bto\s*\(|##")


class Legibility:
    def __init__(self, names: Names, classes: Classes) -> None:
        self._names = names
        self._classes = classes

    @memoised
    def syntax_error(self, module: Class) -> Node | None:
        """The first in the class, in a method outside it, or in a class of its family."""
        for relative in self._classes.family(module):
            for part in (relative.node, *(each.node for each in self._names.methods(relative))):
                if part.has_error:
                    return part.first_error()
            for file in self._names.files_using(relative.node, relative.name):
                for name in file.occurrences(relative.name) if file.syntax_errors else ():
                    if name.role == "scope" and (error := name.enclosing("ERROR")):
                        return error
        return None

    @memoised
    def is_whole(self, module: Class) -> bool:
        """Whether no missing definition, and no macro, may register or move its members."""
        family = self._classes.family(module)
        methods = self._names.methods_of_all(family)
        if self.syntax_error(module) or any(map(self._has_opaque_macro, methods)):
            return False
        if self._names.has_unread_users(module.node):
            return False
        needed = {each.name for each in family} | {"to", "reset", "forward"}
        needed |= {call.name for call in self._classes.calls_in_family(module)}
        return not any(needed.intersection(self._undefined(each)) for each in family)

    def _undefined(self, owner: Class) -> Counter[str]:
        outside = (
            each for each in self._names.methods(owner) if each not in owner.inline_functions
        )
        return Counter(owner.prototypes) - Counter(each.name for each in outside)

    def _has_opaque_macro(self, method: Function) -> bool:
        for node in (each for each in method.body.walk() if each.kind == "identifier"):
            is_statement = node.parent.kind == "expression_statement" or (
                node.role == "function" and node.parent.parent.kind == "expression_statement"
            )
            if not (is_statement or _MACRO_NAME.fullmatch(node.text)):
                continue
            text = self._names.macro(node)
            if text is not None and _CHANGES_PLACEMENT.search(text):
                return True
            is_unknown = text is None and is_statement and _MACRO_NAME.fullmatch(node.text)
            if is_unknown and not _HARMLESS_MACRO.match(node.text):
                return True
        return False

    def lost_classes(self, file: CppSource) -> Iterator[Note]:
        """Modules that the parser did not even take for classes."""
        found = {each.name for each in self._names.outline(file).classes.values()}
        for head in _MODULE_HEAD.finditer(file.code) if file.syntax_errors else ():
            name, place = head[1].decode(), file.root.innermost_at(head.start())
            if name not in found and not place.enclosing("preproc_function_def", "preproc_if"):
                yield Note(file.span(*head.span(1)), f"`{name}` did not parse cleanly")
