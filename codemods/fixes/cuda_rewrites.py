"""Rewrite one spelling of CUDA to a given device, and add the line that chooses one."""

import ast

from codemods.edits import CannotEdit, Edit, expressions, statements, style
from codemods.fixes.cuda_sites import CudaSite
from codemods.fixes.move_calls import device_argument, is_move_call
from codemods.models.torch.tables import LEGACY_TYPES
from codemods.source import Project, Source
from codemods.source.bindings import binders, resolve
from codemods.source.file import position
from codemods.source.signs import is_main_test, settings_of_visible_gpus
from codemods.source.syntax import dotted, last_name

_DEVICE_NAMES = ("device", "DEVICE", "torch_device")
_LegacyType = ast.Name | ast.Attribute


def takes_any_device(site: CudaSite) -> bool:
    """Whether a device expression can stand here. Elsewhere the value is stored or passed on."""
    source, node = site.source, site.node
    if isinstance(node, ast.Call):
        return True
    parent = source.parent(node)
    if isinstance(node, _LegacyType):
        return isinstance(parent, ast.Call) and (node is parent.func or _is_type_call(parent))
    holder = source.parent(_whole_device(site))
    call = source.parent(holder) if isinstance(holder, ast.keyword) else holder
    placed_by = {place for visit in site.visits for place in visit.placed_by}
    is_torch_call = isinstance(call, ast.Call) and placed_by == {source.site(call)}
    return (
        is_torch_call or last_name(holder) == "cuda" or getattr(holder, "arg", "") == "map_location"
    )


def _is_type_call(call: ast.Call) -> bool:
    return last_name(call) == "type" and isinstance(call.func, ast.Attribute) and not call.keywords


def _whole_device(site: CudaSite) -> ast.expr:
    """The literal, or the `torch.device(...)` around it."""
    parent = site.source.parent(site.node)
    if isinstance(parent, ast.Call) and site.callee_name(parent) == "device":
        return parent
    return site.node


def to_device(site: CudaSite, device: str) -> list[Edit]:
    source, node = site.source, site.node
    if isinstance(node, ast.Call):
        return cuda_call_to(source, node, device)
    if isinstance(node, _LegacyType):
        return _legacy_type(site, node, device)
    return [expressions.replace(source, _whole_device(site), device)]


def cuda_call_to(source: Source, call: ast.Call, device: str | None) -> list[Edit]:
    """`.cuda(...)` becomes `.to(...)`. With no `device`, the call's own argument is kept."""
    if not is_move_call(call) or len(call.args) > 1 or any(k.arg is None for k in call.keywords):
        raise CannotEdit("the arguments of `.cuda` do not carry over to `.to`")
    edits = [expressions.rename_method(source, call, "to")]
    if device is not None and (old := device_argument(call)):
        edits.append(expressions.replace(source, old, device))
    elif device is not None:
        edits.append(expressions.change_arguments(source, call, prepend=device))
    return edits


def _torch_of(source: Source, legacy_type: ast.expr) -> str:
    torch, cuda, _ = (dotted(legacy_type) or "").rpartition(".cuda.")
    found = torch if cuda else style.torch_alias(source, legacy_type.lineno)
    if found is None:
        raise CannotEdit("the file does not import torch")
    return found


def _legacy_type(site: CudaSite, node: ast.expr, device: str) -> list[Edit]:
    source, torch, name = site.source, _torch_of(site.source, node), site.callee_name(node)
    call = source.parent(node)
    assert isinstance(call, ast.Call)
    dtype = f"{torch}.{LEGACY_TYPES[name]}"
    if node is not call.func:
        return [
            expressions.rename_method(source, call, "to"),
            expressions.replace(source, node, f"{device}, {dtype}"),
        ]
    if call.keywords:
        raise CannotEdit("the constructor has keyword arguments")
    senses = {visit.argument_is_size for visit in site.visits}
    if senses not in ({True}, {False}):  # the CPU type tells a size from data just as this one does
        return [
            expressions.replace(source, node, f"{torch}.{name}"),
            *expressions.append_method(source, call, f"to({device})"),
        ]
    factory = f"{torch}.empty" if senses == {True} else f"{torch}.tensor"
    options = [f"dtype={dtype}", f"device={device}"]
    return [
        expressions.replace(source, node, factory),
        expressions.change_arguments(source, call, append=options),
    ]


