"""Puts what the stand-in told into the files that Python processes write for themselves."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from devfix.simulator import Fault, FaultKind, Location, Operand
from devfix.simulator.record import NATIVE_ERRORS
from devfix.simulator.standin.libtorch import Libtorch
from devfix.simulator.standin.symbols import resolve

_SYSTEM_HEADERS = re.compile(r"^/usr/include/|/include/c\+\+/")
# Without debug information, only its name shows that a function came from a header of theirs.
_LIBRARY_FUNCTION = re.compile(r"(?:at|c10|torch|std|__gnu_cxx)::|_start$|\?\?")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_DTYPES = {
    "Half": "float16",
    "Float": "float32",
    "Double": "float64",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
}


def read_events(file: Path) -> Iterator[list[Any]]:
    lines = file.read_bytes().splitlines() if file.exists() else []
    for line in lines:
        try:
            yield json.loads(line.decode(errors="surrogateescape"))
        except ValueError:  # cut short by a kill
            continue


def faults_in(events: Sequence[list[Any]], libraries: Sequence[Libtorch]) -> Iterator[Fault]:
    raw = [fields for topic, *fields in events if topic == "fault"]
    known = resolve((binary, address) for *_, frames in raw for binary, address in frames)
    for name, message, operands, frames in raw:
        kind = FaultKind(name)
        calls = [call for binary, address in frames for call in known.get((binary, address), ())]
        stack = tuple(call for call in calls if call.line and _is_own(call, libraries))
        if not stack and (caller := _first_own_function(calls)):
            message = f"{message} (in `{caller}`)"
        described = (
            Operand(device, tuple(shape), _DTYPES.get(dtype, dtype.lower()), ())
            for device, shape, dtype in operands
        )
        thrown, crash = NATIVE_ERRORS
        error = crash if kind is FaultKind.NEEDS_CPU else thrown
        yield Fault(kind, error, message, tuple(described), stack, None)


def _is_own(call: Location, libraries: Sequence[Libtorch]) -> bool:
    is_theirs = any(each.owns(Path(call.path)) for each in libraries)
    return not is_theirs and not _SYSTEM_HEADERS.search(call.path)


def _first_own_function(calls: Sequence[Location]) -> str | None:
    names = (_bare_name(call.function) for call in calls)
    return next((name for name in names if name and not _LIBRARY_FUNCTION.match(name)), None)


def _bare_name(signature: str) -> str:
    """`at::Tensor Net::run<int>(at::Tensor) const` gives `Net::run`."""
    name, count = signature.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _TEMPLATE_ARGUMENTS.subn("", name)
    name = re.sub(r"^decltype \(.*?\) (?=[\w:]+\()", "", name)
    return name.partition("(")[0].strip().rpartition(" ")[2]
