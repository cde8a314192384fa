"""What `apply` changed, as hunks, each under the rules that it is likely to come from."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.corpus.git import Files
from benchmarks.corpus.runs import Finding

_CONTEXT = 3  # as in `devfix diff`, whose hunks the labels describe


@dataclass(frozen=True)
class Hunk:
    path: str
    line: int  # the first and last that change, in the old file
    end_line: int
    text: str  # the removed and added lines
    rules: list[str] = field(compare=False)


def hunks(before: Files, after: Files, fixable: Sequence[Finding]) -> Iterator[Hunk]:
    for path in sorted(before.keys() & after.keys()):
        if before[path] == after[path]:
            continue
        old, new = before[path].split(b"\n"), after[path].split(b"\n")
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
            changes = [opcode[1:] for opcode in group if opcode[0] != "equal"]
            lines = []
            for start, end, new_start, new_end in changes:
                lines += [b"-" + line for line in old[start:end]]
                lines += [b"+" + line for line in new[new_start:new_end]]
            first, last = changes[0][0] + 1, max(changes[-1][1], changes[-1][0] + 1)
            text = b"\n".join(lines).decode(errors="backslashreplace")
            yield Hunk(path, first, last, text, _rules(path, first, last, fixable))


def _rules(path: str, first: int, last: int, fixable: Sequence[Finding]) -> list[str]:
    """A report does not say where a fix edits, so take the findings that cite the nearest place."""
    distances = [
        (max(first - place["line"], place["line"] - last, 0), finding["rule"])
        for finding in fixable
        for place in (finding, *finding["related"])
        if place["path"] == path
    ]
    if not distances:
        return sorted({finding["rule"] for finding in fixable})
    return sorted({rule for distance, rule in distances if distance == min(distances)[0]})
