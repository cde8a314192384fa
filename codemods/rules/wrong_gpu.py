"""A bare `.cuda()` in a program that has chosen another GPU."""

import ast
from collections.abc import Iterator
from functools import partial

from codemods.analysis.facts import GpuClash
from codemods.analysis.waypoints import FIRST_GPU_KEY, Note, Via
from codemods.edits import CannotEdit, Edit
from codemods.findings import Category, Finding
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support import cuda_rewrites
from codemods.rules.support.cuda_sites import CudaSite
from codemods.rules.support.move_calls import receiver_of
from codemods.rules.support.wording import code, placement


def check(context: Context) -> Iterator[Finding]:
    facts = context.facts
    uses = group_by(facts.cuda_uses, lambda use: use.site)
    selecting = {site.path for site in facts.selects_gpu}
    for site, clashes in group_by(facts.gpu_clashes, lambda clash: clash.first).items():
        source, call = context.source(site), context.node(site, ast.Call)
        visits = uses.get(site, [])
        if call is None or call.args or not visits or any(v.key != FIRST_GPU_KEY for v in visits):
            continue
        if any(program & selecting for program in context.programs.containing(site.path)):
            continue
        bare = CudaSite(context.project, source, call, visits)
        is_guarded = all(visit.guarded for visit in visits) or bare.is_deliberate
        if not is_guarded and not context.programs.requires_cuda(site.path):
            continue  # it fails without a GPU too, which is `hard-coded-cuda`
        fix, advice = attempt("Use the chosen GPU", partial(_follow, bare, call, clashes))
        name, clash = code(receiver_of(call)), clashes[0]
        related = (
            Note(clash.site, "it meets a value on the chosen GPU here"),
            *placement(context.project, clash.chosen),
        )
        message = f"`.cuda()` sends {name} to the first GPU, but the program has chosen its own"
        yield Finding(Category.PORTABILITY, site, name, message, related, fix, advice)


def _follow(site: CudaSite, call: ast.Call, clashes: list[GpuClash]) -> list[Edit]:
    keys = {clash.key for clash in clashes}
    for spelling in site.spellings():
        if spelling.via is Via.NAME and {s.key for _, s in site.variants(spelling)} == keys:
            return cuda_rewrites.cuda_call_to(site.source, call, spelling.text)
    raise CannotEdit("no name in scope holds the chosen GPU")


RULE = Rule(
    name="wrong-gpu",
    categories=(Category.PORTABILITY,),
    summary="A bare `.cuda()` meets values on a GPU that the program chose by number.",
    why="""
        `.cuda()` means the current GPU, which is the first unless the program selects another.
    """,
    limits="""
        Programs that call `torch.cuda.set_device` are left alone. A `.cuda()` that would also fail
        without a GPU belongs to `hard-coded-cuda`. The fix is always safe.
    """,
    before="""
        import torch

        device = torch.device("cuda:1" if torch.cuda.is_available() else "cpu")
        model = torch.nn.Linear(4, 2).to(device)
        rows = torch.ones(3, 4)
        if torch.cuda.is_available():
            rows = rows.cuda()
        print(model(rows).shape)
    """,
    after="""
        import torch

        device = torch.device("cuda:1" if torch.cuda.is_available() else "cpu")
        model = torch.nn.Linear(4, 2).to(device)
        rows = torch.ones(3, 4)
        if torch.cuda.is_available():
            rows = rows.to(device)
        print(model(rows).shape)
    """,
    check=check,
)
