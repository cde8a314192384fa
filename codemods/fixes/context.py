"""What a fix needs to know of the context that its rule is given."""

import ast
from typing import Protocol, TypeVar

from codemods.fixes.callers import Callers
from codemods.fixes.move_plan import MovePlan
from codemods.flow.facts import Facts
from codemods.source import Project, Site, Source

N = TypeVar("N", bound=ast.AST)


class FixContext(Protocol):
    project: Project
    facts: Facts
    device_name: str | None

    @property
    def plan(self) -> MovePlan: ...

    @property
    def callers(self) -> Callers: ...

    @property
    def module_moves(self) -> list[Site]: ...

    def source(self, site: Site) -> Source: ...

    def node(self, site: Site, kind: type[N]) -> N | None: ...
