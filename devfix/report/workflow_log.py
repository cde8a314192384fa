"""The log of a GitHub Actions job, in which some lines are commands to the runner."""

import io
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from codemods import Category
from devfix.report.records import Record
from devfix.report.terminal import printable
from devfix.workspace.ignoring import repository_of

__all__ = [
    "FilteredStream",
    "annotations",
    "defused",
    "defused_json",
    "from_top",
    "is_workflow",
    "suspended",
]

# The runner obeys `::name::` after any white space, and the older `##[name]` anywhere.
_COMMAND = re.compile(r"(?:^|(?<=\r))([^\S\r\n]*:)(?=:)|(##)(?=\[)", re.M)
_LEVELS = {Category.CRASH: "error", Category.IDIOM: "notice"}


def is_workflow() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def defused(text: str) -> str:
    """With a backslash in whatever the runner would take for a command."""
    return _COMMAND.sub(lambda found: found[0] + "\\", text)


def defused_json(document: str) -> str:
    """The same values. No line of JSON starts with a colon."""
    return document.replace("##[", "#\\u0023[")


def suspended(data: bytes) -> bytes:
    """For whole lines that must keep their bytes: the runner is told to obey none of them."""
    key = secrets.token_hex(16).encode()
    return b"::stop-commands::%s\n%s::%s::\n" % (key, data, key)


class FilteredStream(io.TextIOBase):
    """Passes everything that is written to a stream through a function."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO, change: Callable[[str], str]) -> None:
        self._stream, self._change = stream, change

    def write(self, text: str) -> int:
        self._stream.write(self._change(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def from_top(path: str) -> str:
    """A forge names files from the top of the repository, whatever the working directory is."""
    file = Path(os.path.abspath(path))
    top = repository_of(Path.cwd())  # also for the files of its submodules
    if top is None or not file.is_relative_to(top):
        top = repository_of(file.parent)
    return file.relative_to(top).as_posix() if top else path


def annotations(records: Sequence[Record], errors: Mapping[str, str]) -> Iterator[str]:
    for path, message in errors.items():
        yield _command("error", {"file": from_top(path), "title": "devfix"}, [message])
    yield from map(_annotation, records)


def _annotation(record: Record) -> str:
    finding, location, fix = record.finding, record.location, record.finding.fix
    properties = {"file": from_top(location.path), "line": location.line}
    properties["endLine"] = location.end_line
    if location.is_one_line and not location.cell:  # columns are refused on several lines
        properties |= {"col": location.column, "endColumn": location.end_column}
    properties["title"] = f"devfix {finding.category}[{finding.rule}]"
    # The log shows only the message, so that names the place too.
    lines = [f"{location}: {finding.message}"]
    lines += [f"{place.place}: {message}" for place, message in record.related]
    if fix:
        unsafe = f"unsafe fix: {fix.message} (unsafe: {fix.unsafe_because})"
        lines.append(f"fix: {fix.message}" if fix.is_safe else unsafe)
    if finding.advice:
        lines.append(f"help: {finding.advice}")
    return _command(_LEVELS.get(finding.category, "warning"), properties, lines)


def _command(name: str, properties: Mapping[str, object], lines: Sequence[str]) -> str:
    listed = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in properties.items())
    message = defused("\n".join(map(printable, lines)))
    return f"::{name} {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return printable(re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found[0]):02X}", text))
