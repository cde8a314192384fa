"""Which entries speak for the project."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from codemods.devices.terms import DeviceKind
from codemods.flow.facts import Facts
from codemods.flow.run import Entry
from codemods.source import Site


def merged(entries: Sequence[Entry]) -> Facts:
    """A definition's made-up call counts only where real callers do not say more."""
    called = {site for entry in entries for site in entry.reached if site != entry.definition}
    roots = [entry for entry in entries if entry.definition not in called]
    in_context = {site for entry in roots for site in entry.reached if site != entry.definition}
    # A library's own calls, whose arguments are made up too, do not speak for its users.
    by_script = {site for entry in entries if entry.definition is None for site in entry.reached}
    counted = [
        entry
        for entry in entries
        if entry.definition not in in_context
        or (
            entry.definition not in by_script
            and entry.name[:1] != "_"
            and _has_a_fault(entry.facts)
        )
    ]
    by_definition = {entry.definition: entry for entry in entries}
    seen = {entry.definition for entry in counted}
    for entry in counted:  # grows by those whose summaries stood in for them
        fresh = sorted(entry.applied - seen)
        seen.update(fresh)
        counted += (by_definition[site] for site in fresh if site in by_definition)
    facts, setting_up = Facts(), _only_for_construction(entries)
    for entry in entries:
        if entry.definition in seen:
            facts.extend(
                _on_the_cpu(entry.facts) if entry.definition in setting_up else entry.facts
            )
        else:
            facts.constructions += entry.facts.constructions
            facts.requires_cuda += entry.facts.requires_cuda
    return facts


def _has_a_fault(facts: Facts) -> bool:
    return bool(facts.conflicts) or any(u.device is not DeviceKind.UNKNOWN for u in facts.host_uses)


def _only_for_construction(entries: Sequence[Entry]) -> set[Site]:
    """The functions that only modules' constructors call, before anything has moved."""
    users = Counter(site for entry in entries for site in entry.used if site != entry.definition)
    called = {s for e in entries for s in (*e.reached, *e.applied) if s != e.definition}
    helpers = {
        entry.definition: entry
        for entry in entries
        if entry.definition in called
        and entry.name != ".forward"
        and entry.name[:3] not in ("", ".__")
    }
    found = [site for site in helpers if site and not users[site]]
    for site in found:  # grows by those that only these call
        for callee in helpers[site].used - {site}:
            users[callee] -= 1
            found += [callee] * (not users[callee] and callee in helpers)
    return set(found)


def _on_the_cpu(facts: Facts) -> Facts:
    """Without the faults that need a caller's device."""
    return replace(
        facts,
        conflicts=[each for each in facts.conflicts if each.device is not DeviceKind.FOLLOWED],
        host_uses=[each for each in facts.host_uses if each.device is not DeviceKind.FOLLOWED],
    )
