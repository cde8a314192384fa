"""Why a file cannot be read."""

import re

_CONFLICT_MARKER = re.compile(r"^<{7}(?: |\r?$)", re.MULTILINE)

OUT_OF_MEMORY = "ran out of memory"


class SourceError(Exception):
    """A file that cannot be read as code. The message gives the cause, and the line if any."""

    def __init__(self, cause: str, line: int | None = None, detail: str = "") -> None:
        place = f" at line {line}" if line else ""
        super().__init__(f"{cause}{place}: {detail}" if detail else cause + place)
        self.cause = cause
        self.line = line
        self.detail = detail


def failure_of(error: Exception, rule: str) -> str:
    """What to say of a file on which a rule raised."""
    if isinstance(error, MemoryError):
        return f"{OUT_OF_MEMORY} in {rule}"
    return f"internal error in {rule}: {type(error).__name__}: {error}"


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def conflict_in(text: str) -> SourceError | None:
    """A likelier cause than whatever a parser says about an unfinished merge."""
    marker = _CONFLICT_MARKER.search(text)
    return marker and SourceError("merge-conflict marker", line_at(text, marker.start()))
