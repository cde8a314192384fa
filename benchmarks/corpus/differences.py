"""What appeared, vanished or changed between two results for one repository."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.corpus.hunks import Hunk
from benchmarks.corpus.labels import Labels
from benchmarks.corpus.results import Result
from benchmarks.corpus.runs import Finding, describe
from benchmarks.corpus.tables import Row

T = TypeVar("T")
UNREAD = "(errors and skipped code)"


@dataclass(frozen=True)
class Difference:
    rule: str
    kind: str  # finding, hunk or note
    change: str  # appeared, vanished or changed
    repo: str
    title: str
    details: Sequence[str] = ()
    label: Row | None = None


def differences(repo: str, old: Result, new: Result, labels: Labels) -> Iterator[Difference]:
    matchers = (_agree("rule", "path", "line", "column"), _agree("rule", "path", "line"))
    for change, findings in _paired(old.findings, new.findings, *matchers, _agree("fingerprint")):
        first, last = findings[0], findings[-1]
        label = labels.of_finding(repo, first) or labels.of_finding(repo, last)
        details = list(_changed_fields(first, last))
        yield Difference(last["rule"], "finding", change, repo, describe(last), details, label)
    for change, hunks in _paired(old.hunks, new.hunks, _overlap):
        rule = ", ".join(sorted({rule for hunk in hunks for rule in hunk.rules})) or "(no finding)"
        sides = ("old ", "new ") if change == "changed" else ("",)
        details = [
            side + line
            for side, hunk in zip(sides, hunks, strict=True)
            for line in hunk.text.split("\n")
        ]
        label = labels.of_hunk(repo, hunks[0]) or labels.of_hunk(repo, hunks[-1])
        place = f"{hunks[-1].path}:{hunks[-1].line}"
        yield Difference(rule, "hunk", change, repo, place, details, label)
    for change, notes in _paired(old.unread, new.unread):
        yield Difference(UNREAD, "note", change, repo, notes[0])


def _paired(
    old: Sequence[T], new: Sequence[T], *matchers: Callable[[T, T], bool]
) -> Iterator[tuple[str, list[T]]]:
    """Equal items drop out. Each matcher in turn then pairs off what is left."""
    vanished, appeared = [], list(new)
    for item in old:
        if item in appeared:
            appeared.remove(item)
        else:
            vanished.append(item)
    for matches in matchers:
        for item in list(vanished):
            partner = next((other for other in appeared if matches(item, other)), None)
            if partner is not None:
                vanished.remove(item)
                appeared.remove(partner)
                yield "changed", [item, partner]
    yield from (("vanished", [item]) for item in vanished)
    yield from (("appeared", [item]) for item in appeared)


def _agree(*keys: str) -> Callable[[Finding, Finding], bool]:
    return lambda old, new: all(old[key] == new[key] for key in keys)


def _overlap(old: Hunk, new: Hunk) -> bool:
    return old.path == new.path and old.line <= new.end_line and new.line <= old.end_line


def _changed_fields(old: Finding, new: Finding) -> Iterator[str]:
    for key in old | new:
        if old.get(key) != new.get(key):
            yield f"old {key}: {json.dumps(old.get(key))}"
            yield f"new {key}: {json.dumps(new.get(key))}"
