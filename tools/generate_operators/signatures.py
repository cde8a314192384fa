"""The Python signatures of torch's public tensor functions and methods."""

import functools
import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torchgen.gen  # type: ignore[import-untyped]
import yaml  # type: ignore[import-untyped]
from torchgen.model import (  # type: ignore[import-untyped]
    DeviceCheckType,
    FunctionSchema,
    NativeFunction,
    Variant,
)

from codemods.models.torch.operators import Returns, Role

from . import stated

PACKAGED = Path(torchgen.__file__).parent / "packaged"
METHODS = "torch.Tensor"
HOMES = {
    "torch": torch,
    METHODS: torch.Tensor,
    "torch.fft": torch.fft,
    "torch.linalg": torch.linalg,
    "torch.nn.functional": torch.nn.functional,
    "torch.nn.init": torch.nn.init,
    "torch.nn.utils.rnn": torch.nn.utils.rnn,
    "torch.sparse": torch.sparse,
    "torch.special": torch.special,
}
RANDOM_TAG = "nondeterministic_seeded"
NUMBERS = ("Scalar", "SymBool", "SymInt", "bool", "float", "int")


class Parameter(NamedTuple):
    name: str
    type: str  # in ATen's notation, such as `Tensor?` or `int[2]`
    position: int | None
    is_required: bool

    @property
    def takes_tensors(self) -> bool:
        return self.type.startswith("Tensor")

    @property
    def is_list(self) -> bool:
        return "[" in self.type


@dataclass(frozen=True)
class Overload:
    parameters: tuple[Parameter, ...]
    returns: Returns
    check: Role = Role.SCALAR  # what its kernel asks of the operands
    in_place: bool = False
    tags: frozenset[str] = frozenset()
    is_deprecated: bool = False


class Signature(NamedTuple):
    dotted: str
    call: Callable[..., Any]
    stem: str  # the name under which `stated` knows it
    overloads: list[Overload]


def signatures() -> Iterator[Signature]:
    for prefix, home in HOMES.items():
        by_hand = defaultdict(list)
        for schema in map(FunctionSchema.parse, stated.SCHEMAS.get(prefix, ())):
            by_hand[str(schema.name)].append(from_schema(schema, prefix == METHODS))
        for name in dir(home):
            call = getattr(home, name)
            if name.startswith("_") or not inspect.isroutine(call):
                continue
            aten_name = name if name in by_hand or inspect.isfunction(call) else call.__name__
            stem = aten_name.removesuffix("_")
            if stem in stated.MOVES or re.search(stated.INTERNAL, aten_name):
                continue
            if name in by_hand:
                overloads = by_hand[name]
            elif not inspect.isfunction(call):
                overloads = list(declared_overloads(aten_name, prefix == METHODS))
            elif home is torch.nn.functional:
                overloads = annotated_overloads(call)
            elif home is torch.nn.init and name.endswith("_"):
                overloads = [as_initialiser(name, o) for o in annotated_overloads(call)]
            else:
                continue
            if overloads:
                yield Signature(f"{prefix}.{name}", call, stem, overloads)


class Declarations:
    """`native_functions.yaml`, and the older argument orders that Python still accepts."""

    def __init__(self) -> None:
        native = PACKAGED / "ATen/native"
        functions, self.kernels = torchgen.gen.parse_native_yaml(
            str(native / "native_functions.yaml"), str(native / "tags.yaml")
        )
        self.by_overload = {function.func.name: function for function in functions}
        self.current = defaultdict(list)
        for function in functions:
            if not function.func.is_out_fn() and "generated" not in function.tags:
                self.current[str(function.func.name.name)].append(function)
        self.deprecated = defaultdict(list)
        for entry in yaml.safe_load((PACKAGED / "autograd/deprecated.yaml").read_bytes()):
            schema = FunctionSchema.parse(entry["name"])
            if not schema.is_out_fn():
                self.deprecated[str(schema.name)].append(schema)

    def check(self, function: NativeFunction) -> Role:
        """PyTorch puts a strict check before each CUDA kernel that does not opt out of it."""
        owner = self.by_overload.get(function.structured_delegate, function)
        backends = {
            str(key)
            for key, index in self.kernels.items()
            if index.has_kernel(owner) or index.has_kernel(function)
        }
        if "CUDA" in backends and function.device_check is DeviceCheckType.ExactSame:
            return Role.SAME
        runs_on_gpu = any("CUDA" in key or "Composite" in key for key in backends)
        return Role.HOST if "CPU" in backends and not runs_on_gpu else Role.SCALAR


