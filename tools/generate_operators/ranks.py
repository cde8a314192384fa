"""Chooses the strongest bound on an operator's rank that no probe contradicts."""

from collections.abc import Iterable
from typing import Any

import torch

from codemods.models.torch.operators import Rank, Returns

from . import stated
from .probes import Call, calls
from .signatures import Overload, Signature

ENOUGH_CALLS = 2
SIZES = ("size", "shape", "repeats")


def rank_of(signature: Signature) -> Rank:
    if any(o.returns in (Returns.NUMBER, Returns.OTHER) for o in signature.overloads):
        return Rank.UNKNOWN
    for rank, names in stated.RANKS.items():
        if signature.stem in names:
            return rank
    if any(takes_sizes(signature, overload) for overload in signature.overloads):
        return Rank.GIVEN
    if all("pointwise" in o.tags for o in signature.overloads if not o.is_deprecated):
        return Rank.KEEPS
    made = [call for call in calls(signature) if ranks_in([call.result])]
    if len(made) < ENOUGH_CALLS:
        return Rank.UNKNOWN
    candidates = [Rank.ADDS, Rank.KEEPS, Rank.AT_LEAST_ONE, Rank.REDUCES, Rank.DROPS]
    if not any(p.takes_tensors for o in signature.overloads for p in o.parameters):
        candidates = [Rank.AT_LEAST_ONE]
    elif not any(reduces(call) for call in made):
        candidates.remove(Rank.REDUCES)
    return next((r for r in candidates if all(holds(r, call) for call in made)), Rank.UNKNOWN)


def takes_sizes(signature: Signature, overload: Overload) -> bool:
    rest = [p for p in overload.parameters if p.position is not None and p.name != "input"]
    names = (*SIZES, "dims") if signature.stem == "tile" else SIZES
    return [p.name in names and p.type.endswith("nt[]") for p in rest] == [True]


def ranks_in(values: Iterable[Any]) -> list[int]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value.dim())
        elif isinstance(value, (list, tuple)):
            found += ranks_in(value)
    return found


def reduces(call: Call) -> bool:
    """Whether the call is given one tensor of several dimensions, and makes a scalar of it."""
    return is_bare(call) and call.args[0].dim() > 1 and ranks_in([call.result]) == [0]


def is_bare(call: Call) -> bool:
    return len(call.args) == 1 and not call.kwargs and torch.is_tensor(call.args[0])


def holds(rank: Rank, call: Call) -> bool:
    results = ranks_in([call.result])
    highest = max(ranks_in((*call.args, *call.kwargs.values())), default=0)
    if rank is Rank.REDUCES:
        return not is_bare(call) or not any(results)
    if rank is Rank.KEEPS and highest == 0:
        return not any(results)
    least = {Rank.ADDS: highest + 1, Rank.KEEPS: highest, Rank.DROPS: highest - 1}.get(rank, 0)
    return all(result >= (1 if rank is Rank.AT_LEAST_ONE else least) for result in results)
