"""What a C++ rule is given: one file, and only those parts of it that parsed cleanly."""

from collections.abc import Iterator
from functools import cached_property

from codemods.findings import Category
from codemods.flow.waypoints import Note
from codemods.libtorch.analysis.meetings import Meeting
from codemods.libtorch.analysis.placement import Place, Where
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.rules.support.safety import position
from codemods.source.cpp.file import CppSource
from codemods.source.cpp.nodes import Node


class Context:
    def __init__(self, program: Program, file: CppSource, skipped: set[Note]) -> None:
        self.program = program
        self.file = file
        self._skipped = skipped

    @cached_property
    def modules(self) -> list[Class]:
        """Those that the file declares, or defines methods of."""
        names = self.program.names
        self._skipped.update(self.program.legibility.lost_classes(self.file))
        outline = names.outline(self.file)
        functions = (each for named in outline.functions.values() for each in named)
        classes = dict.fromkeys(
            [*outline.classes.values(), *filter(None, map(names.owner, functions))]
        )
        return [c for c in classes if self.program.classes.is_module(c) and self._is_legible(c)]

    def members(self) -> Iterator[tuple[Class, Variable]]:
        """Of the modules of which nothing is out of sight."""
        for module in filter(self.program.legibility.is_whole, self.modules):
            yield from ((module, f) for f in module.fields.values() if not f.has("static"))

    def may_edit(self, node: Node) -> bool:
        """Whether it stands in a function that parsed cleanly, as did the function's class."""
        function = Function(node.enclosing("function_definition"))
        if not function.node or node.enclosing("ERROR") or _is_switched_off(node):
            return False
        owner = self.program.names.owner(function)
        if owner and not self._is_legible(owner):
            return False
        if function.node.has_error:
            self._skip(
                function.name,
                syntax.function_declarator(function.node),
                function.node.first_error(),
            )
        return not function.node.has_error

    def _is_legible(self, declared: Class) -> bool:
        error = self.program.legibility.syntax_error(declared)
        if error is not None:
            self._skip(declared.name, declared.node["name"], error)
        return error is None

    def _skip(self, name: str, place: Node, error: Node) -> None:
        line = error.file.line_of_byte(error.start)
        where = f"line {line}" if error.file is place.file else position(error)
        place = place or error
        self._skipped.add(note(place, f"`{name}` did not parse cleanly at {where}"))


def _is_switched_off(node: Node) -> bool:
    tests = (each for each in node.ancestors() if each.kind == "preproc_if")
    return any(e["condition"].text == "0" and not e["alternative"].contains(node) for e in tests)


def note(node: Node, message: str) -> Note:
    return Note(node.file.site(node), message)


def category_of(place: Place) -> Category:
    return Category.CRASH if place.where is Where.DEVICE else Category.LATENT


def evidence(meeting: Meeting) -> tuple[Note, ...]:
    other, place = syntax.brief(meeting.other), meeting.place
    notes = [note(meeting.operand, f"it meets `{other}` here")]
    if place.where is Where.DEVICE:
        notes.append(note(place.cause, f"`{other}` gets its device here"))
    return tuple(notes)
