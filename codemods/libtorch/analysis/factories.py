"""Calls that make a tensor from nothing, and where their options stand."""

from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.kinds import Kind
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_OPTION_KINDS = (Kind.DEVICE, Kind.DTYPE, Kind.OPTIONS)


class Factory(NamedTuple):
    call: Call
    options: Node | None
    is_understood: bool  # otherwise an argument may or may not be its options


class Factories:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions

    def read(self, node: Node) -> Factory | None:
        call = syntax.as_call(node)
        if not call or call.name not in tables.FACTORY_ARGUMENTS or not call.arguments:
            return None
        if self._expressions.torch_function(call) is None:
            return None
        least, most = tables.FACTORY_ARGUMENTS[call.name]
        last, count = call.arguments[-1], len(call.arguments)
        if count > least and self._expressions.type(last).kind in _OPTION_KINDS:
            return Factory(call, last, is_understood=True)
        is_value = count <= least or self._is_number_or_shape(call.name, last)
        return Factory(call, None, is_understood=is_value and count <= most)

    def _is_number_or_shape(self, factory: str, node: Node) -> bool:
        is_plain = self._expressions.type(node).kind in (Kind.NUMBER, Kind.OTHER)
        is_shape = factory == "randint" and node.kind == "initializer_list"
        return is_plain or is_shape or node.kind == "binary_expression"

    def rank(self, factory: Factory) -> int:
        """The least that it can be. CUDA accepts a CPU operand of rank 0."""
        call = factory.call
        if call.name == "tensor":
            data = call.arguments[0]
            is_listed = self._expressions.type(data).kind is Kind.SEQUENCE
            return _nesting(data) or int(is_listed)
        if call.name not in tables.FACTORIES_WITH_A_SHAPE:
            return 2 if call.name == "eye" else 1
        shapes = [each for each in call.arguments if each.kind == "initializer_list"]
        return len(shapes[0].children) if shapes else 1


def _nesting(data: Node) -> int:
    return 1 + _nesting(data.first) if data.kind == "initializer_list" else 0
