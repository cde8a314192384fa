"""Byte-range edits, and the sum of several rounds of them."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from codemods.source import Source

# Before Python 3.12 a field cannot hold these.
_BREAKS_A_FIELD = re.compile(r"""['"\\#\r\n]""")
_PRINTS_ITS_CODE = re.compile(r"=\s*[!:}]")
_ASSIGNED = re.compile(r"(?:^|;)[ \t]*(\w+)(?:, \w+)* = ", re.MULTILINE)


class CannotEdit(Exception):
    """The code is laid out so that the edit would lose something. The message says what."""


@dataclass(frozen=True, order=True)
class Edit:
    """Replace bytes `start` to `end` of a file's code, or in a `Rewrite` of the file itself."""

    path: str
    start: int
    end: int
    replacement: bytes

    def collides(self, other: "Edit") -> bool:
        """Whether the result would depend on which of the two is applied first."""
        if self.path != other.path or self == other:
            return False
        if self.start == self.end or other.start == other.end:
            both_insert = self.start == self.end == other.start == other.end
            return both_insert or (self.start < other.end and other.start < self.end)
        return self.start < other.end and other.start < self.end


def splice(source: Source, start: int, end: int, text: str) -> Edit:
    """An edit between two character offsets, in the file's own encoding."""
    _spare_magics(source, start, end, text)
    _spare_formatted_strings(source, start, end, text)
    if source.encoding != "utf-8":
        for offset in (start, end):
            _require_plain_bytes(source, source.line_of(offset))
    try:
        replacement = text.encode(source.encoding)
    except UnicodeEncodeError:
        raise CannotEdit(f"the new text cannot be written in {source.encoding}") from None
    return Edit(source.path, source.byte_offset(start), source.byte_offset(end), replacement)


def _spare_magics(source: Source, start: int, end: int, text: str) -> None:
    for magic in source.magics:
        first, last_line = source.offset(magic.line), source.offset(magic.end_line)
        last = last_line + magic.end_column
        touches = (start < last and first < end) or start == end == last
        displaces = magic.opens_cell and start == first
        splits = first < start and source.line_of(start) == magic.end_line and "\n" in text
        if touches or displaces or splits:
            raise CannotEdit("it is part of an IPython magic")
    if source.notebook:
        cell = source.notebook.cell_at_line(source.line_of(start))
        if source.byte_offset(end) > cell.start + len(cell.code.encode()):
            raise CannotEdit("it reaches beyond its cell")
        variables = source.timed.get(cell.number)
        if variables is not None and set(_ASSIGNED.findall(text)).difference(variables):
            raise CannotEdit("`%%timeit` would make the variable local to its cell")


def _spare_formatted_strings(source: Source, start: int, end: int, text: str) -> None:
    spans = source.formatted_strings
    index = bisect.bisect_left(spans, (start, 0)) - 1
    if index >= 0 and end < spans[index][1]:
        string = source.text[slice(*spans[index])]
        if _BREAKS_A_FIELD.search(text) or _PRINTS_ITS_CODE.search(string):
            raise CannotEdit("it is inside an f-string")


def _require_plain_bytes(source: Source, line: int) -> None:
    """In an encoding with shift states, such as ISO-2022, a character has no bytes of its own."""
    text = source.lines[line - 1]
    start = source.byte_offset(source.offset(line))
    try:
        pieces = b"".join(character.encode(source.encoding) for character in text)
        is_plain = source.data[start : start + len(pieces)].decode(source.encoding) == text
        is_plain = is_plain and len(pieces) == len(text.encode(source.encoding))
    except UnicodeError:
        is_plain = False
    if not is_plain:
        raise CannotEdit(f"its line cannot be edited in {source.encoding}")


@dataclass(frozen=True)
class Rewrite:
    """A file's original bytes, with sorted and disjoint edits of them."""

    path: str
    before: bytes
    edits: tuple[Edit, ...] = ()

    @cached_property
    def after(self) -> bytes:
        return _apply(self.before, self.edits)

    def original_offset(self, offset: int) -> int:
        """Where a byte of `after` stood in `before`; for a new byte, where its edit starts."""
        edits, shifts = self.edits, self._shifts
        index = bisect.bisect_right(range(len(edits)), offset, key=self._new_start) - 1
        if index >= 0 and offset < self._new_start(index) + len(edits[index].replacement):
            return edits[index].start
        return offset - shifts[index + 1]

    @cached_property
    def _shifts(self) -> list[int]:
        return [0, *accumulate(map(_growth, self.edits))]

    def _new_start(self, index: int) -> int:
        return self.edits[index].start + self._shifts[index]

    def then(self, edits: Iterable[Edit]) -> "Rewrite":
        """This rewrite followed by edits of its result, still as edits of the original."""
        later = sorted(set(edits))
        final = _apply(self.after, later)
        # Spans of `after`, with how much each grew in the earlier and in the later round.
        spans = [(edit.start, edit.end, 0, _growth(edit)) for edit in later]
        shift = 0
        for edit in self.edits:
            start = edit.start + shift
            spans.append((start, start + len(edit.replacement), _growth(edit), 0))
            shift += _growth(edit)
        merged: list[tuple[int, int, int, int]] = []
        for start, end, grew, grows in sorted(spans):
            if merged and start <= merged[-1][1]:
                start, reach, grew_so_far, grows_so_far = merged.pop()
                end, grew, grows = max(end, reach), grew + grew_so_far, grows + grows_so_far
            merged.append((start, end, grew, grows))
        combined = []
        back = ahead = 0
        for start, end, grew, grows in merged:
            replacement = final[start + ahead : end + ahead + grows]
            combined.append(Edit(self.path, start - back, end - back - grew, replacement))
            back, ahead = back + grew, ahead + grows
        return Rewrite(self.path, self.before, tuple(combined))


def _growth(edit: Edit) -> int:
    return len(edit.replacement) - (edit.end - edit.start)


def _apply(data: bytes, edits: Iterable[Edit]) -> bytes:
    pieces, position = [], 0
    for edit in edits:
        pieces += [data[position : edit.start], edit.replacement]
        position = edit.end
    return b"".join([*pieces, data[position:]])
