"""How a file is written, so that new code looks like the old."""

import ast
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from codemods.source import Source, Text
from codemods.source.scanning import literals

# A file with many faults asks the same question for each of them.
_quotes: WeakKeyDictionary[Source, str] = WeakKeyDictionary()
_names: WeakKeyDictionary[ast.AST, set[str | None]] = WeakKeyDictionary()
_torch_imports: WeakKeyDictionary[Source, list[tuple[int, str]]] = WeakKeyDictionary()


def newline(source: Text, line: int) -> str:
    """The line end in use at this line; a file may mix them."""
    for text in (source.lines[line - 1], source.lines[max(line - 2, 0)]):
        if ending := text[len(text.rstrip("\r\n")) :]:
            return ending
    return "\n"


def indentation(source: Text, line: int) -> str:
    text = source.lines[line - 1]
    return text[: len(text) - len(text.lstrip(" \t\f"))].rpartition("\f")[2]


def indent_step(source: Source) -> str:
    for node in source.tree.body:
        body = getattr(node, "body", None)
        if body and body[0].lineno > node.lineno:
            outer, inner = (indentation(source, each.lineno) for each in (node, body[0]))
            if step := inner.removeprefix(outer):
                return step
    return "    "


def quoted(source: Source, text: str) -> str:
    """A string literal in the quotes that most of the file's strings have; docstrings aside."""
    if source not in _quotes:
        counts = Counter(token.mark for token in literals(source.scannable_text()))
        _quotes[source] = "'" if counts["'"] > counts['"'] else '"'
    return f"{_quotes[source]}{text}{_quotes[source]}"


def torch_alias(source: Source, before_line: int) -> str | None:
    """The name under which the file has imported torch above this line."""
    if source not in _torch_imports:
        _torch_imports[source] = [
            (node.lineno, alias.asname or "torch")
            for statement in source.tree.body
            for node in (statement.body if isinstance(statement, ast.Try) else [statement])
            if isinstance(node, ast.Import)
            for alias in node.names
            if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname)
        ]
    return next((name for line, name in _torch_imports[source] if line < before_line), None)


def unused_name(scope: ast.AST, candidates: Iterable[str]) -> str | None:
    """The first candidate that nothing in `scope` binds or reads."""
    if scope not in _names:
        _names[scope] = set(map(_name_in, ast.walk(scope)))
    return next((name for name in candidates if name not in _names[scope]), None)


def _name_in(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None)


def comments(code: str) -> list[str]:
    """The comments in a file, or in a piece of one that starts outside any string."""
    found = literals(code) if "#" in code else ()
    return [code[token.start : token.end] for token in found if token.mark == "#"]
