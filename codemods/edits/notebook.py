"""Turn edits of a notebook's code into edits of its JSON, in whatever layout that was saved."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from codemods.edits.splice import Edit
from codemods.source import Text
from codemods.source.notebook import Cell

_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)


@dataclass
class _Character:
    spelling: str  # as the JSON has it, which may be an escape
    gap: str = ""  # the JSON between it and the next, where one string ends and another starts


def stored_edits(source: Text, edits: Iterable[Edit]) -> list[Edit]:
    """The same change, as edits of the file that holds the source."""
    notebook, ordered = source.notebook, sorted(set(edits))
    if notebook is None:
        return ordered
    stored = []
    escapes = notebook.data.isascii()
    for cell, changes in groupby(ordered, lambda edit: notebook.cell_at_byte(edit.start)):
        start, old = notebook.stored_source(cell)
        new = _edited(cell, old, list(changes), escapes=escapes)
        stored.append(Edit(source.path, start, start + len(old.encode()), new.encode()))
    return stored


def _edited(cell: Cell, value: str, edits: list[Edit], *, escapes: bool) -> str:
    head, characters, tail = _split(value)
    line_break = _line_break(value)
    if characters and cell.source.endswith("\n"):
        characters[-1].gap = line_break
    if cell.code != cell.source:
        characters.append(_Character(r"\n", line_break))
    code = cell.code.encode()
    for edit in reversed(edits):
        start, end = (len(code[: at - cell.start].decode()) for at in (edit.start, edit.end))
        characters[start:end] = [
            _Character(json.dumps(each, ensure_ascii=escapes)[1:-1], line_break * (each == "\n"))
            for each in edit.replacement.decode()
        ]
    ending = [each.spelling for each in characters[-2:]]
    if cell.code != cell.source and ending[1:] == [r"\n"] and ending[0] != r"\n":
        characters.pop()
    if not characters:
        return "[]" if value.startswith("[") else '""'
    characters[-1].gap = ""
    return head + "".join(each.spelling + each.gap for each in characters) + tail


def _split(value: str) -> tuple[str, list[_Character], str]:
    """The JSON before the first character of a cell that has some, its characters, and the rest."""
    strings = [string for string in _STRING.finditer(value) if string[1]]
    characters: list[_Character] = []
    for string, following in zip(strings, [*strings[1:], None], strict=True):
        characters += map(_Character, _CHARACTER.findall(string[1]))
        characters[-1].gap = value[string.end(1) : following.start(1)] if following else ""
    return value[: strings[0].start(1)], characters, value[strings[-1].end(1) :]


def _line_break(value: str) -> str:
    """What follows a line's end: a list of lines starts another string there."""
    if not value.startswith("["):
        return ""
    first, *others = _STRING.finditer(value)
    if others:
        return value[first.end(1) : others[0].start(1)]
    return f'",{value[1 : first.start()]}"'
