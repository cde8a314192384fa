"""From addresses in a program to the lines of its source."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from devfix.simulator import Location

Frame = tuple[str, int]  # a binary, and an address in it

_POSITION = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")


def resolve(frames: Iterable[Frame]) -> dict[Frame, list[Location]]:
    """Inlining gives an address several, innermost first. Without `-g`, their line is 0."""
    addresses: dict[str, list[int]] = {}
    for binary, address in dict.fromkeys(frames):
        addresses.setdefault(binary, []).append(address)
    found: dict[Frame, list[Location]] = {}
    for binary, wanted in addresses.items():
        for block in re.split(r"^0x", _addr2line(binary, wanted), flags=re.MULTILINE)[1:]:
            start, *lines = block.splitlines()
            pairs = zip(lines[::2], lines[1::2], strict=False)
            found[binary, int(start, 16)] = [_location(*pair) for pair in pairs]
    return found


def _addr2line(binary: str, addresses: Iterable[int]) -> str:
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", binary]
    question = "".join(f"{address:#x}\n" for address in addresses).encode()
    try:
        answer = subprocess.run(command, input=question, capture_output=True, check=False)
    except OSError:  # binutils is not installed
        return ""
    return os.fsdecode(answer.stdout)


def _location(function: str, position: str) -> Location:
    match = _POSITION.fullmatch(position)
    if match and match[2] != "?" and Path(match[1]).is_absolute():
        return Location(os.path.normpath(match[1]), int(match[2]), function)
    return Location("", 0, function)
