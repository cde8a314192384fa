"""`.to(...)` or `.cuda()` on a list, which has neither."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.edits import CannotEdit, Edit
from codemods.edits.splice import splice
from codemods.findings import Category, Finding
from codemods.fixes.move_calls import receiver_of
from codemods.fixes.move_edits import item_name
from codemods.flow.waypoints import Holds
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.wording import code
from codemods.source import Source


def check(context: Context) -> Iterator[Finding]:
    visited = group_by(context.facts.container_moves, lambda each: each.site)
    for site, visits in visited.items():
        source, move = context.source(site), context.node(site, ast.Call)
        if move is None or any(isinstance(outer, ast.Try) for outer in source.ancestors(move)):
            continue
        name = code(receiver_of(move))
        edits = partial(_move_each, source, move, {visit.holds for visit in visits})
        fix, advice = attempt(f"Move each tensor in {name}", edits, _UNSAFE)
        message = f"{name} is a list, which cannot be moved as a whole"
        yield Finding(Category.CRASH, site, name, message, (), fix, advice)


def _move_each(source: Source, move: ast.Call, holds: set[Holds]) -> list[Edit]:
    if holds != {Holds.TENSOR_LIST}:
        raise CannotEdit("it may hold other things than tensors")
    receiver = receiver_of(move)
    if not isinstance(receiver, ast.Name) or source.start(receiver) != source.start(move):
        raise CannotEdit("the list has no name")
    item, end = item_name(ast.unparse(move)), source.end(move)
    return [
        splice(source, source.start(receiver), source.end(receiver), f"[{item}"),
        splice(source, end, end, f" for {item} in {receiver.id}]"),
    ]


_UNSAFE = "a caller that passes one tensor would get a list of its rows"
RULE = Rule(
    name="moved-list",
    categories=(Category.CRASH,),
    summary="`.to(...)` or `.cuda()` is called on a list of tensors.",
    why="""
        A list has neither method. A collate function that returns one tensor per sample makes
        such lists, and a move under a test for a GPU hides the mistake on the CPU.
    """,
    limits="""
        Lines under a test that devfix cannot decide, or in a `try`, are left alone. The fix is
        always unsafe, because another caller may pass a tensor there.
    """,
    before="""
        import torch

        boxes = [torch.ones(count, 4) for count in (1, 3)]
        if torch.cuda.is_available():
            boxes = boxes.cuda()
    """,
    after="""
        import torch

        boxes = [torch.ones(count, 4) for count in (1, 3)]
        if torch.cuda.is_available():
            boxes = [value.cuda() for value in boxes]
    """,
    check=check,
)
