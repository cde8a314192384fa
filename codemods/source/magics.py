"""Parse a notebook's cells, whose IPython syntax is masked by Python of the same extent."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from codemods.source.errors import SourceError
from codemods.source.margins import RUN_PYTHON
from codemods.source.notebook import Cell, Notebook
from codemods.source.overlay import Overlay
from codemods.source.parsing import parse, with_line_feeds
from codemods.source.scanning import literals, tokens
from codemods.source.unread import bound_names, unknown_call, used_names

# Cell magics whose body is another language, or another program.
_FOREIGN = re.compile(
    r"bash|bigquery|cmd|configure|cython|file|html|HTML|javascript|js|latex|markdown|md|perl|pypy"
    r"|python[23]?|R|ruby|script|sh|shell|sql|svg|SVG|sx|system|writefile|!"
)
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(%%(\w++(?!\?)|!)(.*))")
_COMMAND = re.compile(r"[ \t]*((?:\\\n|.)*)")
_ESCAPED = re.compile(r"[!%?]|[\w.*\[\]]+(?:\(\))?\?\??[ \t]*(?:#.*)?\Z")
_AUTOCALL = re.compile(r"[,;/][ \t]*\w")
_CAPTURE = re.compile(r"=[ \t]*(?=!(?!=)|%[ \t]*\w)")
# IPython runs these without their `%`.
_AUTOMAGIC = re.compile(
    r"(?:cat|cd|conda|cp|env|history|ll|load|load_ext|ls|mamba|matplotlib|mkdir|more|mv|pip|pwd"
    r"|pylab|reload_ext|reset|rm|rmdir|run|set_env|time|timeit|uv|who|whos)[ \t]+[^\s=(\[,]"
)
_MAGIC_NAME = re.compile(r"%?(\w+)(?:[ \t]+-(?:[nrp][ \t]*\d+|[qotc]\b))*[ \t]*")
_SETS_DEFAULTS = re.compile(r"set_default_(?:device|tensor_type)")


class Magic(NamedTuple):
    """IPython syntax, from the start of `line` to a column of `end_line`, in characters."""

    line: int
    end_line: int
    end_column: int
    opens_cell: bool


@dataclass
class ParsedNotebook:
    tree: ast.Module = field(default_factory=lambda: ast.Module([], []))
    magics: list[Magic] = field(default_factory=list)
    skipped: list[tuple[int, str]] = field(default_factory=list)  # a line of the code, and why
    timed: dict[int, list[str]] = field(default_factory=dict)  # by `%%timeit` cell: its variables


def parse_notebook(notebook: Notebook) -> ParsedNotebook:
    """Cells are parsed apart, as they are run, so that a mistake in one cannot spill over."""
    parsed = ParsedNotebook()
    imported: set[str] = set()
    declared: set[str] = set()  # as `global`, so that any call may assign them
    for cell in notebook.cells:
        masked = _MaskedCell(cell, imported)
        try:
            body = masked.parse()
        except SourceError as error:
            cause = SourceError(f"{error.cause} in cell {cell.number}", error.line, error.detail)
            if _SETS_DEFAULTS.search(cell.code):  # no device in the notebook would be known
                raise cause from None
            parsed.skipped.append((cell.line + (error.line or 1) - 1, str(cause)))
            masked = _MaskedCell(cell, imported)
            body = masked.stand_in(declared)
        if masked.is_timed:
            parsed.timed[cell.number] = list(dict.fromkeys(_variables(body)))
            body += _forgetting(cell, [n for n in parsed.timed[cell.number] if n not in imported])
        imported.update(_imports(body))
        declared.update(_globals(body) if "global" in cell.code else ())
        parsed.tree.body += body
        parsed.magics += masked.magics
    return parsed


class _Effects(NamedTuple):
    """Of masked text."""

    uses: Sequence[str] = ()
    binds: Sequence[str] = ()
    words: Sequence[str] = ()


class _MaskedCell:
    def __init__(self, cell: Cell, imported: set[str]) -> None:
        self.cell = cell
        self.imported = imported  # by earlier cells
        self.text = with_line_feeds(cell.code)
        self.overlay = Overlay(self.text)
        self.magics: list[Magic] = []
        self.hidden: dict[int, _Effects] = {}  # by last line
        self.is_timed = False

    def parse(self) -> list[ast.stmt]:
        try:
            position = self._mask_headers()
            while position < len(self.text):
                position = self._mask_line(position) + 1
        except RecursionError:
            raise SourceError("nested too deeply") from None
        return self._parse_masked()

    def stand_in(self, declared: set[str]) -> list[ast.stmt]:
        """One statement for the whole cell, which may do anything to the names in it."""
        uses, binds, _ = self._effects(self.text)
        start = len(self.text) - len(self.text.lstrip("\n"))
        self._hide_rest(start, _Effects([*uses, *sorted(declared)], sorted({*binds, *declared})))
        return self._parse_masked()

    def _parse_masked(self) -> list[ast.stmt]:
        tree = ast.increment_lineno(parse(self.overlay.result()), self.cell.line - 1)
        # A mask ends its line, so it is the value of the last statement there.
        last = {
            node.end_lineno: node
            for node in (ast.walk(tree) if self.hidden else ())
            if isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign)
        }
        for line, effects in self.hidden.items():
            if (node := last.get(line)) and node.value:
                node.value = unknown_call(node.value, *effects)
        return tree.body

    def _mask_headers(self) -> int:
        """Mask the cell magics, which may be stacked. Returns where Python starts."""
        position = 0
        while header := _CELL_MAGIC.match(self.text, position):
            if _FOREIGN.fullmatch(header[2]):
                # It has variables of its own, but like a configuration file it may name a class.
                words = dict.fromkeys(re.findall(r"[^\W\d]\w*", self.text))
                self._hide_rest(header.start(1), _Effects(words=list(words)))
                return len(self.text)
            if header[2] not in RUN_PYTHON:
                line = self.text.count("\n", 0, header.start(1)) + 1
                raise SourceError(f"unknown cell magic `%%{header[2]}`", line)
            self.is_timed |= header[2] == "timeit"
            self._hide(*header.span(1), self._effects(header[3]))  # `%%timeit` has a setup there
            self._open_cell(position)
            position = header.end() + 1
        return position

    def _mask_line(self, position: int) -> int:
        """Mask the logical line that starts here, if it is IPython's. Returns its end."""
        found = _COMMAND.match(self.text, position)
        assert found is not None
        line, start = found[1].rstrip(), found.start(1)
        end = start + len(line)
        if _AUTOCALL.match(line):
            self._hide(start, end, _Effects(used_names(line)))
        elif _ESCAPED.match(line):
            self._command(start, end, is_statement=True)
        elif captured := _captured_from(line):
            self._command(start + captured, end, is_statement=False)
        elif (_AUTOMAGIC.match(line) or _asks_for_help(line)) and self._is_broken(start):
            self._command(start, end, is_statement=True)
        else:
            return self._statement_end(position)
        return found.end()

    def _statement_end(self, start: int) -> int:
        ends = (t.start for t in tokens(self.text, start) if t.mark == "\n" and t.depth <= 0)
        return next(ends, len(self.text))

    def _is_broken(self, start: int) -> bool:
        return not _is_python(self.text[start : self._statement_end(start)])

    def _command(self, start: int, end: int, *, is_statement: bool) -> None:
        magic = _MAGIC_NAME.match(self.text, start, end)
        if magic is None or magic[1] not in RUN_PYTHON:
            self._hide(start, end, _Effects())
            return
        code = self.text[magic.end() : end]
        # `%time` runs its statement in place; the others keep no assignment.
        is_plain = magic[1] == "time" and _is_python(f"0;{code}" if is_statement else f"_={code}")
        if code and (is_plain or (is_statement and _is_python(f"0;({code}\n);{code}"))):
            self.overlay.blank(start, magic.end())
            self.overlay.write(start, "0;" if is_statement else "")
            self._protect(start, magic.end())
        else:
            effects = _Effects(used_names(code)) if magic[1] == "timeit" else self._effects(code)
            self._hide(start, end, effects)

    def _effects(self, code: str) -> _Effects:
        """An import that is repeated changes nothing."""
        binds = [name for name in bound_names(code) if name not in self.imported]
        return _Effects(used_names(code), binds)

    def _hide_rest(self, start: int, effects: _Effects) -> None:
        self._hide(start, len(self.text.rstrip("\n")), effects)
        self._open_cell(0)

    def _hide(self, start: int, end: int, effects: _Effects) -> None:
        self.overlay.blank(start, end)
        if end - start > 1:
            self.overlay.write(start, "[")
        self.overlay.write(end - 1, "]" if end - start > 1 else "0")
        self._protect(start, end)
        self.hidden[self.magics[-1].end_line] = effects

    def _protect(self, start: int, end: int) -> None:
        first, last = (self.cell.line + self.text.count("\n", 0, at) for at in (start, end))
        self.magics.append(Magic(first, last, end - self.text.rfind("\n", 0, end) - 1, False))

    def _open_cell(self, start: int) -> None:
        """Nothing may come between `start` and the last magic."""
        line = self.cell.line + self.text.count("\n", 0, start)
        self.magics[-1] = self.magics[-1]._replace(line=line, opens_cell=True)


def _is_python(code: str) -> bool:
    try:
        parse(code)
    except SourceError:
        return False
    return True


def _captured_from(line: str) -> int | None:
    """Where the command of `files = !ls` starts."""
    found = _CAPTURE.search(line)
    for token in literals(line) if found else ():
        if found and token.start < found.start() < token.end:
            found = _CAPTURE.search(line, token.end)
    return found.end() if found and _is_python(f"{line[: found.end()]}0") else None


def _asks_for_help(line: str) -> bool:
    return line.endswith("?") and all(token.end < len(line) for token in literals(line))


def _imports(body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)


def _globals(body: list[ast.stmt]) -> Iterator[str]:
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Global):
            yield from node.names


def _variables(body: list[ast.stmt]) -> Iterator[str]:
    nodes: list[ast.AST] = [*body]
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.comprehension):
            nodes += ast.iter_child_nodes(node)


def _forgetting(cell: Cell, names: list[str]) -> list[ast.stmt]:
    """`%%timeit` runs its cell as a function, so later cells do not see what it assigns."""
    line = cell.line + with_line_feeds(cell.code).count("\n")  # the empty one after the cell
    place = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
    return [ast.copy_location(ast.Expr(unknown_call(place, binds=names)), place)] if names else []
