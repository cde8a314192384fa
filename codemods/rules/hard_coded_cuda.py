"""CUDA named outright, in a program that has no reason to need it."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from codemods.devices.terms import FIRST_GPU, HAS_CUDA, USUAL_DEVICE, DeviceKind, Either
from codemods.edits import CannotEdit, Edit
from codemods.findings import Category, Finding, Fix
from codemods.fixes import cuda_rewrites
from codemods.fixes.cuda_rewrites import DeviceLine
from codemods.fixes.cuda_sites import CudaSite
from codemods.fixes.move_calls import receiver_of
from codemods.flow.facts import DeviceChoice
from codemods.flow.waypoints import Note, Spelling, Via
from codemods.rules.rule import Context, Rule, attempt, group_by
from codemods.rules.support.wording import code
from codemods.source import Site, SourceError, signs
from codemods.source.bindings import binders
from codemods.source.signs import VISIBLE_DEVICES
from codemods.source.syntax import parameters


def check(context: Context) -> Iterator[Finding]:
    sites = list(_sites(context))
    reported = [
        site
        for site in sites
        if not (site.is_deliberate or site.has_computed_index)
        and not signs.is_test(context.project, site.site)
        and not context.programs.requires_cuda(site.site.path)
    ]
    for site in reported:
        if site.takes_a_device and isinstance(call := site.node, ast.Call):
            edits = partial(cuda_rewrites.cuda_call_to, site.source, call, None)
            yield _finding(site, *attempt("Use `.to`, which takes any device", edits))
    fixed = [site for site in reported if not site.takes_a_device]
    named = group_by((s for s in sites if not s.takes_a_device), lambda site: site.site.path)
    choices = group_by(_sound_choices(context), lambda choice: choice.site.path)
    for group, files in _by_program(context, fixed):
        members, paths = set(group), sorted(files)
        staying = [site for path in paths for site in named.get(path, []) if site not in members]
        chosen = [choice for path in paths for choice in choices.get(path, [])]
        conversion = _Conversion(context, group, staying, files, chosen)
        fix, advice = conversion.attempt()
        for site in group:
            yield _finding(site, fix, advice, conversion.related)


def _sound_choices(context: Context) -> list[DeviceChoice]:
    """A choice that failed in a run without a GPU is none for the rest to follow."""
    choices, failed = context.facts.device_choices, set(context.facts.lacked_a_gpu)
    unsound = {choice.term for choice in choices if choice.site in failed}
    return [choice for choice in choices if choice.term not in unsound]


def _sites(context: Context) -> Iterator[CudaSite]:
    failed = set(context.facts.lacked_a_gpu)
    unguarded = (use for use in context.facts.cuda_uses if use.site in failed or not use.guarded)
    for site, visits in sorted(group_by(unguarded, lambda use: use.site).items()):
        is_used = site in failed or any(visit.placed_by for visit in visits)
        if is_used and (node := context.node(site, ast.expr)):
            yield CudaSite(context.project, context.source(site), node, visits, site in failed)


def _by_program(context: Context, sites: list[CudaSite]) -> list[tuple[list[CudaSite], set[str]]]:
    """Sites that can run in one process must agree, so they get one fix."""
    groups: list[tuple[list[CudaSite], set[str]]] = []
    for path, members in group_by(sites, lambda site: site.site.path).items():
        files = context.programs.around({path})
        for group in [each for each in groups if path in each[1]]:
            groups.remove(group)
            members, files = group[0] + members, files | group[1]
        groups.append((members, files))
    return groups


def _finding(
    site: CudaSite, fix: Fix | None, advice: str | None, related: tuple[Note, ...] = ()
) -> Finding:
    node = site.node
    subject = code(receiver_of(node)) if isinstance(node, ast.Call) else code(node)
    what = f"`.cuda()` on {subject}" if isinstance(node, ast.Call) else subject
    message = f"{what} fails on a machine without CUDA"
    return Finding(Category.PORTABILITY, site.site, subject, message, related, fix, advice)


class _Conversion:
    """Brings all the hard-coded sites of a program to one device."""

    def __init__(
        self,
        context: Context,
        sites: list[CudaSite],
        staying: list[CudaSite],
        files: set[str],
        choices: list[DeviceChoice],
    ) -> None:
        self.context, self.sites, self.staying, self.files = context, sites, staying, files
        named = (s for site in sites for s in site.spellings() if s.via is Via.NAME)
        self.terms = {choice.term for choice in choices} or {
            spelling.term for spelling in named if spelling.kind is DeviceKind.CHOSEN
        }
        self.term = min(self.terms, key=repr, default=USUAL_DEVICE)
        self.related = tuple(Note(c.site, "the program's device is used here") for c in choices[:1])
        self.probes: list[Site] = []  # where the fix makes the program ask for CUDA

    def attempt(self) -> tuple[Fix | None, str | None]:
        fix, advice = attempt("Follow the program's device", self._edits)
        if fix is None:
            return None, advice
        message = "Choose the device at run time, and follow it" if self.probes else fix.message
        return Fix(message, fix.edits, self._risk_of_probing()), None

    def _edits(self) -> Iterator[Edit]:
        self._check_agreement()
        for sites in group_by(self.sites, lambda site: site.site.path).values():
            yield from self._edits_of_file(sites)

    def _check_agreement(self) -> None:
        if any(site.path in self.files for site in self.context.facts.selects_gpu):
            raise CannotEdit("the program selects a current GPU, which `.cuda()` follows")
        for path in sorted(self.files.intersection(self.context.project.mentioning("cuda"))):
            try:
                self.context.project.source(path)
            except SourceError:
                raise CannotEdit(f"{path} cannot be read, and would keep its CUDA calls") from None
        other = next((s for s in (*self.sites, *self.staying) if not s.means_first_gpu), None)
        if other is not None:
            raise CannotEdit(f"{other.described} picks a GPU by its number")
        if len(self.terms) > 1:
            raise CannotEdit("the program picks its device in more than one way")
        prefers_first_gpu = type(self.term) is Either and self.term[:2] == (HAS_CUDA, FIRST_GPU)
        if self.staying and not prefers_first_gpu:
            raise CannotEdit(f"{self.staying[0].described} would stay on CUDA without the rest")
        unproven = any(not visit.receiver_is_torch for s in self.sites for visit in s.visits)
        project = self.context.project
        if unproven and project.defines("cuda"):
            for source in project.sources_with("cuda", sorted(self.files)):
                classes = (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef))
                if any(_has_method(cls, "cuda") and not binders(cls, "to") for cls in classes):
                    raise CannotEdit(f"a class in {source.path} has `.cuda` but no `.to`")

    def _edits_of_file(self, sites: list[CudaSite]) -> Iterator[Edit]:
        stored = [site for site in sites if not cuda_rewrites.takes_any_device(site)]
        direct = [site for site in sites if cuda_rewrites.takes_any_device(site)]
        devices = [self._of_module(site) or self._by_name(site) for site in direct]
        followed = [
            device or self._of_operand(s) for s, device in zip(direct, devices, strict=True)
        ]
        if (stored or None in followed) and self.term != USUAL_DEVICE:
            site = stored[0] if stored else direct[followed.index(None)]
            raise CannotEdit(f"the program's device is not in scope at {site.described}")
        for site in stored:
            self.probes.append(site.site)
            yield from cuda_rewrites.add_fallback(site)
        if None in followed:
            line = DeviceLine(self.context.project, sites[0].source, self.context.device_name)
            if any(
                site.source.start(site.node) < line.source.end(line.after)
                and not site.source.definitions_around(site.node)
                for site in direct
            ):
                raise CannotEdit("CUDA is used above the imports")
            self.probes.append(line.source.site(line.after))
            followed = [device or line.name for device in devices]
            yield from line.edits()
        for site, device in zip(direct, followed, strict=True):
            assert device is not None
            yield from cuda_rewrites.to_device(site, device)

    def _is_target(self, spelling: Spelling) -> bool:
        """Whether it gives the program's device, or will once the other sites are converted."""
        is_converted = spelling.kind is DeviceKind.FIXED and spelling.term == FIRST_GPU
        return spelling.term == self.term or is_converted

    def _by_name(self, site: CudaSite) -> str | None:
        for spelling in site.spellings():
            if spelling.via is Via.NAME and all(
                self._is_target(each) for _, each in site.variants(spelling)
            ):
                return spelling.text
        return None

    def _of_module(self, site: CudaSite) -> str | None:
        """In a module's method: its input's device for a new tensor, or else its weights'."""
        if not all(visit.in_module for visit in site.visits):
            return None
        fresh = all(visit.on_fresh_tensor for visit in site.visits)
        replicated = self.context.project.may_use("DataParallel")
        candidates = [
            spelling
            for spelling in self._followable(site)
            if not (spelling.via is Via.PARAMETERS and replicated)
        ]
        best = min(candidates, key=lambda s: (s.via is Via.TENSOR) != fresh, default=None)
        return best and best.text

    def _of_operand(self, site: CudaSite) -> str | None:
        """In a function: the device of an argument that the value goes on to meet."""
        for spelling in self._followable(site):
            meets = all(each.term in visit.meets for visit, each in site.variants(spelling))
            if meets or self.term != USUAL_DEVICE:
                return spelling.text
        return None

    def _followable(self, site: CudaSite) -> Iterator[Spelling]:
        function = next(iter(site.source.definitions_around(site.node)), None)
        if function is None or isinstance(function, ast.ClassDef):
            return
        given = {parameter.arg for parameter in parameters(function)}
        moved = ast.unparse(receiver_of(site.node)) if isinstance(site.node, ast.Call) else "?"
        for spelling in site.spellings():
            is_own = re.search(rf"(^|\(){re.escape(moved)}\.", spelling.text) is not None
            is_attribute = spelling.via is Via.TENSOR and spelling.text.count(".") > 1
            if spelling.via is Via.NAME or spelling.root not in given or is_own or is_attribute:
                continue
            if all(
                self._is_target(each)
                or (each.kind is DeviceKind.FOLLOWED and each.term in visit.meets)
                or (
                    each.kind is DeviceKind.FOLLOWED
                    and visit.on_fresh_tensor
                    and each.root == "self"
                )
                for visit, each in site.variants(spelling)
            ):
                yield spelling

    def _risk_of_probing(self) -> str | None:
        """`is_available()` starts the driver, which fixes the visible GPUs and bars forking."""
        project = self.context.project
        for path in sorted(self.files) if self.probes else ():
            sources = (
                s for word in ("Process", "Pool") for s in project.sources_with(word, [path])
            )
            if any(map(signs.forks, sources)):
                return f"{path} forks, and CUDA cannot be used in a fork once it has been probed"
            source = next(project.sources_with(VISIBLE_DEVICES, [path]), None)
            settings = signs.settings_of_visible_gpus(source) if source else []
            if settings and any(
                p.path != path or (p.end_line, p.end_column) < settings[-1] for p in self.probes
            ):
                return f"{path} may set {VISIBLE_DEVICES} after CUDA has been probed"
        return None


