"""The edits under test, whoever made them, and how their lines relate to the original's."""

import ast
import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from codemods.source import Source, SourceError
from codemods.source.languages import is_cpp, is_python


class Line(NamedTuple):
    path: Path
    number: int


@dataclass(frozen=True)
class EditedLine:
    line: Line
    text: str
    is_removed: bool
    """Then `line` is in the original file, and it is the run before the edit that must reach it."""

    evidence: frozenset[int]
    """It has run if one of these lines has: Python reports only some lines of a statement."""


@dataclass(frozen=True)
class FileEdit:
    path: Path  # absolute
    before: bytes | None  # None where there is no file
    after: bytes | None

    @cached_property
    def _old(self) -> list[bytes]:
        return (self.before or b"").splitlines()

    @cached_property
    def _new(self) -> list[bytes]:
        return (self.after or b"").splitlines()

    @cached_property
    def _blocks(self) -> Sequence[tuple[str, int, int, int, int]]:
        return difflib.SequenceMatcher(None, self._old, self._new, autojunk=False).get_opcodes()

    def original_line(self, number: int) -> int:
        """Where a line of `after` stood; for a new line, the old one that it most resembles."""
        for tag, old_start, old_end, new_start, new_end in self._blocks:
            if not new_start < number <= new_end:
                continue
            if tag == "equal":
                return old_start + number - new_start
            text = self._new[number - 1].strip()
            likeness = {
                index + 1: difflib.SequenceMatcher(None, self._old[index].strip(), text).ratio()
                for index in range(old_start, old_end)
            }
            return max(likeness, key=likeness.__getitem__, default=old_start + 1)
        return number

    @property
    def is_python(self) -> bool:
        return is_python(self.path.name) and _parse(self.after or self.before) is not None

    @cached_property
    def edited_lines(self) -> list[EditedLine]:
        """Those with code. A replaced line counts as its replacement."""
        if not is_python(self.path.name):
            return []
        added: list[int] = []
        removed: list[int] = []
        for tag, old_start, old_end, new_start, new_end in self._blocks:
            if tag != "equal":
                numbers = range(new_start + 1, new_end + 1)
                replaced = {self.original_line(number) for number in numbers}
                added += numbers
                removed += (n for n in range(old_start + 1, old_end + 1) if n not in replaced)
        return [*self._code(added, is_removed=False), *self._code(removed, is_removed=True)]

    def _code(self, numbers: Iterable[int], *, is_removed: bool) -> Iterator[EditedLine]:
        source = _parse(self.before if is_removed else self.after)
        if source is None:
            return
        evidence = _evidence_by_line(source.tree)
        for number in numbers:
            text = source.lines[number - 1].strip()
            if evidence.get(number) and text and not text.startswith("#"):
                yield EditedLine(Line(self.path, number), text, is_removed, evidence[number])


@dataclass(frozen=True)
class Change:
    """Equal for equal edits, so that no version of the project is run twice."""

    files: tuple[FileEdit, ...] = ()

    @property
    def edited_lines(self) -> list[EditedLine]:
        return [line for file in self.files for line in file.edited_lines]

    @property
    def untraceable(self) -> list[Path]:
        """The edited files of which no run can tell whether their lines ran."""
        return [file.path for file in self.files if not file.is_python]

    @property
    def cpp_files(self) -> list[Path]:
        """The edited ones that a build may compile, so none that is deleted."""
        return [f.path for f in self.files if is_cpp(f.path.name) and f.after is not None]

    def original(self, line: Line) -> Line:
        file = next((file for file in self.files if file.path == line.path), None)
        return line if file is None else Line(line.path, file.original_line(line.number))

    def text(self, line: Line) -> str:
        """A line of the project with this change made."""
        edited = next((file.after for file in self.files if file.path == line.path), None)
        try:
            lines = (line.path.read_bytes() if edited is None else edited).splitlines()
            return lines[line.number - 1].decode(errors="replace").strip()
        except (OSError, IndexError):
            return ""


def _parse(data: bytes | None) -> Source | None:
    try:
        return None if data is None else Source("", data)
    except SourceError:
        return None


def _evidence_by_line(tree: ast.Module) -> dict[int, frozenset[int]]:
    evidence: dict[int, frozenset[int]] = {}
    for node in ast.walk(tree):  # outer statements come first, so inner ones overwrite them
        if not isinstance(node, ast.stmt | ast.ExceptHandler):
            continue
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        end = (node.end_lineno or first) + 1
        lines = proof = range(first, end)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            proof = range(node.body[0].lineno, end)  # a signature is tried by a call
        elif _compiles_to_nothing(node):
            proof = range(0)
        evidence.update(dict.fromkeys(lines, frozenset(proof)))
    return evidence


def _compiles_to_nothing(node: ast.AST) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_declaration = isinstance(node, ast.AnnAssign) and node.value is None
    return is_text or is_declaration or isinstance(node, ast.Global | ast.Nonlocal | ast.Pass)
