"""Watch module moves: which a single `self.to` could replace, and which could leave their loops."""

import ast
import bisect
from collections.abc import Iterator

from codemods.devices.terms import DeviceKind
from codemods.flow.definitions import Frame, Namespace
from codemods.flow.facts import Construction
from codemods.flow.heap import Cell, Value
from codemods.flow.imports import member_of, resolve
from codemods.flow.loads import load_of
from codemods.flow.operations import (
    CONFLICTED,
    CONSTRUCTOR_ENDED,
    CONSTRUCTOR_STEPPED,
    LOOP_ENDED,
    RUN_ENDED,
)
from codemods.flow.placement import Device, Place
from codemods.flow.run import Run
from codemods.flow.values import ON_CALLERS_DEVICE, Tensor, Unknown, options, place_of, present
from codemods.models.torch.moves import place_modules
from codemods.models.torch.structure import family, pending_moves, state_places
from codemods.models.torch.values import History, Module, MoveVisit
from codemods.source import Site


@CONSTRUCTOR_STEPPED.listen
def _after_statement(run: Run, module: Module, statement: ast.stmt) -> None:
    """See whether one move of the whole module, here, could stand for the layer moves so far."""
    building = run.state(History).buildings.get(module) if run.facts.module_moves else None
    if building is None:
        return
    moves = building.moves
    if len(moves) == building.moves_checked or moves[-1].frame.home is not run.frame:
        return
    building.moves_checked = len(moves)
    first, tree = moves[0], family(module)
    collapses = all(
        move.frame.home is run.frame
        and move.guard is None
        and move.device.term == first.device.term
        and not move.fact.needed
        and all(m in tree and m is not module and m.born > module.born for m in move.receivers)
        for move in moves
    )
    settled = all(_age(run, argument) < first.time for argument in _arguments(moves[-1].node))
    covers = _all_on(module, first.device)
    building.last = run.site(statement) if collapses and settled and covers else None


def _all_on(module: Module, device: Device) -> bool:
    places = state_places(module)
    return bool(places) and all(place.device.term == device.term for place in places)


@CONSTRUCTOR_ENDED.listen
def _finish_construction(run: Run, module: Module, from_unseen_caller: bool) -> None:
    building = run.state(History).buildings.get(module)
    if building is None:
        return
    checked = building.moves_checked == len(building.moves)
    covers = _all_on(module, building.moves[0].device)
    unknown = frozenset(
        name
        for name, value in module.slots.items()
        if type(name) is str and any(map(_may_be_module, options(value)))
    )
    sites = tuple(sorted({move.fact.site for move in building.moves}))
    last = building.last if checked and covers else None
    run.facts.constructions.append(Construction(sites, last, unknown, from_unseen_caller))


def _may_be_module(value: Value) -> bool:
    if type(value) is Unknown:
        return value.as_device is None and value.as_tensor is None
    return type(value) is Tensor and value.parts is not None


@RUN_ENDED.listen
def _finish_moves(run: Run) -> None:
    """A move that still stands at the end is what put its module there."""
    for move in run.state(History).moves:
        if move.fact.covered_by is None or any(
            move in pending_moves(member) for member in family(*move.receivers)
        ):
            move.fact.needed = True


@LOOP_ENDED.listen
def _finish_loop(run: Run, loop: ast.stmt, started: int, runs_at_least_once: bool) -> None:
    """Mark the moves in a loop that would do the same if they ran once, just before it."""
    moves = run.state(History).moves
    for move in moves[bisect.bisect(moves, started, key=lambda each: each.time) :]:
        if move.frame is not run.frame:
            continue
        tree = family(*move.receivers)
        changes = [(time, key) for member in tree for time, key in member.changes]
        age = max(_age(run, node) for node in _inputs(move.node))
        steady = all(key == move.device.term for time, key in changes if time > started)
        if (
            steady
            and age < started
            and move.last_use_before < started
            and all(member.born < started and not member.lost for member in tree)
            and move.device.kind is not DeviceKind.UNKNOWN
        ):
            move.fact.invariant_in.add(run.site(loop))
            last_change = max((time for time, _ in changes if time < started), default=0)
            move.fact.optimizer = _optimizer_before(run, move, max(age, last_change))
        if not runs_at_least_once:
            _doubt_placement(run, loop, move, started)


def _optimizer_before(run: Run, move: MoveVisit, unchanged_since: int) -> Site | None:
    for module in move.receivers:
        if module.optimizer is not None:
            time, frame, statement = module.optimizer
            if frame is run.frame and max(unchanged_since, move.last_use_before) < time:
                return statement
    return None


def _doubt_placement(run: Run, loop: ast.stmt, move: MoveVisit, started: int) -> None:
    """After a loop that may run no round, the module is on the device only presumably."""
    tree = family(*move.receivers)
    before = [key for time, key in tree[0].changes if time < started]
    place = place_of(tree[0])
    if place.device.is_gpu and before[-1:] != [move.device.term]:
        doubtful = Device(
            run.new_term(loop), DeviceKind.PRESUMED, is_given=load_of(place) == ON_CALLERS_DEVICE
        )
        run.state(History).zero_rounds[doubtful.term] = move.fact
        history = [list(member.changes) for member in tree]
        place_modules(run, tree, Place(doubtful, place.site))
        for member, changes in zip(tree, history, strict=True):
            member.changes = changes


@CONFLICTED.listen
def _keep_in_loop(run: Run, other: Place) -> None:
    if move := run.state(History).zero_rounds.get(other.device.term):
        move.invariant_in.clear()


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _inputs(call: ast.Call) -> Iterator[ast.expr]:
    if isinstance(call.func, ast.Attribute):
        yield call.func.value
    yield from _arguments(call)


def _age(run: Run, node: ast.expr) -> int:
    """When the expression last changed its value. One that cannot be told counts as brand new."""
    return _dated(run, node)[0]


_JUST_NOW = 1 << 62


def _dated(run: Run, node: ast.expr) -> tuple[int, Value | None]:
    if isinstance(node, ast.Constant):
        return 0, None
    holder: Value | None
    if isinstance(node, ast.Name):
        frame: Frame | None = run.frame
        while frame is not None and node.id not in frame.slots:
            frame = frame.parent
        age, holder, name = 0, frame, node.id
    elif isinstance(node, ast.Attribute):
        (age, holder), name = _dated(run, node.value), node.attr
    else:
        return _JUST_NOW, None
    if isinstance(holder, Namespace) and (path := run.project.imports.file_of(holder.module)):
        written = run.module(path).written.get(name, 0)
        return max(age, written), member_of(run, holder.module, name)
    if isinstance(node, ast.Name) and holder is None:  # another file's variable
        return 0, run.evaluate(node)
    if not isinstance(holder, Cell) or name not in holder.slots:
        is_constant = name.startswith(("float", "bfloat", "half", "double"))
        return age if is_constant else _JUST_NOW, None
    return max(age, holder.written.get(name, 0)), resolve(run, present(holder.slots[name]))
