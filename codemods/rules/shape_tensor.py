"""A size that is wrapped in a tensor, though it is only ever used as a number."""

import ast
from collections.abc import Iterator

from codemods.edits import expressions
from codemods.findings import Category, Finding
from codemods.models.torch.tables import DATA_FACTORIES
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.int_uses import IntUses, is_position, owner_of
from codemods.source import Site, Source
from codemods.source.bindings import resolve
from codemods.source.syntax import last_name

_WRAPPERS = {f"torch.{name}" for name in DATA_FACTORIES}
_INT_TYPES = ("int", "torch.int", "torch.long", "torch.int64", "torch.int32")


def check(context: Context) -> Iterator[Finding]:
    sites = sorted(set(context.facts.size_tensors))
    for path, wrapped in group_by(sites, lambda site: site.path).items():
        yield from _findings(context, context.project.source(path), wrapped)


def _findings(context: Context, source: Source, sites: list[Site]) -> Iterator[Finding]:
    suitable, uses = [], IntUses(context)
    for call in (source.find(site, ast.Call) for site in sites):
        if call is not None and _wraps(context, source, call):
            whole, plain = _with_moves(uses, source, call), source.segment(call.args[0])
            if _is_shape(call.args[0]):
                entry = source.parent(whole)
                if not isinstance(entry, ast.Subscript) or not is_position(entry.slice):
                    continue
                whole = _with_moves(uses, source, entry)
                plain += f"[{source.segment(entry.slice)}]"
            if uses.suit_an_int(source, whole):
                targets = getattr(source.parent(whole), "targets", [whole])
                suitable.append((whole, plain, uses.is_used, owner_of(source, targets[0])))
    owners = {owner for _, _, is_used, owner in suitable if is_used and owner}
    for whole, plain, is_used, owner in suitable:
        if is_used or owner in owners:
            yield _finding(source, whole, plain)


def _wraps(context: Context, source: Source, call: ast.Call) -> bool:
    """Whether it is `torch.tensor(<a size or a shape>)`, and keeps that an integer."""

    def means(node: ast.expr) -> object:
        return resolve(context.project, source, node)

    if len(call.args) != 1:
        return False
    data = call.args[0]
    if isinstance(data, ast.Subscript):
        is_size = _is_shape(data.value) and is_position(data.slice)
    elif isinstance(data, ast.Call) and len(data.args) == 1:
        is_size = getattr(data.func, "attr", "") == "size" or means(data.func) == "len"
    else:
        is_size = _is_shape(data)
    return (
        is_size
        and means(call.func) in _WRAPPERS
        and all(
            keyword.arg == "device"
            or (keyword.arg == "dtype" and means(keyword.value) in _INT_TYPES)
            for keyword in call.keywords
        )
    )


def _is_shape(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        is_method = isinstance(node.func, ast.Attribute) and last_name(node) == "size"
        return is_method and not node.args and not node.keywords
    return isinstance(node, ast.Attribute) and node.attr == "shape"


def _with_moves(uses: IntUses, source: Source, node: ast.expr) -> ast.expr:
    while isinstance(method := source.parent(node), ast.Attribute):
        call = source.parent(method)
        if not (isinstance(call, ast.Call) and call.func is method):
            break
        if not uses.is_plain_move(source, call):
            break
        node = call
    return node


def _finding(source: Source, whole: ast.expr, plain: str) -> Finding:
    fix, advice = attempt(f"Use `{plain}`", lambda: [expressions.replace(source, whole, plain)])
    message = f"`{plain}` is wrapped in a tensor, but only used as an int"
    return Finding(Category.IDIOM, source.site(whole), plain, message, (), fix, advice)


RULE = Rule(
    name="shape-tensor",
    categories=(Category.IDIOM,),
    summary="A size is wrapped in a tensor, though every use takes an int.",
    why="""
        An int has no device. A size in a CUDA tensor makes each layer or reshape that uses it wait
        for the GPU, and older releases of PyTorch refuse it.
    """,
    limits="""
        Every use, in every file, must take an int just as well: a layer's size, a shape, a slice,
        a `range`, or arithmetic with what is plainly a tensor. The size is followed through names,
        attributes of `self`, and plain calls of the project's functions and constructors. An
        attribute that nothing reads is changed only along with a sibling that qualifies. A shape
        that is used as data stays a tensor. The fix is always safe.
    """,
    before="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        table = torch.randn(20, 6)
        width = torch.tensor(table.shape, dtype=int)[1].to(device)
        model = torch.nn.Linear(width, 1).to(device)
    """,
    after="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        table = torch.randn(20, 6)
        width = table.shape[1]
        model = torch.nn.Linear(width, 1).to(device)
    """,
    check=check,
)
