"""Layers that are moved one by one."""

import ast
from collections import Counter
from collections.abc import Iterator

from codemods.edits import CannotEdit, Edit, expressions, statements
from codemods.findings import Category, Finding, Fix
from codemods.fixes.move_calls import (
    casts,
    device_argument,
    method_of,
    move_statement,
    receiver_of,
)
from codemods.flow.facts import Construction, ModuleMove
from codemods.flow.waypoints import Note
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.wording import code
from codemods.source import Site, Source
from codemods.source.syntax import dotted

_MOVE_HOOKS = ("to", "cuda", "_apply")


def check(context: Context) -> Iterator[Finding]:
    visits = group_by(context.facts.module_moves, lambda move: move.site)
    covered = {site: cover for site in visits if (cover := _cover(context, visits[site]))}
    collapsed: set[Site] = set()
    for sites, last in _collapsible(context, visits):
        if not all(site in covered for site in sites):
            collapsed.update(sites)
            yield from _collapse(context, sites, last)
    remaining = sorted(site for site in covered if site not in collapsed)
    for sites in group_by(remaining, lambda site: (site.path, _scope(context, site))).values():
        yield from _delete(context, sites, covered)


def _scope(context: Context, site: Site) -> tuple[str, ...]:
    source = context.source(site)
    return tuple(each.name for each in source.definitions_around(_call(context, site)))


def _call(context: Context, site: Site) -> ast.Call:
    call = context.node(site, ast.Call)
    assert call is not None
    return call


def _cover(context: Context, visits: list[ModuleMove]) -> Site | None:
    """A later move of the whole model, if one makes this move needless wherever it runs."""
    live = [visit for visit in visits if not visit.dead]
    if not live or any(visit.needed or visit.covered_by is None for visit in live):
        return None
    crossed = {definition for visit in live for definition in visit.returns_through}
    return live[0].covered_by if all(map(context.callers.all_seen, sorted(crossed))) else None


def _collapsible(
    context: Context, visits: dict[Site, list[ModuleMove]]
) -> Iterator[tuple[list[Site], Site]]:
    by_statement = group_by(context.facts.constructions, lambda built: built.last)
    refused = {site for built in by_statement.pop(None, []) for site in built.moves}
    moves = {last: {s for b in group for s in b.moves} for last, group in by_statement.items()}
    owners = Counter(site for sites in (refused, *moves.values()) for site in sites)
    for last, constructions in by_statement.items():
        sites = sorted(moves[last])
        # Only a construction with unknown arguments takes every branch of the constructor.
        is_general = any(built.from_unseen_caller for built in constructions)
        is_alone = len(sites) > 1 and all(owners[site] == 1 for site in sites)
        if last and is_general and is_alone and _moves_nothing_else(context, last, constructions):
            yield sites, last


def _moves_nothing_else(context: Context, last: Site, constructions: list[Construction]) -> bool:
    """Whether `self.to` is the usual one, and no attribute of unknown type may be a module."""
    source, statement = context.source(last), context.node(last, ast.stmt)
    assert statement is not None
    cls = next(
        (d for d in source.definitions_around(statement) if isinstance(d, ast.ClassDef)), None
    )
    if cls is None or any(getattr(member, "name", "") in _MOVE_HOOKS for member in cls.body):
        return False
    unknown = {name for built in constructions for name in built.unknown_attributes}
    for node in ast.walk(cls):
        if isinstance(node, ast.Call):
            path = (dotted(node.func) or "").split(".")
            if len(path) > 1 and path[1] in unknown and not _is_optimizer_use(path):
                return False
    return True


def _is_optimizer_use(path: list[str]) -> bool:
    return path[-1] in ("step", "zero_grad")


def _collapse(context: Context, sites: list[Site], last: Site) -> Iterator[Finding]:
    source, statement = context.source(last), context.node(last, ast.stmt)
    assert statement is not None
    calls = [_call(context, site) for site in sites]
    method = source.definitions_around(statement)[0]
    assert not isinstance(method, ast.ClassDef)
    device = device_argument(calls[-1])
    argument = source.segment(device) if device else ""
    whole = f"{method.args.args[0].arg}.{method_of(calls[-1])}({argument})"

    def edits() -> Iterator[Edit]:
        if any(site.path != last.path or not source.site(method).contains(site) for site in sites):
            raise CannotEdit("the moves are spread over several methods")
        final = move_statement(source, calls[-1])
        if final is statement and not casts(calls[-1]):
            yield expressions.replace_span(source, source.start(final), source.end(final), whole)
            yield from _removals(source, calls[:-1])
        else:
            yield from _removals(source, calls)
            yield statements.insert_after(source, statement, [whole])

    fix, advice = attempt(f"Replace the moves by one `{whole}`", edits)
    for call in calls:
        yield _finding(
            source, call, "is moved by itself, as are the module's other layers", (), fix, advice
        )


def _delete(context: Context, sites: list[Site], covers: dict[Site, Site]) -> Iterator[Finding]:
    source = context.source(sites[0])
    calls = [_call(context, site) for site in sites]
    message = "Delete the layer's own move" if len(calls) == 1 else "Delete the layers' own moves"
    fix, advice = attempt(message, lambda: _removals(source, calls))
    for site, call in zip(sites, calls, strict=True):
        related = (Note(covers[site], "the module that holds it is moved here"),)
        yield _finding(source, call, "is moved again with the whole model", related, fix, advice)


def _finding(
    source: Source,
    call: ast.Call,
    what: str,
    related: tuple[Note, ...],
    fix: Fix | None,
    advice: str | None,
) -> Finding:
    parent = source.parent(call)
    name = code(parent.targets[0] if isinstance(parent, ast.Assign) else receiver_of(call))
    return Finding(Category.IDIOM, source.site(call), name, f"{name} {what}", related, fix, advice)


def _removals(source: Source, calls: list[ast.Call]) -> Iterator[Edit]:
    whole_statements = []
    for call in calls:
        if casts(call):
            if method_of(call) != "to" or len(call.args) > 2:
                raise CannotEdit("the call has further arguments")
            yield expressions.change_arguments(source, call, remove=device_argument(call))
        elif (statement := move_statement(source, call)) and dotted(receiver_of(call)):
            whole_statements.append(statement)
        else:
            yield expressions.drop_method_call(source, call)
    yield from statements.delete(source, whole_statements)


RULE = Rule(
    name="per-layer-move",
    categories=(Category.IDIOM,),
    summary="Layers are moved one by one, though one move of the whole module does it.",
    why="""
        `Module.to` moves every registered layer. A device in each line of a constructor ties the
        class to that device, and the next layer that someone adds is the one that stays behind.
    """,
    limits="""
        A layer's move is deleted only if every construction of its class is in sight and is
        followed by a move of the whole model to the same device, before anything uses the layer.
        Where the constructor's moves are the only ones and cover the whole module, they become one
        `self.to(...)`. Dtype casts are kept, and split models are left alone. The fix is always
        safe.
    """,
    before="""
        import torch
        from torch import nn

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Linear(4, 8).to(device)
                self.head = nn.Linear(8, 2).to(device, torch.float64)


        model = Net().to(device)
    """,
    after="""
        import torch
        from torch import nn

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Linear(4, 8)
                self.head = nn.Linear(8, 2).to(torch.float64)


        model = Net().to(device)
    """,
    check=check,
)
