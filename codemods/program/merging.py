"""Which entries speak for the project."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from codemods.devices.terms import DeviceKind
from codemods.flow.facts import Facts
from codemods.flow.run import Entry
from codemods.source import Site

_PUBLIC_METHOD = re.compile(r"\.[^_]")
_FAULTS = ("conflicts", "host_uses")
_HOLD_IN_ANY_CONTEXT = ("constructions", "requires_cuda", "size_tensors")


def merged(entries: Sequence[Entry]) -> Facts:
    """A definition's made-up call counts only where real callers do not say more."""
    called = {site for entry in entries for site in entry.reached if site != entry.definition}
    roots = [entry for entry in entries if entry.definition not in called]
    in_context = {site for entry in roots for site in entry.reached if site != entry.definition}
    # A library's own calls, whose arguments are made up too, do not speak for its users.
    scripts = (entry for entry in entries if entry.definition is None)
    by_script = {site for each in scripts for site in each.reached if _speaks_for(each, site)}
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
    facts, for_cpu = Facts(), _only_for_construction(entries)
    for_cpu.update(site for entry in entries for site in entry.found.get("meant_for_cpu", ()))
    undecided = _undecided(entries)
    for entry in entries:
        for name, found in entry.found.items():
            if name in _FAULTS and entry.definition in for_cpu:
                found = [each for each in found if not _is_of_unseen_caller(entry, each)]
            if entry.definition in seen or name in _HOLD_IN_ANY_CONTEXT:
                getattr(facts, name).extend(found)
            elif name == "conflicts":  # what the real callers leave open
                facts.conflicts += (each for each in found if each.site in undecided)
    return facts


def _uses_a_gpu(entry: Entry) -> bool:
    named = (*entry.found.get("device_choices", ()), *entry.found.get("cuda_uses", ()))
    return any(each.site.path == entry.path for each in named)


def _speaks_for(script: Entry, definition: Site) -> bool:
    """An example or a test beside a library says nothing of GPUs, unless it uses one."""
    return definition.path.startswith(posixpath.dirname(script.path)) or _uses_a_gpu(script)


def _undecided(entries: Sequence[Entry]) -> set[Site]:
    """Where a CPU value meets something whose device a real caller leaves unknown."""
    speaking = (entry for entry in entries if entry.definition or _uses_a_gpu(entry))
    return {site for entry in speaking for site in entry.found.get("undecided_meetings", ())}


def _is_of_unseen_caller(entry: Entry, fault: Any) -> bool:
    """A definition inside the function has callers of its own."""
    first = next(iter(getattr(fault, "calls", ())), None)
    is_nested = first and entry.definition and first.line != entry.definition.line
    return fault.device is DeviceKind.FOLLOWED and not is_nested


def _has_a_fault(entry: Entry) -> bool:
    faults = (each for name in _FAULTS for each in entry.found.get(name, ()))
    return any(each.device is not DeviceKind.UNKNOWN for each in faults)


def _only_for_construction(entries: Sequence[Entry]) -> set[Site]:
    """The functions that only modules' constructors call, before anything has moved."""
    users = Counter(site for entry in entries for site in entry.used if site != entry.definition)
    called = {s for e in entries for s in (*e.reached, *e.applied) if s != e.definition}
    at_home = {
        site
        for entry in entries
        for site in (*entry.reached, *entry.applied)
        if entry.definition and entry.definition != site and site.path == entry.definition.path
    }
    helpers = {
        entry.definition: entry
        for entry in entries
        if entry.definition in called
        and (entry.definition in at_home or not _PUBLIC_METHOD.match(entry.name))
        and entry.name != ".forward"
        and entry.name[:3] not in ("", ".__")
    }
    found = [site for site in helpers if site and not users[site]]
    for site in found:  # grows by those that only these call
        for callee in helpers[site].used - {site}:
            users[callee] -= 1
            found += [callee] * (not users[callee] and callee in helpers)
    return set(found)
