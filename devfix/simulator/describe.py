"""A fault in words."""

import linecache
from pathlib import Path

from .record import Fault, Location, Operand

MAX_CALLERS = 3


def describe_fault(fault: Fault, base: Path) -> str:
    """Several lines of plain text, with the paths under `base` relative to it."""
    frames = fault.stack or ((fault.library_call,) if fault.library_call else ())
    nowhere = "(no line without -g)" if fault.is_native else "(no user code)"
    where = position(frames[0], base) if frames else nowhere
    lines = [f"{where}: {fault.error}: {fault.message}"]
    if frames and source_line(frames[0]):
        lines.append(f"    {source_line(frames[0])}")
    if fault.stack and fault.library_call:
        lines.append(f"  inside {quote(fault.library_call, base)}")
    lines += [f"  called from {quote(frame, base)}" for frame in frames[1 : 1 + MAX_CALLERS]]
    for operand in dict.fromkeys(fault.operands):
        lines += describe_operand(operand, base)
    return "\n".join(lines)


def describe_operand(operand: Operand, base: Path) -> list[str]:
    lines = [f"  {operand.device} {operand.dtype}{list(operand.shape)}"]
    made, root = operand.made, operand.root
    if made:
        lines.append(f"    made at {quote(made, base)}")
    if made and root and (root.path, root.line) != (made.path, made.line):
        lines.append(f"    from    {quote(root, base)}")
    return lines


def position(location: Location, base: Path) -> str:
    path = Path(location.path)
    return f"{path.relative_to(base) if path.is_relative_to(base) else path}:{location.line}"


def source_line(location: Location) -> str:
    return linecache.getline(location.path, location.line).strip()


def quote(location: Location, base: Path) -> str:
    return f"{position(location, base)}  {source_line(location)}".rstrip()
