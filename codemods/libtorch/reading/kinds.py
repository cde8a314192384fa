"""The types that matter to devices, and how a written type is read."""

from enum import Enum, auto
from typing import NamedTuple

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Alias, Class, Holder
from codemods.libtorch.reading.names import Names
from codemods.source.cpp.nodes import Node


class Kind(Enum):
    TENSOR = auto()
    MODULE = auto()
    SCRIPT = auto()  # a TorchScript module
    SEQUENCE = auto()
    MAP = auto()
    BATCH = auto()
    DEVICE = auto()
    DTYPE = auto()
    OPTIONS = auto()
    NUMBER = auto()
    OTHER = auto()  # certainly none of the above
    UNKNOWN = auto()


class Type(NamedTuple):
    kind: Kind
    layer: str = ""  # libtorch's name for a module of its own
    defined: Class | None = None  # the project's class
    is_holder: bool = False
    is_shared: bool = False  # a holder or a `shared_ptr`: what `register_module` takes
    arguments: tuple["Type", ...] = ()  # of a container; the last is the element's

    @property
    def element(self) -> "Type":
        if self.layer in tables.CONTAINER_LAYERS:
            return Type(Kind.MODULE, is_shared=True)
        return self.arguments[-1] if self.arguments else UNKNOWN

    @property
    def holds_modules(self) -> bool:
        return self.kind is Kind.MODULE or (bool(self.arguments) and self.element.holds_modules)


UNKNOWN = Type(Kind.UNKNOWN)
TENSOR = Type(Kind.TENSOR)
TENSORS = Type(Kind.SEQUENCE, arguments=(TENSOR,))  # also for a tuple of them

_KINDS = {
    name: kind
    for kind, names in {
        Kind.TENSOR: "torch::Tensor torch::autograd::Variable",
        Kind.SCRIPT: "torch::jit::Module torch::jit::script::Module",
        Kind.SEQUENCE: "std::array std::deque std::list std::vector",
        Kind.MAP: "std::map std::unordered_map",
        Kind.BATCH: "torch::data::Example",
        Kind.DEVICE: "torch::Device torch::DeviceType",
        Kind.DTYPE: "torch::Dtype torch::ScalarType",
        Kind.OPTIONS: "torch::TensorOptions",
        Kind.NUMBER: "std::int32_t std::int64_t std::size_t torch::Scalar",
        Kind.OTHER: "std::string torch::ExpandingArray torch::IntArrayRef",
    }.items()
    for name in names.split()
}
_POINTERS = ("std::shared_ptr", "std::make_shared", "std::unique_ptr", "std::make_unique")
_TUPLES = ("std::pair", "std::tuple")
_MAX_DEPTH = 12


class TypeReader:
    def __init__(self, names: Names, classes: Classes) -> None:
        self._names = names
        self._classes = classes

    def read(self, written: Node, depth: int = 0) -> Type:
        """Also for the name in a call that constructs something."""
        if written.kind == "type_descriptor":
            return self._behind_pointer(written, self.read(written["type"], depth))
        if written.kind in ("primitive_type", "sized_type_specifier"):
            return Type(Kind.NUMBER)
        if written.kind in syntax.CLASSES:
            declared = self._names.outline(written.file).classes.get(written)
            return self._of_class(declared) if declared else UNKNOWN
        if depth > _MAX_DEPTH:
            return UNKNOWN
        match self._names.named_type(syntax.name_of(written), written):
            case Alias(target):
                return self.read(target, depth + 1)
            case Holder(place, held):
                found = self._names.named_type(held, place)
                defined = found if isinstance(found, Class) else None
                return Type(Kind.MODULE, defined=defined, is_holder=True, is_shared=True)
            case Class() as declared:
                return self._of_class(declared)
        return self._from_library(written, depth)

    def _of_class(self, declared: Class) -> Type:
        for base in declared.base_names:
            held = syntax.template_arguments(base)
            if syntax.name_of(base)[-1] == "ModuleHolder" and held:
                found = self._names.named_type(syntax.name_of(held[0]["type"]), declared.node)
                defined = found if isinstance(found, Class) else None
                return Type(Kind.MODULE, defined=defined, is_holder=True, is_shared=True)
        is_module = self._classes.is_module(declared)
        return Type(Kind.MODULE if is_module else Kind.OTHER, defined=declared)

    @staticmethod
    def _behind_pointer(descriptor: Node, pointee: Type) -> Type:
        is_pointer = descriptor["declarator"].kind == "abstract_pointer_declarator"
        return pointee._replace(is_holder=False, is_shared=False) if is_pointer else pointee

    def _from_library(self, written: Node, depth: int) -> Type:
        name = self._names.library_name(written, _is_library_type)
        if name is None:
            return UNKNOWN
        given = syntax.template_arguments(written)
        arguments = tuple(self.read(each, depth + 1) for each in given)
        if name in _POINTERS:
            is_shared = "shared" in name and bool(arguments) and not arguments[0].is_holder
            return arguments[0]._replace(is_holder=False, is_shared=is_shared) if given else UNKNOWN
        if name in _TUPLES:
            return TENSORS if set(arguments) == {TENSOR} else UNKNOWN
        if kind := _KINDS.get(name):
            count = {Kind.SEQUENCE: 1, Kind.MAP: 2}.get(kind, 0)
            return Type(kind, arguments=arguments[:count])
        last = name.rpartition("::")[2]
        if last.endswith("Options"):
            return Type(Kind.OTHER)
        if last == "Module" or last.endswith("Impl"):
            return Type(Kind.MODULE, "" if last == "Module" else last.removesuffix("Impl"))
        return Type(Kind.MODULE, last, is_holder=True, is_shared=True)


def _is_library_type(name: str) -> bool:
    if name in (*_KINDS, *_POINTERS, *_TUPLES):
        return True
    namespace, _, last = name.rpartition("::")
    bare = last.removesuffix("Options").removesuffix("Impl")
    return namespace == "torch::nn" and (bare == "Module" or bare in tables.LAYERS)