declarations = functools.cache(Declarations)


def declared_overloads(name: str, is_method: bool) -> Iterator[Overload]:
    variant = Variant.method if is_method else Variant.function
    functions = [f for f in declarations().current[name] if variant in f.variants]
    for function in functions:
        overload = from_schema(function.func, is_method)
        yield replace(overload, check=declarations().check(function), tags=frozenset(function.tags))
    for schema in declarations().deprecated[name] if functions else ():
        check = declarations().check(functions[0])
        yield replace(from_schema(schema, is_method), check=check, is_deprecated=True)


def from_schema(schema: FunctionSchema, is_method: bool) -> Overload:
    positional = list(schema.arguments.flat_positional)
    if is_method:
        positional.sort(key=lambda argument: argument.name != "self")
    parameters = tuple(
        Parameter(
            "input" if argument.name == "self" else argument.name,
            str(argument.type),
            position if position < len(positional) else None,
            argument.default is None and (position < len(positional) or "?" not in str(argument)),
        )
        for position, argument in enumerate((*positional, *keywords_of(schema)))
    )
    first = next((a for a in positional if a.type.is_tensor_like()), None)
    results = [str(result.type) for result in schema.returns]
    return Overload(parameters, returns_of(results), in_place=bool(first and first.is_write))


def keywords_of(schema: FunctionSchema) -> list[Any]:
    options = schema.arguments.tensor_options
    return [*schema.arguments.flat_kwarg_only, *(options.all() if options else ())]


def returns_of(types: list[str]) -> Returns:
    if types == ["Tensor"]:
        return Returns.TENSOR
    if types and all(kind.startswith("Tensor") for kind in types):
        nested = len(types) > 1 and "Tensor[]" in types
        return Returns.OTHER if nested else Returns.TENSORS
    return Returns.NUMBER if len(types) == 1 and types[0] in NUMBERS else Returns.OTHER


def annotated_overloads(function: Callable[..., Any]) -> list[Overload]:
    """A function that is written in Python."""
    if pair := torch._jit_internal.boolean_dispatched.get(function):
        return annotated_overloads(pair["if_false"]) + annotated_overloads(pair["if_true"])
    signature = inspect.signature(function)
    parameters = tuple(
        Parameter(
            parameter.name,
            "Tensor" if parameter.name == "input" else aten_type(str(parameter.annotation)),
            None if parameter.kind is parameter.KEYWORD_ONLY else position,
            parameter.default is parameter.empty,
        )
        for position, parameter in enumerate(signature.parameters.values())
        if parameter.name != "out"
    )
    if function.__module__ not in HOMES or not parameters[0].takes_tensors:
        return []
    is_tuple = "tuple" in str(signature.return_annotation).lower()
    return [Overload(parameters, Returns.TENSORS if is_tuple else Returns.TENSOR)]


def as_initialiser(name: str, overload: Overload) -> Overload:
    tags = [RANDOM_TAG] if re.search(stated.RANDOM_INITIALISERS, name) else []
    return replace(overload, in_place=True, tags=frozenset(tags))


def aten_type(annotation: str) -> str:
    words = set(re.findall(r"\w+", annotation))
    if "Tensor" in words and "Callable" not in words:
        return "Tensor?" if words & {"None", "Optional", "float"} else "Tensor"
    kind = next((word for word in ("bool", "float", "str") if word in words), "int")
    return f"{kind}[]" if words & {"list", "List"} else kind
