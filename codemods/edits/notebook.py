"""Turn edits of a notebook's code into edits of its JSON, in whatever layout that was saved."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, islice

from codemods.edits.splice import Edit
from codemods.source import Text
from codemods.source.margins import margin_for, split_lines
from codemods.source.notebook import Cell

_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)


@dataclass
class _Character:
    value: str
    spelling: str  # as the JSON has it, which may be an escape
    gap: str = ""  # the JSON between it and the next, where one string ends and another starts
    line: int = 0  # of the cell, from 0: where it stood, or where it was put in
    is_new: bool = False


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
    if cell.text != cell.source:
        characters.append(_Character("\n", r"\n", line_break))
    margins, characters = _take_margins(cell, characters)
    code = cell.code.encode()
    for edit in reversed(edits):
        start, end = (len(code[: at - cell.start].decode()) for at in (edit.start, edit.end))
        line = characters[start].line if start < len(characters) else len(margins) - 1
        characters[start:end] = _spelled(edit.replacement.decode(), line, line_break, escapes)
    if any(margins):
        characters = _with_margins(cell, characters, margins)
    ending = [each.spelling for each in characters[-2:]]
    if cell.text != cell.source and ending[1:] == [r"\n"] and ending[0] != r"\n":
        characters.pop()
    if not characters:
        return "[]" if value.startswith("[") else '""'
    characters[-1].gap = ""
    return head + "".join(each.spelling + each.gap for each in characters) + tail


def _spelled(text: str, line: int, line_break: str = "", escapes: bool = True) -> list[_Character]:
    spellings = ((each, json.dumps(each, ensure_ascii=escapes)[1:-1]) for each in text)
    return [
        _Character(each, spelling, line_break * (each == "\n"), line, is_new=True)
        for each, spelling in spellings
    ]


def _lines(characters: list[_Character]) -> list[list[_Character]]:
    rest = iter(characters)
    return [list(islice(rest, len(line))) for line in split_lines(_text(characters))]


def _text(characters: list[_Character]) -> str:
    return "".join(each.value for each in characters)


def _take_margins(
    cell: Cell, characters: list[_Character]
) -> tuple[list[list[_Character]], list[_Character]]:
    """The margin of each line, and the characters of the code."""
    margins, code = [], []
    for number, (line, margin) in enumerate(zip(_lines(characters), cell.margins, strict=True)):
        for each in line:
            each.line = number
        margins.append(line[: len(margin)])
        code += line[len(margin) :]
    return margins, code


def _with_margins(
    cell: Cell, code: list[_Character], margins: list[list[_Character]]
) -> list[_Character]:
    """An old line gets its own margin back, and a new one gets one like that of the next."""
    old_lines = zip(split_lines(cell.text), cell.margins, strict=True)
    filled = [n for n, (text, margin) in enumerate(old_lines) if text[len(margin) :].strip()] or [0]
    result: list[_Character] = []
    restored = -1
    for line in _lines(code):
        number = line[0].line
        if number > restored and any(each.line == number and not each.is_new for each in line):
            result += margins[number]
            restored = number
        else:
            neighbour = cell.margins[next((n for n in filled if n >= number), filled[-1])]
            result += _spelled(margin_for(_text(line), neighbour, is_first=not result), number)
        result += line
    return result


def _split(value: str) -> tuple[str, list[_Character], str]:
    """The JSON before the first character of a cell that has some, its characters, and the rest."""
    strings = [string for string in _STRING.finditer(value) if string[1]]
    characters: list[_Character] = []
    for string, following in zip(strings, [*strings[1:], None], strict=True):
        spellings = _CHARACTER.findall(string[1])
        characters += map(_Character, json.loads(string[0]), spellings)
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
