"""The least rank that a tensor can have. CUDA accepts a CPU operand of rank 0."""

from collections.abc import Iterable

from codemods.libtorch import tables
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_MAX_DEPTH = 20
_TRACEABLE = tables.FOLLOWING | tables.MOVES | {"set_requires_grad", "move"}


def least_rank(program: Program, value: Node, unless_known: int = 0, depth: int = 0) -> int:
    """As far as the way in which it is made shows."""
    value = syntax.unwrapped(value)
    if factory := program.factories.read(value):
        return program.factories.rank(factory)
    if depth > _MAX_DEPTH:
        return unless_known
    call, slot = syntax.as_call(value), program.reaching.slot(value)

    def ranks(nodes: Iterable[Node]) -> list[int]:
        tensors = (each for each in nodes if program.placement.of_operand(each))
        return [least_rank(program, each, unless_known, depth + 1) for each in tensors]

    if slot:
        return min(ranks(program.reaching.origins(slot, value)), default=unless_known)
    if value.kind in ("binary_expression", "unary_expression", *syntax.LISTS):
        return max(ranks(value.children), default=unless_known)
    if call and (results := program.expressions.results(call)):
        return min(ranks(results), default=unless_known)
    if call and call.name.removesuffix("_") in _TRACEABLE:
        operand = call.receiver or call.node["arguments"].first
        return rank_after(call, operand, max(ranks([operand]), default=unless_known))
    return 0 if value.kind == "subscript_expression" else unless_known


def rank_after(call: Call, operand: Node, rank: int) -> int:
    name = call.name.removesuffix("_")
    settings = [each for each in call.arguments if each is not operand]
    listed = settings[0].children if settings and settings[0].kind == "initializer_list" else None
    if name in tables.RESHAPING:
        return 1 if listed is None else len(listed)
    if name in tables.REDUCING:
        # The first argument of `norm` is its order, and that of `std` may be a flag.
        is_along = settings and name != "norm" and settings[0].kind not in ("true", "false")
        return max(rank - len(listed or settings[:1]), 0) if is_along else 0
    if name == "flatten":
        return 1
    if name in tables.GIVING_SCALARS:
        return 0
    return max(rank + (name == "unsqueeze") - (name in tables.DROPPING_A_DIMENSION), 0)
