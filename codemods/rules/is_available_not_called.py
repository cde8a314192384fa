"""`torch.cuda.is_available` used as a truth value."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.edits.splice import splice
from codemods.findings import Category, Finding, Fix
from codemods.rules.rule import Context, Rule
from codemods.rules.support.wording import code
from codemods.source import Source
from codemods.source.syntax import last_name


def check(context: Context) -> Iterator[Finding]:
    for site in sorted(set(context.facts.uncalled_tests)):
        source, node = context.source(site), context.node(site, ast.expr)
        if node is None or _is_called_through_alias(source, node):
            continue
        end = source.end(node)
        fix = Fix("Call it", (splice(source, end, end, "()"),))
        message = f"{code(node)} is not called, so the test is always true"
        yield Finding(Category.PORTABILITY, site, code(node), message, fix=fix)


def _is_called_through_alias(source: Source, node: ast.expr) -> bool:
    parent = source.parent(node)
    if not isinstance(parent, ast.Assign):
        return False
    return any(
        getattr(source.parent(use), "func", None) is use and ast.unparse(use) == ast.unparse(target)
        for target in parent.targets
        for use in map(partial(_whole_lookup, source), source.spelling(last_name(target)))
    )


def _whole_lookup(source: Source, node: ast.AST) -> ast.AST:
    parent = source.parent(node)
    return parent if isinstance(parent, ast.Subscript) else node


RULE = Rule(
    name="is-available-not-called",
    categories=(Category.PORTABILITY,),
    summary="`torch.cuda.is_available` is tested without being called.",
    why="""
        A function is always true, so the program asks for a GPU on machines that have none.
    """,
    limits="""
        The same goes for the tests of MPS, XPU and `torch.accelerator`. An alias of the function
        that is called later is left alone. The fix is always safe.
    """,
    before="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available else "cpu")
        print(torch.ones(2, device=device).sum().item())
    """,
    after="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        print(torch.ones(2, device=device).sum().item())
    """,
    check=check,
)
