"""The edits that move a CPU value at the waypoints that the plan has chosen."""

import ast
import bisect
import re
from collections.abc import Iterator

from codemods.edits import CannotEdit, Edit, expressions, statements, style
from codemods.fixes.context import FixContext
from codemods.fixes.device_text import device_at
from codemods.flow.waypoints import Holds, Stop, Via, Waypoint
from codemods.source import Source
from codemods.source.syntax import abridged

Loop = ast.For | ast.AsyncFor


def name_of(context: FixContext, waypoint: Waypoint) -> str:
    if waypoint.key is not None:
        return f"{waypoint.text}[{style.quoted(context.source(waypoint.site), waypoint.key)}]"
    node = context.node(waypoint.site, ast.expr)
    return waypoint.text or (abridged(node) if node else "batch")


def binder_of(context: FixContext, waypoint: Waypoint) -> ast.AST:
    """The loop, assignment or comprehension that binds the waypoint's name."""
    source = context.source(waypoint.site)
    node = source.find(waypoint.site, ast.Name)
    assert node is not None
    return next(n for n in source.ancestors(node) if isinstance(n, ast.stmt | ast.comprehension))


def move_edits(context: FixContext, moves: list[Waypoint]) -> Iterator[Edit]:
    """For names, entries of named dicts, and expressions that take a `.to`."""
    named: dict[ast.AST, list[Waypoint]] = {}
    for waypoint in moves:
        if waypoint.stop in (Stop.NAME, Stop.KEY):
            named.setdefault(binder_of(context, waypoint), []).append(waypoint)
        else:
            source, node = context.source(waypoint.site), context.node(waypoint.site, ast.expr)
            assert node is not None
            device = device_at(context, waypoint, source.statement(node))
            yield from expressions.append_method(source, node, f"to({device.text})")
    for binder, waypoints in named.items():
        yield from _after_binding(context, binder, waypoints)


def _after_binding(
    context: FixContext, binder: ast.AST, waypoints: list[Waypoint]
) -> Iterator[Edit]:
    source = context.source(waypoints[0].site)
    if not isinstance(binder, Loop | ast.Assign | ast.AnnAssign):
        raise CannotEdit("it is not bound by a loop or an assignment")
    if not isinstance(binder, Loop) and binder.value and _is_single(context, binder, waypoints[0]):
        device = device_at(context, waypoints[0], binder).text
        if isinstance(binder.value, ast.Call | ast.Subscript | ast.Attribute | ast.Name):
            yield from expressions.append_method(source, binder.value, f"to({device})")
            return
    targets = binder.targets if isinstance(binder, ast.Assign) else [binder.target]
    rebound = {n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)}
    if waypoints[0].root.stop is Stop.BATCH:
        rebound = set()  # its scope was taken name by name
    spelled = [device_at(context, waypoint, binder, without=rebound) for waypoint in waypoints]
    devices = [spelling.text for spelling in spelled]
    if isinstance(binder, Loop):
        is_long = spelled[0].via is Via.PARAMETERS and len(devices) > 1 == len(set(devices))
        if is_long and (name := _new_variable(context, source, binder)):
            yield statements.insert_before(source, binder, [f"{name} = {devices[0]}"])
            devices = [name] * len(devices)
    lines = [_move(context, *pair) for pair in zip(waypoints, devices, strict=True)]
    if isinstance(binder, Loop):
        yield statements.insert_at_top(source, binder, lines)
    else:
        yield statements.insert_after(source, binder, lines)


def _is_single(context: FixContext, binder: ast.stmt, waypoint: Waypoint) -> bool:
    return (
        isinstance(binder, ast.Assign)
        and [type(target) for target in binder.targets] == [ast.Name]
        and waypoint.stop is Stop.NAME
        and context.plan.holds(waypoint) is Holds.TENSOR
    )


def _move(context: FixContext, waypoint: Waypoint, device: str) -> str:
    name, holds = name_of(context, waypoint), context.plan.holds(waypoint)
    if holds is Holds.TENSOR:
        return f"{name} = {name}.to({device})"
    item = item_name(name, device)
    if holds is Holds.TENSOR_LIST:
        return f"{name} = [{item}.to({device}) for {item} in {name}]"
    if holds is Holds.TENSOR_TUPLE:
        return f"{name} = tuple({item}.to({device}) for {item} in {name})"
    return f"{name} = {{key: {item}.to({device}) for key, {item} in {name}.items()}}"


def item_name(*texts: str) -> str:
    """A variable for a comprehension that has these texts in it."""
    taken = set(re.findall(r"\w+", " ".join(texts)))
    return next((word for word in ("value", "tensor", "item", "part") if word not in taken), "_t")


def _new_variable(context: FixContext, source: Source, loop: Loop) -> str | None:
    """A name for the device above the loop, if nothing can move the model while it runs."""
    if any(isinstance(outer, Loop | ast.While) for outer in source.ancestors(loop)):
        return None
    whole, moves = source.site(loop), context.module_moves
    first = bisect.bisect_left(moves, whole)
    if any(map(whole.contains, moves[first : first + 1])):
        return None
    scopes = source.definitions_around(loop)
    return style.unused_name(
        scopes[0] if scopes else source.tree, [context.device_name or "device"]
    )
