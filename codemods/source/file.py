"""One Python file or notebook: its tree, and the map from tree positions to its bytes."""

import ast
import bisect
import codecs
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from codemods.source import limits
from codemods.source.decoding import decode, decode_python
from codemods.source.languages import is_notebook
from codemods.source.notebook import Notebook
from codemods.source.parsing import parse

if TYPE_CHECKING:
    from codemods.source.magics import Magic

Located = ast.expr | ast.stmt
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
N = TypeVar("N", bound=ast.AST)

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Site(NamedTuple):
    """A span of a file in `ast` coordinates: lines from 1, columns in UTF-8 bytes from 0."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, path: str, node: Located) -> "Site":
        return cls(
            path, node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0
        )

    @classmethod
    def whole_file(cls, path: str) -> "Site":
        return cls(path, 1, 0, sys.maxsize, 0)

    def contains(self, other: "Site") -> bool:
        return self.path == other.path and self[1:3] <= other[1:3] and other[3:] <= self[3:]


class Source:
    """A parsed file. An offset counts characters of `text`, which keeps the file's line ends.

    For a notebook, `data`, `text` and all positions are those of its code, not of its JSON.
    """

    def __init__(self, path: str, stored: bytes) -> None:
        self.path = path
        self.notebook = Notebook(stored) if is_notebook(path) else None
        self.data = self.notebook.code if self.notebook else stored
        self.magics: list[Magic] = []
        if len(self.data) > limits.MAX_CODE_BYTES:
            raise limits.too_large(limits.MAX_CODE_BYTES)
        self.encoding, self.text = (
            ("utf-8", decode(self.data, "utf-8")) if self.notebook else decode_python(stored)
        )
        limits.check_density(self.text)
        if self.notebook:
            from codemods.source.magics import parse_notebook  # most runs meet no notebook

            self.tree, self.magics = parse_notebook(self.notebook)
        else:
            self.tree = parse(self.text)

    def describe_line(self, line: int) -> str:
        """A line as a message should name it."""
        if self.notebook is None:
            return f"line {line}"
        cell = self.notebook.cell_at_line(line)
        return f"line {line - cell.line + 1} of cell {cell.number}"

    @cached_property
    def lines(self) -> list[str]:
        return [*_LINE.findall(self.text), ""]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))][:-1]

    @cached_property
    def _line_start_bytes(self) -> list[int]:
        mark = len(codecs.BOM_UTF8) if self.data.startswith(codecs.BOM_UTF8) else 0
        return list(accumulate(map(len, self.data[mark:].splitlines(True)), initial=mark))

    def site(self, node: Located) -> Site:
        return Site.of(self.path, node)

    def character_column(self, line: int, column: int) -> int:
        text = self.lines[line - 1]
        return column if text.isascii() else len(text.encode()[:column].decode(errors="ignore"))

    def offset(self, line: int, column: int = 0) -> int:
        return self._line_starts[line - 1] + self.character_column(line, column)

    def start(self, node: Located) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self.offset(node.end_lineno or 0, node.end_col_offset or 0)

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)

    def line_of_byte(self, offset: int) -> int:
        return max(min(bisect.bisect_right(self._line_start_bytes, offset), len(self.lines)), 1)

    def byte_offset(self, offset: int) -> int:
        line = self.line_of(offset)
        before = self.text[self._line_starts[line - 1] : offset]
        return self._line_start_bytes[line - 1] + len(before.encode(self.encoding))

    def segment(self, node: Located) -> str:
        return self.text[self.start(node) : self.end(node)]

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        parents: dict[ast.AST, ast.AST] = {}
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:  # several times as fast as `ast.walk`
            for name in node._fields:
                value = getattr(node, name, None)
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST) and name != "ctx":
                        parents[child] = node
                        nodes.append(child)
        return parents

    @cached_property
    def _by_line(self) -> dict[int, list[Located]]:
        index: dict[int, list[Located]] = {}
        for node in self._parents:
            if isinstance(node, (ast.expr, ast.stmt)):
                index.setdefault(node.lineno, []).append(node)
        return index

    @cached_property
    def formatted_strings(self) -> list[tuple[int, int]]:
        """The spans of the outermost f-strings, in order."""
        found = (node for node in self._parents if isinstance(node, ast.JoinedStr))
        spans: list[tuple[int, int]] = []
        for start, end in sorted((self.start(node), self.end(node)) for node in found):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end))
        return spans

    @cached_property
    def _by_name(self) -> dict[str, list[ast.AST]]:
        index: dict[str, list[ast.AST]] = {}
        for node in self._parents:
            if name := _last_name(node):
                index.setdefault(name, []).append(node)
        return index

    def spelling(self, name: str) -> list[ast.AST]:
        """The variables, attributes, imports and strings, such as "module:name", that end in it."""
        return self._by_name.get(name, [])

    def find(self, site: Site, kind: type[N]) -> N | None:
        """The node of this kind that spans exactly `site`."""
        for node in self._by_line.get(site.line, ()):
            if (
                node.col_offset == site.column
                and self.site(node) == site
                and isinstance(node, kind)
            ):
                return node
        return None

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that holds `node`, or `node` if it is one."""
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement with its siblings."""
        fields = (value for _, value in ast.iter_fields(self.parent(statement)))
        return next(block for block in fields if isinstance(block, list) and statement in block)

    def definitions_around(self, node: ast.AST) -> list[Definition]:
        """The functions and classes that enclose `node`, innermost first."""
        return [n for n in self.ancestors(node) if isinstance(n, Definition)]


def _last_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.alias):
        return node.name
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value.rpartition(".")[2].rpartition(":")[2]
    return None
