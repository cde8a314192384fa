"""Recognises a device fault in two versions of the project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from devfix.simulator import Fault, FaultKind, Location, Operand
from devfix.verify.change import Change, Line
from devfix.verify.runs import Run
from devfix.verify.verdict import InNotebook, Kind, Place, Problem

_MAX_CALLERS = 2
_WORDING = {
    Kind.NEW_FAULT: "a new device fault",
    Kind.FAULT_REMAINS: "a device fault remains",
    Kind.FAULT_HIDDEN: "a device fault is caught instead of mended",
}


@dataclass(frozen=True)
class Signature:
    """A fault in terms of the lines of the original code."""

    kind: FaultKind
    stack: tuple[Line, ...]
    cpu_roots: frozenset[Line]  # where its CPU operands began
    cpu_ancestry: frozenset[Line]
    # In C++, operands have no origins to tell faults apart, and the stack needs debug information.
    message: str = ""
    shapes: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, fault: Fault, change: Change) -> "Signature":
        def original(locations: Iterable[Location]) -> tuple[Line, ...]:
            return tuple(change.original(line_of(each)) for each in locations)

        on_cpu = [operand for operand in fault.operands if operand.device == "cpu"]
        roots = original(operand.root for operand in on_cpu if operand.root)
        ancestry = original(step for operand in on_cpu for step in operand.ancestry)
        signature = cls(fault.kind, original(fault.stack), frozenset(roots), frozenset(ancestry))
        if not fault.is_native:
            return signature
        shapes = tuple(operand.shape for operand in fault.operands)
        return replace(signature, message=fault.message, shapes=shapes)

    @property
    def identity(self) -> object:
        return self.kind, self.stack, self.cpu_roots, self.message, self.shapes

    def is_same(self, other: "Signature") -> bool:
        return self.identity == other.identity

    def follows_from(self, earlier: "Signature") -> bool:
        """Whether this is the earlier fault, or a part of it that a repair has uncovered.

        In `layer(batch * table)` with both on the CPU, the fault is in the layer. Moving the batch
        is right, yet brings the fault forward to the product.
        """
        if self.kind is not earlier.kind:
            return False
        if self.stack == earlier.stack:
            return bool(self.stack) or self.message == earlier.message
        fed_it = not earlier.cpu_ancestry.isdisjoint(self.stack[:1])
        return self.kind is FaultKind.MIXED_DEVICES and fed_it and bool(self.cpu_roots)

    def involves(self, lines: Iterable[Line]) -> bool:
        return not self.cpu_ancestry.union(self.stack[:1]).isdisjoint(lines)


def line_of(location: Location) -> Line:
    return Line(Path(location.path), location.line)


def distinct(faults: Sequence[Fault]) -> list[Fault]:
    """One call can fault several times: a linear layer's product, and then its sum."""
    found: dict[object, Fault] = {}
    for fault in faults:
        found.setdefault(Signature.of(fault, Change()).identity, fault)
    return list(found.values())


def place_of(line: Line, change: Change) -> Place:
    where = None
    if notebook := change.notebook(line.path):
        cell = notebook.cell_at_line(line.number)
        where = InNotebook(
            cell.number, line.number - cell.line + 1, notebook.stored_line(line.number)
        )
    return Place(line.path, line.number, change.text(line), where)


def refusals_in(run: Run) -> list[Fault]:
    """The errors that the program or a library raised after it had looked at devices."""

    def as_fault(error: str, message: str, devices: list[str], stack: list[list[Any]]) -> Fault:
        kind = FaultKind.MIXED_DEVICES if len(devices) > 1 else FaultKind.NEEDS_CPU
        operands = tuple(Operand(device, (), "", ()) for device in devices)
        frames = tuple(Location(*frame) for frame in stack)
        return Fault(kind, error, f"{error}: {message}".removesuffix(": "), operands, frames, None)

    return [as_fault(**each) for each in run.seen.refusals]


def fault_problem(fault: Fault, run: Run, kind: Kind) -> Problem:
    """`run` is the one that recorded it."""
    frames = fault.stack or ((fault.library_call,) if fault.library_call else ())
    places = [place_of(line_of(frame), run.change) for frame in frames]
    notes = [("called from", place) for place in places[1 : 1 + _MAX_CALLERS]]
    for operand in fault.operands:
        if operand.root:
            origin = place_of(line_of(operand.root), run.change)
            notes.append((f"the {operand.device} operand comes from", origin))
    error = fault.message.partition("\n")[0]
    return Problem(
        kind,
        run.device,
        f"{_WORDING[kind]} on {run.device.phrase}: {error}",
        next(iter(places), None),
        tuple(dict.fromkeys(notes)),
        fault,
    )
