"""What annotations say of a value."""

import ast
from dataclasses import replace

from codemods.devices.terms import Input, Path
from codemods.flow.heap import Value
from codemods.flow.library import TYPE_NAMES
from codemods.flow.outline import Outline
from codemods.flow.run import Run
from codemods.flow.values import NUMBER, Declared, Unknown, callers_tensor
from codemods.source import Site

_TENSOR = Declared(is_tensor=True)
_NUMBERS = ("int", "float")
_COLLECTIONS = frozenset({"list", "sequence", "iterable", "iterator", "tuple", "collection"})
_MAPPINGS = frozenset({"dict", "mapping", "mutablemapping", "ordereddict"})


def declared(run: Run, path: str, node: ast.expr | None) -> Declared | None:
    """What an annotation in the given file says."""
    return None if node is None else _read(run.outline(path), node)


def _read(file: Outline, node: ast.expr | None) -> Declared | None:
    if type(node) is ast.Constant:
        return _read(file, _unquoted(node))
    if type(node) is ast.BinOp:
        return _union(file, [node.left, node.right])
    if type(node) is not ast.Subscript:
        return _TENSOR if node and _is_tensor_type(file.last_name(node)) else None
    outer = file.last_name(node.value).lower()
    inner = node.slice.elts if type(node.slice) is ast.Tuple else [node.slice]
    if outer in ("optional", "union"):
        return _union(file, [*inner, *[ast.Constant(None)] * (outer == "optional")])
    if outer in _COLLECTIONS or outer in _MAPPINGS:
        inner = [each for each in inner if getattr(each, "value", None) is not ...]
        items = _union(file, inner[outer in _MAPPINGS :])
        return items and Declared(items=items)
    if _is_tensor_type(file.last_name(node.value)) or outer == "tensortype":
        return _TENSOR
    # `Annotated[Tensor, ...]`, and jaxtyping's `Float[Tensor, "batch"]`.
    has_note = len(inner) > 1 and (outer == "annotated" or type(inner[1]) is ast.Constant)
    return _read(file, inner[0]) if has_note else None


def _is_tensor_type(name: str) -> bool:
    return name.endswith("Tensor") or TYPE_NAMES.get(name) == "tensor"


def _unquoted(node: ast.Constant) -> ast.expr | None:
    try:
        return ast.parse(node.value.strip(), mode="eval").body if type(node.value) is str else None
    except (SyntaxError, ValueError):
        return None


def _union(file: Outline, members: list[ast.expr]) -> Declared | None:
    given = [each for each in members if type(each) is not ast.Constant or each.value is not None]
    kinds = [_read(file, each) for each in given]
    first = kinds[0] if kinds else None
    if first is None or any(
        k is None or (k.is_tensor, k.items) != (first.is_tensor, first.items) for k in kinds
    ):
        return None
    is_optional = len(given) < len(members) or any(kind and kind.is_optional for kind in kinds)
    return replace(first, is_optional=True) if is_optional else first


def new_input(
    run: Run, definition: Site, path: Path, annotation: ast.expr | None, *, has_default: bool
) -> Value:
    """What a caller that is not in sight passes."""
    if type(annotation) is ast.Name and annotation.id in _NUMBERS:
        return NUMBER
    value = Unknown(path, Input(definition, path))
    if type(annotation) is ast.Name:
        value.annotation = definition.path, annotation.id
    if annotation is not None:
        declare(value, declared(run, definition.path, annotation), has_default=has_default)
    return value


def declare(value: Unknown, kind: Declared | None, *, has_default: bool = False) -> None:
    if kind is None or value.is_tested or value.term is None:
        return
    value.type = kind
    if kind.is_tensor and not kind.is_optional and not has_default:
        value.proof = ()
        value.as_tensor = value.as_tensor or callers_tensor(value.term)