def _has_method(cls: ast.ClassDef, name: str) -> bool:
    return any(isinstance(member, ast.FunctionDef) for member in binders(cls, name))


RULE = Rule(
    name="hard-coded-cuda",
    categories=(Category.PORTABILITY,),
    summary='`.cuda()`, `"cuda"` or a `torch.cuda` tensor type ignores the program\'s device.',
    why="""
        The program cannot start on a machine without CUDA, and where it picks another device, the
        hard-coded values end up apart from the rest.
    """,
    limits="""
        Guarded code and tests are left alone, and so are programs that require CUDA: those that
        assert or exit on `is_available()`, always use NCCL, or build or import CUDA extensions or
        Triton. A test is a file that imports pytest or unittest, or a top-level `test_*` function
        or `Test*` class with test methods that no code refers to.
        Inside a module's methods the fix follows the input or the weights. Where no device is
        chosen, it adds the usual line. All the sites of one program are one fix, which is withheld
        if any of them could end up on another device than the rest, or if a file of the program
        that mentions CUDA cannot be read. It is unsafe if it would probe
        CUDA before `CUDA_VISIBLE_DEVICES` is set, or before the program forks.
    """,
    before="""
        import torch

        model = torch.nn.Linear(4, 2).cuda()
        print(model(torch.ones(3, 4, device="cuda")).shape)
    """,
    after="""
        import torch

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

        model = torch.nn.Linear(4, 2).to(device)
        print(model(torch.ones(3, 4, device=device)).shape)
    """,
    check=check,
)
