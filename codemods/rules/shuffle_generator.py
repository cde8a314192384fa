"""A loader that shuffles, in a program whose default device is a GPU."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.edits import CannotEdit, Edit, expressions, style
from codemods.findings import Category, Finding
from codemods.flow.waypoints import Note
from codemods.rules.rule import Context, Rule, attempt
from codemods.source import Source

_UNSAFE = "the order of the samples no longer follows `torch.manual_seed`"


def check(context: Context) -> Iterator[Finding]:
    for site, default_set in sorted(dict(context.facts.shuffled_loaders).items()):
        source, call = context.source(site), context.node(site, ast.Call)
        if call is None:
            continue
        edits = partial(_give_generator, source, call)
        fix, advice = attempt("Give it a generator on the default device", edits, _UNSAFE)
        message = "the loader shuffles with a CPU generator, but the default device is a GPU"
        related = (Note(default_set, "the default is set here"),)
        yield Finding(Category.CRASH, site, "DataLoader", message, related, fix, advice)


def _give_generator(source: Source, call: ast.Call) -> list[Edit]:
    torch = style.torch_alias(source, call.lineno)
    if not torch:
        raise CannotEdit("the file does not import torch")
    # `get_default_device` does not know of a default tensor type.
    generator = f"generator={torch}.Generator({torch}.empty(0).device)"
    return [expressions.change_arguments(source, call, append=[generator])]


RULE = Rule(
    name="shuffle-generator",
    categories=(Category.CRASH,),
    summary="A loader shuffles while new tensors are made on a GPU by default.",
    why="""
        The sampler draws its order on the default device, with a generator that it makes on the
        CPU. From torch 1.9, that fails at the first batch.
    """,
    limits="""
        Only `shuffle=True` is reported, in a run that has set the default before it builds the
        loader. The fix is always unsafe: the new generator has a seed of its own. Dropping the
        default, and moving the model and the batches, is the better cure.
    """,
    before="""
        import torch
        from torch.utils.data import DataLoader

        if torch.cuda.is_available():
            torch.set_default_device("cuda")
        data = DataLoader([1, 2], shuffle=True)
        print(len(list(data)))
    """,
    after="""
        import torch
        from torch.utils.data import DataLoader

        if torch.cuda.is_available():
            torch.set_default_device("cuda")
        data = DataLoader([1, 2], shuffle=True, generator=torch.Generator(torch.empty(0).device))
        print(len(list(data)))
    """,
    check=check,
)
