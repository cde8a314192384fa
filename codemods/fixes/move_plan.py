"""For each CPU value that meets a device value, choose the one place to move it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from codemods.flow.escapes import UNSEEN
from codemods.flow.facts import Facts
from codemods.flow.waypoints import ORIGINS, Conflict, Holds, Note, Spelling, Stop, Via, Waypoint

_WHOLE_CONTAINERS = (Holds.TENSOR_LIST, Holds.TENSOR_TUPLE, Holds.TENSOR_DICT)
_AT_THE_CAUSE = (Stop.ATTRIBUTE, Stop.CAST, Stop.MADE, Stop.MODULE, Stop.OMITTED, Stop.REMEMBERED)


class MovePlan:
    """The best place is the earliest from which no use, in any visit, still needs the CPU.

    `can_edit` says whether the code at a waypoint, and its callers, allow a move there.
    """

    def __init__(
        self, facts: Facts, conflicts: list[Conflict], can_edit: Callable[[list[Waypoint]], bool]
    ) -> None:
        self.conflicts = conflicts
        self._can_edit = can_edit
        ends = [waypoint for conflict in conflicts for waypoint in conflict.waypoints]
        handles = [w for each in facts.stranded_modules for w in each.conflict.waypoints]
        passed = dict.fromkeys(w for last in (*ends, *handles) for w in last.chain())
        sites = {waypoint.site for waypoint in passed}
        passed.update(dict.fromkeys(w for w in facts.waypoints if w.site in sites))
        self._visits: defaultdict[object, list[Waypoint]] = defaultdict(list)
        for waypoint in passed:
            self._visits[waypoint.place].append(waypoint)
        self._through: defaultdict[object, list[Conflict]] = defaultdict(list)
        for conflict in (*conflicts, *(each.conflict for each in facts.stranded_modules)):
            for place in {w.place for last in conflict.waypoints for w in last.chain()}:
                self._through[place].append(conflict)
        self._all = facts.waypoints
        self._following: dict[object, set[str]] = {}
        for visited in self._visits:
            self._excuse_cpu_visits(visited)
        self._on_mps = {w for c in conflicts if c.maybe_mps for w in c.waypoints}
        self._refused: set[object] = set()
        self._choices: dict[Waypoint, Waypoint | None] = {}
        self._settle(ends)

    def _excuse_cpu_visits(self, place: object) -> None:
        """A move that follows an operand does nothing in the calls that stay on the CPU."""
        visits = self._visits[place]
        texts = {spelling.text for spelling in _shared([v for v in visits if v.conflicts])}
        idle = [visit for visit in visits if visit.on_cpu & texts]
        if idle and (following := texts.intersection(*(visit.on_cpu for visit in idle))):
            self._following[place] = following
            self._visits[place] = [visit for visit in visits if visit not in idle]

    def choice(self, last: Waypoint) -> Waypoint | None:
        """Where to move the value that reaches a conflict through this waypoint."""
        return self._choices[last]

    def conflicts_through(self, waypoint: Waypoint) -> list[Conflict]:
        return self._through[waypoint.place]

    def visits(self, waypoint: Waypoint) -> list[Waypoint]:
        if not self._visits[waypoint.place]:
            self._visits[waypoint.place] = self._all_visits.get(waypoint.place, [])
        return self._visits[waypoint.place] or [waypoint]

    @cached_property
    def _all_visits(self) -> dict[object, list[Waypoint]]:
        visits: dict[object, list[Waypoint]] = {}
        for waypoint in self._all:
            visits.setdefault(waypoint.place, []).append(waypoint)
        return visits

    def obstacle(self, waypoint: Waypoint) -> Note | None:
        return next(self._obstacles(waypoint), None)

    def _obstacles(self, waypoint: Waypoint) -> Iterator[Note]:
        visits = self.visits(waypoint)
        yield from (visit.pinned for visit in visits if visit.pinned)
        # Where the function fails right away, no other method has ever read the attribute.
        if not any(visit.fails_at_home for visit in visits):
            yield from (Note(visit.stored, "is stored") for visit in visits if visit.stored)
        decided = {conflict.site for conflict in self.conflicts_through(waypoint)}
        yield from (Note(s, UNSEEN) for v in visits for s in v.undecided if s not in decided)

    def spellings(self, waypoint: Waypoint) -> list[Spelling]:
        """The spellings of the device that are right in every visit."""
        visits = self.visits(waypoint)
        following = self._following.get(waypoint.place)
        unsure = {name for v in visits if v.spellings is None for name in v.unsure_names}
        must_follow = any(v.undecided or v.stored for v in visits)  # a name suits only some uses
        return [
            spelling
            for spelling in _shared(visits)
            if (following is None or spelling.text in following)
            and not (must_follow and spelling.via is Via.NAME)
            and (not unsure or spelling.via is Via.NAME or spelling.root not in unsure)
        ]

    def holds(self, waypoint: Waypoint) -> Holds:
        kinds = {visit.holds for visit in self.visits(waypoint)} - {Holds.UNKNOWN}
        return kinds.pop() if len(kinds) == 1 else Holds.UNKNOWN

    def _settle(self, ends: list[Waypoint]) -> None:
        while True:
            self._choices = {last: next(self._candidates(last), None) for last in ends}
            chosen = [waypoint for waypoint in self._choices.values() if waypoint]
            moved: set[object] = {waypoint.place for waypoint in chosen}
            alone = {w.place for w in chosen if not self._companions_move(w, moved)}
            # A move at one use is no repair while another use of the same value still fails.
            stuck = {last.root for last, choice in self._choices.items() if choice is None}
            alone |= {w.place for w in chosen if w.root in stuck and w.root.stop in ORIGINS}
            if not alone:
                return
            self._refused |= alone

    def _companions_move(self, waypoint: Waypoint, moved: set[object]) -> bool:
        return all(
            any(earlier.place in moved for earlier in companion.chain())
            for visit in self.visits(waypoint)
            for companion in visit.companions
        )

    def _candidates(self, last: Waypoint) -> Iterator[Waypoint]:
        latest_first = list(last.chain())
        earliest_first = latest_first[::-1]
        is_batch = last.root.stop is Stop.BATCH
        single = [w for w in earliest_first if self.holds(w) is Holds.TENSOR]
        whole = [w for w in earliest_first if self.holds(w) in _WHOLE_CONTAINERS]
        candidates = [
            *(w for w in single if w.stop is Stop.ATTRIBUTE),
            *(w for w in single if w.stop is Stop.DISCARD and w.all_contexts_seen),
            *(w for w in single if w.stop in _AT_THE_CAUSE),
            *(w for w in single if w.stop is Stop.NAME and w.all_contexts_seen and not _is_copy(w)),
            *(w for w in single if w.stop is Stop.KEY),
            *(w for w in whole if not is_batch),
            *(w for w in reversed(single) if w.stop is Stop.ARGUMENT and w.is_handed_down),
            *(w for w in reversed(single) if w.stop is Stop.ARGUMENT),
            *(
                w
                for w in earliest_first
                if w.stop in (Stop.NAME, Stop.DISCARD) and (w in single or w in whole)
            ),
        ]
        return (waypoint for waypoint in candidates if self.can_move(waypoint, last))

    def can_move(self, waypoint: Waypoint, last: Waypoint) -> bool:
        visits = self.visits(waypoint)
        if waypoint.place in self._refused or self.obstacle(waypoint):
            return False
        if waypoint.stop in (Stop.ATTRIBUTE, Stop.DISCARD):
            return not any(visit.meets_cpu for visit in visits)
        if waypoint.stop is Stop.CAST:  # its fix names no device
            return not any(visit.meets_cpu for visit in visits) and self._can_edit(visits)
        if last in self._on_mps and waypoint.cast:  # MPS has no float64
            return False
        if waypoint.stop is Stop.KEY and any(w.exposed for v in visits for w in v.chain()):
            return False
        is_shared = waypoint.root.stop is not Stop.BATCH or waypoint.root.is_view
        is_copy = waypoint.stop is Stop.ARGUMENT or (waypoint.stop is Stop.NAME and is_shared)
        if is_copy and any(visit.mutated for visit in visits):
            return False
        return bool(self.spellings(waypoint)) and self._can_edit(visits)


def _is_copy(name: Waypoint) -> bool:
    """`x = x.cpu()` says that the name is for the CPU, so a move belongs at the use."""
    return name.parent is not None and name.parent.stop is Stop.COPIED


def _shared(visits: list[Waypoint]) -> list[Spelling]:
    known = [visit.spellings for visit in visits if visit.spellings is not None]
    if len(known) < 2:
        return list(known[0]) if known else []
    texts = set.intersection(*({spelling.text for spelling in each} for each in known))
    return [spelling for spelling in known[0] if spelling.text in texts]
