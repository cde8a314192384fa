"""Which files have to be analysed to answer for the target files."""

import bisect
import re
from collections.abc import Collection
from keyword import iskeyword

from codemods.findings import Category, Finding
from codemods.source import Project
from codemods.source.file import Definition

_ABOUT_TORCH = re.compile(rb"torch|\.cuda\(")
# What a file can do to a whole program, merely by being imported or called once.
_SETS_DEFAULTS = re.compile(rb"set_default_(device|tensor_type)")
_ASKS_FOR_CUDA = re.compile(rb"is_available|nccl|triton|\bassert .*(cuda|gpu)|\nimport \w*cuda")
_NAMES_A_DEVICE = re.compile(rb"cuda|nccl|triton|device")
_OUTER_NAME = re.compile(rb"^(?:(?:async )?def |class )?(\w+)", re.MULTILINE)
_NEARBY_CALLER_BYTES = 400_000
_SMALL_PROJECT_BYTES = 3_000_000
_MAX_NAMES = 60


class Scope:
    def __init__(self, project: Project, targets: Collection[str]) -> None:
        self._project = project
        self._targets = targets
        self.relevant = self._relevant_targets()
        self.is_whole_project = all(path in targets for path in project.python_paths)

    def nearby(self) -> list[str]:
        """Enough to tell that the targets are clean: they and their nearest callers."""
        if self.is_whole_project:
            return self.relevant
        spent, chosen = 0, []
        for path in self._project.imports.with_importers(self.relevant):
            spent += 0 if path in self._targets else len(self._project.data(path))
            if spent <= _NEARBY_CALLER_BYTES:
                chosen.append(path)
        return chosen

    def complete(self, found: Collection[Finding]) -> list[str]:
        """A finding, and above all its fix, must hold for every program that uses the code."""
        project = self._project
        callers = project.imports.with_importers(self.relevant)
        if sum(len(project.data(path)) for path in callers) > _SMALL_PROJECT_BYTES:
            callers = self._users(found, callers)
        signs = [_SETS_DEFAULTS]
        if any(finding.category is Category.PORTABILITY for finding in found):
            is_shared = any(finding.rule != "missing-map-location" for finding in found)
            signs.append(_NAMES_A_DEVICE if is_shared else _ASKS_FOR_CUDA)
        imported = project.imports.with_imports(callers)
        wide = (path for path in imported if any(s.search(project.data(path)) for s in signs))
        return sorted({*self.nearby(), *callers, *wide})

    def _users(self, found: Collection[Finding], importers: list[str]) -> list[str]:
        """In a large package every file imports every other, so follow the names instead."""
        project = self._project
        names: list[bytes] = []
        for site in {
            site for each in found for site in (each.site, *(n.site for n in each.related))
        }:
            statement = project.source(site.path).top_statement(site.line)
            if not isinstance(statement, Definition) or not statement.name.isascii():
                return importers
            names.append(statement.name.encode())
        users, seen = dict.fromkeys(self.relevant), set(names)
        for name in names:  # grows by the definitions that mention one
            mention = re.compile(re.escape(name) + rb"""(?![\w"'`])""")
            for path in (path for path in importers if name in project.data(path)):
                around = _definitions_with(project.data(path), mention)
                users.update(dict.fromkeys([path] if around else []))
                names += sorted(name for name in around - seen if not iskeyword(name.decode()))
                seen |= around
            if len(names) > _MAX_NAMES:
                return importers
        return list(users)

    def _relevant_targets(self) -> list[str]:
        """Those that have to do with torch."""
        project, targets = self._project, sorted(self._targets)
        direct = {path for path in targets if _ABOUT_TORCH.search(project.data(path))}
        if len(direct) < len(targets):
            everywhere = (p for p in project.python_paths if _ABOUT_TORCH.search(project.data(p)))
            users = project.imports.with_importers(everywhere)
            direct = set(project.imports.with_imports(users))
        return [path for path in targets if path in direct]


def _definitions_with(data: bytes, mention: re.Pattern[bytes]) -> set[bytes]:
    """The top-level names in whose statements something is mentioned."""
    outer = list(_OUTER_NAME.finditer(data))
    starts = [each.start() for each in outer]
    found = (
        outer[max(bisect.bisect_right(starts, match.start()) - 1, 0)][1]
        for match in mention.finditer(data)
        if not re.match(rb"\w", data[match.start() - 1 : match.start()])
    )
    return set(found) - {b"from", b"import"}
