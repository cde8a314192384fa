"""`nn.Parameter(...).to(device)`, which gives a plain tensor."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.edits import CannotEdit, Edit, expressions
from codemods.findings import Category, Finding
from codemods.fixes.move_calls import receiver_of
from codemods.rules.rule import Context, Rule, attempt
from codemods.rules.support.wording import code
from codemods.source import Source

_UNSAFE = "on a GPU the parameter gains a `state_dict` key and gets trained"


def check(context: Context) -> Iterator[Finding]:
    for site in sorted(set(context.facts.moved_parameters)):
        source, move = context.source(site), context.node(site, ast.Call)
        statement = source.parent(move) if move else None
        if move is None or not isinstance(statement, ast.Assign | ast.AnnAssign):
            continue
        name = code(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target)
        edits = partial(_move_inside, source, move)
        fix, advice = attempt("Move the tensor before it is wrapped", edits, _UNSAFE)
        message = f"on a GPU, {name} is a copy of the parameter, and is neither trained nor saved"
        yield Finding(Category.CRASH, site, name, message, (), fix, advice)


def _move_inside(source: Source, move: ast.Call) -> list[Edit]:
    wrap = receiver_of(move)
    assert isinstance(wrap, ast.Call) and isinstance(move.func, ast.Attribute)
    data = next((k.value for k in wrap.keywords if k.arg == "data"), None)
    if (data := wrap.args[0] if wrap.args else data) is None:
        raise CannotEdit("the parameter has no data")
    method = source.text[source.end(move.func) - len(move.func.attr) : source.end(move)]
    return [
        *expressions.append_method(source, data, method),
        expressions.drop_method_call(source, move),
    ]


RULE = Rule(
    name="moved-parameter",
    categories=(Category.CRASH,),
    summary="A new `nn.Parameter` is moved after it is wrapped.",
    why="""
        On the CPU, `.to` returns the parameter itself. On a GPU it returns an ordinary tensor,
        which the module does not register: an optimizer refuses it or never sees it.
    """,
    limits="""
        The parameter's data must be on the CPU. The fix is always unsafe, because on a GPU it adds
        a checkpoint key and a trained parameter.
    """,
    before="""
        import torch
        from torch import nn

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        scale = nn.Parameter(torch.ones(4)).to(device)
        optimizer = torch.optim.SGD([scale], lr=0.1)
    """,
    after="""
        import torch
        from torch import nn

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        scale = nn.Parameter(torch.ones(4).to(device))
        optimizer = torch.optim.SGD([scale], lr=0.1)
    """,
    check=check,
)
