"""A data set or collate function that moves tensors, for a loader that cannot take them."""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import partial

from codemods.edits import CannotEdit, Edit, expressions
from codemods.findings import Category, Finding
from codemods.fixes.move_calls import casts, is_move_call, receiver_of
from codemods.fixes.move_edits import move_edits
from codemods.flow.facts import DeviceBatch
from codemods.flow.waypoints import Note
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.wording import code
from codemods.source import Site, Source

_OTHER_START_METHODS = ("spawn", "forkserver")


def check(context: Context) -> Iterator[Finding]:
    batches = context.facts.device_batches
    if not any(batch.forks or batch.pins for batch in batches):
        return
    forks = not any(map(context.project.may_use, _OTHER_START_METHODS))
    faulty = [batch for batch in batches if batch.pins or (batch.forks and forks)]
    by_site = group_by(batches, lambda batch: batch.placed)
    taken = Counter(context.facts.loader_moves)
    for loader, group in group_by(faulty, lambda batch: batch.loader).items():
        sites = sorted({batch.placed for batch in group})
        affected = [batch for site in sites for batch in by_site[site]]
        edits = partial(_move_in_loops, context, sites, affected, taken)
        fix, advice = attempt("Move the batch in the loop that takes it", edits)
        problem = "only CPU tensors can be pinned" if group[0].pins else "workers cannot use CUDA"
        for site in sites:
            node = context.node(site, ast.expr)
            moved = receiver_of(node) if isinstance(node, ast.Call) and is_move_call(node) else node
            name = code(moved) if moved else "the batch"
            message = f"{name} is put on the device inside a loader, but {problem}"
            related = (Note(loader, "the loader is built here"),)
            yield Finding(Category.CRASH, site, name, message, related, fix, advice)


def _move_in_loops(
    context: Context, sites: list[Site], batches: list[DeviceBatch], taken: Counter[Site]
) -> list[Edit]:
    if not all(batch.names for batch in batches):
        raise CannotEdit("a loop does not unpack the batch into plain names")
    edits = []
    for site in sites:
        source, call = context.source(site), context.node(site, ast.Call)
        if call is None or not is_move_call(call) or casts(call) or not _is_returned(source, call):
            raise CannotEdit(f"{source.describe_line(site.line)} does more than move the result")
        edits.append(expressions.drop_method_call(source, call))
    looped = Counter(batch.placed for batch in batches)
    if any(taken[site] > looped[site] for site in sites):
        raise CannotEdit("the batches are also taken in other ways than by a loop")
    names = {waypoint.place: waypoint for batch in batches for waypoint in batch.names}
    return [*edits, *move_edits(context, sorted(names.values(), key=lambda each: each.site))]


def _is_returned(source: Source, move: ast.Call) -> bool:
    """Whether the moved value goes straight into the function's result."""
    parent = source.parent(move)
    if isinstance(parent, ast.Assign) and isinstance(name := parent.targets[0], ast.Name):
        later = [
            node
            for node in source.spelling(name.id, source.definitions_around(move)[0])
            if isinstance(node, ast.Name) and source.start(node) >= source.end(move)
        ]
        return all(_is_in_result(source, node) for node in later)
    return _is_in_result(source, move)


def _is_in_result(source: Source, node: ast.AST) -> bool:
    while isinstance(parent := source.parent(node), ast.Tuple | ast.List):
        node = parent
    return isinstance(parent, ast.Return)


RULE = Rule(
    name="move-in-dataset",
    categories=(Category.CRASH,),
    summary="A data set or collate function moves tensors, and its loader pins or has workers.",
    why="""
        Only CPU tensors can be pinned, and a forked worker cannot use CUDA. The move belongs in
        the loop that takes the batches.
    """,
    limits="""
        A loader without pinning or workers may yield device tensors, and so may workers that are
        spawned. The fix needs a move that goes straight into the result, and loops that unpack the
        batch into names. It is always safe.
    """,
    before="""
        import torch
        from torch.utils.data import DataLoader

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


        def collate(rows):
            return torch.stack(rows).to(device)


        loader = DataLoader(torch.ones(8, 4), 4, collate_fn=collate, pin_memory=True)
        for rows in loader:
            print(rows.shape)
    """,
    after="""
        import torch
        from torch.utils.data import DataLoader

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


        def collate(rows):
            return torch.stack(rows)


        loader = DataLoader(torch.ones(8, 4), 4, collate_fn=collate, pin_memory=True)
        for rows in loader:
            rows = rows.to(device)
            print(rows.shape)
    """,
    check=check,
)
