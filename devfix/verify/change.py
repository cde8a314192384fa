"""The edits under test, whoever made them, and how their lines relate to the original's."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from codemods.source import Site, Source, SourceError
from codemods.source.languages import holds_python, is_cpp, is_notebook
from codemods.source.notebook import Notebook
from devfix.verify.evidence import catches_at, evidence_by_line, skippable_calls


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

    spans: frozenset[tuple[int, ...]] = frozenset()
    """New expressions that the line may skip, such as a side of `a if c else b`. All must run."""


@dataclass(frozen=True)
class FileEdit:
    path: Path  # absolute
    before: bytes | None  # None where there is no file
    after: bytes | None

    @cached_property
    def _old(self) -> list[bytes]:
        return _code_lines(self.path, self.before)

    @cached_property
    def _new(self) -> list[bytes]:
        return _code_lines(self.path, self.after)

    @cached_property
    def _old_source(self) -> Source | None:
        return _parse(self.path, self.before)

    @cached_property
    def _new_source(self) -> Source | None:
        return _parse(self.path, self.after)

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
        return (self._new_source if self.after else self._old_source) is not None

    @property
    def changed_texts(self) -> Iterator[str]:
        """The lines that go and those that come."""
        for tag, old_start, old_end, new_start, new_end in self._blocks:
            if tag != "equal":
                lines = (*self._old[old_start:old_end], *self._new[new_start:new_end])
                yield from (line.decode(errors="replace").strip() for line in lines)

    def catches_anew(self, number: int) -> bool:
        """Whether the edit wrote a handler around this line of `after`."""
        edited = {each.line.number for each in self.edited_lines if not each.is_removed}
        source = self._new_source
        return source is not None and not edited.isdisjoint(catches_at(source.tree, number))

    @cached_property
    def edited_lines(self) -> list[EditedLine]:
        """Those with code. A replaced line counts as its replacement."""
        if not holds_python(self.path.name):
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
        source = self._old_source if is_removed else self._new_source
        if source is None:
            return
        evidence = evidence_by_line(source.tree)
        spans = [] if is_removed else list(self._new_skippable_calls(source))
        for number in numbers:
            text = source.lines[number - 1].strip()
            if evidence.get(number) and text and not text.startswith("#"):
                own = frozenset(each[1:] for each in spans if each.line <= number <= each.end_line)
                yield EditedLine(Line(self.path, number), text, is_removed, evidence[number], own)

    def _new_skippable_calls(self, source: Source) -> Iterator[Site]:
        gone = (self._old[start:end] for tag, start, end, _, _ in self._blocks if tag != "equal")
        old = b"".join(b"".join(chain.from_iterable(gone)).split())
        for call in skippable_calls(source.tree):
            if b"".join(source.data[source.start(call) : source.end(call)].split()) not in old:
                yield source.site(call)


@dataclass(frozen=True)
class Change:
    """Equal for equal edits, so that no version of the project is run twice."""

    files: tuple[FileEdit, ...] = ()

    @property
    def edited_lines(self) -> list[EditedLine]:
        return [line for file in self.files for line in file.edited_lines]

    def evidence(self, *, of_removed: bool) -> frozenset[Line]:
        """The lines to look out for: in the original code, or else in the edited code."""
        edited = (each for each in self.edited_lines if each.is_removed is of_removed)
        return frozenset(Line(each.line.path, n) for each in edited for n in each.evidence)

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
        lines = _code_lines(line.path, self._stored(line.path))[line.number - 1 : line.number]
        return b"".join(lines).decode(errors="replace").strip()

    def notebook(self, path: Path) -> Notebook | None:
        """With this change made. None for any other file, and for one without code."""
        found = _notebook(self._stored(path)) if is_notebook(path.name) else None
        return found if found and found.cells else None

    def _stored(self, path: Path) -> bytes | None:
        edited = next((file.after for file in self.files if file.path == path), None)
        try:
            return path.read_bytes() if edited is None else edited
        except OSError:
            return None


def _code_lines(path: Path, data: bytes | None) -> list[bytes]:
    notebook = _notebook(data) if is_notebook(path.name) else None
    return (notebook.code if notebook else data or b"").splitlines()


@lru_cache(maxsize=8)
def _notebook(data: bytes | None) -> Notebook | None:
    try:
        return None if data is None else Notebook(data)
    except SourceError:
        return None


def _parse(path: Path, data: bytes | None) -> Source | None:
    try:
        return Source(path.name, data) if data is not None and holds_python(path.name) else None
    except SourceError:
        return None
