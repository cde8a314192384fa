"""Stand-ins for code that is not read, so that nothing is concluded about what it may touch."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterable

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_TARGETS = re.compile(r"(?<![\w.])[^\W\d][\w.]*(?:[ \t,*()\[\]]+[\w.]+)*[ \t,)\]]*(:[^=\n]*)?")
_ASSIGNS = re.compile(r"(?:[-+*/%&|^@]+|<<|>>)?=(?!=)")
_BINDING_CLAUSE = re.compile(
    r"\b(?:(?:def|class)[ \t]+\w+|for\b.{0,200}?\bin\b"
    r"|(?:import|as)[ \t]*\([^()]*|(?:import|as|del)\b.*)"
)
_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*+(?![.\[(])")


def used_names(code: str) -> list[str]:
    return _without_keywords(_NAME.findall(code))


def bound_names(code: str) -> list[str]:
    """The variables that this text may assign. It need not be valid, so the guess is generous."""
    names = [name for clause in _BINDING_CLAUSE.findall(code) for name in _NAME.findall(clause)]
    for targets in _TARGETS.finditer(code):
        if _ASSIGNS.match(code, targets.end()):
            names += _VARIABLE.findall(targets[0].partition(":")[0])
            names += _VARIABLE.findall(targets[1] or "")  # `else: x = ...`
    return [name for name in _without_keywords(names) if not hasattr(builtins, name)]


def _without_keywords(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not keyword.iskeyword(name)]


def unknown_call(
    place: ast.AST, uses: Iterable[str] = (), binds: Iterable[str] = (), words: Iterable[str] = ()
) -> ast.expr:
    """A call that may do anything to `uses`, and leaves unknown values in `binds`."""
    call = _call(
        *(ast.Name(name, ast.Load()) for name in uses),
        *(ast.NamedExpr(ast.Name(name, ast.Store()), _call()) for name in binds),
        *map(ast.Constant, words),
    )
    for node in ast.walk(call):
        ast.copy_location(node, place)
    return call


def _call(*arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name("get_ipython", ast.Load()), list(arguments), [])
