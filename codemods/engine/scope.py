"""What has to be analysed beside the target files, to answer as the whole project would.

The search for words is only an index. It errs towards more code, which the analysis then reads.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from codemods.findings import Category, Finding
from codemods.source import Project, SourceError
from codemods.source.file import Definition
from codemods.source.syntax import assigned_names, statements

# What code can do to a whole program, merely by being imported or called once.
_SETS_DEFAULTS = rb"set_default_(?:device|tensor_type)"
_ASKS_FOR_CUDA = rb"is_available|nccl|triton|\bassert .*(?:cuda|gpu)|\nimport \w*cuda"
_NAMES_A_DEVICE = rb"cuda|nccl|triton|device"
_NEARBY_STEPS = 2

# By file, the first lines of the definitions that count. Its top level always does.
Parts = dict[str, frozenset[int]]


class Scope:
    def __init__(self, project: Project, targets: Collection[str]) -> None:
        self._project = project
        self._targets = targets
        self.is_whole_project = all(path in targets for path in project.python_paths)

    def nearby(self) -> Parts:
        """Enough to tell that the targets are clean: their callers, and the callers of those."""
        if self.is_whole_project:
            return {}
        bodies = (statement for path in self._targets for statement in self._body(path))
        return self._users(_names(bodies, with_imports=False), _NEARBY_STEPS)

    def complete(self, found: Collection[Finding]) -> Parts:
        """A finding, and above all its fix, must hold for every program that uses the code."""
        project = self._project
        sites = {site for each in found for site in (each.site, *(n.site for n in each.related))}
        around = (project.source(site.path).top_statement(site.line) for site in sites)
        parts = _united(self.nearby(), self._users(_names(filter(None, around)), None))
        signs = [_SETS_DEFAULTS]
        if any(finding.category is Category.PORTABILITY for finding in found):
            is_shared = any(finding.rule != "missing-map-location" for finding in found)
            signs.append(_NAMES_A_DEVICE if is_shared else _ASKS_FOR_CUDA)
        programs = project.imports.with_imports(project.imports.with_importers(self._targets))
        wide = self._mentions(re.compile(b"|".join(signs)), programs)
        return _united(parts, {path: _lines(mentions) for path, mentions in wide})

    def _users(self, names: set[str], steps: int | None) -> Parts:
        """In a large package every file imports every other, so follow the names."""
        importers = self._project.imports.with_importers(self._targets)
        parts: Parts = {}
        seen = set(names)
        while names and steps != 0:
            words = b"|".join(re.escape(name.encode()) for name in sorted(names))
            found = dict(self._mentions(re.compile(rb"(?<!\w)(?:%s)(?!\w)" % words), importers))
            parts = _united(parts, {path: _lines(each) for path, each in found.items()})
            names = _names(statement for each in found.values() for statement in each) - seen
            seen |= names
            steps = steps and steps - 1
        return parts

    def _mentions(
        self, pattern: re.Pattern[bytes], paths: Iterable[str]
    ) -> Iterator[tuple[str, set[ast.stmt]]]:
        """The top-level statements in which the pattern occurs."""
        for path in paths:
            data, line, offset = self._project.data(path), 1, 0
            found: set[ast.stmt | None] = set()
            for match in pattern.finditer(data):
                line, offset = line + data.count(b"\n", offset, match.end()), match.end()
                with suppress(SourceError):
                    found.add(self._project.source(path).top_statement(line))
            if found:
                yield path, set(filter(None, found))

    def _body(self, path: str) -> list[ast.stmt]:
        try:
            return self._project.source(path).tree.body
        except SourceError:
            return []


def _names(block: Iterable[ast.stmt], *, with_imports: bool = True) -> set[str]:
    """Those under which other code can use what the statements give."""
    names: set[str] = set()
    for statement in statements(list(block)):
        if isinstance(statement, Definition):
            names.add(statement.name)
        elif isinstance(statement, ast.ImportFrom) and with_imports:
            names.update(alias.asname for alias in statement.names if alias.asname)
        elif statement.col_offset == 0:
            names.update(name for name in assigned_names(statement) if name != "__all__")
    return names


def _lines(block: Iterable[ast.stmt]) -> frozenset[int]:
    return frozenset(
        each.lineno for each in statements(list(block)) if isinstance(each, Definition)
    )


def _united(first: Parts, second: Parts) -> Parts:
    return {**first, **{path: lines | first.get(path, lines) for path, lines in second.items()}}
