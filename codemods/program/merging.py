"""Which entries speak for the project."""

from collections import Counter
from collections.abc import Sequence

from codemods.devices.terms import DeviceKind
from codemods.flow.facts import Facts
from codemods.flow.run import Entry
from codemods.source import Site

_FAULTS = ("conflicts", "host_uses")
_HOLD_IN_ANY_CONTEXT = ("constructions", "requires_cuda", "size_tensors")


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
        or (entry.definition not in by_script and entry.name[:1] != "_" and _has_a_fault(entry))
    ]
    by_definition = {entry.definition: entry for entry in entries}
    seen = {entry.definition for entry in counted}
    for entry in counted:  # grows by those whose summaries stood in for them
        fresh = sorted(entry.applied - seen)
        seen.update(fresh)
        counted += (by_definition[site] for site in fresh if site in by_definition)
    facts, setting_up = Facts(), _only_for_construction(entries)
    for entry in entries:
        for name, found in entry.found.items():
            if name in _FAULTS and entry.definition in setting_up:
                found = [each for each in found if each.device is not DeviceKind.FOLLOWED]
            if entry.definition in seen or name in _HOLD_IN_ANY_CONTEXT:
                getattr(facts, name).extend(found)
    return facts


def _has_a_fault(entry: Entry) -> bool:
    faults = (each for name in _FAULTS for each in entry.found.get(name, ()))
    return any(each.device is not DeviceKind.UNKNOWN for each in faults)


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