def add_fallback(site: CudaSite) -> list[Edit]:
    """A stored `"cuda"` or CUDA type becomes a choice between itself and its CPU counterpart."""
    source, node = site.source, site.node
    torch = style.torch_alias(source, node.lineno)
    if torch is None:
        raise CannotEdit("the file does not import torch")
    parent = source.parent(node)
    if len(getattr(_whole_device(site), "args", ())) > 1:
        raise CannotEdit("the device is given with a GPU number")
    quote = source.segment(node)[-1]
    is_type = isinstance(node, _LegacyType)
    other = f"{torch}.{site.callee_name(node)}" if is_type else f"{quote}cpu{quote}"
    choice = f"{source.segment(node)} if {torch}.cuda.is_available() else {other}"
    stands_alone = isinstance(parent, ast.stmt | ast.Call | ast.keyword | ast.arguments | ast.Dict)
    return [expressions.replace(source, node, choice if stands_alone else f"({choice})")]


def _is_import(statement: ast.stmt) -> bool:
    first = statement.body[0] if isinstance(statement, ast.Try) else statement
    return isinstance(first, ast.Import | ast.ImportFrom)


def _spells_cuda(project: Project, source: Source, node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and node.value.partition(":")[0] == "cuda"
    if not isinstance(node, ast.Name | ast.Attribute):
        return False
    meaning = resolve(project, source, node)
    is_imported = isinstance(meaning, str) and meaning.startswith("torch.cuda")
    return is_imported or last_name(node).endswith("cuda")


class DeviceLine:
    """The usual `device = ...` line, for a file that has none."""

    def __init__(self, project: Project, source: Source, wanted_name: str | None) -> None:
        self.source = source
        importers = project.imports.importers_of(source.path)
        star_importers = [
            s.tree for s in project.sources_with("*", importers) if binders(s.tree, "*")
        ]
        scopes = [source.tree, *star_importers]
        names = (wanted_name, *_DEVICE_NAMES) if wanted_name else _DEVICE_NAMES
        free = (n for n in names if all(style.unused_name(scope, [n]) for scope in scopes))
        name = next(free, None)
        if name is None:
            raise CannotEdit("the usual names for a device are taken")
        self.name = name
        self.after = self._last_of_preamble(project)

    def _last_of_preamble(self, project: Project) -> ast.stmt:
        """The imports, and whatever sets the visible GPUs, which has to come before any probe."""
        last: ast.stmt | None = None
        settings = settings_of_visible_gpus(self.source)
        for statement in self.source.tree.body:
            start = position(statement)
            end = (statement.end_lineno or 0, statement.end_col_offset or 0)
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                is_ready = style.torch_alias(self.source, statement.lineno) is not None
                if is_ready and not any(each > end for each in settings):
                    break
            elif _is_import(statement):
                last = statement
            elif any(
                is_main_test(node) or _spells_cuda(project, self.source, node)
                for node in ast.walk(statement)
            ):
                break
            elif any(start <= each < end for each in settings):
                last = statement
        if last is None:
            raise CannotEdit("the file has no imports to put the device under")
        return last

    def edits(self) -> list[Edit]:
        source = self.source
        torch = style.torch_alias(source, (self.after.end_lineno or 0) + 1)
        lines = [] if torch else ["import torch"]
        if torch is None and not style.unused_name(source.tree, ["torch"]):
            raise CannotEdit("torch is imported further down")
        torch = torch or "torch"
        cuda, cpu = (style.quoted(source, text) for text in ("cuda", "cpu"))
        choice = f"{cuda} if {torch}.cuda.is_available() else {cpu}"
        lines += ["", f"{self.name} = {torch}.device({choice})"]
        if source.lines[self.after.end_lineno or 0].strip():
            lines.append("")
        return [statements.insert_after(source, self.after, lines)]
