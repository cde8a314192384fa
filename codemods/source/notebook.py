"""A Jupyter notebook: the code of its cells as one text, and where each cell is stored."""

import bisect
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from codemods.source import limits
from codemods.source.decoding import decode
from codemods.source.errors import SourceError, conflict_in
from codemods.source.margins import split_lines, without_margins

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_DECODER = json.JSONDecoder()
_PYTHON = re.compile(r"python|pyspark|pyodide|pypy", re.IGNORECASE)


@dataclass(frozen=True)
class Cell:
    number: int  # from 1, counting cells of every kind
    source: str
    line: int  # where it starts in the notebook's code
    start: int  # likewise, in bytes

    @property
    def text(self) -> str:
        """The source with its last line ended."""
        return self.source + "\n" * (self.source[-1:] not in ("", "\n"))

    @cached_property
    def code(self) -> str:
        """The text without its margins."""
        return "".join(without_margins(split_lines(self.text)))

    @cached_property
    def margins(self) -> list[str]:
        """For each line, the prompt or the indentation that IPython strips from it."""
        lines = split_lines(self.text)
        pairs = zip(lines, without_margins(lines), strict=True)
        return [line.removesuffix(code) for line, code in pairs]


class Notebook:
    """`code` is the Python cells from top to bottom, with an empty line after each."""

    @limits.within_memory()
    def __init__(self, data: bytes) -> None:
        document = _load(decode(data, "utf-8"))
        self.data = data
        self.other_language = _other_language(document)  # if it has one, no cell is read
        self.cells: list[Cell] = []
        pieces: list[bytes] = []
        line, start = 1, 0
        for number, source in () if self.other_language else _python_cells(document):
            if start + len(source) > limits.MAX_CODE_BYTES:
                raise limits.too_large(limits.MAX_CODE_BYTES)
            self.cells.append(Cell(number, source, line, start))
            pieces.append(f"{self.cells[-1].code}\n".encode(errors="surrogatepass"))
            line, start = line + len(pieces[-1].splitlines()), start + len(pieces[-1])
        self.code = b"".join(pieces)

    def cell_at_line(self, line: int) -> Cell:
        return self.cells[bisect.bisect_right(self.cells, line, key=lambda cell: cell.line) - 1]

    def cell_at_byte(self, offset: int) -> Cell:
        return self.cells[bisect.bisect_right(self.cells, offset, key=lambda cell: cell.start) - 1]

    def margin(self, line: int) -> str:
        """What the notebook shows before this line of the code."""
        cell = self.cell_at_line(line)
        return "".join(cell.margins[line - cell.line :][:1])

    def stored_source(self, cell: Cell) -> tuple[int, str]:
        """The byte at which the JSON of the cell's `source` starts, and that JSON."""
        start, end, _ = self._spans[cell.number]
        return start, self.data[start:end].decode()

    def stored_line(self, line: int) -> int:
        """The line of the file that holds this line of the code."""
        cell = self.cell_at_line(line)
        value, first = self.stored_source(cell)[1], self._spans[cell.number][2]
        above = cell.source.encode().splitlines(True)[: line - cell.line]
        offset = len(b"".join(above).decode())
        strings = list(_STRING.finditer(value))
        ends = list(accumulate(len(json.loads(string[0])) for string in strings))
        if not strings:
            return first
        holder = strings[min(bisect.bisect_right(ends, offset), len(strings) - 1)]
        return first + value.count("\n", 0, holder.start())

    @cached_property
    def _spans(self) -> dict[int, tuple[int, int, int]]:
        """By cell number: the first byte, the end, and the first line of its `source`."""
        text = self.data.decode("latin-1")  # one character a byte; JSON's own syntax is ASCII
        cells, _ = _members(text, text.index("{"))["cells"]
        spans = {}
        line, position = 1, 0
        for number, (cell, _) in enumerate(_values(text, cells), 1):
            if source := _members(text, cell).get("source"):
                line += text.count("\n", position, source[0])
                position = source[0]
                spans[number] = (*source, line)
        return spans


def _values(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The spans of the values, keys included, in the array or object that opens at `start`."""
    end = start + 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _members(text: str, start: int) -> dict[str, tuple[int, int]]:
    spans = list(_values(text, start))
    pairs = zip(spans[::2], spans[1::2], strict=True)
    return {json.loads(text[first:last]): value for (first, last), value in pairs}


def _load(text: str) -> dict[str, Any]:
    if not text or text.isspace():  # editors make a new notebook as an empty file
        return {"cells": []}
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise conflict_in(text) or SourceError("invalid JSON", error.lineno, error.msg) from None
    except (RecursionError, ValueError):
        raise SourceError("JSON that is too deep or too large to read") from None
    if isinstance(document, dict) and "worksheets" in document and "cells" not in document:
        raise SourceError("notebook format 3; save it again with a current Jupyter")
    if not isinstance(document, dict) or not isinstance(document.get("cells"), list):
        raise SourceError("not a notebook: it has no list of cells")
    return document


def _other_language(document: dict[str, Any]) -> str | None:
    """`language_info` is that of the kernel which ran last, so it may be out of date."""
    last = _setting(document, "language_info", "name")
    language = _setting(document, "kernelspec", "language") or last
    is_dialect = language == last and _setting(document, "language_info", "file_extension") == ".py"
    return None if is_dialect or _is_python(language) else str(language)


def _python_cells(document: dict[str, Any]) -> Iterator[tuple[int, str]]:
    for number, cell in enumerate(document["cells"], 1):
        if not isinstance(cell, dict):
            raise SourceError(f"not a notebook: cell {number} is not an object")
        if cell.get("cell_type") == "code" and _is_python(_setting(cell, "vscode", "languageId")):
            try:
                yield number, "".join(cell.get("source") or ())
            except TypeError:
                raise SourceError(f"not a notebook: cell {number} has no text") from None


def _setting(holder: Any, *keys: str) -> object:
    for key in ("metadata", *keys):
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def _is_python(language: object) -> bool:
    return not language or _PYTHON.search(str(language)) is not None
