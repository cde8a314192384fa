"""From a project's C++ files to their findings."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from codemods.edits import Edit
from codemods.engine.offers import Offers
from codemods.engine.selection import Selection
from codemods.findings import Finding, Fix
from codemods.flow.waypoints import Note
from codemods.libtorch.reading.includes import Includes
from codemods.source import Project

# The base class, or the namespace by which it may be named more briefly.
_MODULE_BASE = re.compile(rb"nn(::(Module|Cloneable|\w+Impl)\b|\s*[;{])")
_MOVE = re.compile(rb"[.>]\s*(to|cuda|cpu)\s*\(")


class Report(NamedTuple):
    findings: list[Finding]
    errors: dict[str, str]
    skipped: list[Note]


def check_cpp(project: Project, targets: Collection[str], selection: Selection) -> Report:
    includes = Includes(project)
    relevant = _worth_parsing(includes, targets)
    errors = {path: why for path in targets if (why := project.reading_error(path))}
    if not relevant:
        return Report([], errors, [])
    from codemods.libtorch.rules import run_rules  # it loads tree-sitter

    found, failures, skipped = run_rules(project, includes, relevant, selection.may_include)
    errors |= {path: why for path, why in failures.items() if path in targets}
    offers = Offers(project, set(relevant).difference(errors), selection)
    in_targets = sorted(note for note in skipped if note.site.path in targets)
    return Report(_joined(offers.of(found)), errors | offers.errors, in_targets)


def _worth_parsing(includes: Includes, targets: Collection[str]) -> list[str]:
    """Those that use libtorch, and may define a module or move a tensor."""
    with_torch = includes.in_reach_of(lambda data: b"torch" in data or b"ATen/" in data)
    paths = sorted(with_torch.intersection(targets))
    if not paths:
        return []
    with_modules = includes.in_reach_of(_MODULE_BASE.search)
    return [p for p in paths if p in with_modules or _MOVE.search(includes.searchable(p))]


def _joined(findings: Sequence[Finding]) -> list[Finding]:
    """Fixes of one rule that add statements at the same place become one, so they keep order."""
    groups: dict[object, list[Fix]] = {}
    for finding in findings:
        if fix := finding.fix:
            places = tuple((edit.path, edit.start, edit.end) for edit in fix.edits)
            groups.setdefault((finding.rule, places, fix.unsafe_because), []).append(fix)
    joined: dict[Fix, Fix] = {}
    for group in groups.values():
        joined.update(dict.fromkeys(group, _as_one(group)))
    return [replace(each, fix=joined[each.fix]) if each.fix else each for each in findings]


def _as_one(fixes: list[Fix]) -> Fix:
    def merged(edits: tuple[Edit, ...]) -> Edit:
        texts = dict.fromkeys(edit.replacement for edit in edits)
        return replace(edits[0], replacement=b"".join(texts))

    message = "; ".join(dict.fromkeys(fix.message for fix in fixes))
    edits = tuple(map(merged, zip(*(fix.edits for fix in fixes), strict=True)))
    return Fix(message, edits, fixes[0].unsafe_because)
