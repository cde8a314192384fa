"""One Python file or notebook: its tree, and the map from tree positions to its bytes."""

import ast
import bisect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from codemods.source import limits
from codemods.source.decoding import decode, decode_python
from codemods.source.languages import is_notebook
from codemods.source.notebook import Notebook
from codemods.source.parsing import parse
from codemods.source.scanning import literals
from codemods.source.text import Site, Text

if TYPE_CHECKING:
    from codemods.source.magics import Magic

Located = ast.expr | ast.stmt
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
N = TypeVar("N", bound=ast.AST)


class Source(Text):
    """For a notebook, `data`, `text` and all positions are those of its code, not of its JSON."""

    COMMENT_OPENERS = ("#",)

    @limits.within_memory()
    def __init__(self, path: str, stored: bytes) -> None:
        self.path = path
        self.notebook = Notebook(stored) if is_notebook(path) else None
        self.data = self.notebook.code if self.notebook else stored
        self.magics: list[Magic] = []
        self.skipped: list[tuple[Site, str]] = []  # what was not read of a notebook, and why
        self.timed: dict[int, list[str]] = {}  # by `%%timeit` cell: its variables
        if len(self.data) > limits.MAX_CODE_BYTES:
            raise limits.too_large(limits.MAX_CODE_BYTES)
        self.encoding, self.text = (
            ("utf-8", decode(self.data, "utf-8")) if self.notebook else decode_python(stored)
        )
        limits.check_density(self.text)
        if self.notebook:
            self.tree = self._parse_cells(self.notebook)
        else:
            self.tree = parse(self.text)

    def _parse_cells(self, notebook: Notebook) -> ast.Module:
        from codemods.source.magics import parse_notebook  # most runs meet no notebook

        parsed = parse_notebook(notebook)
        self.magics, self.timed = parsed.magics, parsed.timed
        self.skipped = [(Site(self.path, line, 0, line, 0), why) for line, why in parsed.skipped]
        self.syntax_errors = len(self.skipped)
        if notebook.other_language:
            why = f"the notebook's language is {notebook.other_language}"
            self.skipped.append((Site.whole_file(self.path), why))
        return parsed.tree

    def site(self, node: Located) -> Site:
        return Site.of(self.path, node)

    def start(self, node: Located) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self.offset(node.end_lineno or 0, node.end_col_offset or 0)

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
        for nodes in index.values():
            nodes.sort(key=position)
        return index

    def spelling(self, name: str, within: ast.AST | None = None) -> list[ast.AST]:
        """The variables, attributes, imports and strings, such as "module:name", that end in it."""
        nodes = self._by_name.get(name, [])
        if not isinstance(within, ast.expr | ast.stmt):
            return nodes
        start = min(map(position, (within, *getattr(within, "decorator_list", ()))))
        end = (within.end_lineno or 0, within.end_col_offset or 0)
        first, last = (bisect.bisect_left(nodes, each, key=position) for each in (start, end))
        return nodes[first:last]

    def uses(self, name: str) -> bool:
        """Whether code spells the name. Docstrings and sentences that end in it do not count."""
        return any(
            not isinstance(node, ast.Constant)
            or (" " not in str(node.value) and not isinstance(self.parent(node), ast.Expr))
            for node in self.spelling(name)
        )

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

    def top_statement(self, line: int) -> ast.stmt | None:
        """The module's own statement at this line, or else the next."""
        body = self.tree.body
        index = bisect.bisect_left(body, line, key=lambda each: each.end_lineno or 0)
        return body[index] if index < len(body) else None

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement with its siblings."""
        fields = (value for _, value in ast.iter_fields(self.parent(statement)))
        blocks = [f for f in fields if isinstance(f, list) and f and isinstance(f[0], ast.stmt)]
        start = self.start(statement)
        return next(block for block in reversed(blocks) if self.start(block[0]) <= start)

    def index(self, statement: ast.stmt) -> int:
        """Of the statement in its block."""
        return bisect.bisect_left(self.block(statement), position(statement), key=position)

    def definitions_around(self, node: ast.AST) -> list[Definition]:
        """The functions and classes that enclose `node`, innermost first."""
        return [n for n in self.ancestors(node) if isinstance(n, Definition)]

    def scope_names(self, site: Site) -> list[str]:
        node = self.find(site, ast.AST)
        return [each.name for each in self.definitions_around(node)] if node else []

    def statement_lines(self, site: Site) -> range:
        node = self.find(site, ast.AST)
        if node is None:
            return range(site.line, site.line + 1)
        statement = self.statement(node)
        last = statement.end_lineno or site.line
        if body := getattr(statement, "body", None):
            first = min(each.lineno for each in (body[0], *getattr(body[0], "decorator_list", ())))
            last = max(first - 1, statement.lineno)
            while last > statement.lineno and self.lines[last - 1].strip()[:1] in ("", "#"):
                last -= 1
        elif isinstance(statement, ast.Match):
            last = statement.subject.end_lineno or last
        if (
            not statement.lineno <= site.line <= last
        ):  # in a decorator, or the head of a later clause
            return range(site.line, site.end_line + 1)
        return range(statement.lineno, last + 1)

    def comments(self) -> list[tuple[int, str]]:
        found = (token for token in literals(self.scannable_text()) if token.mark == "#")
        return [(self.line_of(token.start), self.text[token.start : token.end]) for token in found]

    def scannable_text(self) -> str:
        """The text, without the stray quotes that a notebook's shell commands may have."""
        lines = list(self.lines)
        for magic in self.magics:
            for index in range(magic.line - 1, magic.end_line):
                end = magic.end_column if index == magic.end_line - 1 else len(lines[index])
                lines[index] = re.sub("['\"]", " ", lines[index][:end]) + lines[index][end:]
        return "".join(lines)


def position(node: ast.AST) -> tuple[int, int]:
    """Orders nodes by where they start, even on one line."""
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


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
