"""Makes up arguments for an operator, and keeps the calls that succeed on the CPU."""

import itertools
import random
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from . import stated
from .signatures import Overload, Parameter, Signature

RANKS = range(6)
TRIES = 48  # for each overload, at least
INDICES = r"index|indices|offsets|repeats|lengths|sorter|^targets$|pivots"
MASKS = r"^mask$|condition"
STRINGS = {
    "equation": ("...,...", "i,i", "ij,jk"),
    "reduce": ("sum", "add", "amax"),
    "reduction": ("none", "mean"),
}


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None


def calls(signature: Signature, seed: int = 0) -> Iterator[Call]:
    """Every mix of ranks of the first three operands is tried; the rest is drawn by chance."""
    chance = random.Random(f"{signature.stem} {seed}")
    for overload in signature.overloads:
        count = sum(p.takes_tensors and p.is_required for p in overload.parameters)
        ranks = RANKS if count < 3 else RANKS[:5]
        mixes = list(itertools.product(ranks, repeat=min(count, 3)))
        for mix in itertools.islice(itertools.cycle(mixes), max(TRIES, 2 * len(mixes))):
            args, kwargs = arguments(signature, overload, list(mix), chance)
            try:
                with torch._C.DisableTorchFunction():  # the simulator need not watch these
                    result = signature.call(*copied(args), **kwargs)
            except Exception:  # made-up arguments are refused in every way
                continue
            yield Call(args, kwargs, result)


def copied(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The first argument may be written to, or change its shape."""
    return (args[0].clone(), *args[1:]) if args and torch.is_tensor(args[0]) else args


def arguments(
    signature: Signature, overload: Overload, ranks: list[int], chance: random.Random
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    side = chance.choice((1, 2))  # one length for every dimension, so that shapes fit
    dtype = chance.choice((*[torch.float32] * 6, torch.int64, torch.complex64))
    if re.search(r"bitwise|gcd|lcm|bincount|one_hot|unravel", signature.stem):
        dtype = torch.int64
    with_options = chance.random() < 0.5

    def tensor(name: str, rank: int) -> torch.Tensor:
        if re.search(INDICES, name) or (name == "target" and chance.random() < 0.3):
            return torch.zeros((side,) * rank, dtype=torch.int64)
        if rank == 2 and not re.search(MASKS, name):
            return torch.eye(side, dtype=dtype)  # which linear algebra can factor and invert
        return torch.ones((side,) * rank, dtype=torch.bool if re.search(MASKS, name) else dtype)

    def value(parameter: Parameter) -> Any:
        if not parameter.takes_tensors:
            return plain_value(parameter, side, chance)
        rank = ranks.pop(0) if ranks and parameter.is_required else chance.choice((0, 1, 1, 2))
        if parameter.is_list:
            return [tensor(parameter.name, rank) for _ in range(chance.choice((1, 2, 2, 3)))]
        return tensor(parameter.name, rank)

    args, kwargs = [], {}
    for parameter in overload.parameters:
        if parameter.is_required and parameter.position is not None:
            args.append(value(parameter))
        elif parameter.is_required or (with_options and chance.random() < 0.5):
            kwargs[parameter.name] = value(parameter)
    if signature.stem in stated.VARIADIC:
        args[-1:] = args[-1]
    return tuple(args), {name: given for name, given in kwargs.items() if given is not None}


def plain_value(parameter: Parameter, side: int, chance: random.Random) -> Any:
    kind = re.split(r"[\[?]", parameter.type)[0]
    is_axis = re.search(r"dim|axis|axes|source|destination|start|index", parameter.name)
    if kind in ("int", "SymInt") and parameter.is_list:
        length = chance.choice((0, 1, 1, 2, 2, 3, 4))
        return list(range(length)) if is_axis else [side] * length
    if kind in ("int", "SymInt"):
        return chance.choice((0, 0, 1, -1, 2) if is_axis else (1, side))
    if kind in ("Scalar", "float") and not parameter.is_list:
        return chance.choice((1, 0.5))
    if kind == "bool":
        return chance.random() < 0.5
    if kind == "ScalarType" and parameter.is_required:
        return torch.float32
    return chance.choice(STRINGS.get(parameter.name, (None,))) if kind == "str" else None
