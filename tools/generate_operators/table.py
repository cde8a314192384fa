"""Merges each operator's overloads into one line, towards what cannot cause a false alarm."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator

import torch

from codemods.models.torch.operators import Rank, Returns, Role

from . import stated
from .ranks import rank_of
from .signatures import METHODS, RANDOM_TAG, Overload, Parameter, Signature, signatures

HEAD = """\
# Generated from torch {version} by `python -m tools.generate_operators`. Do not edit.
#
# NAME OPERAND... -> RETURNS RANK FLAG...
# An operand is POSITION,KEYWORD...:ROLE. Its position is * if it is keyword-only. After the role,
# [] means that it may be a list of tensors, and ? that it may be something other than a tensor.
"""
STRONGEST_FIRST = (Role.HOST, Role.SAME, Role.SCALAR, Role.INDEX, Role.ANY)


def generate() -> str:
    with warnings.catch_warnings(), torch.random.fork_rng():
        warnings.simplefilter("ignore")
        ranks: dict[object, Rank] = {}
        lines: dict[str, str | None] = {}
        for signature in signatures():
            twins = (signature.stem, *signature.overloads)  # a function and its method
            if twins not in ranks:
                ranks[twins] = rank_of(signature)
            lines[signature.dotted] = line(signature, ranks[twins])
    for name, text in stated.REMOVED.items():
        lines[f"torch.{name}"] = text
        lines[f"{METHODS}.{name}"] = re.sub(r"^0,\w+", "0", text)
    head = HEAD.format(version=torch.__version__.partition("+")[0])
    return head + "".join(f"{name} {text}\n" for name, text in sorted(lines.items()) if text)


def line(signature: Signature, rank: Rank) -> str | None:
    """None for a call that neither takes nor makes a tensor."""
    overloads = signature.overloads
    parameters = [p for overload in overloads for p in overload.parameters]
    returns = merged_returns(overloads)
    takes_device = any(p.name == "device" for p in parameters)
    # A factory reads its tensor arguments as numbers.
    is_factory = takes_device and signature.stem in ("linspace", "logspace")
    operands = [] if is_factory else list(merged_operands(signature))
    if not operands and not takes_device:
        return None
    is_random = any(RANDOM_TAG in overload.tags for overload in overloads)
    dimension = next((p.position for p in parameters if p.name == "dim" and p.position), None)
    flags = {
        "device": takes_device,
        "in_place": all(overload.in_place for overload in overloads),
        "variadic": signature.stem in stated.VARIADIC,
        "random": is_random or re.search(stated.RANDOM, signature.stem),
        f"dim={dimension}": dimension,
    }
    result = [returns.name.lower(), rank.name.lower()]
    return " ".join([*operands, "->", *result, *filter(flags.get, flags)])


def merged_returns(overloads: list[Overload]) -> Returns:
    kinds = {overload.returns for overload in overloads}
    if kinds == {Returns.TENSOR, Returns.TENSORS}:
        return Returns.TENSOR_OR_TENSORS
    return kinds.pop() if len(kinds) == 1 else Returns.OTHER


def merged_operands(signature: Signature) -> Iterator[str]:
    places: dict[int | str, list[tuple[Overload, Parameter]]] = defaultdict(list)
    for overload in signature.overloads:
        for p in overload.parameters:
            places[p.name if p.position is None else p.position].append((overload, p))
    ordered = sorted(places, key=lambda place: (isinstance(place, str), place))
    # A keyword that stands at several places belongs to the last: `repeats` in repeat_interleave.
    keywords = {
        p.name: place
        for place in sorted(ordered, key=lambda place: isinstance(place, int))
        for overload, p in places[place]
        if p.takes_tensors and not overload.is_deprecated
    }
    for place in ordered:
        uses = places[place]
        tensors = [(overload, p) for overload, p in uses if p.takes_tensors]
        names = {name for name in keywords if keywords[name] == place}
        if not tensors or (isinstance(place, str) and not names):
            continue
        if signature.stem in stated.VARIADIC or (place == 0 and METHODS in signature.dotted):
            names = set()
        roles = [role_of(signature, overload, p) for overload, p in tensors]
        if any(reads_number(signature, overload, p) for overload, p in uses):
            roles.append(Role.SCALAR if Role.HOST not in roles else Role.HOST)
        role = max(roles, key=STRONGEST_FIRST.index)
        spellings = ["*" if isinstance(place, str) else str(place), *sorted(names)]
        yield f"{','.join(spellings)}:{role.name.lower()}{mark(signature, [p for _, p in uses])}"


def role_of(signature: Signature, overload: Overload, parameter: Parameter) -> Role:
    for role, names in stated.ROLES.items():
        if f"{signature.stem}.{parameter.name}" in names:
            return role
    if overload.check is Role.HOST:
        return Role.HOST
    if overload.check is Role.SAME and parameter.position is None:
        return Role.ANY  # the generated check skips keyword-only inputs
    is_written = overload.in_place and parameter.position == 0
    tensors = [p for p in overload.parameters if p.takes_tensors]
    is_alone = tensors == [parameter] and not parameter.is_list
    is_strict = is_written or is_alone or signature.stem in stated.STRICT
    return Role.SAME if is_strict else overload.check


def reads_number(signature: Signature, overload: Overload, parameter: Parameter) -> bool:
    """Whether a 0-dim tensor given here is read as a number: no overload takes it as a tensor."""

    def others(candidate: Overload) -> list[str]:
        positional = (p for p in candidate.parameters if p.position is not None)
        return [p.type for p in positional if p.position != parameter.position]

    return not parameter.takes_tensors and not any(
        p.takes_tensors and p.position == parameter.position and others(twin) == others(overload)
        for twin in signature.overloads
        for p in twin.parameters
    )


def mark(signature: Signature, parameters: list[Parameter]) -> str:
    if any(p.takes_tensors and p.is_list for p in parameters):
        return "[]"
    if METHODS in signature.dotted and parameters[0].position == 0:
        return ""
    only_tensors = all(p.type == "Tensor" for p in parameters)
    return "" if only_tensors and signature.stem not in stated.TAKE_NUMBERS else "?"
