"""The syntax of `.to(...)` and `.cuda(...)` calls."""

import ast

from codemods.source import Source


def receiver_of(call: ast.Call) -> ast.expr:
    assert isinstance(call.func, ast.Attribute)
    return call.func.value


def method_of(call: ast.Call) -> str:
    assert isinstance(call.func, ast.Attribute)
    return call.func.attr


def device_argument(call: ast.Call) -> ast.expr | None:
    named = (keyword.value for keyword in call.keywords if keyword.arg == "device")
    return next(named, call.args[0] if call.args else None)


def casts(call: ast.Call) -> bool:
    """Whether the call does anything to the values besides moving them."""
    others = [k for k in call.keywords if k.arg not in ("device", "non_blocking")]
    return bool(others) or len(call.args) > (0 if _has_device_keyword(call) else 1)


def _has_device_keyword(call: ast.Call) -> bool:
    return any(keyword.arg == "device" for keyword in call.keywords)


def move_statement(source: Source, call: ast.Call) -> ast.stmt | None:
    """The statement `x.to(...)` or `x = x.to(...)`, if the call is all there is to it."""
    parent = source.parent(call)
    if isinstance(parent, ast.Expr):
        return parent
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
        same = ast.unparse(parent.targets[0]) == ast.unparse(receiver_of(call))
        return parent if same else None
    return None


def is_move_call(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("to", "cuda")
    )
