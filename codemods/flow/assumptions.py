"""Tests that are written alike come out alike, which rules out some paths.

A script asks `if args.mode == "ctc"` once to build its parts, and again to use them.
"""

import ast
from collections.abc import Callable
from typing import TypeVar

from codemods.flow.run import Assumptions, Run
from codemods.source.syntax import remembered

T = TypeVar("T")
# A call may answer anew, and what is None at first is soon set.
_MAY_CHANGE = (ast.Call, ast.Is, ast.IsNot, ast.NamedExpr)


def outcome(node: object, *, holds: bool) -> Assumptions:
    """What taking one side of an `if` says, if it tests a setting."""
    test = getattr(node, "test", None)
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        test, holds = test.operand, not holds
    text = test and remembered(test, "setting", lambda: _setting(test))
    return ((text, holds),) if text else ()


def _setting(test: ast.expr) -> str:
    parts = list(ast.walk(test))
    is_setting = ast.Attribute in map(type, parts)
    is_stable = not any(isinstance(part, _MAY_CHANGE) for part in parts)
    return ast.unparse(test) if is_setting and is_stable else ""


def assuming(run: Run, more: Assumptions, path: Callable[[], T]) -> T:
    earlier = run.assumptions
    run.assumptions = (*earlier, *more)
    result = path()
    run.assumptions = earlier
    return result


def is_ruled_out(run: Run, assumed: Assumptions) -> bool:
    """Whether what was made under these assumptions cannot exist on the current path."""
    return any((text, not holds) in run.assumptions for text, holds in assumed)
