"""Trace CPU values from where they are made, and record what they meet."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from codemods.devices.terms import DeviceKind, Input
from codemods.flow.assumptions import is_ruled_out
from codemods.flow.escapes import NEEDS_CPU, pin
from codemods.flow.heap import Value
from codemods.flow.operations import CONFLICTED, FUNCTION_RETURNS, RUN_ENDED
from codemods.flow.placement import NOWHERE, Device, Place
from codemods.flow.run import Run
from codemods.flow.spelling import idle_names, scope_here, spellings
from codemods.flow.values import (
    RECEIVER,
    Instance,
    Movable,
    Seq,
    Table,
    Tensor,
    contents,
    leaves,
    place_of,
)
from codemods.flow.waypoints import ORIGINS, Conflict, Holds, Stop, Waypoint
from codemods.source import Site
from codemods.source.file import Located

_HAS_ITS_OWN_DEVICE = (Stop.BATCH, Stop.PIECE, Stop.DISCARD, Stop.ATTRIBUTE, Stop.COPIED)
V = TypeVar("V")
_MAX_BATCH_CHAIN = 10
_MAX_CHAIN = 30
_HOLDS_BY_KIND = {"list": Holds.TENSOR_LIST, "tuple": Holds.TENSOR_TUPLE}


def add_waypoint(
    run: Run, stop: Stop, node: Located, text: str, parent: Waypoint | None, holds: Holds
) -> Waypoint:
    waypoint = Waypoint(stop, run.site(node), text, parent, holds)
    waypoint.in_module = run.in_module_method
    waypoint.guard = run.mode.guard.depends_on if run.mode.guard else None
    run.facts.waypoints.append(waypoint)
    if stop is Stop.KEY and parent in run.scopes:  # its move goes where the dict is named
        run.scopes[waypoint] = replace(run.scopes[parent], devices_met=set())
    elif stop is not Stop.ATTRIBUTE:
        run.scopes[waypoint] = scope_here(run)
    return waypoint


def origin(run: Run, node: Located, stop: Stop = Stop.MADE) -> tuple[Waypoint, ...]:
    """Start tracing a value that this expression puts on the CPU."""
    return (add_waypoint(run, stop, node, "", None, Holds.TENSOR),)


def is_fresh(tensor: Tensor) -> bool:
    """Whether it is on the CPU, and neither a batch nor an attribute that could move instead."""
    return tensor.place.device.is_cpu and all(w.root.stop in ORIGINS for w in tensor.waypoints)


def is_made_on_cpu(value: Value) -> bool:
    """Whether it is a tensor that is there only because no device was named."""
    return type(value) is Tensor and {w.root.stop for w in value.waypoints} == {Stop.MADE}


@RUN_ENDED.listen
def _note_idle_visits(run: Run) -> None:
    for waypoint, scope in run.scopes.items():
        if not waypoint.conflicts and waypoint.root.stop is not Stop.BATCH:
            waypoint.on_cpu, waypoint.unsure_names = idle_names(run, scope)


def is_at_home(run: Run, waypoint: Waypoint) -> bool:
    """Whether the current function is the one that made the value."""
    scope = run.scopes.get(waypoint.root)
    return scope is not None and scope.frame.home is run.frame.home


def _was_returned_here(run: Run, waypoint: Waypoint) -> bool:
    """Whether the current function called, however indirectly, the one that made the value."""
    scope = run.scopes.get(waypoint.root)
    maker = scope.frame.home if scope else None
    return maker is not None and maker.function is not None and run.frame.home.born < maker.born


def holds(tensor: Tensor) -> Holds:
    return Holds.TENSOR if tensor.parts is None or type(tensor.parts) is Movable else Holds.UNKNOWN


def _can_take_a_move(run: Run, tensor: Tensor, last: Waypoint) -> bool:
    if last.root.stop is Stop.BATCH:
        is_its_own = is_at_home(run, last) or _was_returned_here(run, last)
        return last.length < _MAX_BATCH_CHAIN and is_its_own
    return last.root.stop in ORIGINS and last.length < _MAX_CHAIN and not tensor.varies


def hand_over(run: Run, node: ast.expr, value: Value) -> Value:
    """Mark an argument or operand as a place where a CPU value could still be moved."""
    if type(value) is not Tensor or not value.waypoints:
        return value
    waypoints = tuple(
        add_waypoint(run, Stop.ARGUMENT, node, "", last, holds(value))
        if _can_take_a_move(run, value, last)
        else last
        for last in value.waypoints
    )
    return value.at(waypoints, raw=value.raw)


def name_result(run: Run, target: ast.Name, value: Value, since: int) -> Value:
    """Mark an assignment as such a place, for tensors that were made on the CPU."""

    def named(tensor: Value, kind: Holds) -> Value:
        if type(tensor) is not Tensor or not tensor.waypoints or not is_fresh(tensor):
            return tensor
        return tensor.at(
            tuple(
                add_waypoint(run, Stop.NAME, target, target.id, last, kind)
                if _can_take_a_move(run, tensor, last)
                else last
                for last in tensor.waypoints
            )
        )

    if type(value) is Tensor:
        return named(value, holds(value))
    if not (type(value) is Seq or type(value) is Table) or value.born < since or value.more:
        return value
    items = contents(value)
    if not items or not all(type(v) is Tensor and v.waypoints and not v.parts for v in items):
        return value
    if type(value) is Table:
        return Table((key, named(v, Holds.TENSOR_DICT)) for key, v in value.entries.items())
    assert type(value) is Seq
    kind = _HOLDS_BY_KIND.get(value.kind, Holds.CONTAINER)
    return Seq((named(item, kind) for item in items), kind=value.kind)


def note_mutation(tensor: Tensor) -> None:
    for last in tensor.waypoints:
        for waypoint in last.chain():
            waypoint.mutated = True


def needs_float(run: Run, node: Located, product: V) -> V:
    """CUDA multiplies no matrices of integers, so such a product stays on the CPU."""
    for last in product.waypoints if isinstance(product, Tensor) else ():
        if not last.root.is_float and not last.root.cast and last.root.stop in ORIGINS:
            pin(run, [last], node, "is multiplied, which CUDA cannot do with integers,")
    return product


def note_return(run: Run, waypoints: Iterable[Waypoint]) -> None:
    """Callers that are out of sight may get the result too, and want it where it is."""
    for waypoint in waypoints:
        scope = run.scopes.get(waypoint)
        if scope is not None and scope.frame.home is run.frame.home and not waypoint.certain:
            waypoint.returned = True


@FUNCTION_RETURNS.listen
def _return_tensors(run: Run, result: Value) -> None:
    tensors = (leaf for leaf in leaves(result, 2) if type(leaf) is Tensor)
    note_return(run, (w for tensor in tensors for last in tensor.waypoints for w in last.chain()))


def prove_tensor(tensor: Tensor) -> None:
    """The piece of a batch is used as only a tensor can be, so it has a `.to`."""
    if tensor.parts is None:
        return
    for last in tensor.waypoints:
        for waypoint in last.same_value():
            if waypoint.holds is Holds.UNKNOWN:
                waypoint.holds = Holds.TENSOR


def note_gradient(run: Run, tensor: Tensor) -> None:
    """`requires_grad` is set in place. A move after that would leave the leaf behind."""
    tensor.needs_gradient = True
    if tensor.stored is not None:
        run.facts.attribute_stores.append(replace(tensor.stored, needs_gradient=True))


def meet(run: Run, waypoints: Iterable[Waypoint], device: Device) -> None:
    """A move at any of these waypoints must be to this device."""
    for last in waypoints:
        for waypoint in last.chain():
            waypoint.meets_cpu |= device.is_cpu
            if waypoint.stop in _HAS_ITS_OWN_DEVICE:
                continue
            scope = run.scopes.get(waypoint)
            if scope is None:  # another run made it, so no device can be spelled there
                waypoint.spellings = []
            if scope is None or device.term in scope.devices_met:
                continue
            if waypoint.certain and waypoint.spellings and device.kind is DeviceKind.FOLLOWED:
                continue  # a caller keeps its arguments together
            scope.devices_met.add(device.term)
            suitable = run.spellings_of(device, spellings(run, scope))
            earlier = waypoint.spellings
            waypoint.spellings = [s for s in suitable if earlier is None or s in earlier]


def meet_unknown(run: Run, node: Located, waypoints: Iterable[Waypoint]) -> None:
    """The other operand may be anywhere. Another visit of this line may yet say where."""
    site = run.site(node)
    if not run.mode.shadow:
        run.facts.undecided_meetings.append(site)
    for waypoint in (each for last in waypoints for each in last.chain()):
        if site not in waypoint.undecided:
            waypoint.undecided += (site,)


def mix(tensors: Sequence[Tensor]) -> None:
    """CPU values that are combined can only be moved together."""
    for tensor in tensors:
        for other in tensors:
            if other is tensor or other.scalar:
                continue
            shared = {waypoint for last in other.waypoints for waypoint in last.chain()}
            for last in tensor.waypoints:
                for waypoint in last.chain():
                    if waypoint not in shared:
                        waypoint.companions += other.waypoints


def conflict(
    run: Run, node: Located, tensor: Tensor, other: Place, added: Site | None = None
) -> None:
    waypoints = tensor.waypoints
    # What is sent to the CPU on purpose, or used in a constructor, meets CPU arguments.
    is_given = other.device.evidence is DeviceKind.FOLLOWED
    kept = list(waypoints) if is_given and run.constructing else []
    if (is_given or run.unseen_caller) and not _is_placed_here(run, other):
        kept += (w for w in waypoints if w.root.stop is Stop.COPIED)
    scopes = ((w, run.scopes.get(w.root)) for w in waypoints)
    kept += (w for w, scope in scopes if scope and is_ruled_out(run, scope.assumptions))
    pin(run, kept, node, NEEDS_CPU)
    waypoints = tuple(w for w in waypoints if w not in kept)
    if _runs_on_cpu(run.frame.home.receiver):  # what was passed in is at fault
        pin(run, waypoints, node, NEEDS_CPU)
    elif found := meeting(run, node, waypoints, other):
        run.facts.conflicts.append(replace(found, added=added) if added else found)


def _is_placed_here(run: Run, place: Place) -> bool:
    function = run.frame.home.function
    return bool(function and place.site and function.site.contains(place.site))


def _runs_on_cpu(receiver: Value | None) -> bool:
    """Whether it is a module that the program has sent to the CPU."""
    place = place_of(receiver) if isinstance(receiver, Instance) else NOWHERE
    return place.device.is_cpu and place.site is not None


def meeting(
    run: Run, node: Located, waypoints: tuple[Waypoint, ...], other: Place
) -> Conflict | None:
    """Record on the waypoints that their value meets a device. None if the run does not."""
    device = other.device
    meet(run, waypoints, device)
    if run.mode.shadow:
        return None
    callers = {run.frame.globals, *(frame for frame, _, _ in run.calls)}
    for last in waypoints:
        maker = run.scopes[last.root].frame.home if last.root in run.scopes else None
        for waypoint in last.chain():
            waypoint.conflicts = True
            scope = run.scopes.get(waypoint)
            waypoint.is_handed_down |= bool(
                scope and scope.frame.home is maker and maker in callers
            )
            if scope is not None and scope.implies(run.conditions):
                waypoint.certain = True
                waypoint.fails_at_home |= scope.frame.home is run.frame.home
    for listener in CONFLICTED:
        listener(run, other)
    other_side = other.site, device.evidence, device.maybe_mps, device.term
    return Conflict(run.site(node), run.call_sites, waypoints, *other_side)


def expect_on_cpu(run: Run, argument: Device) -> None:
    """The function sends an argument, or a result of it, to a device: it came on the CPU."""
    term = argument.term
    if argument.kind is DeviceKind.FOLLOWED and type(term) is Input and term.path[0] != RECEIVER:
        run.facts.conflicts[:] = [each for each in run.facts.conflicts if each.term != term]
