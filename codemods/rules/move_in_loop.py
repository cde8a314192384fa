"""A module that is sent to the same device in every round of a loop."""

import ast
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from codemods.edits import statements
from codemods.findings import Category, Finding
from codemods.fixes.move_calls import casts, move_statement, receiver_of
from codemods.flow.facts import ModuleMove
from codemods.flow.waypoints import Note
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.wording import code
from codemods.source import Source
from codemods.source.syntax import own_nodes

_Loop = ast.For | ast.AsyncFor | ast.While
_JUMPS = (ast.Break, ast.Continue, ast.Return)
_first_jumps: WeakKeyDictionary[ast.AST, int] = WeakKeyDictionary()


def check(context: Context) -> Iterator[Finding]:
    for visits in group_by(context.facts.module_moves, lambda move: move.site).values():
        if all(visit.invariant_in for visit in visits) and (found := _finding(context, visits)):
            yield found


def _finding(context: Context, visits: list[ModuleMove]) -> Finding | None:
    site = visits[0].site
    source, call = context.source(site), context.node(site, ast.Call)
    statement = move_statement(source, call) if call and not casts(call) else None
    if call is None or statement is None:
        return None
    lifted = _with_guard(source, statement, guarded=all(visit.guarded for visit in visits))
    loop = _outermost_loop(source, lifted, visits)
    if loop is None:
        return None
    optimizer = _optimizer(source, loop, lifted, visits)
    name = code(receiver_of(call))
    anchor = optimizer or loop
    fix, advice = attempt(
        f"Move {name} once, above the {'optimizer' if optimizer else 'loop'}",
        lambda: statements.move_before(source, lifted, anchor),
    )
    related = (Note(source.site(loop), f"nothing in this loop rebuilds {name} or moves it back"),)
    message = f"{name} is moved again in every round of the loop"
    return Finding(Category.IDIOM, site, name, message, related, fix, advice)


def _with_guard(source: Source, statement: ast.stmt, *, guarded: bool) -> ast.stmt:
    """`if use_cuda: model.cuda()` is lifted whole."""
    parent = source.parent(statement)
    if isinstance(parent, ast.If) and statements.is_bare_guard(parent, source):
        return parent if parent.body == [statement] and guarded else statement
    return statement


def _outermost_loop(source: Source, lifted: ast.stmt, visits: list[ModuleMove]) -> ast.stmt | None:
    """The outermost loop whose every round reaches the statement and leaves it the same."""
    found, inner = None, lifted
    while isinstance(loop := source.parent(inner), _Loop) and source.block(inner) is loop.body:
        skips = _first_jump(loop) < source.index(inner)
        invariant = all(source.site(loop) in visit.invariant_in for visit in visits)
        if skips or not invariant or _changes_guard([loop], lifted):
            break
        found = inner = loop
    return found


def _first_jump(loop: _Loop) -> int:
    """The index of the first statement that may end a round early."""
    if loop not in _first_jumps:
        jumps = (any(isinstance(n, _JUMPS) for n in (s, *own_nodes(s))) for s in loop.body)
        _first_jumps[loop] = [*jumps, True].index(True)
    return _first_jumps[loop]


def _changes_guard(code_between: list[ast.stmt], lifted: ast.stmt) -> bool:
    if not isinstance(lifted, ast.If):
        return False
    tested = {
        ast.unparse(n) for n in ast.walk(lifted.test) if isinstance(n, ast.Name | ast.Attribute)
    }
    return any(
        isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node) in tested
        for statement in code_between
        for node in ast.walk(statement)
    )


def _optimizer(
    source: Source, loop: ast.stmt, lifted: ast.stmt, visits: list[ModuleMove]
) -> ast.stmt | None:
    site, block = visits[0].optimizer, source.block(loop)
    statement = source.find(site, ast.stmt) if site else None
    if statement is None or any(visit.optimizer != site for visit in visits):
        return None
    is_beside = source.block(statement) is block
    between = block[source.index(statement) : source.index(loop)] if is_beside else []
    leaves = any(isinstance(n, _JUMPS) for each in between for n in own_nodes(each))
    return None if not between or leaves or _changes_guard(between, lifted) else statement


RULE = Rule(
    name="move-in-loop",
    categories=(Category.IDIOM,),
    summary="A model is moved to the same device in every round of a loop.",
    why="""
        A module moves in place, so once is enough. The move belongs before the optimizer is
        built, because some optimizers allocate their state next to the parameters at once.
    """,
    limits="""
        The move stays where each round builds a new model, as in cross-validation, and where
        anything in the loop moves the model back, adds layers to it, uses it before the move, or
        hands it to code that devfix cannot follow. It goes above the optimizer only if nothing
        uses the model in between. The fix is always safe.
    """,
    before="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(3):
            model.to(device)
            model(torch.ones(2, 4, device=device)).sum().backward()
            optimizer.step()
    """,
    after="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        model = torch.nn.Linear(4, 1)
        model.to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(3):
            model(torch.ones(2, 4, device=device)).sum().backward()
            optimizer.step()
    """,
    check=check,
)
