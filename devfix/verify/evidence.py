"""What a run must report for edited code to count as run."""

import ast
from collections.abc import Iterator


def evidence_by_line(tree: ast.Module) -> dict[int, frozenset[int]]:
    """A line has run if one of these has."""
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


def skippable_calls(tree: ast.Module) -> Iterator[ast.Call]:
    """Those that their line can run without."""
    for part in (part for node in ast.walk(tree) for part in _conditional_parts(node)):
        yield from (call for call in ast.walk(part) if isinstance(call, ast.Call))


def _conditional_parts(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BoolOp():
            return [*node.values[1:]]
        case ast.Lambda():
            return [node.body]
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return [node.elt]
        case ast.DictComp():
            return [node.key, node.value]
        case ast.If() | ast.For() | ast.While() | ast.FunctionDef():  # written on one line
            return [each for each in node.body if each.lineno == node.lineno]
    return []


def catches_at(tree: ast.Module, line: int) -> Iterator[int]:
    """The lines of the `except` and `suppress` that guard this line."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Try | ast.TryStar | ast.With):
            continue
        if not node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
            continue
        if not isinstance(node, ast.With):
            yield from (handler.lineno for handler in node.handlers)
        elif any("suppress" in ast.unparse(item) for item in node.items):
            yield node.lineno
