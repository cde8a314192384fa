"""The places where a program names CUDA, and which of them do so on purpose."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from codemods.devices.terms import CURRENT_GPU, FIRST_GPU, Named
from codemods.fixes.move_calls import is_move_call, receiver_of
from codemods.flow.facts import CudaUse
from codemods.flow.waypoints import Spelling
from codemods.source import Project, Site, Source
from codemods.source.bindings import callee_name, resolve
from codemods.source.signs import words_in
from codemods.source.syntax import last_name

_SAYS_GPU = re.compile(r"cuda|gpu|skip|require", re.IGNORECASE)
_CATCHES_CUDA_ERRORS = ("", "Exception", "BaseException", "RuntimeError", "AssertionError")
_MAX_PROBE_STATEMENTS = 4


@dataclass(frozen=True, eq=False)
class CudaSite:
    project: Project
    source: Source
    node: ast.expr
    visits: list[CudaUse]  # the unguarded ones
    has_failed: bool = False  # in a run without a GPU, whatever seems to guard it

    @property
    def site(self) -> Site:
        return self.visits[0].site

    @property
    def described(self) -> str:
        return f"{self.source.describe_line(self.site.line)} of {self.site.path}"

    @property
    def takes_a_device(self) -> bool:
        return all(visit.argument_is_device for visit in self.visits)

    @property
    def means_first_gpu(self) -> bool:
        return all(visit.term == FIRST_GPU for visit in self.visits)

    @property
    def has_computed_index(self) -> bool:
        terms = (visit.term for visit in self.visits)
        numbered = (t == CURRENT_GPU or (type(t) is Named and type(t.number) is int) for t in terms)
        return not self.takes_a_device and not all(numbered)

    def spellings(self) -> list[Spelling]:
        """Those of the first visit that are in scope in every visit."""
        shared = set.intersection(*({s.text for s in visit.spellings} for visit in self.visits))
        return [spelling for spelling in self.visits[0].spellings if spelling.text in shared]

    def variants(self, spelling: Spelling) -> list[tuple[CudaUse, Spelling]]:
        """What the spelling gives in each visit."""
        return self._variants[spelling.text]

    @cached_property
    def _variants(self) -> dict[str, list[tuple[CudaUse, Spelling]]]:
        variants: dict[str, list[tuple[CudaUse, Spelling]]] = {}
        for visit in self.visits:
            for spelling in visit.spellings:
                variants.setdefault(spelling.text, []).append((visit, spelling))
        return variants

    def callee_name(self, node: ast.AST) -> str:
        return callee_name(self.project, self.source, node)

    def words(self, node: ast.AST) -> list[str]:
        """Those of an expression, with what its names are imported as."""
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        meanings = (resolve(self.project, self.source, name) for name in names)
        return [*words_in(node), *(each for each in meanings if isinstance(each, str))]

    @property
    def is_deliberate(self) -> bool:
        """Whether the code around it says that a GPU is meant, other than by a plain test."""
        around = list(self.source.ancestors(self.node))
        if self.has_failed:  # so only a handler can protect it
            around = [node for node in around if isinstance(node, ast.Try)]
        return any(_is_guard(self, node) for node in around)


def _is_guard(site: CudaSite, node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        decorators = (" ".join(site.words(decorator)) for decorator in node.decorator_list)
        return bool(re.search("cuda|gpu", node.name, re.IGNORECASE)) or any(
            _SAYS_GPU.search(text) and "autocast" not in text for text in decorators
        )
    if isinstance(node, ast.Try) and len(node.body) <= _MAX_PROBE_STATEMENTS:
        caught = (n for h in node.handlers for n in (ast.walk(h.type) if h.type else [None]))
        return any(
            last_name(n) in _CATCHES_CUDA_ERRORS and not isinstance(n, ast.Tuple | ast.Load)
            for n in caught
        )
    if isinstance(node, ast.IfExp):  # `x.cuda() if flag else x`, whatever the flag is called
        return _names_cuda(site, node.body) != _names_cuda(site, node.orelse) and _is_switch(
            node.test
        )
    if isinstance(node, ast.If) and _is_switch(node.test):
        sides = [
            bool(block) and all(_only_moves(site, each) for each in block)
            for block in (node.body, node.orelse)
        ]
        return sides[0] != sides[1]
    return False


def _is_switch(test: ast.expr) -> bool:
    """A test that could be an option for the GPU, unlike `mask is not None`."""
    if isinstance(test, ast.UnaryOp):
        return _is_switch(test.operand)
    return isinstance(test, ast.Name | ast.Attribute | ast.Subscript)


def _names_cuda(site: CudaSite, node: ast.AST) -> bool:
    return any("cuda" in word for word in site.words(node))


def _only_moves(site: CudaSite, statement: ast.stmt) -> bool:
    """Whether the statement moves values that exist already, or stores a name for CUDA."""
    value = getattr(statement, "value", None)
    return value is not None and all(
        _names_cuda(site, each)
        and not (
            isinstance(each, ast.Call) and is_move_call(each) and _is_made(site, receiver_of(each))
        )
        for each in (value.elts if isinstance(value, ast.Tuple) else [value])
    )


def _is_made(site: CudaSite, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and "Parallel" not in site.callee_name(node)
