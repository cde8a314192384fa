"""A constructor of CPU tensors, such as `torch.FloatTensor`, that is given a `device`."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.edits import CannotEdit, Edit, expressions, style
from codemods.findings import Category, Finding
from codemods.models.torch.tables import LEGACY_TYPES
from codemods.rules.rule import Context, Rule, attempt, gravest, group_by
from codemods.rules.support.wording import code
from codemods.source import Site
from codemods.source.bindings import resolve


def check(context: Context) -> Iterator[Finding]:
    for site, visits in group_by(context.facts.legacy_calls, lambda each: each.site).items():
        call, device = context.node(site, ast.Call), gravest(visits, lambda v: v.device).device
        category = context.category(device, site)
        if call is None or category is None or context.programs.has_default_device(site.path):
            continue
        edits = partial(_modernise, context, site, call, {visit.is_size for visit in visits})
        fix, advice = attempt("Use `torch.tensor` or `torch.empty`", edits)
        message = f"{code(call.func)} makes only CPU tensors, and refuses any other `device`"
        yield Finding(category, site, code(call.func), message, (), fix, advice)


def _modernise(context: Context, site: Site, call: ast.Call, forms: set[bool | None]) -> list[Edit]:
    source = context.source(site)
    name, torch = resolve(context.project, source, call.func), style.torch_alias(source, site.line)
    dtypes = {**LEGACY_TYPES, "Tensor": "get_default_dtype()"}
    dtype = dtypes.get(name.removeprefix("torch.")) if isinstance(name, str) else None
    if dtype is None or not torch:
        raise CannotEdit("the type is not named in the call")
    if forms not in ({True}, {False}):
        raise CannotEdit("its argument may be a size or data")
    # An array's memory is shared, by the constructor as by `as_tensor`.
    is_display = isinstance(call.args[0], ast.List | ast.Tuple | ast.ListComp)
    factory = "empty" if True in forms else "tensor" if is_display else "as_tensor"
    return [
        expressions.replace(source, call.func, f"{torch}.{factory}"),
        expressions.change_arguments(source, call, append=[f"dtype={torch}.{dtype}"]),
    ]


RULE = Rule(
    name="legacy-constructor",
    categories=(Category.CRASH, Category.LATENT),
    summary="`torch.FloatTensor` or its like is given a `device` that can be a GPU.",
    why="""
        These constructors accept the keyword, but raise unless it names the CPU. Moving their
        result does not help.
    """,
    limits="""
        The fix keeps the dtype. There is none if the argument may be either a size or data. It is
        always safe.
    """,
    before="""
        import torch


        def scaled(x: torch.Tensor):
            return x * torch.FloatTensor([1, 2], device=x.device)
    """,
    after="""
        import torch


        def scaled(x: torch.Tensor):
            return x * torch.tensor([1, 2], device=x.device, dtype=torch.float32)
    """,
    check=check,
)
